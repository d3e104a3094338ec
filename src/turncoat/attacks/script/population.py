"""The scripts tried so far, and an estimate of what each does to the team.

One episode's result says little about a script. How the episode went (its length, and the rewards
and survivors along the way) says more, but what it says differs from game to game. So all those
measures are estimated together, by empirical Bayes: each one counts as far as it has been seen to
differ between scripts, and to go with the result. Like scripts share what is seen of them.
"""

from collections.abc import Sequence
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.attacks.script.arena import WON, ScriptOutcomes
from turncoat.attacks.script.likeness import TABLE_BITS, Features, features_of, fit, predict
from turncoat.attacks.script.variation import Entries, Entry
from turncoat.attacks.scripts import STEP, stacked
from turncoat.core.arrays import Floats, Ints

DOUBT = 2.0  # noise counts this much more than it is, since the best of many is partly lucky
LEAST_SIGNAL = 0.01  # the variance between scripts is taken as at least this share of the noise
PLAIN_SIGNAL = 0.2  # and this much more in the result itself
HARMLESS_EPISODES = 6  # at the most: a game with little noise needs fewer
AXES = 6  # with the most signal: the others are taken for noise
FULL_WEIGHT = 8  # episodes: a longer trial says no more about how scripts differ
PRIOR_EVIDENCE = 20  # episodes, that the first guess at the noise is worth
MEMORY = 0.95  # of what earlier rounds said about that


class Outlook(NamedTuple):
    """How to value a script."""

    weights: Annotated[Floats, "3"]  # of the first three measures, which make up its harm
    optimism: float = 0.0  # standard deviations to add to that
    sharing: float = 0.0  # how much it loses by being like the scripts that have played the most


