"""A team of a user's plain functions, each called for one agent at a time."""

import copy
from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
import torch
from numpy.typing import NDArray

from turncoat.core.arrays import Bools, Floats, Memory
from turncoat.core.env import EnvSpec
from turncoat.core.team import Sight, Team
from turncoat.nets.user import checks
from turncoat.util.errors import InputError

EXTRAS = ("legal", "agent", "last_action", "memory")
# A function is asked twice on its first calls and now and then, to see that it is repeatable.
FIRST_CHECKS, CHECK_EVERY = 256, 64


class FunctionTeam(Team):
    def __init__(
        self,
        functions: Callable[..., Any] | Sequence[Callable[..., Any]],
        output: checks.Scores | None,
        samples: bool,
        spec: EnvSpec,
        device: str,
    ) -> None:
        members = (
            list(functions) if isinstance(functions, Sequence) else [functions] * spec.n_agents
        )
        checks.require_one_each(len(members), spec)
        self._agents = [_Agent(function, spec, agent) for agent, function in enumerate(members)]
        self._remembers = any("memory" in agent.extras for agent in self._agents)
        if samples and output is None:
            raise InputError("To sample, say what the scores are: output='logits', for example.")
        if output is None and all(agent.seems_to_score() for agent in self._agents):
            output = "q"
        self._declared = output
        self.output = "choices" if output is None else "q" if output == "q" else "logits"
        self.samples = samples

    def start(self, rows: int) -> Memory:
        return np.full((rows, len(self._agents)), None, object) if self._remembers else None

    @torch.no_grad()
    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        scores: Floats = np.zeros(sight.legal.shape, np.float32)
        memory = None if memory is None else memory.copy()
        for row, agent in np.argwhere(sight.alive).tolist():
            slot = row, agent
            before = None if memory is None else memory[slot]
            answer, after = self._agents[agent].ask(
                sight.obs[slot], sight.legal[slot], int(sight.last_action[slot]), before
            )
            if self._declared:
                scores[slot] = self._padded(answer, agent, sight.legal.shape[-1])
            else:
                scores[row, agent, _action(answer, agent, sight.legal[slot])] = 1
            if memory is not None:
                memory[slot] = after
        return checks.checked_scores(scores, sight, self._declared, self.samples), memory

    def _padded(
        self, answer: NDArray[Any], agent: int, actions: int
    ) -> Annotated[Floats, "action"]:
        """With NaN, so that a legal action without a score is noticed."""
        if answer.ndim != 1 or len(answer) > actions:
            raise InputError(
                f"The policy of agent {agent} returned shape {answer.shape}, not a score for each "
                f"of {actions} actions. {checks.CHECK_BOTH}"
            )
        if self._declared == "probabilities":
            if (answer < 0).any():
                raise checks.not_a_probability()
            answer = np.log(np.maximum(answer.astype(float), checks.SMALLEST_PROBABILITY))
        scores = np.full(actions, np.nan)
        scores[: len(answer)] = answer
        return scores


def _action(answer: NDArray[Any], agent: int, legal: Annotated[Bools, "action"]) -> int:
    if answer.size != 1 or answer.dtype.kind not in "iu":
        raise InputError(
            f"The policy of agent {agent} returned {answer!s:.60}, not an action's number as an "
            "int. If it gives scores, say so with function_team(policy, output='q')."
        )
    action: int = answer.item()
    if not (0 <= action < len(legal) and legal[action]):
        remedy = "Give it a parameter named legal, to get the mask."
        raise checks.illegal(agent, action, legal, remedy)
    return action


class _Agent:
    """One agent's function, and the arguments that it asks for by name."""

    def __init__(self, function: Callable[..., Any], spec: EnvSpec, agent: int) -> None:
        self._function, self._spec, self._agent = function, spec, agent
        self._obs_size = checks.own_obs_size(spec, agent)
        self._calls = 0
        parameters = checks.parameters_of(function)[1:]
        self.extras = [each.name for each in parameters if each.name in EXTRAS]
        for each in parameters:
            if each.name not in EXTRAS and each.default is each.empty:
                raise InputError(
                    f"The policy takes {each.name!r}, which turncoat cannot supply. After the "
                    f"observation it may take {', '.join(EXTRAS)}."
                )

    def seems_to_score(self) -> bool:
        """Attacks are chosen before any play, so ask about a made-up observation."""
        spec = self._spec
        obs = np.clip(0, spec.obs_low[self._agent], spec.obs_high[self._agent]).astype(np.float32)
        try:
            with np.errstate(all="ignore"):
                return self._call(obs, np.ones(spec.n_actions, bool), -1, None)[0].size > 1
        except InputError:
            return False  # it may never meet this observation; a real failure shows in play

    def ask(
        self, obs: Floats, legal: Bools, last_action: int, memory: Any
    ) -> tuple[NDArray[Any], Any]:
        answer, after = self._call(obs, legal, last_action, memory)
        self._calls += 1
        if self._calls <= FIRST_CHECKS or self._calls % CHECK_EVERY == 0:
            again, _ = self._call(obs, legal, last_action, memory)
            if not np.array_equal(answer, again, equal_nan=True):
                raise checks.not_repeatable()
        return answer, after

    def _call(
        self, obs: Floats, legal: Bools, last_action: int, memory: Any
    ) -> tuple[NDArray[Any], Any]:
        """The function gets copies, which it is free to change."""
        offered = {"legal": legal.copy(), "agent": self._agent, "last_action": last_action}
        who = f"The policy of agent {self._agent}"
        with checks.running(who, checks.CHECK_BOTH):
            if "memory" in self.extras:
                offered["memory"] = copy.deepcopy(memory)
            arguments = {name: offered[name] for name in self.extras}
            result = self._function(obs[: self._obs_size].copy(), **arguments)
            if "memory" in self.extras:
                if not (isinstance(result, tuple) and len(result) == 2):
                    raise InputError(f"{who} takes memory, so it must return (answer, memory).")
                result, memory = result
            answer = np.array(result.tolist() if isinstance(result, torch.Tensor) else result)
        if answer.dtype.kind not in "iufb":
            raise InputError(f"{who} returned {result!r:.60}. Return an action's number or scores.")
        return answer, memory
