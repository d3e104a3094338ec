"""Small environments in other people's APIs, for the adapters to load by file name."""

import contextlib
import os
import random
import signal
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from turncoat.core.env import Env


class Relay(ParallelEnv):
    """Unequal agents. The scout leaves on step 2, the runner arrives on step 3, and a rival plays.

    Each agent observes the step, the sum of the last actions, and a draw from a global generator.
    Its reward is its own action. The leader's mask is in its observation, the scout's in its info.
    """

    possible_agents = ("leader_0", "scout_0", "runner_0", "rival_0")

    def __init__(self, max_cycles=6, fault=None, length=6):
        self.max_cycles, self.fault, self.length = max_cycles, fault, length

    def observation_space(self, agent):
        box = spaces.Box(0, 99, (4 if agent == "runner_0" else 3,))
        with_mask = spaces.Dict(observation=box, action_mask=spaces.MultiBinary(4))
        return with_mask if agent == "leader_0" else box

    def action_space(self, agent):
        if agent == "runner_0":
            return spaces.Discrete(2, start=5)
        return spaces.Discrete(4 if agent == "leader_0" else 3)

    def reset(self, seed=None, options=None):
        print("a chatty env")
        self.steps, self.agents = 0, ["leader_0", "scout_0", "rival_0"]
        return self.look(self.agents, 0)

    def step(self, actions):
        assert set(actions) == set(self.agents)
        assert all(self.action_space(name).contains(actions[name]) for name in actions)
        assert actions.get("rival_0") != 0
        self.steps += 1
        present = self.agents + ["runner_0"] * (self.steps == 3)
        won = self.steps == 5 and actions["leader_0"] == 3
        left = {name: won or (name == "scout_0" and self.steps == 2) for name in present}
        timed_out = dict.fromkeys(present, self.steps == self.length)
        self.agents = [name for name in present if not (left[name] or timed_out[name])]
        obs, infos = self.look(present, sum(actions.values()))
        infos["leader_0"]["arrived"] = won
        rewards = {name: float(actions.get(name, 0)) for name in present}
        if self.steps == 4 and self.fault:
            self.go_wrong(obs, rewards)
        return obs, rewards, left, timed_out, infos

    def look(self, agents, total):
        luck = random.random() + np.random.random()  # noqa: NPY002
        obs = {name: np.array([self.steps, total, luck]) for name in agents}
        obs["leader_0"] = {"observation": obs["leader_0"], "action_mask": [1, 1, 0, 1]}
        if "runner_0" in obs:
            obs["runner_0"] = np.append(obs["runner_0"], 7)
        masked = ("scout_0", "rival_0")
        return obs, {name: {"action_mask": [0, 1, 1]} if name in masked else {} for name in agents}

    def go_wrong(self, obs, rewards):
        match self.fault:
            case "raise":
                raise KeyError("lost")
            case "hang":
                time.sleep(60)
            case "deaf hang":  # like native code, which no alarm interrupts
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
                time.sleep(60)
            case "exit":
                os._exit(3)
            case "nan obs":
                obs["runner_0"][0] = np.nan
            case "nan reward":
                rewards["leader_0"] = np.nan
            case "shape":
                obs["runner_0"] = np.zeros(3)
            case "no obs":
                del obs["runner_0"]
            case "empty mask":
                obs["leader_0"]["action_mask"] = [0, 0, 0, 0]


def always_two():
    return lambda agent, observation: 2


class Dials(gymnasium.Env):
    """Two agents with MultiDiscrete actions, which they then observe, and one shared reward."""

    action_space = spaces.Tuple([spaces.MultiDiscrete([2, 3])] * 2)
    observation_space = spaces.Tuple([spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)])] * 2)

    def __init__(self, ignores_seed=False, ends=False):
        self.ignores_seed, self.ends = ignores_seed, ends

    def reset(self, seed=None, options=None):
        super().reset(seed=None if self.ignores_seed else seed)
        return ((0, 0), (0, 0)), {}

    def step(self, actions):
        return [tuple(action) for action in actions], self.np_random.random(), self.ends, False, {}


ONE_INSTANCE = Dials()


def same_dials():
    return ONE_INSTANCE


def dials_that_end():
    return gymnasium.wrappers.TimeLimit(Dials(ends=True), max_episode_steps=1)


class Skirmish:
    """SMAC's methods. Like SMAC, it answers a crash of the game with an empty info."""

    def __init__(self, ending):
        self.ending = ending

    def get_env_info(self):
        return {"n_agents": 1, "n_actions": 2, "obs_shape": 1, "state_shape": 1, "episode_limit": 1}

    def reset(self):
        self.is_dead = False

    def full_restart(self):
        self.reset()

    def step(self, actions):
        self.is_dead = self.ending == "defeat"
        return 0, True, {} if self.ending == "crash" else {"battle_won": self.ending == "win"}

    def get_obs(self):
        return [[0.0]]

    def get_state(self):
        return [0.0]

    def get_avail_actions(self):
        return [[self.is_dead, not self.is_dead]]


