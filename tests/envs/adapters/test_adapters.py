import random
import signal
import sys
import time
import types
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from mpe2 import simple_speaker_listener_v4

from support import TOYS
from turncoat import rollout
from turncoat.core.team import RandomTeam
from turncoat.envs import make_env
from turncoat.envs.adapters.guard import Guard
from turncoat.envs.battle.starcraft2env import StarCraft2Env
from turncoat.util.errors import InputError

RELAY = f"{TOYS}:Relay?team=leader,scout,runner"
SEEDS = np.arange(3, 8, dtype=np.uint64)


def play(env, seeds=SEEDS, choose=lambda step: step.legal.argmax(axis=-1)):
    steps = [env.reset(seeds)]
    while not (steps[-1].terminated | steps[-1].truncated).any():
        steps.append(env.step(choose(steps[-1])))
    return steps


def last_legal(step):
    return step.legal.cumsum(axis=-1).argmax(axis=-1)


@pytest.mark.parametrize(("option", "combine"), [("", np.sum), ("&Reward=MEAN", np.mean)])
def test_a_pettingzoo_env_plays_as_it_does_alone_with_padding(option, combine):
    env = make_env(f"pettingzoo:mpe2.simple_speaker_listener_v4?max_cycles=7{option}")
    theirs = simple_speaker_listener_v4.parallel_env(max_cycles=7)
    assert (env.spec.max_steps, env.spec.agent_names) == (7, ("speaker_0", "listener_0"))
    assert not env.spec.obs_high[0, 3:].any() and not env.spec.obs_low[0, 3:].any()
    theirs.reset(seed=4)
    for step in play(env, choose=last_legal)[1:]:
        obs, rewards, _, truncated, _ = theirs.step({"speaker_0": 2, "listener_0": 4})
        assert step.obs[1, 0].tolist() == [*obs["speaker_0"], *[0] * 8]
        assert np.array_equal(step.obs[1, 1], obs["listener_0"])
        assert np.array_equal(step.state[1], theirs.state())
        assert step.legal[1].sum(axis=1).tolist() == [3, 5]
        assert step.reward[1] == pytest.approx(combine(list(rewards.values())))
        assert (step.truncated[1], step.terminated[1]) == (truncated["speaker_0"], False)


def test_pettingzoos_registry_ids_work_too():
    assert make_env("pettingzoo:mpe2:mpe/simple_spread-v4?N=2").spec.n_agents == 2


def test_a_gym_env_plays_as_it_does_alone_and_its_clock_is_a_timeout():
    env = make_env("gym:rware:rware-tiny-2ag-v2?max_steps=30")
    theirs = gymnasium.make("rware-tiny-2ag-v2", disable_env_checker=True)
    theirs.reset(seed=3)
    env.reset(SEEDS[:1])
    for actions in np.random.default_rng(0).integers(5, size=(30, 1, 2)):
        step = env.step(actions)
        assert np.array_equal(step.obs[0], theirs.step(actions[0])[0])
    assert (step.truncated[0], step.terminated[0], env.spec.max_steps) == (True, False, 30)


def test_masks_and_agents_that_come_and_go():
    steps = play(make_env(RELAY), choose=last_legal)
    assert [step.alive[0].tolist() for step in steps] == [
        *[[True, True, False]] * 2,
        [True, False, False],
        *[[True, False, True]] * 2,
        [False, False, False],
    ]
    assert steps[0].legal[0].tolist() == [[1, 1, 0, 1], [0, 1, 1, 0], [1, 0, 0, 0]]
    assert steps[3].legal[0].tolist() == [[1, 1, 0, 1], [1, 0, 0, 0], [1, 1, 0, 0]]
    assert steps[3].obs[0, :, [0, 3]].tolist() == [[3, 0, 3], [0, 0, 7]]
    # The leaver's last reward counts, the rival's never does, and the runner's actions start at 5.
    assert [step.reward[0] for step in steps] == [0, 5, 5, 3, 9, 9]
    assert steps[-1].terminated.all()


def test_an_episode_ends_when_the_team_has_left():
    steps = play(make_env(f"{TOYS}:Relay?team=1"))
    assert len(steps) == 3 and steps[-1].terminated.all()


