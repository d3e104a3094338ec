"""A user's own response: an object, or a class or function that builds one."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from turncoat.core.arrays import Memory
from turncoat.core.response import Orders, Response, Situation
from turncoat.core.spaces import Box
from turncoat.nets.user.checks import running
from turncoat.util.errors import InputError

REMEDY = "Fix the response and try again."


class UserResponse(Response):
    """Whatever it does wrong becomes one clear error."""

    def __init__(self, given: Any, options: Mapping[str, Any], box: Box | None) -> None:
        self.inner, self._box = given, box
        if callable(given) and not isinstance(given, Response):
            with running("The response's factory", REMEDY):
                self.inner = given(**options)
        elif options:
            raise InputError(f"The response is already built, so it takes no `{min(options)}`.")
        if not isinstance(self.inner, Response):
            raise InputError(
                f"A {type(self.inner).__name__} is not a response. Give a "
                "turncoat.core.response.Response, or a function that returns one."
            )

    @property
    def settings(self) -> Mapping[str, Any]:
        return dict(self.inner.settings)

    def start(self, rows: int, agents: int) -> Memory:
        with running("The response's start", REMEDY):
            return self.inner.start(rows, agents)

    def respond(self, situation: Situation, memory: Memory) -> tuple[Orders, Memory]:
        commanded, legal, alive = (
            part.copy() for part in (situation.commanded, situation.legal, situation.alive)
        )
        with running("The response's respond", "It returns (Orders(executed, held), memory)."):
            (executed, held), memory = self.inner.respond(situation, memory)
            executed = np.broadcast_to(executed, commanded.shape)
            executed = executed.astype(commanded.dtype, casting="same_kind")
            held = np.broadcast_to(held, alive.shape).astype(bool, casting="safe")
        executed[~alive] = commanded[~alive]
        if self._box:
            is_possible = (executed == self._box.clip(executed)).all()
        else:
            is_possible = (legal & (executed[..., None] == np.arange(legal.shape[2]))).any(2).all()
        if not is_possible:
            raise InputError(
                f"On step {situation.step}, the response ordered an action that is illegal or "
                f"outside the box. {REMEDY}"
            )
        return Orders(executed, held), memory
