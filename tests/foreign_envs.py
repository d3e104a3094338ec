"""Small environments in other people's APIs, for the adapters to load by file name."""

import os
import random
import signal
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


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

    def __init__(self, ignores_seed=False):
        self.ignores_seed = ignores_seed

    def reset(self, seed=None, options=None):
        super().reset(seed=None if self.ignores_seed else seed)
        return ((0, 0), (0, 0)), {}

    def step(self, actions):
        return [tuple(action) for action in actions], self.np_random.random(), False, False, {}


ONE_INSTANCE = Dials()


def same_dials():
    return ONE_INSTANCE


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