def test_wins_and_timeouts():
    env = make_env(f"{RELAY}&win=arrived")
    assert env.spec.has_wins and not make_env(RELAY).spec.has_wins
    assert play(env, choose=last_legal)[-1].won.all()
    last = play(env)[-1]
    assert last.truncated.all() and not last.won.any() and last.alive[:, 0].all()
    assert len(play(make_env(f"{RELAY}&time_limit=2"))) == 3
    with pytest.raises(InputError, match="has no 'arived'"):
        make_env(f"{RELAY}&win=arived")


def test_the_others_play_at_random_or_by_a_given_policy():
    seeds = np.arange(30, dtype=np.uint64)
    for option, rival_actions in {"": {1, 2}, f"&others={TOYS}:always_two": {2}}.items():
        totals = play(make_env(RELAY + option), seeds)[1].obs[:, 0, 1]
        assert set(totals - 1) == rival_actions


def test_multidiscrete_actions_and_a_shared_reward():
    env = make_env(f"{TOYS}:Dials?time_limit=4")
    env.reset(SEEDS[:1])
    step = env.step(np.array([[5, 1]]))
    assert step.obs[0].tolist() == [[0, 1, 0, 0, 1], [1, 0, 0, 1, 0]]
    assert step.reward[0] == pytest.approx(np.random.default_rng(3).random())


def test_a_foreign_env_leaves_global_generators_and_stdout_alone(capsys):
    def fingerprint():
        return random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002

    before = fingerprint()
    play(make_env(RELAY))
    assert fingerprint() == before
    assert capsys.readouterr().out == ""


def test_smac_plays_through_starcraft2env(monkeypatch):
    smac = types.SimpleNamespace(StarCraft2Env=StarCraft2Env, __spec__=None)
    monkeypatch.setitem(sys.modules, "smac.env", smac)
    env, theirs = make_env("SMAC:3m"), StarCraft2Env(map_name="3m", seed=3)
    assert env.spec.has_wins and (env.spec.max_steps, env.batch_limit) == (60, 1)
    theirs.reset()
    steps = play(env, SEEDS[:1], choose=lambda step: step.legal.argmax(axis=-1))
    for before, step in zip(steps, steps[1:], strict=False):  # noqa: RUF007
        reward, done, info = theirs.step(before.legal[0].argmax(axis=-1))
        assert np.array_equal(step.obs[0], theirs.get_obs())
        assert np.array_equal(step.state[0], theirs.get_state())
        assert np.array_equal(step.legal[0], theirs.get_avail_actions())
        assert step.reward[0] == pytest.approx(reward)
        assert (step.terminated[0] or step.truncated[0]) == done
    assert step.won[0] == info["battle_won"]
    assert steps[0].alive.all() and not step.alive.all()


@pytest.mark.parametrize(
    ("ending", "flags"), [("win", [1, 0, 1]), ("defeat", [1, 0, 0]), ("clock", [0, 1, 0])]
)
def test_smac_endings_on_the_last_step(ending, flags):
    last = play(make_env(f"{TOYS}:Skirmish?ending={ending}"))[-1]
    assert [last.terminated[0], last.truncated[0], last.won[0]] == flags


def test_a_crash_of_starcraft_is_not_a_defeat():
    with pytest.raises(InputError, match="StarCraft II crashed"):
        play(make_env(f"{TOYS}:Skirmish?ending=crash"))


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("fault=raise", r"step 4 of seed 3 with KeyError: 'lost' \(foreign_envs.py, line"),
        ("fault=hang&timeout=0.2", "hung on step 4"),
        ("fault=nan obs", "observation of runner_0 holds NaN"),
        ("fault=nan reward", "reward holds NaN"),
        ("fault=shape", "has 3 numbers, where 4"),
        ("fault=no obs", "got no observation"),
        ("fault=empty mask", "allows nothing"),
        ("length=9", "limit of 6 steps but is still running"),
    ],
)
def test_a_faulty_env_is_an_error(option, cause):
    env = make_env(f"{RELAY}&check_seeding=False&{option}")
    with pytest.raises(InputError, match=cause):
        play(env)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("raise", "KeyError"), ("exit", "exit status 3"), ("deaf hang&timeout=0.3", "hung")],
)
def test_a_fault_in_a_worker_is_an_error(fault, cause):
    env = make_env(f"{RELAY}&check_seeding=false&fault={fault}", workers=2)
    with pytest.raises(InputError, match=cause):
        play(env, SEEDS[:1])


