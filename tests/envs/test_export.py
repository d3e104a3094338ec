import numpy as np
import pytest
from pettingzoo.test import parallel_api_test, parallel_seed_test

from turncoat.envs import make_env
from turncoat.envs.export import parallel_env

NAMES = ["battle:3m", "battle:MMM", "tag", "tag:mpe2", "foraging", "tree:1", "tree:matrix"]
NAMES += ["spread", "spread?continuous=true"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
def test_pettingzoos_own_tests_pass(name):
    parallel_api_test(parallel_env(name))
    parallel_seed_test(lambda: parallel_env(name))


@pytest.mark.parametrize("name", ["battle:3m", "tree:matrix", "foraging:5x5-3p-1f"])
def test_exporting_and_adapting_back_gives_the_same_game(name):
    direct = make_env(name)
    adapted = make_env(f"turncoat.envs.export:parallel_env?name={name}")
    assert (adapted.spec.has_wins, adapted.spec.max_steps) == (
        name == "battle:3m",
        direct.spec.max_steps,
    )
    rng, total = np.random.default_rng(0), 0
    for seed in range(12):
        ours = direct.reset(np.random.default_rng(seed).integers(2**64, size=1, dtype=np.uint64))
        theirs = adapted.reset(np.array([seed], np.uint64))
        while not (ours.terminated[0] or ours.truncated[0]):
            for field in ("obs", "state", "legal"):
                assert np.array_equal(getattr(ours, field), getattr(theirs, field))
            actions = (ours.legal * (1 + rng.random(ours.legal.shape))).argmax(axis=-1)
            ours, theirs = direct.step(actions), adapted.step(actions)
            assert theirs.reward == pytest.approx(ours.reward)
            assert theirs[-3:] == ours[-3:]
            total += abs(ours.reward[0])
    assert total > 0


def test_unseeded_resets_continue_from_the_seed():
    def two_starts():
        env = parallel_env("tag")
        return [env.reset(seed=seed)[0]["predator_0"].tolist() for seed in (1, None)]

    first, second = two_starts()
    assert first != second and [first, second] == two_starts()


def test_an_illegal_action_is_the_first_legal_one_and_nonsense_is_refused():
    def state_after(action):
        env = parallel_env("battle:3m")
        env.reset(seed=0)
        env.step(dict.fromkeys(env.agents, action))
        return env.state().tolist()

    assert state_after(8) == state_after(1) != state_after(2)  # attack out of range, stop, north
    with pytest.raises(ValueError, match="from 0 to 8"):
        state_after(9)
    with pytest.raises(RuntimeError, match="reset"):
        parallel_env("tag").step({})


def test_a_continuous_action_is_clipped_and_nonsense_is_refused():
    def state_after(*action):
        env = parallel_env("spread?continuous=true")
        env.reset(seed=0)
        env.step(dict.fromkeys(env.agents, action))
        return env.state().tolist()

    assert state_after(0, 9, -9, 0, 0) == state_after(0, 1, 0, 0, 0) != state_after(0, 0.5, 0, 0, 0)
    with pytest.raises(ValueError, match="5 numbers"):
        state_after(0, 1)
