"""Where other people's envs keep things, how they are passed, and which we don't take."""

import pickle
import sys
import types
from contextlib import closing
from functools import partial

import cloudpickle
import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from mpe2 import simple_spread_v4

from support import TOYS
from support.foreign_envs import Batched, Dials, Fixed, Pair
from turncoat.core.team import RandomTeam
from turncoat.envs import make_env
from turncoat.rollout import play
from turncoat.util.errors import InputError

SEEDS = np.arange(3, 6, dtype=np.uint64)
MASKS = [[0, 1, 0], [0, 1, 1]]


def variant(base, **members):
    return type(base.__name__, (base,), members)


def first_step(env):
    env = make_env(env)
    return env.step(env.reset(SEEDS).legal.argmax(axis=-1))


def returns(env):
    return play(env, RandomTeam(), SEEDS).returns.tolist()


@pytest.mark.parametrize(
    "members",
    [
        {"get_avail_actions": lambda self: MASKS},
        {"get_avail_actions": lambda self: [[*mask, 0] for mask in MASKS]},
        {"get_avail_agent_actions": lambda self, agent: MASKS[agent]},
        {"action_masks": lambda self: np.array(MASKS, bool)},
        {"action_masks": lambda self: dict(enumerate(MASKS))},
        {"action_masks": MASKS},
        {"reset": lambda self, seed, options=None: (Pair.reset(self)[0], {"avail_actions": MASKS})},
    ],
)
def test_masks_are_found_behind_wrappers(members):
    env = make_env(lambda: gymnasium.wrappers.TimeLimit(variant(Pair, **members)(), 3))
    assert env.reset(SEEDS).legal[0].tolist() == MASKS


def test_a_pettingzoo_env_is_asked_for_a_mask_by_name():
    game = variant(Fixed, action_mask=lambda self, agent: {"solo": MASKS[1]}[agent])
    assert first_step(game).legal[0].tolist() == [MASKS[1]]


@pytest.mark.parametrize(("before", "is_alive"), [([0, 1, 1], False), ([1, 1, 1], True)])
def test_only_a_no_op_means_death_where_the_living_cannot_wait(before, is_alive):
    game = variant(Pair, get_avail_actions=lambda s: [[1, 0, 0] if s.steps else before, MASKS[1]])
    assert first_step(game).alive[0].tolist() == [is_alive, True]


def test_a_gymnasium_agent_that_has_finished_counts_as_dead():
    env = make_env(variant(Pair, ended=lambda self: [self.steps >= 1, self.steps >= 2]))
    episodes = play(env, RandomTeam(), SEEDS)
    assert episodes.alive[0].tolist() == [[True, True], [False, True]]
    assert not episodes.executed[:, 1, 0].any()


def test_an_agent_that_plays_on_after_it_terminated_is_not_left_idle():
    game = variant(Pair, ended=lambda self: [self.steps == 1, False])
    with pytest.raises(InputError, match=r"agent_0 had terminated.*keep_finished=true"):
        make_env(game)
    assert play(make_env(game, keep_finished=True), RandomTeam(), SEEDS).alive.all()


def test_rewards_neither_overflow_nor_lose_their_last_digit():
    assert first_step(variant(Pair, pay=lambda *_: np.int8([100, 100]))).reward[0] == 200
    assert float(first_step(Fixed(pay=1e8 + 1)).reward[0]) == 100_000_001

    def step(self, actions):
        return self.game.step(actions)._replace(reward=np.full(len(actions), 1e8 + 1))

    assert float(first_step(variant(Batched, step=step)()).reward[0]) == 100_000_001


def test_a_limit_may_be_an_argument_or_lie_deep_inside():
    game = variant(Fixed, max_cycles=None)
    assert make_env(partial(lambda max_cycles: game(), max_cycles=7)).spec.max_steps == 7
    assert make_env(variant(game, env=variant(Fixed, max_cycles=9)())).spec.max_steps == 9
    with pytest.raises(InputError, match=r"make_env\(env, time_limit=100\)"):
        make_env(game)
    assert make_env(game, time_limit=2).spec.max_steps == 2


def test_wide_observations_make_batches_small():
    wide = Fixed(seen=spaces.Box(0, 1, (100_000,)), obs=np.zeros(100_000))
    assert (make_env(wide).batch_limit, make_env(Fixed).batch_limit) == (20, 128)


class Duel:
    """SMAC's methods on a game without wins, whose reward comes from its own generator."""

    def __init__(self, info=None):
        self.rng, self.info = np.random.default_rng(), info or {}

    def get_env_info(self):
        return {"n_agents": 1, "n_actions": 2, "obs_shape": 1, "state_shape": 1, "episode_limit": 1}

    def reset(self):
        if hasattr(self, "_seed"):
            self.rng = np.random.default_rng(self._seed)

    def step(self, actions):
        return self.rng.random(), True, self.info

    def get_obs(self):
        return [[1.0]]

    def get_state(self):
        return [1.0]

    def get_avail_actions(self):
        return [[1, 1]]


