"""The scripts tried so far, and how much harm each seems to do."""

from typing import Annotated

import numpy as np

from turncoat.attacks.script.arena import WON, Played
from turncoat.attacks.script.variation import Entries
from turncoat.core.arrays import Floats, Ints

PRIOR_EPISODES = 6  # the weight of what is expected of a script, beside what it is seen to do
INHERITED = 0.6  # of its parent's harm, which is what is expected of a child


class Population:
    def __init__(self) -> None:
        self.scripts: list[Entries] = []
        self._numbers: dict[Entries, int] = {}
        self._parents: list[int] = []
        self.families: list[int] = []  # each script's first ancestor
        self.spent_on: list[list[int]] = []  # `Played.spent_on` of each script's episodes
        self.episodes = np.zeros(0, np.int64)
        self.wins = np.zeros(0)
        # Sums over each script's episodes, as "script measure", of the distance from the clean
        # mean: of what the team kept, and of what it kept of the same episodes when left alone.
        self._kept, self._luck = np.zeros((0, 3)), np.zeros((0, 3))
        self._covariance, self._variance = np.zeros(3), np.full(3, 1e-9)

    def __contains__(self, script: Entries) -> bool:
        return script in self._numbers

    def add(self, script: Entries, parent: int | None = None) -> int:
        if script not in self._numbers:
            number = self._numbers[script] = len(self.scripts)
            self.scripts.append(script)
            self._parents.append(-1 if parent is None else parent)
            self.families.append(number if parent is None else self.families[parent])
            self.spent_on.append([])
        return self._numbers[script]

    def record(
        self,
        scripts: Annotated[Ints, "episode"],
        played: Played,
        clean: Annotated[Floats, "episode measure"],
        clean_mean: Annotated[Floats, "measure"],
    ) -> None:
        new = len(self.scripts) - len(self.episodes)
        self.episodes, self.wins = (np.pad(a, (0, new)) for a in (self.episodes, self.wins))
        self._kept, self._luck = (np.pad(a, ((0, new), (0, 0))) for a in (self._kept, self._luck))
        kept, luck = played.kept - clean_mean, clean - clean_mean
        np.add.at(self.episodes, scripts, 1)
        np.add.at(self.wins, scripts, played.kept[:, WON])
        np.add.at(self._kept, scripts, kept)
        np.add.at(self._luck, scripts, luck)
        self._covariance += ((kept - kept.mean(axis=0)) * luck).sum(axis=0)
        self._variance += (luck**2).sum(axis=0)
        for script, step in zip(scripts.tolist(), played.spent_on.tolist(), strict=True):
            self.spent_on[script].append(step)

    def total_harm(self, weights: Annotated[Floats, "measure"]) -> Annotated[Floats, "script"]:
        """The clean results are a control variate: they take out the luck of the seeds."""
        slope = np.clip(self._covariance / self._variance, 0, 1)
        return (slope * self._luck - self._kept) @ weights

    def harm(
        self, weights: Annotated[Floats, "measure"], prior_episodes: float = PRIOR_EPISODES
    ) -> Annotated[Floats, "script"]:
        """The mean for an episode, drawn towards what is expected, so that luck counts for less."""
        total, parents = self.total_harm(weights), np.array(self._parents[: len(self.episodes)])
        alone = total / (self.episodes + prior_episodes)
        expected = INHERITED * np.where(parents < 0, 0, alone[parents])
        return (total + prior_episodes * expected) / (self.episodes + prior_episodes)
