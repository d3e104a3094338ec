"""A monitor and a response, which together stand between a team's commands and its environment."""

from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Bools, Memory
from turncoat.core.monitor import Forecast, Monitor, Reading, rings
from turncoat.core.response import Response, Situation
from turncoat.core.spaces import Actions


class DefenceState(NamedTuple):
    held: Annotated[Bools, "row agent"]  # as in `Orders`
    response_memory: Memory


class Defended(NamedTuple):
    """What came of one step's commands."""

    executed: Annotated[Actions, "row agent *dim"]
    reading: Reading  # of the commands, so one that was overridden still raises the alarm
    monitor_memory: Memory
    state: DefenceState


class Defence(NamedTuple):
    name: str  # of the response, with its options
    monitor: Monitor
    response: Response

    def start(self, rows: int, agents: int) -> DefenceState:
        return DefenceState(np.zeros((rows, agents), bool), self.response.start(rows, agents))

    def act(
        self,
        step: int,
        commanded: Annotated[Actions, "row agent *dim"],
        legal: Annotated[Bools, "row agent action"],
        alive: Annotated[Bools, "row agent"],
        forecast: Forecast,
        monitor_memory: Memory,
        state: DefenceState,
    ) -> Defended:
        """`forecast` says who is silent, and must already leave out those who are held."""
        monitor = self.monitor
        reading, judged = monitor.score(forecast, commanded, monitor_memory)
        heard = reading.heard(forecast.silent).suspicion
        voters = (heard > -np.inf).sum(axis=1)
        votes = rings(heard, monitor.threshold).sum(axis=1) / np.maximum(voters, 1)
        expected = commanded.copy()
        if (rows := np.flatnonzero(votes.any(axis=1))).size:
            listened = Forecast(forecast.log_probs[rows], heard[rows] > -np.inf)
            expected[votes > 0] = monitor.expected(listened, legal[rows])[votes[rows] > 0]
        copies = legal.copy(), alive.copy(), commanded.copy()
        situation = Situation(step, *copies, heard.max(axis=1), votes, expected)
        (executed, held), memory = self.response.respond(situation, state.response_memory)
        if (executed != commanded).any():
            _, judged = monitor.score(forecast, executed, monitor_memory)
        if (accused := held & ~state.held).any():  # or it would be accused again on its release
            judged = monitor.forget(judged, accused)
        return Defended(executed, reading, judged, DefenceState(held, memory))
