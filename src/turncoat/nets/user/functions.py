"""A team of a user's plain functions, each called for one agent at a time."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, NoReturn

import numpy as np
import torch
from numpy.typing import NDArray

from turncoat.core.arrays import Bools, Floats, Memory
from turncoat.core.env import EnvSpec
from turncoat.core.native import NativeActions, NativeBox, NativeSpaces, copy_of
from turncoat.core.team import Sight, Team
from turncoat.nets.user import checks
from turncoat.nets.user.scores import as_float32, reader_for
from turncoat.util.errors import InputError

EXTRAS = ("legal", "agent", "last_action", "memory")
# A function is asked twice on its first calls and now and then, to see that it is repeatable.
FIRST_CHECKS, CHECK_EVERY = 256, 64


class _Answer(NamedTuple):
    values: NDArray[Any]
    in_groups: bool  # it came as a list with the scores of each dimension, which are joined here
    memory: Any


class FunctionTeam(Team):
    def __init__(
        self,
        functions: Callable[..., Any] | Sequence[Callable[..., Any]],
        output: checks.Scores | None,
        samples: bool,
        per_dimension: bool | None,
        spec: EnvSpec,
        device: str,
    ) -> None:
        members = (
            list(functions) if isinstance(functions, Sequence) else [functions] * spec.n_agents
        )
        checks.require_one_each(len(members), spec)
        natives = checks.native_spaces(spec)
        output = checks.fitting_output(output, samples, spec)
        self._readers = [
            reader_for(native.actions, spec, output or "q", per_dimension) for native in natives
        ]
        self._agents = [
            _Agent(members[n], n, native, self._readers[n].group_sizes)
            for n, native in enumerate(natives)
        ]
        self._remembers = any("memory" in agent.extras for agent in self._agents)
        if samples and output is None:
            raise InputError("To sample, say what the scores are: output='logits', for example.")
        if output is None and all(agent.seems_to_score(spec) for agent in self._agents):
            output = "q"
        self._declared = output
        self._width = spec.action_space.encoded_size * (2 if output == "gaussian" else 1)
        self.output = checks.team_output(output)
        self.samples = samples

    def start(self, rows: int) -> Memory:
        return np.full((rows, len(self._agents)), None, object) if self._remembers else None

    @torch.no_grad()
    def score(
        self, sight: Sight, memory: Memory
    ) -> tuple[Annotated[Floats, "row agent action"], Memory]:
        scores: Floats = np.zeros((*sight.alive.shape, self._width), np.float32)
        memory = None if memory is None else memory.copy()
        exact = sight.native
        is_exact = None if exact is None else (exact.flat == sight.obs).all(axis=-1)
        alike: dict[Any, dict[int, NDArray[Any]]] = defaultdict(dict)  # to be read as one batch
        for row, index in np.argwhere(sight.alive).tolist():
            slot, agent = (row, index), self._agents[index]
            if exact is not None and is_exact is not None and is_exact[slot]:
                obs = exact.given[slot]
            else:
                obs = agent.native.observation(sight.obs[slot], sight.legal[slot])
            before = None if memory is None else memory[slot]
            answer = agent.ask(obs, sight.legal[slot], sight.last_action[slot].tolist(), before)
            if self._declared:
                alike[index, answer.values.shape, answer.in_groups][row] = answer.values
            else:
                scores[row, index, agent.number_of(answer.values, sight.legal[slot])] = 1
            if memory is not None:
                memory[slot] = answer.memory
        for (index, _, in_groups), answers in alike.items():
            batch = self._read(index, np.array(list(answers.values()), float), in_groups)
            legal = torch.from_numpy(sight.legal[list(answers), index])
            scores[list(answers), index] = as_float32(batch, legal).numpy()
        return checks.checked_scores(scores, sight, self._declared, self.samples), memory

    def _read(self, agent: int, answers: Floats, in_groups: bool) -> torch.Tensor:
        reader = self._readers[agent]
        batch = torch.from_numpy(answers)
        scores = reader.read(batch, in_groups)
        if scores is None:
            raise InputError(
                f"The policy of agent {agent} returned shape {answers.shape[1:]}, not "
                f"{reader.wanted}. {checks.CHECK_BOTH}"
            )
        return scores


class _Agent:
    """One agent's function, and the arguments that it asks for by name."""

    def __init__(
        self, function: Callable[..., Any], agent: int, native: NativeSpaces, group_sizes: list[int]
    ) -> None:
        self._group_sizes = group_sizes
        self._function, self._agent, self.native = function, agent, native
        self._who = f"The policy of agent {agent}"
        self._calls = 0
        # Beside a mask, a function may want the whole dict or only the observation in it.
        self._takes_entry: bool | None = None if native.obs_key is not None else False
        parameters = checks.parameters_of(function)[1:]
        self.extras = [each.name for each in parameters if each.name in EXTRAS]
        for each in parameters:
            if each.name not in EXTRAS and each.default is each.empty:
                raise InputError(
                    f"The policy takes {each.name!r}, which turncoat cannot supply. After the "
                    f"observation it may take {', '.join(EXTRAS)}."
                )

    def seems_to_score(self, spec: EnvSpec) -> bool:
        """Attacks are chosen before any play, so ask about a made-up observation."""
        actions = self.native.actions
        assert isinstance(actions, NativeActions)
        flat = np.clip(0, spec.obs_low[self._agent], spec.obs_high[self._agent]).astype(np.float32)
        legal = np.arange(spec.n_actions) < actions.count
        try:
            with np.errstate(all="ignore"):
                answer = self._call(self.native.observation(flat, legal), legal, -1, None)
        except InputError:
            return False  # it may never meet this observation; a real failure shows in play
        return answer.values.size not in (1, len(actions.sizes))

    def ask(self, obs: Any, legal: Bools, last_action: Any, memory: Any) -> _Answer:
        answer = self._call(obs, legal, last_action, memory)
        self._calls += 1
        if self._calls <= FIRST_CHECKS or self._calls % CHECK_EVERY == 0:
            again = self._call(obs, legal, last_action, memory)
            if not np.array_equal(answer.values, again.values, equal_nan=True):
                raise checks.not_repeatable()
        return answer

    def number_of(self, action: NDArray[Any], legal: Annotated[Bools, "action"]) -> int:
        actions = self.native.actions
        assert isinstance(actions, NativeActions)
        if action.size == len(actions.sizes) and (action % 1 == 0).all():
            number = actions.number(action.astype(int))
        elif (
            action.size == 1 and action.dtype.kind in "iu"
        ):  # a joint action, by its place in legal
            number = action.item() if 0 <= action.item() < actions.count else None
        else:
            wanted = (
                f"an action such as {actions.label(0)}" if actions.shape else "an action's number"
            )
            raise InputError(
                f"{self._who} returned {action!s:.60}, not {wanted}. If it gives scores, say so "
                "with function_team(policy, output='q'), or 'logits' or 'probabilities'."
            )
        if number is None or not legal[number]:
            allowed = [actions.label(each) for each in np.flatnonzero(legal).tolist()]
            remedy = "Give it a parameter named legal, to get the mask."
            raise checks.illegal(self._agent, action.tolist(), allowed, remedy)
        return number

    def _call(self, obs: Any, legal: Bools, last_action: Any, memory: Any) -> _Answer:
        key, rest = self.native.obs_key, (legal, last_action, memory)
        if self._takes_entry is None and isinstance(obs, Mapping):
            try:
                self._answer(_NoVector(obs), *rest)
                self._takes_entry = False
            except InputError:
                with suppress(InputError):  # else the whole dict's failure is the one to report
                    self._answer(obs[key], *rest)
                    self._takes_entry = True
        return self._answer(obs[key] if self._takes_entry else obs, *rest)

    def _answer(self, obs: Any, legal: Bools, last_action: Any, memory: Any) -> _Answer:
        """The function gets copies, which it is free to change."""
        actions, arguments = self.native.actions, dict[str, Any]()
        if "legal" in self.extras:
            arguments["legal"] = legal.copy()
        if "agent" in self.extras:
            arguments["agent"] = self._agent
        if "last_action" in self.extras and isinstance(actions, NativeBox):
            arguments["last_action"] = actions.action(last_action)
        elif "last_action" in self.extras and isinstance(actions, NativeActions):
            none_yet = None if actions.shape or -1 in actions.dimensions[0] else -1
            arguments["last_action"] = none_yet if last_action < 0 else actions.action(last_action)
        with checks.running(self._who, self._remedy(obs)):
            if "memory" in self.extras:
                arguments["memory"] = copy.deepcopy(memory)
            result = self._function(copy_of(obs), **arguments)
            if "memory" in self.extras:
                if not (isinstance(result, tuple) and len(result) == 2):
                    raise InputError(
                        f"{self._who} takes memory, so it must return (answer, memory)."
                    )
                result, memory = result
            in_groups = (
                isinstance(result, tuple | list)
                and len(result) > 0
                and self._group_sizes
                == [len(group) if np.ndim(group) == 1 else 0 for group in map(_plain, result)]
            )
            values = np.concatenate(_plain(result)) if in_groups else np.array(_plain(result))
        if values.dtype.kind not in "iufb":
            raise InputError(f"{self._who} returned {result!r:.60}. Return an action or scores.")
        return _Answer(values, in_groups, memory)

    def _remedy(self, obs: Any) -> str:
        if self.native.observes_vector and not self.native.has_mask:
            return checks.CHECK_BOTH
        form = f"a value of type {type(obs).__name__}"
        if isinstance(obs, Mapping):
            form = f"a dict with the keys {', '.join(map(str, obs))}, in that order"
        elif isinstance(obs, np.ndarray):
            form = f"an array of shape {obs.shape} and type {obs.dtype.type.__name__}"
        return (
            f"It gets the observation as the env gives it: {form}. If it needs one vector, build "
            "that in the order of its training, for example with gymnasium.spaces.flatten, which "
            "sorts keys and makes discrete values one-hot."
        )


class _NoVector(dict[Any, Any]):
    """NumPy would take a dict for one number, and np.argmax would answer 0."""

    def __array__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("The observation is a dict.")


def _plain(result: Any) -> Any:
    if isinstance(result, torch.Tensor):
        return result.tolist()
    return [_plain(part) for part in result] if isinstance(result, tuple | list) else result
