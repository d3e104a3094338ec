"""Steps a CPU second of Spread under random actions, beside JaxMARL's, on one core.

python benchmarks/speed/spread.py --peer-python PEERS/bin/python
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
from probe import rate

BATCHES = (16, 64, 256, 1024, 4096, 16384)
STEPS, AGENTS, ACTIONS = 25, 3, 5
SECONDS, REPEATS = 0.15, 3


def measure(side, continuous):
    """For each batch size, the best of a few rates. Episodes are whole, with their resets."""
    player, rng, rates = {"turncoat": ours, "jaxmarl": jaxmarl}[side], np.random.default_rng(0), {}
    for batch in BATCHES:
        shape = STEPS, batch, AGENTS
        plan = (
            rng.random((*shape, ACTIONS), "f") if continuous else rng.integers(ACTIONS, size=shape)
        )
        play = player(plan, continuous)
        play()
        rates[batch] = round(max(rate(play, SECONDS) for _ in range(REPEATS)))
    return rates


def ours(plan, continuous):
    from turncoat.envs import make_env

    env, seeds = make_env(f"spread?continuous={continuous}"), np.arange(plan.shape[1], dtype="u8")

    def play():
        env.reset(seeds)
        for actions in plan:
            env.step(actions)
        return STEPS * len(seeds)

    return play


def jaxmarl(plan, continuous):
    """Its quickest path: vmapped, scanned and jitted, without its auto-reset."""
    import jax
    from jaxmarl import make

    env = make("MPE_simple_spread_v3", action_type="Continuous" if continuous else "Discrete")

    @jax.jit
    def run(keys, plan):
        def step(state, actions):
            by_agent = dict(zip(env.agents, actions, strict=True))
            obs, state, rewards, dones, _ = jax.vmap(env.step_env)(keys, state, by_agent)
            return state, (obs, rewards, dones["__all__"])

        first_obs, state = jax.vmap(env.reset)(keys)
        return first_obs, jax.lax.scan(step, state, plan)[1]

    keys = jax.random.split(jax.random.PRNGKey(0), plan.shape[1])
    by_agent = jax.numpy.asarray(plan.swapaxes(1, 2))

    def play():
        jax.block_until_ready(run(keys, by_agent))
        return STEPS * len(keys)

    return play


if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parents[1]))
    from recording import record
    from runner import Runner, use_one_core

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer-python", type=Path, required=True)
    peer_python = parser.parse_args().peer_python.absolute()
    use_one_core()
    with tempfile.TemporaryDirectory() as scratch:
        runner = Runner(Path(scratch), [], peer_python)
        for continuous in (False, True):
            row = {
                side: runner.probe("spread.measure", side, continuous, peer=side == "jaxmarl")
                for side in ("turncoat", "jaxmarl")
            }
            ratio = max(row["turncoat"].values()) / max(row["jaxmarl"].values())
            key = "continuous" if continuous else "discrete"
            record("spread", key, row | {"best_over_best": round(ratio, 1)})
