"""A user's own attack: an object, a class, a function that builds one, or an `AttackKind`."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any

import numpy as np
from pydantic import create_model

from turncoat.attacks.kind import AttackKind
from turncoat.attacks.registry import is_built_in
from turncoat.core.arrays import Memory
from turncoat.core.attack import Attack, Proposal, View
from turncoat.core.spaces import Actions
from turncoat.core.threat import ALL_ACCESS, Access
from turncoat.nets.user.checks import parameters_of, running
from turncoat.util.errors import InputError, one_of
from turncoat.util.options import Options

REMEDY = "Fix the attack and try again."
FROM_PYTHON = "an object given in Python"


def users_kind(given: Any, code: str = FROM_PYTHON) -> AttackKind:
    """`code` is the `file.py:factory` that named it."""
    kind = _kind_of(given)
    save, load = kind.save, kind.load
    return replace(
        kind,
        name=f"own-{kind.name}" if is_built_in(kind.name) else kind.name,
        build=_checked(kind.build),
        save=save and (lambda attack: save(attack.inner)),
        load=load and _checked(load),
        code=code,
    )


def _kind_of(given: Any, name: str | None = None) -> AttackKind:
    if isinstance(given, AttackKind):
        return given
    if isinstance(given, Attack):
        return AttackKind(
            getattr(given, "name", name or type(given).__name__),
            None,
            _summary_of(given),
            lambda context: given,
            needs=CheckedAttack(given).sees,
            is_fitted=lambda options, threat: False,
        )
    if not callable(given) or name:
        raise _not_an_attack(given)
    name = getattr(given, "name", getattr(given, "__name__", type(given).__name__))
    if parameters := parameters_of(given):
        return _kind_of_factory(given, name, parameters)
    with running("The attack's factory", REMEDY):
        return _kind_of(given(), name)


def _kind_of_factory(
    factory: Callable[..., Any], name: str, parameters: list[inspect.Parameter]
) -> AttackKind:
    """Its parameters are the attack's options, but for a first one that has no default."""
    takes_context = parameters[0].default is inspect.Parameter.empty
    fields: dict[str, Any] = {
        each.name: (Any, ... if each.default is each.empty else each.default)
        for each in parameters[takes_context:]
    }
    return AttackKind(
        name,
        None,
        _summary_of(factory),
        lambda context: factory(*[context][:takes_context], **dict(context.options)),
        options=create_model("OwnOptions", __base__=Options, **fields),
        is_fitted=lambda options, threat: takes_context,
    )


def _summary_of(thing: Any) -> str:
    return (thing.__doc__ or "your own attack").strip().partition("\n")[0]


def _not_an_attack(made: object) -> InputError:
    return InputError(
        f"A {type(made).__name__} is not an attack. Give a turncoat.core.attack.Attack, or a "
        "function that returns one."
    )


def _checked(make: Callable[..., Any]) -> Callable[..., Attack]:
    def make_checked(*arguments: Any) -> Attack:
        with running("Building the attack", REMEDY):
            made = make(*arguments)
        if not isinstance(made, Attack):
            raise _not_an_attack(made)
        return CheckedAttack(made)

    return make_checked


def _checked_actions(actions: Actions, view: View) -> Annotated[Actions, "row victim *dim"]:
    box = view.spec.box
    if box is None or (actions.ndim < 3 and actions.dtype.kind in "iu"):
        return np.broadcast_to(actions, view.alive.shape).astype(int, casting="same_kind")
    if actions.ndim != 3:
        raise InputError(
            f"The attack proposed actions of shape {actions.shape}. Give points of shape "
            f"{(*view.alive.shape, box.dims)}, with NaN for a victim that is left alone."
        )
    return np.broadcast_to(actions, (*view.alive.shape, box.dims)).astype(np.float32)


class CheckedAttack(Attack):
    """Whatever a user's attack does wrong becomes one clear error."""

    def __init__(self, inner: Attack) -> None:
        self.inner = inner
        with running("The attack's `sees`", REMEDY):
            self._sees: Any = tuple(one_of("access", word, ALL_ACCESS) for word in inner.sees)

    @property
    def sees(self) -> tuple[Access, ...]:
        return self._sees

    @property
    def settings(self) -> Mapping[str, Any]:
        return self.inner.settings

    def start(self, rows: int, victims: int) -> Memory:
        with running("The attack's start", REMEDY):
            return self.inner.start(rows, victims)

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        with running("The attack's propose", "It returns (Proposal, memory), and writes nothing."):
            (actions, obs, notes), memory = self.inner.propose(view, memory)
            if actions is not None:
                actions = _checked_actions(np.asarray(actions), view)
            if obs is not None:
                obs = np.broadcast_to(obs, view.obs.shape).astype(np.float32)
        return Proposal(actions, obs, notes), memory
