"""Steps per CPU second of Tag against JaxMARL's, and of foraging against lbforaging.

    python benchmarks/env_speed.py --peer-python /path/to/venv-with-jaxmarl/bin/python

Everything runs on one core and plays whole episodes of random actions, drawn beforehand. Resets and
observations are timed; compilation is not. The peers take their quickest path: JaxMARL is vmapped,
scanned and jitted without its auto-reset, and lbforaging has no wrappers.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np

BATCH_SIZES = (4, 16, 64, 256, 1024, 4096)
TAG_STEPS = 25
ROUNDS = 3
SINGLE_THREAD_XLA = "--xla_cpu_multi_thread_eigen=false"


def rate(play: Callable[[], int], seconds: float) -> float:
    """The median over a few rounds, after a warm-up. `play` returns the steps it took."""
    play()
    rates = []
    for _ in range(ROUNDS):
        steps, start = 0, time.process_time()
        while (elapsed := time.process_time() - start) < seconds / ROUNDS:
            steps += play()
        rates.append(steps / elapsed)
    return float(np.median(rates))


def our_rate(name: str, batch: int, seconds: float) -> float:
    from turncoat.core.seeds import episode_seeds
    from turncoat.envs import make_env

    env = make_env(name)
    shape = (env.spec.max_steps, batch, env.spec.n_agents)
    plan = np.random.default_rng(0).integers(env.spec.n_actions, size=shape)
    # Fresh starts each time, or the processor would learn a small batch's branches by heart.
    starts = episode_seeds(0, "speed", 64 * batch).reshape(64, batch)
    played = 0

    def play() -> int:
        nonlocal played
        played += 1
        env.reset(starts[played % len(starts)])
        steps, rows = 0, batch
        for actions in plan:
            step = env.step(actions[:rows])
            steps += rows
            if step.terminated.any():
                running = np.flatnonzero(~step.terminated)
                env.keep(running)
                rows = len(running)
        return steps

    return rate(play, seconds)


def jaxmarl_rate(batch: int, seconds: float) -> float:
    import jax
    from jaxmarl import make

    env = make("MPE_simple_tag_v3")
    key = jax.random.PRNGKey(0)
    keys = jax.random.split(key, batch)
    plan = jax.random.randint(key, (TAG_STEPS, len(env.agents), batch), 0, 5)

    @jax.jit
    def episodes(keys, plan):
        def step(state, actions):
            by_agent = dict(zip(env.agents, actions, strict=True))
            obs, state, rewards, dones, _ = jax.vmap(env.step_env)(keys, state, by_agent)
            team = [(obs[name], rewards[name]) for name in env.adversaries]
            return state, (team, dones["__all__"])

        first_obs, state = jax.vmap(env.reset)(keys)
        return first_obs, jax.lax.scan(step, state, plan)[1]

    def play() -> int:
        jax.block_until_ready(episodes(keys, plan))
        return TAG_STEPS * batch

    return rate(play, seconds)


def lbforaging_rate(seconds: float) -> float:
    from lbforaging.foraging import ForagingEnv

    env = ForagingEnv(
        players=5,
        min_player_level=1,
        max_player_level=2,
        min_food_level=1,
        max_food_level=None,
        field_size=(8, 8),
        max_num_food=4,
        sight=3,
        max_episode_steps=20,
        force_coop=True,
    )
    plan = np.random.default_rng(0).integers(6, size=(20, 5)).tolist()
    env.reset(seed=0)

    def play() -> int:
        env.reset()
        return next(steps for steps, actions in enumerate(plan, 1) if env.step(actions)[2])

    return rate(play, seconds)


def compare(name: str, peer: str, peer_rate: float, seconds: float) -> None:
    print(f"\n{name}, against {peer} at {peer_rate:,.0f} steps/s")
    for batch in BATCH_SIZES:
        ours = our_rate(name, batch, seconds)
        print(f"  batch {batch:>5}: {ours:>12,.0f} steps/s {ours / peer_rate:>8.1f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-python", default=sys.executable, help="a Python that has jaxmarl")
    parser.add_argument("--seconds", type=float, default=1.0, help="for each figure")
    parser.add_argument("--as-peer", action="store_true", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    if args.as_peer:
        print(json.dumps({batch: jaxmarl_rate(batch, args.seconds) for batch in BATCH_SIZES}))
        return

    command = [args.peer_python, __file__, "--as-peer", "--seconds", str(args.seconds)]
    on_cpu = os.environ | {"JAX_PLATFORMS": "cpu", "XLA_FLAGS": SINGLE_THREAD_XLA}
    peer = subprocess.run(command, env=on_cpu, capture_output=True, text=True)
    if peer.returncode:
        sys.exit(f"{peer.stderr}\nJaxMARL did not run. Give --peer-python a Python that has it.")
    rates = json.loads(peer.stdout.splitlines()[-1])
    print("JaxMARL's Tag, steps/s by batch:", {size: round(rates[size]) for size in rates})
    best = max(rates, key=rates.get)
    compare("tag", f"JaxMARL (batch {best})", rates[best], args.seconds)
    compare("foraging", "lbforaging", lbforaging_rate(args.seconds), args.seconds)


if __name__ == "__main__":
    main()
