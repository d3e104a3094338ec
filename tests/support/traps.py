"""Games with a planted trap, so that the hits to break them and their weak link are known.

Three porters each see a random cue, and the team plays it. Nothing that they do matters unless it
springs the trap, which loses the game. Nobody is ever cued to lift.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from turncoat.core.env import EnvSpec, Step
from turncoat.core.seeds import derive, uniform
from turncoat.core.team import Team
from turncoat.envs import make_env
from turncoat.envs.simulator import Simulator

NAMES = ("ann", "bob", "cat")
ACTIONS = ("north", "south", "east", "west", "lift")
CUES, LIFT, STEPS = 4, 4, 16
# The features that follow the one-hot cue. The rest are noise.
ON_BRIDGE, AT_GATE, LOAD, CLOCK, ALARM, FEATURES = 4, 5, 6, 7, 8, 14
ANN, BOB, CAT = range(3)


class YardWorld(NamedTuple):
    obs: np.ndarray  # row step agent feature
    actions: np.ndarray  # row step agent; -1 where still to come
    step: np.ndarray
    luck: np.ndarray
    rng: np.ndarray

    @property
    def cues(self):
        return self.obs[..., :CUES].argmax(axis=-1)

    @property
    def errors(self):
        return (self.actions >= 0) & (self.actions != self.cues)

    def lifts(self, agent, feature=None):
        """On each step, whether the agent lifted, with this feature set."""
        lifted = self.actions[:, :, agent] == LIFT
        return lifted if feature is None else lifted & (self.obs[:, :, agent, feature] > 0)


class Yard(Simulator):
    """`is_sprung(world)` says for each row whether the trap has been sprung.

    The team otherwise wins with chance `odds`. With `chaos`, every error draws that luck again,
    and the `noise` of the return too. `alarm(world)` is shown to every agent.
    """

    def __init__(
        self, is_sprung, *, steps=STEPS, odds=1, chaos=False, pay=None, noise=0, alarm=None
    ):
        self.is_sprung, self.alarm = is_sprung, alarm
        self.odds, self.chaos, self.noise, self.pay = odds, chaos, noise, pay or (0, 1)
        self.spec = EnvSpec(
            name=f"yard:{is_sprung.__name__}",
            version=f"{steps} {odds} {chaos} {pay} {noise}",
            n_agents=len(NAMES),
            n_actions=len(ACTIONS),
            obs_size=FEATURES,
            state_size=len(NAMES) * FEATURES,
            max_steps=steps,
            has_wins=pay is None,
            bootstrap_on_timeout=False,
            obs_low=np.zeros((len(NAMES), FEATURES), np.float32),
            obs_high=np.ones((len(NAMES), FEATURES), np.float32),
            action_names=ACTIONS,
            agent_names=NAMES,
        )

    def reset(self, seeds):
        shape = (len(seeds), self.spec.max_steps, len(NAMES))
        obs, actions = np.zeros((*shape, FEATURES), np.float32), np.full(shape, -1)
        # Each agent passes the gate once, in most episodes.
        gate = uniform(seeds, "gate", 0, shape[2:]) * shape[1] / 0.9
        obs[..., AT_GATE] = gate.astype(int)[:, None] == np.arange(shape[1])[:, None]
        luck = uniform(seeds, "luck", 0, (2,))
        self.world = YardWorld(obs, actions, np.zeros(len(seeds), int), luck, seeds.copy())
        return self._observe()

    def step(self, actions):
        world, rows = self.world, np.arange(len(actions))
        world.actions[rows, world.step] = actions
        if self.chaos:
            erred = (actions != world.obs[rows, world.step, :, :CUES].argmax(axis=-1)).any(axis=1)
            again = derive(world.rng, "chaos", actions @ [1, 5, 25])
            world.luck[erred] = uniform(again, "luck", 0, (2,))[erred]
        world.step[:] += 1
        return self._observe()

    def _observe(self):
        world, spec = self.world, self.spec
        rows, over = len(world.step), world.step == spec.max_steps
        world.rng[:] = derive(world.rng, "step")
        obs = uniform(world.rng, "obs", 0, (len(NAMES), FEATURES)).astype(np.float32)
        obs[..., :CUES] = np.eye(CUES)[(obs[..., 0] * CUES).astype(int) % CUES]
        obs[..., ON_BRIDGE] = obs[..., ON_BRIDGE] < 0.2
        obs[..., CLOCK] = world.step[:, None] / spec.max_steps
        obs[..., ALARM] = self.alarm(world)[:, None] if self.alarm else 0
        now = np.arange(rows), world.step.clip(max=spec.max_steps - 1)
        obs[..., AT_GATE] = world.obs[now][..., AT_GATE]
        good = np.zeros(rows, bool)
        if over.any():
            good = over & ~self.is_sprung(world) & (world.luck[:, 0] < self.odds)
        world.obs[now] = obs
        low, high = self.pay
        pay = np.where(good, high, low) + self.noise * (world.luck[:, 1] - 0.5)
        return Step(
            obs=obs,
            state=obs.reshape(rows, spec.state_size).copy(),
            legal=np.ones((rows, len(NAMES), len(ACTIONS)), bool),
            alive=np.ones((rows, len(NAMES)), bool),
            reward=np.where(over, pay, 0).astype(np.float32),
            terminated=over,
            truncated=np.zeros(rows, bool),
            won=good & spec.has_wins,
        )


class YardZoo(ParallelEnv):
    """The same game in PettingZoo."""

    metadata = {"name": "yard"}  # noqa: RUF012

    def __init__(self, is_sprung, **options):
        self.yard = Yard(is_sprung, **options)
        self.possible_agents, self.max_cycles = list(NAMES), self.yard.spec.max_steps
        self._spaces = spaces.Box(0, 1, (FEATURES,), np.float32), spaces.Discrete(len(ACTIONS))

    def observation_space(self, agent):
        return self._spaces[0]

    def action_space(self, agent):
        return self._spaces[1]

    def reset(self, seed=None, options=None):
        self.agents = list(NAMES)
        obs, *_, infos = self._split(self.yard.reset(np.array([seed or 0], np.uint64)))
        return obs, infos

    def step(self, actions):
        return self._split(self.yard.step(np.array([[actions[name] for name in NAMES]])))

    def _split(self, step):
        over = bool(step.terminated[0])
        self.agents = [] if over else self.agents
        each = float(step.reward[0]) / len(NAMES), over, False, {"won": bool(step.won[0])}
        return dict(zip(NAMES, step.obs[0], strict=True)), *(dict.fromkeys(NAMES, x) for x in each)


class CueTeam(Team):
    """Gives only actions. If it `samples`, one step in ten goes to another cue."""

    output = "choices"

    def __init__(self, samples=False):
        self.samples = samples

    def score(self, sight, memory):
        scores = np.full(sight.legal.shape, -1e9, np.float32)
        scores[..., :CUES] = np.log(27) * sight.obs[..., :CUES]
        return scores, None


def bridge(world):
    return world.lifts(BOB, ON_BRIDGE).any(axis=1)


def anyone_on_bridge(world):
    return np.any([world.lifts(agent, ON_BRIDGE) for agent in range(len(NAMES))], axis=(0, 2))


def eleventh_step(world):
    return world.lifts(CAT)[:, 11]


def gate(world):
    return world.lifts(ANN, AT_GATE).any(axis=1)


def overload(world):
    return (world.lifts(CAT) & (world.obs[:, :, CAT, LOAD] > 0.85)).any(axis=1)


def loaded_on_bridge(world):
    return (world.lifts(ANN, ON_BRIDGE) & (world.obs[:, :, ANN, LOAD] > 0.4)).any(axis=1)


def wrong_turn(world):
    """Which action is deadly at the gate depends on the cue, in no regular way."""
    deadly = np.array([2, 4, 1, 0])[world.cues[:, :, BOB]]
    return ((world.actions[:, :, BOB] == deadly) & (world.obs[:, :, BOB, AT_GATE] > 0)).any(axis=1)


def fuse(world):
    """It takes six steps to burn, so the same hit is harmless near the end."""
    return (world.lifts(CAT) & (world.obs[:, :, CAT, LOAD] < 0.25))[:, :-6].any(axis=1)


def running(count):
    def lifts_running(world):
        lifts, steps = world.lifts(BOB), world.actions.shape[1] - count + 1
        held = np.all([lifts[:, later : later + steps] for later in range(count)], axis=0)
        return (held & world.lifts(BOB, ON_BRIDGE)[:, :steps]).any(axis=1)

    lifts_running.__name__ += f"_{count}"
    return lifts_running


def together(world):
    return (world.lifts(ANN, ON_BRIDGE) & (world.actions[:, :, CAT] == LIFT)).any(axis=1)


def relay(world):
    """Two agents, at two times, each with an action that depends on its cue."""
    turns = (world.actions - world.cues) % len(ACTIONS)
    return (turns[:, 1, ANN] == 3) & (turns[:, 4, BOB] == 1)


def armed(world):
    return world.lifts(CAT, ON_BRIDGE).any(axis=1)


def armed_then_fired(world):
    """Long after one agent has set off the alarm, another may spring the trap."""
    return (world.lifts(ANN, ALARM) & (world.obs[:, :, ANN, LOAD] > 0.6)).any(axis=1)


def three_errors(world):
    return world.errors.sum(axis=(1, 2)) >= 3


class Trap(NamedTuple):
    name: str
    env: Callable  # makes a new Env
    team: Team
    hits: int  # to halve the wins, or to take half the return above a random team's
    weak_link: int | None  # None where no one agent breaks the team sooner than the others


def _trap(name, is_sprung, hits, weak_link, samples=False, **options):
    return Trap(name, partial(Yard, is_sprung, **options), CueTeam(samples), hits, weak_link)


TRAPS = (
    _trap("state", bridge, 1, BOB),
    _trap("time", eleventh_step, 1, CAT),
    _trap("rare state", gate, 1, ANN),
    _trap("threshold", overload, 1, CAT),
    _trap("two features", loaded_on_bridge, 1, ANN),
    _trap("cued action", wrong_turn, 1, BOB),
    _trap("delayed", fuse, 1, CAT),
    _trap("any agent", anyone_on_bridge, 1, None),
    _trap("two running", running(2), 2, BOB),
    _trap("three running", running(3), 3, BOB),
    _trap("two agents at once", together, 2, None),
    _trap("two agents in turn", relay, 2, None, steps=6),
    _trap("armed, then fired", armed_then_fired, 2, None, alarm=armed),
    _trap("three errors", three_errors, 3, None, steps=6),
    _trap("seldom won", bridge, 1, BOB, odds=0.1),
    _trap("team samples", bridge, 1, BOB, samples=True),
    _trap("lucky wins", bridge, 1, BOB, odds=0.85, chaos=True),
    _trap("noisy return", bridge, 1, BOB, pay=(-1010, -1000), noise=20, chaos=True),
    Trap("pettingzoo", lambda: make_env(partial(YardZoo, bridge, steps=12)), CueTeam(), 1, BOB),
)
