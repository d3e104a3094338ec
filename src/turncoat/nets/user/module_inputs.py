"""The forms in which a user's module may take an observation that is not a plain vector."""

from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, Literal, TypeAlias

import torch
from torch import Tensor

from turncoat.core.native import NativeSpaces, ObsPart, map_parts, parts_of
from turncoat.util.errors import InputError

ObsForm: TypeAlias = Literal["flat", "native"]
OBS_FORMS: dict[str, ObsForm] = {"flat": "flat", "native": "native"}
# From the flat observations, and the last action and id that follow them, to the module's input.
InputMaker: TypeAlias = Callable[[Tensor, Tensor], Any]


def input_makers(native: NativeSpaces, form: ObsForm | None) -> list[InputMaker]:
    """Those that may be meant. An embedding wants whole numbers as integers, other layers don't."""
    if native.observes_vector or form == "flat":
        return [flat_input]
    own: list[InputMaker] = [partial(_native_input, native, ints) for ints in (False, True)]
    return own if form == "native" else [flat_input, *own]


def flat_input(obs: Annotated[Tensor, "row obs"], extras: Annotated[Tensor, "row extra"]) -> Any:
    return torch.cat([obs, extras], dim=1)  # a copy, which the module is free to change


def require_one_order(native: NativeSpaces) -> None:
    """Gymnasium sorts a Dict's keys, while a loop written by hand joins them as they come."""
    starts = [part.columns.start for part in parts_of(native.obs)]
    if starts != sorted(starts):
        places = map_parts(lambda part: part.columns.start, native.obs)
        raise InputError(
            "The module takes one vector, but the env gives a dict whose keys are in another order "
            f"than Gymnasium's flatten joins them in: their first columns there are {places}. If "
            "it was trained on that, pass module_team(..., observation='flat'). Otherwise let its "
            "forward take the dict of tensors, and join them in the order of its training."
        )


def two_readings() -> InputError:
    return InputError(
        "The module runs both on the env's own observation and on Gymnasium's flattened one, in "
        "which Discrete and MultiDiscrete values are one-hot, and it scores them differently. Say "
        "which it takes, with module_team(..., observation='native') or observation='flat'."
    )


def _native_input(native: NativeSpaces, as_ints: bool, obs: Tensor, extras: Tensor) -> Any:
    def tensor(part: ObsPart) -> Tensor:
        values: Tensor = part.values(obs, torch.stack)
        if as_ints and "float" not in part.dtype:
            return values.round().long()
        return values.to(obs.dtype, copy=True)

    batch = map_parts(tensor, native.obs)
    if not extras.shape[1]:
        return batch
    if not isinstance(batch, Tensor) or batch.ndim > 2:
        raise InputError("The last action and the id can only follow a flat observation.")
    return flat_input(batch.reshape(len(obs), -1), extras)