class Population:
    def __init__(
        self,
        clean_mean: Annotated[Floats, "measure"],
        chances: Annotated[Floats, "step agent action"],
        budget: int,
        result: int,
    ) -> None:
        size = len(clean_mean)
        self._clean_mean, self._chances, self._budget = clean_mean, chances, budget
        self._result = result  # the measure that is to be lowered
        self._features = self._features_of([])
        self.scripts: list[Entries] = []
        self._numbers: dict[int, int] = {}  # by `Features.cores`
        self.families: list[int] = []  # each script's first ancestor
        self.spent_on: list[list[int]] = []  # `ScriptOutcomes.spent_on` of each script's episodes
        self.episodes, self.wins = np.zeros(0, np.int64), np.zeros(0)
        # As "script measure", and from the clean mean: each script's estimated effect, the sum of
        # its episodes, and the sum of the clean episodes on the same seeds.
        self.effects, self._kept, self._luck = np.zeros((3, 0, size))
        self._means = self.effects  # of each script's own episodes, less their luck
        self._luck_moments = np.zeros((2, size))  # its products with `_kept`, and with itself
        self._signal, self._noise = np.zeros((2, size, size))  # weighted sums of covariances
        self._evidence = 0.0
        self._seen = np.zeros(2**TABLE_BITS, np.float32)  # the episodes with each feature

    def add(self, scripts: Sequence[Entries], parents: Sequence[int | None]) -> list[int]:
        """Their numbers. One that differs from an earlier one only in spare entries takes its."""
        cores = self._features_of(scripts).cores.tolist()
        for script, core, parent in zip(scripts, cores, parents, strict=True):
            if core not in self._numbers:
                number = self._numbers[core] = len(self.scripts)
                self.scripts.append(script)
                self.families.append(number if parent is None else self.families[parent])
                self.spent_on.append([])
        return [self._numbers[core] for core in cores]

    def screened(
        self, scripts: Sequence[Entries], outlook: Outlook, most_episodes: int
    ) -> Annotated[Floats, "script"]:
        """The promise of scripts that may be new. There is none in one that has played enough."""
        features = self._features_of(scripts)
        known = [self._numbers.get(core, -1) for core in features.cores.tolist()]
        played = np.append(self.episodes, 0)[np.minimum(known, len(self.episodes))]
        promise = self._promise(features, predict(features, self._weights) @ self._back, outlook)
        return np.where(played < (most_episodes if self.is_noisy else 1), promise, -np.inf)

    @property
    def is_noisy(self) -> bool:
        """False once it seems that a script's episodes are all the same."""
        return bool(self._evidence < PRIOR_EVIDENCE or self._noise.trace() > 1e-6 * self._evidence)

    def used(self, script: int) -> list[Entry]:
        """Its entries, up to the step on which its budget last ran out."""
        return [entry for entry in self.scripts[script] if entry[STEP] <= self.spent_on[script][-1]]

    def record(
        self,
        scripts: Annotated[Ints, "episode"],
        played: ScriptOutcomes,
        clean: Annotated[Floats, "episode measure"],
    ) -> None:
        """Take in a round's episodes, and bring `effects` up to date."""
        new = len(self.scripts) - len(self.episodes)
        added = self._features_of(self.scripts[len(self.episodes) :])
        self._features = Features._make(
            map(np.concatenate, zip(self._features, added, strict=True))
        )
        self.episodes, self.wins = np.pad(self.episodes, (0, new)), np.pad(self.wins, (0, new))
        self._kept, self._luck = (np.pad(a, ((0, new), (0, 0))) for a in (self._kept, self._luck))
        for script, step in zip(scripts.tolist(), played.spent_on.tolist(), strict=True):
            self.spent_on[script].append(step)
        kept, luck = played.kept - self._clean_mean, clean - self._clean_mean
        np.add.at(self.episodes, scripts, 1)
        np.add.at(self.wins, scripts, played.kept[:, WON])
        np.add.at(self._kept, scripts, kept)
        np.add.at(self._luck, scripts, luck)

        # The clean episodes are a control variate: they take out the luck of the seeds.
        self._luck_moments += (np.stack([kept - kept.mean(axis=0), luck]) * luck).sum(axis=1)
        slope = np.clip(self._luck_moments[0] / (self._luck_moments[1] + 1e-9), 0, 1)
        self._learn_covariances(scripts, kept - slope * luck)
        self._means = means = (self._kept - slope * self._luck) / self.episodes[:, None]
        into, self._back, self._ratios = self._axes(means)
        self._weights, effects = fit(self._features, means @ into, self.episodes, self._ratios)
        slots = self._features.slots[scripts][self._features.sizes[scripts] > 0]
        self._seen += np.bincount(slots, minlength=len(self._seen))
        self.effects = effects @ self._back

    def seen_harm(
        self, weights: Annotated[Floats, "3"], doubt: float = 1.0
    ) -> Annotated[Floats, "script"]:
        """By each script's own results alone, as if it had also played some harmless episodes."""
        noise, signal = (each[self._result, self._result] for each in (self._noise, self._signal))
        harmless = doubt * np.clip(DOUBT * noise / max(signal, 1e-9), 0.01, HARMLESS_EPISODES)
        return -self._means[:, :3] @ weights * self.episodes / (self.episodes + harmless)

    def promise(self, outlook: Outlook) -> Annotated[Floats, "script"]:
        return self._promise(self._features, self.effects, outlook)

    def _promise(
        self, features: Features, effects: Annotated[Floats, "script measure"], outlook: Outlook
    ) -> Annotated[Floats, "script"]:
        weights, optimism, sharing = outlook
        harm, loads = -effects[:, :3] @ weights, self._back[:, :3] @ weights
        variances = loads**2 * self._ratios
        ratio = variances @ self._ratios / (variances.sum() + 1e-12)
        seen = self._seen[features.slots]
        unknown = (features.sizes**2 / (1 + ratio * seen)).sum(axis=1)
        crowding = (features.sizes**2 * seen).sum(axis=1) / self.episodes.sum()
        return (harm + optimism * np.sqrt(variances.sum() * unknown)) / (1 + sharing * crowding)

    def _features_of(self, scripts: Sequence[Entries]) -> Features:
        return features_of(stacked(scripts), self._chances, self._budget)

    def _learn_covariances(
        self, scripts: Annotated[Ints, "episode"], surprises: Annotated[Floats, "episode measure"]
    ) -> None:
        """What two episodes of one script share is signal, and the rest is noise."""
        _, trial, counts = np.unique(scripts, return_inverse=True, return_counts=True)
        sums = np.zeros((len(counts), surprises.shape[1]))
        np.add.at(sums, trial, surprises)
        weights, others = np.minimum(counts, FULL_WEIGHT) * (counts > 1), np.maximum(counts - 1, 1)
        each = (weights / counts)[trial, None] * surprises
        signal = each.T @ ((sums[trial] - surprises) / others[trial, None])
        self._signal = MEMORY * self._signal + signal
        self._noise = MEMORY * self._noise + each.T @ surprises - signal
        self._evidence = MEMORY * self._evidence + weights.sum()

    def _axes(self, means: Annotated[Floats, "script measure"]) -> tuple[Floats, Floats, Floats]:
        """Axes on which the noise is one and the signal is diagonal: the matrices that lead into
        them and back, and the signal on each."""
        # The floor is for games without noise, and for the rounds before any has been measured.
        floor = np.diag((means**2).mean(axis=0) + 1e-9)
        noise = (self._noise + (PRIOR_EVIDENCE + 0.01 * self._evidence) * floor) / (
            PRIOR_EVIDENCE + self._evidence
        )
        root = np.linalg.cholesky(noise)
        whiten = np.linalg.inv(root)
        # However little the other measures tell, a script may simply change the result more often.
        plain = noise[:, self._result]
        signal = self._signal / (PRIOR_EVIDENCE + self._evidence)
        signal += PLAIN_SIGNAL * np.outer(plain, plain) / plain[self._result]
        ratios, axes = np.linalg.eigh(whiten @ signal @ whiten.T)
        ratios, axes = ratios[-AXES:], axes[:, -AXES:]
        return whiten.T @ axes, (root @ axes).T, np.maximum(ratios, LEAST_SIGNAL) / DOUBT
