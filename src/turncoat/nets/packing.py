"""Lays many sequences of unequal length out step by step, so that no padding is ever computed."""

from typing import Annotated, NamedTuple

import numpy as np

from turncoat.core.arrays import Ints


class Packing(NamedTuple):
    """All first elements, then all second ones, and so on, longest sequence first."""

    order: Annotated[Ints, "slot"]  # each slot's place among the sequences laid end to end
    batch_sizes: Annotated[Ints, "step"]  # how many sequences reach each step


def pack(lengths: Annotated[Ints, "sequence"]) -> Packing:
    longest_first = np.argsort(-lengths, kind="stable")
    starts = (np.cumsum(lengths) - lengths)[longest_first]
    steps = np.arange(lengths.max())[:, None]
    present = steps < lengths[longest_first]
    return Packing((starts + steps)[present], present.sum(axis=1))
