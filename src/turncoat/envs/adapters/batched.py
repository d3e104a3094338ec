"""A user's own subclass of Env, with everything that it returns checked."""

from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Seeds
from turncoat.core.env import Env, EnvSpec, Step
from turncoat.core.spaces import Actions
from turncoat.envs.adapters.guard import Guard, HangError
from turncoat.envs.adapters.recipe import DEFAULT_TIMEOUT
from turncoat.util.errors import InputError

NUMBER_TYPES = {"obs": np.float32, "state": np.float32, "reward": np.float64}
FLAGS = ("legal", "alive", "terminated", "truncated", "won")
OBSERVED_PER_BATCH = 2**21  # numbers in one step of a batch, which a recording keeps for each step


def rows_that_fit(spec: EnvSpec) -> int:
    return max(1, OBSERVED_PER_BATCH // max(1, spec.n_agents * spec.obs_size))


def with_checks(env: Env, timeout: float = DEFAULT_TIMEOUT) -> Env:
    """Our own environments need none, and come back as they are."""
    return env if type(env).__module__.startswith("turncoat.") else CheckedEnv(env, timeout)


class CheckedEnv(Env):
    def __init__(self, env: Env, timeout: float, rows: int = 0) -> None:
        self._env, self._timeout, self._rows = env, timeout, rows
        self._guard = Guard(env.spec.name, timeout)
        for name in ("spec", "scene", "can_fork", "is_fast", "role_names"):
            setattr(self, name, getattr(env, name))
        self.batch_limit = min(env.batch_limit, rows_that_fit(env.spec))

    def reset(self, seeds: Annotated[Seeds, "row"]) -> Step:
        self._rows = len(seeds)
        return self._call("on reset", lambda: self._checked(self._env.reset(seeds)))

    def step(self, actions: Annotated[Actions, "row agent *dim"]) -> Step:
        # The copy is the env's to change: the caller records the original.
        return self._call("on a step", lambda: self._checked(self._env.step(actions.copy())))

    def keep(self, rows: Annotated[Ints, "kept"]) -> None:
        self._rows = len(rows)
        self._call("on keep", self._env.keep, rows)

    def fork(self, rows: Annotated[Ints, "copy"], seeds: Annotated[Seeds, "copy"]) -> "CheckedEnv":
        forked = self._call("on fork", self._env.fork, rows, seeds)
        return CheckedEnv(forked, self._timeout, len(rows))

    def roles(self) -> Annotated[Ints, "row agent"]:
        return np.array(self._call("on roles", self._env.roles))

    def visible(self) -> Annotated[Bools, "row observer subject"] | None:
        return self._call("on visible", self._env.visible)

    def frame(self) -> Annotated[Floats, "row entity field"]:
        return self._call("on frame", self._env.frame)

    def close(self) -> None:
        with self._guard.watching(), suppress(HangError):
            self._guard.close(self._env)

    def _call(self, when: str, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._guard.watching():
            return self._guard.call(when, function, *arguments)

    def _checked(self, answer: Step) -> Step:
        """Copies, in case the env writes its next step into the same arrays."""
        spec = self.spec
        axes = {
            "obs": (spec.n_agents, spec.obs_size),
            "state": (spec.state_size,),
            "legal": (spec.n_agents, spec.n_actions),
            "alive": (spec.n_agents,),
        }
        if spec.box:
            answer = answer._replace(legal=np.ones((self._rows, *axes["legal"]), bool))
        fields: dict[str, Any] = {}
        for name in (*NUMBER_TYPES, *FLAGS):
            field = np.array(getattr(answer, name), NUMBER_TYPES.get(name, bool))
            shape = (self._rows, *axes.get(name, ()))
            if field.shape != shape:
                raise InputError(
                    f"Its {name} has shape {field.shape}, where its spec and the batch give "
                    f"{shape}. Make them agree."
                )
            if not np.isfinite(field).all():
                raise InputError(f"Its {name} holds NaN or infinity. Make it finite.")
            fields[name] = field
        step = Step(**fields)
        if not step.legal[~(step.terminated | step.truncated)].any(axis=-1).all():
            raise InputError("An agent has no legal action. Allow a no-op, even to the dead.")
        return step
