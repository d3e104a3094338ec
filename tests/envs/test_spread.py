import numpy as np
import pytest
from mpe2 import simple_spread_v4
from scipy.stats import ks_2samp

from turncoat.core.seeds import episode_seeds
from turncoat.envs import make_env
from turncoat.envs.options import with_options
from turncoat.util.errors import InputError

SEED = episode_seeds(0, "test", 1)


@pytest.mark.parametrize(
    "arguments",
    [{}, {"continuous_actions": True}, {"N": 5, "local_ratio": 0.2, "max_cycles": 7}],
    ids=str,
)
def test_matches_mpe2_step_for_step(arguments):
    ours = make_env(with_options("spread", arguments))
    theirs, collisions = simple_spread_v4.parallel_env(**arguments), 0
    for episode in range(18):
        theirs.reset(seed=episode)
        step, world = ours.reset(SEED), theirs.unwrapped.world
        # Crowded starts, so that contacts of every depth are common.
        for index, entity in enumerate(world.entities):
            entity.state.p_pos *= [1, 0.5, 0.2][episode % 3]
            ours.world.position[0, index] = entity.state.p_pos
        for time in range(ours.spec.max_steps):
            actions = ours.spec.action_space.draw(step.legal, SEED, str(episode), time)
            step = ours.step(actions)
            joint = dict(zip(ours.spec.agent_names, actions[0], strict=True))
            obs, rewards, terminated, truncated, _ = theirs.step(joint)
            np.testing.assert_allclose(step.obs[0], list(obs.values()), atol=1e-6)
            np.testing.assert_allclose(step.state[0], theirs.state(), atol=1e-6)
            assert step.reward[0] == pytest.approx(sum(rewards.values()), rel=1e-6)
            assert step.terminated[0] == terminated["agent_0"]
            assert step.truncated[0] == truncated["agent_0"]
            collisions += len(set(rewards.values())) > 1
    assert collisions > 10


def test_starts_are_distributed_like_mpe2s():
    theirs = simple_spread_v4.parallel_env()
    starts = np.array([theirs.reset(seed=seed)[0]["agent_1"] for seed in range(1000)])
    ours = make_env("spread").reset(episode_seeds(0, "test", 10_000)).obs[:, 1]
    assert ks_2samp(ours, starts).pvalue.min() > 1e-3


def test_the_original_engine_moves_at_once_and_action_one_is_east():
    env = make_env("spread:original")
    env.reset(SEED)
    env.world.position[0, :3] = [(0, 0), (0, 5), (5, 0)]
    moved = env.step(np.array([[1, 2, 3]])).obs[0, :, :4]
    np.testing.assert_allclose(moved, [(0.5, 0, 0.05, 0), (-0.5, 0, -0.05, 5), (0, 0.5, 5, 0.05)])


def test_a_game_has_one_name():
    assert make_env("Spread:mpe2 ? N=3 & max_cycles=25").spec.name == "spread"
    assert make_env("spread?Continuous_Actions=True").spec.name == "spread?continuous=true"
    assert make_env("tag:mpe2?continuous=true").spec.name == "tag?continuous=true"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("spread?continous=true", "Did you mean 'continuous'"),
        ("spread?continuous=maybe", "boolean"),
        ("spread?n_agents=33", "between 1 and 32"),
        ("spread?N=4&n_agents=4", "given twice"),
        ("spread?local_ratio=NaN", "between 0 and 1"),
        ("spread:3", "Unknown variant"),
        ("tag?time_limit=5", "Unknown option"),
    ],
)
def test_bad_options_are_refused(name, cause):
    with pytest.raises(InputError, match=cause):
        make_env(name)