@pytest.mark.parametrize("on", ["build", "close"])
def test_a_hang_outside_a_step_in_a_worker_is_an_error(on):
    env = make_env(f"{TOYS}:Walk?on={on}&fault=hang&spare_probes=true&timeout=0.5", workers=2)
    with pytest.raises(InputError, match="hung"):
        for _ in range(2):
            env.reset(SEEDS[:1])


def test_the_state_is_spared_for_one_batch_at_a_time():
    env, team = make_env(f"{TOYS}:Walk"), RandomTeam()
    rollout.play(env, team, SEEDS)
    assert play(env)[1].state.tolist() == [[-1]] * 5
    assert rollout.play(env, team, SEEDS, record=["state"]).state[:, 1].all()
    env.spare_state()
    assert not play(env)[1].state.any()


def test_a_suspended_process_is_not_taken_for_a_hung_env():
    def outlast_the_timeout_unheard():
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
        time.sleep(0.3)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGALRM])
        return "done"

    guard = Guard("env", timeout=0.2)
    with guard.watching():
        assert guard.call("on a step", outlast_the_timeout_unheard) == "done"


def test_an_ending_on_the_step_of_an_outer_time_limit_is_no_timeout():
    last = play(make_env(f"{TOYS}:dials_that_end"))[-1]
    assert last.terminated.all() and not last.truncated.any()


def test_workers_play_the_same_episodes():
    def record(env):
        steps = [env.reset(SEEDS)]
        for kept in ([0, 1, 2, 3, 4], [1, 2, 4], [0, 1, 2], [0]):
            env.keep(np.array(kept))
            steps.append(env.step(steps[-1].legal[kept].argmax(axis=-1)))
        return [field.tolist() for step in [*steps, *play(env, SEEDS[:1])] for field in step]

    with closing(make_env(RELAY, workers=2)) as spread:
        assert record(spread) == record(make_env(RELAY))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("pettingzoo:mpe2.simple_spread_v9", "Did you mean 'mpe2.simple_spread_v4'"),
        ("pettingzoo:mpe2.simple_spread_v4?team=agnet", "Did you mean 'agent'"),
        ("pettingzoo:mpe2.simple_spread_v4?cycles=3", "unexpected keyword argument 'cycles'"),
        ("pettingzoo:mpe2.simple_spread_v4?seed=3", "fixed seed"),
        ("pettingzoo:", "Name the env"),
        ("mpe2.simple_spread_v4:env", "turn-based"),
        ("gym:rware:rware-tiny-2ag-v9", "Gymnasium has no"),
        ("gym:CartPole-v1", "Tuple of spaces"),
        ("smac:3m", "battle:3m plays in our simulator"),
        ("builtins:dict", "A dict is not an env"),
        (f"{TOYS}:Dials", "time_limit"),
        (f"{TOYS}:Dials?time_limit=0", "Bad option"),
        (f"{TOYS}:Dials?time_limit=5&Time_Limit=6", "given twice"),
        (f"{TOYS}:Relay?length=5&env.length=6", "given twice"),
        (f"{TOYS}:Dials?time_limit=5&ignores_seed=true", "plays differently"),
        (f"{TOYS}:same_dials?time_limit=5", "separate instance"),
        (f"{TOYS}:Relay?others={TOYS}:always_two", "nobody to play"),
        (f"{RELAY}&others=nowhere:policy", "Bad option others"),
        (f"{TOYS}:own_simulator?team=0", "does not apply"),
    ],
)
def test_refusals(name, cause):
    with pytest.raises(InputError, match=cause):
        make_env(name)


def test_a_factory_may_return_one_of_our_envs():
    name = f"{TOYS}:own_simulator?name=tree:2"
    env = make_env(name)
    assert (env.spec.name, env.spec.n_actions, env.can_fork) == (name, 3, True)
