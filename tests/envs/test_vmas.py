import sys

import numpy as np
import pytest
import torch

from turncoat.core.seeds import episode_seeds
from turncoat.envs import make_env
from turncoat.envs.vmas import scenario
from turncoat.store.identity import why_unknown
from turncoat.store.probe import env_identity
from turncoat.util.errors import InputError

SEEDS = episode_seeds(0, "test", 70)


def actions_of(env, seeds, time):
    legal = np.ones((len(seeds), env.spec.n_agents, env.spec.n_actions), bool)
    return env.spec.action_space.draw(legal, seeds, "actions", time // 4)


def run(env, seeds, steps, first=0):
    """Each row's states and rewards."""
    taken = [env.step(actions_of(env, seeds, time)) for time in range(first, steps)]
    return np.stack([np.c_[step.state, step.reward] for step in taken], axis=1)


def from_reset(env, seeds, steps):
    env.reset(seeds)
    return run(env, seeds, steps)


# Flocking's scripted target reads its scenario through a closure.
@pytest.mark.parametrize("name", ["balance", "flocking", "flocking?batched=false"])
def test_an_episode_is_that_of_vmas_from_the_same_seed(name):
    env = make_env(f"vmas:{name}")
    import vmas

    theirs = vmas.make_env(name.partition("?")[0], 1, seed=int(SEEDS[1]) % 2**32)
    assert env.is_batched == ("?" not in name)
    for time, found in enumerate(from_reset(env, SEEDS[:2], 8)[1]):
        obs, rewards, _, _ = theirs.step(
            [*torch.tensor(actions_of(env, SEEDS[1:2], time)).unbind(1)]
        )
        np.testing.assert_allclose(found, [*torch.cat(obs).ravel(), sum(rewards).item()], atol=1e-4)


def test_every_bit_is_the_same_in_any_batch_and_after_dropping_rows():
    env, rows = make_env("vmas:balance"), np.array([3, 40, 69])
    whole = from_reset(env, SEEDS, 16)
    assert np.array_equal(from_reset(env, SEEDS[rows], 16), whole[rows])
    from_reset(env, SEEDS, 5)
    env.keep(rows)
    assert np.array_equal(run(env, SEEDS[rows], 16, first=5), whole[rows, 5:])


def test_a_contact_does_not_depend_on_another_rows():
    """The agent is just off the line's tip, where VMAS alone looks only if some row is closer."""

    def pushed(gaps):
        env = make_env("vmas:balance")
        env.reset(SEEDS[:2])
        world = env._blocks[0].world
        world.scenario.line.state.pos[:] = 0
        world.agents[0].state.pos[:] = torch.tensor([[0.43 + gap, 0] for gap in gaps] * 16)
        return env.step(np.zeros((2, 3, 2), np.float32)).obs[0, 0, 2]

    assert pushed([0.003, 0.003]) == pushed([0.003, -0.01]) > 0


def test_a_scenario_that_draws_as_it_steps_plays_one_by_one(capsys):
    env = make_env("vmas:discovery?n_agents=2&agents_per_target=1&covering_range=0.9")
    assert not env.is_batched and "one by one" in capsys.readouterr().err
    whole = from_reset(env, SEEDS[:2], 3)
    assert np.array_equal(from_reset(env, SEEDS[1:2], 3), whole[1:])
    env.reset(SEEDS[:1])
    forks = run(env.fork(np.zeros(3, int), SEEDS[[5, 5, 6]]), SEEDS[[0, 0, 0]], 3)
    assert np.array_equal(forks[0], forks[1]) and not np.array_equal(forks[0], forks[2])
    assert np.array_equal(run(env, SEEDS[:1], 3), whole[:1])


def test_a_draw_that_the_trial_missed_stops_the_run(monkeypatch):
    monkeypatch.setattr(scenario.Scenario, "can_join", True)
    with pytest.raises(InputError, match=r"random numbers.*batched=false"):
        from_reset(make_env("vmas:discovery?n_agents=2"), SEEDS[:2], 2)


def test_the_global_generators_are_left_alone():
    before = torch.get_rng_state()
    from_reset(make_env("vmas:balance"), SEEDS[:2], 1)
    assert torch.equal(torch.get_rng_state(), before)


def test_a_game_has_one_name_and_identity():
    first = make_env("VMAS:Balance?package_mass=5&n_agents=3&max_steps=4&clamp_actions=True")
    second = make_env("vmas:balance?time_limit=4&n_agents=3&package_mass=5")
    second.reset(SEEDS[:3])
    assert env_identity(first) == env_identity(second)
    assert not why_unknown(env_identity(first)["env_content"])


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("vmas:balanse", "Did you mean 'balance'"),
        ("vmas:../evil.py", "Unknown VMAS scenario"),
        ("vmas:balance?n_agent=4", "n_agent"),
        ("vmas:balance?n_agents=1", "failed while it is built"),
        ("vmas:balance?time_limit=0", "between 1 and"),
        ("vmas:balance?terminated_truncated=true", "turncoat sets"),
    ],
)
def test_bad_names_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        make_env(name)


def test_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "vmas", None)
    with pytest.raises(InputError, match=r"turncoat\[vmas\]"):
        make_env("vmas:balance")
