"""One agent's share of a monitor, fed a step at a time. It needs no simulator and no messages."""

from collections import deque
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from turncoat.core.arrays import Floats, Ints
from turncoat.core.choices import log_softmax
from turncoat.core.monitor import rings
from turncoat.core.spaces import Actions, Discrete
from turncoat.monitor.density_detector import DensityDetector
from turncoat.monitor.detector import Detector
from turncoat.monitor.logs import checked_actions, checked_obs, flags
from turncoat.monitor.normality import step_scores
from turncoat.monitor.storage import load_monitor
from turncoat.monitor.verdicts import Accusation, turning_step
from turncoat.nets.stepping import Layers
from turncoat.util.errors import InputError

REMEMBERED_STEPS = 10_000  # how far back an accusation looks for the step of turning


class Judgement(NamedTuple):
    suspicion: Annotated[Floats, "subject"]  # on this step; -inf where the subject is not scored
    accusations: tuple[Accusation, ...]  # in this episode so far; the first names the culprit

    @property
    def alarm(self) -> bool:
        """Whether the alarm has rung in this episode."""
        return bool(self.accusations)


def require_observer(monitor: Detector, agent: int) -> None:
    if monitor.pooled:
        raise InputError(
            "A pooled monitor needs every observer's forecast, so no agent can run it alone. "
            "Fit one without `pooled`."
        )
    if agent not in (observers := np.flatnonzero(monitor.pairs.any(axis=1)).tolist()):
        raise InputError(f"Agent {agent!r} watches nobody. The observers are {observers}.")


class Observer:
    """Call `step` once after the team has acted on each step, and `reset` between episodes."""

    def __init__(self, monitor: Detector, agent: int) -> None:
        require_observer(monitor, agent)
        self.agent = agent = int(agent)
        self.threshold = monitor.threshold
        self._monitor, self._test = monitor, monitor.test
        self._watched = monitor.pairs[agent]
        self._net = Layers.of(monitor.predictors.nets[agent])
        self._memory_size = monitor.predictors.memory_size
        self._design = design = monitor.predictors.design
        self._space = design.box or Discrete(design.n_actions)
        self._blocks = np.searchsorted(design.subjects, np.arange(design.n_agents))
        self.reset()

    def reset(self) -> None:
        agents, state_size = self._design.n_agents, self._test.state_size(self._design.n_actions)
        self._step = 0
        self._hidden: Floats = np.zeros((1, self._memory_size), np.float32)
        self._seen_actions = self._design.seen(
            self._space.no_action(1, agents), np.zeros((1, agents), bool)
        )
        self._state = np.zeros((agents, state_size), np.float32)
        self._surprises: deque[Annotated[Floats, "subject"]] = deque(maxlen=REMEMBERED_STEPS)
        self._accusations: dict[int, Accusation] = {}

    def step(
        self,
        obs: Annotated[ArrayLike, "obs"],
        actions: Annotated[ArrayLike, "agent *dim"],
        alive: Annotated[ArrayLike, "agent"] | None = None,
        visible: Annotated[ArrayLike, "agent"] | None = None,
    ) -> Judgement:
        """Judge a step from this agent's own observation, and the actions that followed it.

        `alive` and `visible` hold before the actions. Those of the dead and unseen are ignored.
        """
        design, agents = self._design, (self._design.n_agents,)
        if design.in_sight_only and visible is None:
            raise InputError("This monitor scores only the teammates in sight: pass `visible`.")
        living = np.ones(agents, bool) if alive is None else flags("alive", alive, agents)
        sight = None if visible is None else flags("visible", visible, agents)[None, None]
        in_view = design.in_view(living[None], sight)[0, self.agent]
        taken = checked_actions(actions, in_view, self._space)
        suspicion, surprise = np.full(agents, -np.inf, np.float32), np.zeros(agents, np.float32)
        if living[self.agent]:
            own = checked_obs(obs, (design.obs_size,), living[self.agent])[None]
            (subjects,) = (in_view & self._watched).nonzero()
            self._state[subjects], scores, suspicion[subjects] = self._judge(own, subjects, taken)
            surprise[subjects] = -scores
        self._seen_actions = design.seen(taken[None], in_view[None])
        self._surprises.append(surprise)
        self._accuse(suspicion)
        self._step += 1
        return Judgement(suspicion, tuple(self._accusations.values()))

    def _judge(
        self,
        obs: Annotated[Floats, "1 obs"],
        subjects: Annotated[Ints, "pair"],
        taken: Annotated[Actions, "agent *dim"],
    ) -> tuple[
        Annotated[Floats, "pair state"], Annotated[Floats, "pair"], Annotated[Floats, "pair"]
    ]:
        """The subjects' next state, their step scores and their suspicion."""
        design, state, blocks = self._design, self._state[subjects], self._blocks[subjects]
        if isinstance(monitor := self._monitor, DensityDetector):
            (mixtures,) = monitor.forecast(self.agent, obs, self._seen_actions, self._hidden)
            return monitor.advance(state, mixtures[blocks], design.bins(taken[subjects], subjects))
        logits = self._net.step(design.inputs(obs, self._seen_actions), self._hidden)
        scores = step_scores(logits.reshape(-1, design.n_actions)[blocks])
        state, suspicion = self._test.advance(state, log_softmax(scores), taken[subjects])
        return state, scores[np.arange(len(subjects)), taken[subjects]], suspicion

    def _accuse(self, suspicion: Annotated[Floats, "subject"]) -> None:
        suspects = set(np.flatnonzero(rings(suspicion, self.threshold)).tolist()) - set(
            self._accusations
        )
        for agent in sorted(suspects, key=lambda suspect: -suspicion[suspect]):
            history = np.array(self._surprises)[:, agent]
            turned_at = self._step + 1 - len(history) + int(turning_step(history))
            self._accusations[agent] = Accusation(
                agent=agent, alarm_step=self._step, turned_at=turned_at
            )


def load_observer(folder: str | Path, agent: int, score: Any = None) -> Observer:
    """`score` is needed if the monitor was fitted with a user's own."""
    return Observer(load_monitor(folder, score=score), agent)
