"""Steps per second of the battle simulator against JaxMARL's SMAX, one core each.

    python benchmarks/battle_speed.py --peer-python PATH/TO/ENV/bin/python

The peer's Python needs `jaxmarl`, and not turncoat. Both sides play random legal actions, and
produce observations, state and legal actions at every step. Each gets its best batch size.
Compilation is left out. Our figure counts the time spent choosing actions and dropping finished
episodes in NumPy; SMAX's whole loop runs inside one compiled scan. Linux only, for the pinning.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable

MAPS = ("3m", "2s3z", "8m", "25m")
BATCHES = (32, 256, 1024)
SCAN_STEPS = 32  # about one episode of random play


def steps_per_second(play: Callable[[], int], seconds: float) -> float:
    """Repeat `play`, which returns its number of steps, for this much CPU time."""
    play()
    steps, start = 0, time.process_time()
    while (elapsed := time.process_time() - start) < seconds:
        steps += play()
    return steps / elapsed


def our_player(map_name: str, batch: int) -> Callable[[], int]:
    import numpy as np

    from turncoat.envs.battle import make_battle

    env, rng = make_battle(map_name), np.random.default_rng(0)

    def play() -> int:
        steps, legal = 0, env.reset(rng.integers(2**63, size=batch, dtype=np.uint64)).legal
        while len(legal):
            step = env.step((rng.random(legal.shape, np.float32) + legal).argmax(axis=-1))
            steps, legal = steps + len(legal), step.legal
            if (ended := step.terminated | step.truncated).any():
                running = np.flatnonzero(~ended)
                env.keep(running)
                legal = legal[running]
        return steps

    return play


def smax_player(map_name: str, batch: int) -> Callable[[], int]:
    import jax
    import jax.numpy as jnp
    from jaxmarl import make
    from jaxmarl.environments.smax import map_name_to_scenario

    env = make("HeuristicEnemySMAX", scenario=map_name_to_scenario(map_name))

    def step(carry, _):
        key, state, _ = carry
        key, action_key, step_key = jax.random.split(key, 3)
        legal = env.get_avail_actions(state)
        legal = jnp.stack([legal[agent] for agent in env.agents])
        actions = (jax.random.uniform(action_key, legal.shape) + legal).argmax(axis=-1)
        obs, state, *_ = env.step(step_key, state, dict(zip(env.agents, actions, strict=True)))
        # The sum keeps the compiler from skipping observations that nothing reads.
        return (key, state, obs), sum(value.sum() for value in obs.values())

    run = jax.jit(jax.vmap(lambda carry: jax.lax.scan(step, carry, length=SCAN_STEPS)))
    keys = jax.random.split(jax.random.PRNGKey(0), batch)
    obs, state = jax.vmap(env.reset)(keys)
    # Fixed types, so that the second call does not compile again.
    carry = jax.tree.map(lambda leaf: jnp.array(leaf, leaf.dtype), (keys, state, obs))

    def play() -> int:
        nonlocal carry
        carry, _ = jax.block_until_ready(run(carry))
        return batch * SCAN_STEPS

    return play


def measure(python: str, side: str, map_name: str, args: argparse.Namespace) -> dict[str, float]:
    """Time one side in a process of its own. Returns steps per second by batch size."""
    command = [python, __file__, "--side", side, "--maps", map_name, "--seconds", str(args.seconds)]
    command += ["--batches", *map(str, args.batches)]
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return json.loads(output.splitlines()[-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--peer-python", help="a Python with jaxmarl; without it, ours alone")
    parser.add_argument("--maps", nargs="+", default=MAPS)
    parser.add_argument("--batches", nargs="+", type=int, default=BATCHES)
    parser.add_argument("--seconds", type=float, default=1.5, help="CPU time for each timing")
    parser.add_argument("--side", choices=("ours", "smax"), help=argparse.SUPPRESS)
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # children inherit the one core
    if args.side:
        player = our_player if args.side == "ours" else smax_player
        rates = {b: steps_per_second(player(args.maps[0], b), args.seconds) for b in args.batches}
        print(json.dumps(rates))
        return
    for map_name in args.maps:
        result: dict = {"map": map_name, "ours": measure(sys.executable, "ours", map_name, args)}
        if args.peer_python:
            result["smax"] = measure(args.peer_python, "smax", map_name, args)
            result["ratio"] = round(max(result["ours"].values()) / max(result["smax"].values()), 1)
        for side in {"ours", "smax"} & result.keys():
            result[side] = {batch: round(rate) for batch, rate in result[side].items()}
        print(json.dumps(result), flush=True)


if __name__ == "__main__":
    main()