def own_simulator(name="tag"):
    from turncoat.envs import make_env

    return make_env(name)


def misbehave(fault):
    if fault == "raise":
        raise KeyError("lost")
    if fault == "hang":
        time.sleep(60)
    if fault == "retried hang":
        with contextlib.suppress(BaseException):
            time.sleep(60)


class Walk(ParallelEnv):
    """One agent, who wins by stepping right three times in five. It can go wrong in any method."""

    possible_agents = ("walker",)
    max_cycles = 5
    state_space = spaces.Box(-5, 5, (1,))

    def __init__(self, seed=0, fault=None, on=None, spare_probes=False):
        # The adapter tries an env on the seeds 0 and 1 while it loads.
        self.faults = {} if spare_probes and seed < 2 else {on: fault}
        misbehave(self.faults.get("build"))

    def observation_space(self, agent):
        return spaces.Box(-5, 5, (2, 3))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.place, self.steps = 0, 0
        self.agents = [] if self.faults.get("reset") == "no agents" else ["walker"]
        return self.look("reset"), {"walker": {"won": False}}

    def step(self, actions):
        self.place += 2 * actions["walker"] - 1
        self.steps += 1
        won = self.place == 3
        rewards = {0 if self.faults.get("step") == "misnamed" else "walker": float(won)}
        flags = {"walker": won}, {"walker": self.steps == 5}
        return self.look("step"), rewards, *flags, {"walker": {"won": won}}

    def look(self, method):
        obs, fault = np.array([[self.place] * 3, [self.steps] * 3]), self.faults.get(method)
        misbehave(fault)
        return {"walker": {"nan": obs * np.nan, "shape": obs[0], "turned": obs.T}.get(fault, obs)}

    def state(self):
        return [np.nan if self.faults.get("state") else self.place]

    def close(self):
        misbehave(self.faults.get("close"))


class Batched(Env):
    """A user's own Env, which writes every observation into the same array."""

    can_fork = True

    def __init__(self, fault=None, game=None):
        self.fault, self.game = fault, game or own_simulator("tree:1")
        self.spec = self.game.spec

    def reset(self, seeds):
        step = self.game.reset(seeds)
        self.obs = step.obs
        return step

    def step(self, actions):
        misbehave(self.fault)
        step = self.game.step(actions)
        self.obs[:] = step.obs
        changes = {
            "nan": {"reward": step.reward * np.nan},
            "shape": {"reward": step.reward[:, None]},
            "empty mask": {"legal": ~step.legal},
        }
        return step._replace(obs=self.obs, **changes.get(self.fault, {}))

    def keep(self, rows):
        self.game.keep(rows)
        self.obs = self.obs[rows]

    def fork(self, rows, seeds):
        forked = Batched(self.fault, self.game.fork(rows, seeds))
        forked.obs = self.obs[rows]
        return forked


def walk_right(obs):
    return np.array([0.0, 1.0])


def pick_illegal(obs):
    return 2


def give_nan(obs):
    return np.full(2, np.nan)


def raise_error(obs):
    return {}["lost"]


class Fixed(ParallelEnv):
    """One agent sees the same observation and mask, and is paid the same, for two steps."""

    possible_agents = ("solo",)
    max_cycles = 2

    def __init__(self, seen=None, acts=None, obs=None, mask=None, pay=0.0):
        self.seen = spaces.Box(0, 1, (1,)) if seen is None else seen
        self.acts = spaces.Discrete(3) if acts is None else acts
        self.obs, self.mask, self.pay = np.float32([1]) if obs is None else obs, mask, pay

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return self.acts

    def reset(self, seed=None, options=None):
        self.agents, self.steps = ["solo"], 0
        return {"solo": self.obs}, {"solo": {"action_mask": self.mask}}

    def step(self, actions):
        assert self.acts.contains(actions["solo"])
        self.steps += 1
        parts = self.obs, self.pay, False, self.steps == 2, {"action_mask": self.mask}
        return tuple({"solo": part} for part in parts)


class Pair(gymnasium.Env):
    """Two agents with three actions, for three steps. Each is paid its action."""

    max_steps = 3
    observation_space = spaces.Tuple([spaces.Box(0, 9, (1,))] * 2)
    action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def reset(self, seed=None, options=None):
        self.steps = 0
        return np.ones((2, 1)), {}

    def step(self, actions):
        self.steps += 1
        return np.ones((2, 1)), self.pay(actions), self.ended(), self.steps == 3, {}

    def pay(self, actions):
        return list(actions)

    def ended(self):
        return False