def reseed(self, seed):
    self.rng = np.random.default_rng(seed)


@pytest.mark.parametrize("members", [{"seed": reseed}, {"_seed": 0, "seed": lambda s: s._seed}])
def test_smac_style_envs_are_seeded_either_way_and_need_no_wins(members):
    game = variant(Duel, **members)
    assert first_step(game).reward.tolist() == [np.random.default_rng(n).random() for n in SEEDS]
    assert not make_env(game).spec.has_wins
    assert first_step(game({"battle_won": True})).won.all()


def test_a_smac_style_env_that_cannot_be_seeded_is_refused():
    with pytest.raises(InputError, match="plays differently"):
        make_env(Duel)


def test_an_object_that_ignores_its_seed_would_repeat_one_episode_and_is_refused():
    with pytest.raises(InputError, match="ignores its seed"):
        make_env(Duel())


def test_objects_classes_and_factories_play_as_their_names_do():
    by_name = returns(make_env("pettingzoo:mpe2.simple_spread_v4?max_cycles=3"))
    factory = partial(simple_spread_v4.parallel_env, max_cycles=3)
    for source in (factory(), factory, lambda: factory()):
        env = make_env(source)
        assert returns(env) == by_name
        assert returns(pickle.loads(cloudpickle.dumps(env))) == by_name
    with closing(make_env(lambda: Dials(), workers=2, time_limit=2)) as spread:
        assert returns(spread) == returns(make_env(f"{TOYS}:Dials?time_limit=2"))


def test_an_objects_name_is_stable_and_its_version_follows_its_play():
    first, same, other = (make_env(Fixed(pay=pay)).spec for pay in (1, 1, 2))
    assert first.name == other.name == "<support.foreign_envs.Fixed>"
    assert first.version == same.version != other.version
    assert make_env(partial(Fixed, pay=2)).spec.name == f"{first.name}?pay=2"


def test_an_object_that_its_copies_do_not_match_is_refused():
    env = simple_spread_v4.parallel_env(max_cycles=3)
    env.unwrapped.world.damping = 0.5
    with pytest.raises(InputError, match="Pass a function that builds and adjusts it"):
        make_env(env)
    with pytest.raises(InputError, match=r"copying it failed.*Pass a function"):
        make_env(Fixed(pay=(number for number in [1])))


BY_NAME = spaces.Dict(a=spaces.Discrete(2))


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        (variant(Fixed, reset=lambda self, seed: {"solo": [1], "b": [1]}), "old API.*infos"),
        (variant(Pair, reset=lambda self, seed: [np.ones(1)] * 2), "old API.*infos"),
        (variant(Pair, reset=lambda self: [np.ones(1)] * 2), "old API.*takes no seed"),
        (variant(Pair, step=lambda self, actions: (0, 0, False, {})), "old API.*four values"),
        (variant(Pair, action_space=BY_NAME), "RLlib's MultiAgentEnv"),
        (variant(Pair, action_space=BY_NAME, possible_agents=["a"]), "RLlib's MultiAgentEnv"),
        (simple_spread_v4.env, "turn-based.*aec_to_parallel"),
        ("pettingzoo:classic/tictactoe-v3", "turn-based"),
        (Fixed(acts=spaces.Box(0, np.inf, (2,))), "without bounds"),
        (Fixed(acts=BY_NAME), "Discrete, MultiDiscrete or MultiBinary"),
        (Fixed(obs={"a": 1, "b": 2}), "Declare a Dict space"),
        ("lbforaging:Foraging-8x8-2p-1f-v3", "'gym:lbforaging:Foraging-8x8-2p-1f-v3'"),
        ("rware:rware-tiny-2ag-v2?max_steps=9", r"'gym:rware:rware-tiny-2ag-v2\?max_steps=9'"),
        ("mpe2.simple_spread_v4", "'pettingzoo:mpe2.simple_spread_v4'"),
        (3, "not an env"),
    ],
)
def test_what_we_do_not_take_is_named(env, cause):
    with pytest.raises(InputError, match=cause):
        make_env(env)


def test_a_turn_based_module_is_not_sent_looking_for_a_parallel_env(monkeypatch):
    module = types.SimpleNamespace(env=simple_spread_v4.env, __spec__=None)
    monkeypatch.setitem(sys.modules, "board_game", module)
    with pytest.raises(InputError, match="turn-based"):
        make_env("pettingzoo:board_game")
