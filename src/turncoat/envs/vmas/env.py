"""A VMAS scenario as an Env. Every agent that takes actions is in the team."""

import copy
import functools
import importlib.metadata
import io
import json
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Annotated, Any, Self

import numpy as np

from turncoat.core.arrays import Ints, Seeds
from turncoat.core.env import Env, EnvSpec, Step
from turncoat.core.native import NativeActions, NativeBox, NativeSpaces, ObsPart
from turncoat.core.spaces import Actions, Box
from turncoat.envs.options import MAX_TIME_LIMIT, respelled, split_options, with_options
from turncoat.envs.steps import kernel_actions
from turncoat.envs.vmas.rows import copy_of
from turncoat.envs.vmas.scenario import Block, Outcome, Scenario, padded_rows
from turncoat.util.errors import InputError, one_of
from turncoat.util.options import Options, option
from turncoat.util.progress import tell

VMAS_SPELLINGS = {"continuous_actions": "continuous", "max_steps": "time_limit"}
SET_BY_US = (
    *("scenario", "num_envs", "device", "seed", "wrapper", "wrapper_kwargs", "dict_spaces"),
    *("multidiscrete_actions", "grad_enabled", "terminated_truncated"),
)
LONE_BATCH_LIMIT = 64


class VmasOptions(Options):
    continuous: bool = True
    time_limit: int = option(100, "VMAS's max_steps", (1, MAX_TIME_LIMIT))
    batched: bool = option(True, "Whether to join worlds, where a trial shows that it is safe")
    clamp_actions: bool = option(True, "Changes nothing, since actions never leave their box")


class Vmas(Env):
    can_fork = True

    def __init__(self, name: str, scenario: Scenario, options: VmasOptions) -> None:
        self._scenario, self._blocks, self._time = scenario, list[Block](), 0
        self.is_batched = options.batched and scenario.can_join
        self.batch_limit = self.batch_limit if self.is_batched else LONE_BATCH_LIMIT
        sizes, world = scenario.obs_sizes, scenario.unplayed
        actions = [_native_actions(space) for space in world.action_space]
        extent = np.where(np.arange(max(sizes)) < np.c_[sizes], np.inf, 0).astype(np.float32)
        self.spec = EnvSpec(
            name=name,
            version=f"1-vmas-{importlib.metadata.version('vmas')}",
            n_agents=len(sizes),
            obs_size=max(sizes),
            state_size=len(sizes) * max(sizes),
            max_steps=options.time_limit,
            has_wins=False,
            bootstrap_on_timeout=False,
            obs_low=0 - extent,
            obs_high=extent,
            agent_names=tuple(agent.name for agent in world.agents),
            native=tuple(
                NativeSpaces(ObsPart(slice(0, size), (size,)), own)
                for size, own in zip(sizes, actions, strict=True)
            ),
            **_action_fields(actions),
        )
        counts = [getattr(own, "count", self.spec.n_actions) for own in actions]
        self._legal = np.arange(self.spec.n_actions) < np.c_[counts]

    def identity_parts(self) -> Any:
        """The name holds every setting, and the version the release of VMAS."""
        return self.spec.name, self.spec.version, self.is_batched

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        start = self._scenario.joined if self.is_batched else self._scenario.alone
        with _blaming(self.spec.name, "on reset"):
            self._blocks, outcome = start(seeds)
        self._time = 0
        return self._step_of(outcome)

    def step(self, actions: Annotated[Actions, "row agent *dim"]) -> Step:
        ends = np.cumsum([len(block.rows) for block in self._blocks])
        shares = np.split(kernel_actions(actions, self.spec, int(ends[-1])), ends[:-1])
        remedy = "Check its options" + ", or add batched=false" * self.is_batched
        with _blaming(self.spec.name, "on a step", remedy):
            pairs = zip(self._blocks, shares, strict=True)
            outcomes = [self._scenario.advance(block, own, self._time) for block, own in pairs]
        self._time += 1
        return self._step_of(Outcome._make(map(np.concatenate, zip(*outcomes, strict=True))))

    def keep(self, rows: Annotated[Ints, "kept"]) -> None:
        if not self.is_batched:
            self._blocks = [self._blocks[row] for row in rows]
            return
        [block] = self._blocks
        # A copy costs about as much as a step, so finished worlds run on until they are many.
        if 0 < padded_rows(len(rows)) <= block.world.num_envs // 2:
            self._blocks = [self._scenario.picked(block, rows)]
        else:
            block.rows = block.rows[rows]

    def fork(self, rows: Annotated[Ints, "copy"], seeds: Annotated[Seeds, "copy"]) -> Self:
        forked = copy.copy(self)
        if self.is_batched:
            forked._blocks = [self._scenario.picked(self._blocks[0], rows)]
        else:
            forked._blocks = [
                Block(copy_of(self._blocks[row].world), np.arange(1), seed[None])
                for row, seed in zip(rows, seeds, strict=True)
            ]
        return forked

    def _step_of(self, outcome: Outcome) -> Step:
        obs, reward, terminated = outcome
        if not (np.isfinite(obs).all() and np.isfinite(reward).all()):
            raise InputError(f"{self.spec.name} gave NaN or infinity. Check its options.")
        rows = len(obs)
        return Step(
            obs,
            obs.reshape(rows, -1).copy(),
            np.tile(self._legal, (rows, 1, 1)),
            np.ones(obs.shape[:2], bool),
            reward,
            terminated,
            ~terminated & (self._time >= self.spec.max_steps),
            np.zeros(rows, bool),
        )


