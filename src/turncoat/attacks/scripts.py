"""Fixed lists of hits: the form in which one search hands what it found to another."""

from collections.abc import Iterable, Sequence, Sized
from typing import Annotated

import numpy as np

from turncoat.core.arrays import Bools, Ints
from turncoat.core.attack import LEAVE, Attack, View

STEP, AGENT, ACTION = range(3)
# A list of (step, agent, action). An entry that is no hit when its step comes costs nothing.
Script = Annotated[Ints, "entry field"]


def scripts_of(guides: Iterable[Attack]) -> list[Script]:
    """Those of every guide that has an attribute `scripts`, each guide's best first."""
    return [
        np.asarray(script, np.int64).reshape(-1, 3)
        for guide in guides
        for script in getattr(guide, "scripts", ())
    ]


def stacked(scripts: Sequence[Sized]) -> Annotated[Ints, "script entry field"]:
    """Padded with entries whose step never comes."""
    table = np.full((len(scripts), max(map(len, scripts), default=0), 3), -1)
    for row, script in zip(table, scripts, strict=True):
        if len(script):
            row[: len(script)] = script
    return table


def scripted_actions(
    view: View,
    scripts: Annotated[Ints, "row entry field"],
    allowed: Annotated[Bools, "row victim action"],
) -> Annotated[Ints, "row victim"]:
    """What each row's script says now. Of several entries for one agent, the first allowed."""
    rows, entries = np.nonzero(scripts[..., STEP] == view.step)
    _, agents, actions = scripts[rows, entries].T
    victims = np.minimum(np.searchsorted(view.victims, agents), len(view.victims) - 1)
    usable = (view.victims[victims] == agents) & allowed[rows, victims, actions]
    slots, first = np.unique((rows * len(view.victims) + victims)[usable], return_index=True)
    chosen = np.full(view.may_hit.shape, LEAVE)
    chosen.flat[slots] = actions[usable][first]
    return chosen
