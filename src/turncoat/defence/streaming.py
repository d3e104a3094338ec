"""A monitor and its response in a running system, fed a step at a time."""

from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from turncoat.core.arrays import Bools
from turncoat.core.defence import Defence
from turncoat.core.monitor import rings
from turncoat.core.spaces import Actions, Discrete
from turncoat.core.team import Sight
from turncoat.defence.config import make_response
from turncoat.monitor.detector import Detector
from turncoat.monitor.logs import checked_actions, checked_obs, flags
from turncoat.monitor.observer import require_observer
from turncoat.monitor.storage import load_monitor
from turncoat.util.errors import InputError


class Ruling(NamedTuple):
    execute: Annotated[Actions, "agent *dim"]  # in place of the commands
    held: Annotated[Bools, "agent"]  # to be kept from their command channels on the next step
    alarm: bool  # on this step


class Responder:
    """Call `step` before the commands of each step are executed, and `reset` between episodes."""

    def __init__(self, monitor: Detector, respond: Any, agent: int | None = None) -> None:
        """With `agent`, it goes by that one's observations and judgement alone."""
        self._design = design = monitor.predictors.design
        self._observers = np.ones(design.n_agents, bool)
        if agent is not None:
            require_observer(monitor, agent)
            self._observers = np.arange(design.n_agents) == agent
        self._space = design.box or Discrete(design.n_actions)
        name, response = make_response(respond, [*map(str, range(design.n_actions))], design.box)
        self._defence, self._agent = Defence(name, monitor, response), agent
        self.reset()

    def reset(self) -> None:
        agents = self._design.n_agents
        self._step, self._last_action = 0, self._space.no_action(1, agents)
        self._memory, self._state = self._defence.monitor.start(1), self._defence.start(1, agents)

    def step(
        self,
        obs: Annotated[ArrayLike, "*agent obs"],
        commands: Annotated[ArrayLike, "agent *dim"],
        alive: Annotated[ArrayLike, "agent"] | None = None,
        visible: Annotated[ArrayLike, "*observer agent"] | None = None,
        legal: Annotated[ArrayLike, "agent action"] | None = None,
    ) -> Ruling:
        """`obs` and `visible` have a row for each agent or, with `agent`, are that one's own."""
        design, monitor, agents = self._design, self._defence.monitor, self._design.n_agents
        if design.in_sight_only and visible is None:
            raise InputError("This monitor scores only the teammates in sight: pass `visible`.")
        each = (agents,) if self._agent is None else ()
        living = _flags("alive", alive, (agents,))
        is_needed = living if self._agent is None else living[self._agent]
        seen = np.zeros((1, agents, design.obs_size), np.float32)
        seen[0, self._observers] = checked_obs(obs, (*each, design.obs_size), is_needed)
        in_sight = np.broadcast_to(_flags("visible", visible, (*each, agents)), (1, agents, agents))
        allowed = _flags("legal", legal, (agents, design.n_actions))[None]
        commanded = checked_actions(commands, living, self._space)[None]

        sight = Sight(seen, allowed, living[None], self._last_action)
        forecast, memory = monitor.predict(sight, in_sight, self._memory)
        forecast = forecast.excusing(self._state.held)._replace(silent=~self._observers[None])
        self._last_action, reading, self._memory, self._state = self._defence.act(
            self._step, commanded, allowed, sight.alive, forecast, memory, self._state
        )
        self._step += 1
        alarm = rings(reading.heard(forecast.silent).level, monitor.threshold)
        return Ruling(self._last_action[0].copy(), self._state.held[0].copy(), bool(alarm[0]))


def _flags(name: str, given: ArrayLike | None, shape: tuple[int, ...]) -> Bools:
    return np.ones(shape, bool) if given is None else flags(name, given, shape)


def load_responder(
    folder: str | Path, respond: Any, agent: int | None = None, score: Any = None
) -> Responder:
    """`score` is needed if the monitor was fitted with a user's own."""
    return Responder(load_monitor(folder, score=score), respond, agent)