def make_vmas(variant: str) -> Vmas:
    label, given = split_options(variant)
    name = one_of("VMAS scenario", label, _scenario_names())
    given = respelled(given, VMAS_SPELLINGS)
    arguments = {
        key: given.pop(key) for key in sorted(given) if key not in VmasOptions.model_fields
    }
    if reserved := [key for key in arguments if key in SET_BY_US]:
        raise InputError(f"turncoat sets VMAS's {reserved[0]} itself. Drop it from the name.")
    options = VmasOptions(**given)
    changed = options.model_dump(exclude_defaults=True, exclude={"clamp_actions"}) | arguments
    full_name = with_options(f"vmas:{name}", changed)
    with _blaming(full_name, "while it is built"):
        env = Vmas(full_name, _scenario(name, options.continuous, json.dumps(arguments)), options)
    if options.batched and not env.is_batched:
        tell(
            f"Note: in a batch, the episodes of {full_name} would depend on one another. So they "
            "are stepped one by one, which is far slower."
        )
    return env


@functools.lru_cache(maxsize=8)
def _scenario(name: str, continuous: bool, arguments: str) -> Scenario:
    with warnings.catch_warnings():
        # VMAS only warns of an argument that the scenario does not know.
        warnings.filterwarnings("error", "Scenario kwargs")
        return Scenario(name, continuous, json.loads(arguments))


def _scenario_names() -> list[str]:
    try:
        with redirect_stderr(io.StringIO()):  # the old Gym, which it imports, prints a notice
            import vmas
    except ImportError as error:
        raise InputError("VMAS is not installed. Run: pip install 'turncoat[vmas]'") from error
    return [*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios]


def _native_actions(space: Any) -> NativeActions | NativeBox:
    if hasattr(space, "n"):
        return NativeActions((range(space.n),))
    return NativeBox(tuple(space.low.tolist()), tuple(space.high.tolist()), space.shape)


def _action_fields(actions: list[Any]) -> dict[str, Any]:
    if isinstance(actions[0], NativeActions):
        count = max(own.count for own in actions)
        return {"n_actions": count, "action_names": tuple(map(str, range(count)))}
    low, high = np.zeros((2, len(actions), max(own.dims for own in actions)))
    for agent, own in enumerate(actions):
        low[agent, : own.dims], high[agent, : own.dims] = own.low, own.high
    return {"box": Box(low, high)}


@contextmanager
def _blaming(name: str, when: str, remedy: str = "Check its options") -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        cause = str(error).strip().rstrip(".") or type(error).__name__
        raise InputError(f"{name} failed {when}: {cause[:300]}. {remedy}.") from error
