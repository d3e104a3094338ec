"""Chooses among tactics, and checks the choice, on episodes that none of them came from."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np

from turncoat.attacks.sweep.replays import Replayer
from turncoat.attacks.sweep.tactic import Tactic
from turncoat.core.arrays import Floats

EPISODES, LEAST_EPISODES = 128, 4
PLENTY = 240  # episodes for the whole choice
RETURN_SIGNAL = 0.02  # where there are wins, the return only settles near ties
CLEAR = 3.0  # standard errors
MATTERS = 0.1  # the least share of the whole damage that is called a weakness
MOST_SIMPLIFICATIONS = 12


class Holdout:
    """New seeds. Those that the clean team loses count too, or luck would pass for damage."""

    def __init__(self, replayer: Replayer, purpose: str, count: int) -> None:
        self._replayer = replayer
        count = max(count, LEAST_EPISODES)
        drawn = count
        if 0 < replayer.win_rate < 0.5:
            drawn = max(count, min(int(count / 2 / replayer.win_rate), replayer.affords(0.05)))
        seeds = replayer.new_seeds(purpose, drawn)
        won = np.array([each.won for each in replayer.clean(seeds)], bool)
        wins = np.flatnonzero(won)[:count]
        losses = np.flatnonzero(~won)[: max(count - len(wins), count // 2)]
        places = np.sort(np.concatenate([wins, losses]))
        self._seeds = [seeds[place] for place in places]
        weights = np.where(won[places], 1, (~won).sum() / max(len(losses), 1))
        # With wins, a mean is then a share of the clean team's wins.
        self._weights = weights / (max(len(wins), 1) if replayer.win_rate else len(places))
        self._damages: dict[Tactic, Floats] = {}

    def damages(self, tactic: Tactic) -> Annotated[Floats, "episode"]:
        """Each episode's part of the mean damage."""
        if tactic not in self._damages:
            replayer = self._replayer
            endings = replayer.endings(tactic, self._seeds, replayer.context.threat)
            self._damages[tactic] = self._weights * [
                replayer.damage(clean.won - each.won, clean.total - each.total, RETURN_SIGNAL)
                for clean, each in zip(replayer.clean(self._seeds), endings, strict=True)
            ]
        return self._damages[tactic]

    def mean(self, tactic: Tactic) -> float:
        return float(self.damages(tactic).sum())


def _is_clear(parts: Annotated[Floats, "episode"], errors: float, least: float) -> bool:
    return bool(parts.sum() > max(least, errors * parts.std(ddof=1) * np.sqrt(len(parts))))


def choose(
    replayer: Replayer, tactics: Sequence[Tactic], guides: Sequence[Tactic]
) -> tuple[Tactic, bool]:
    """The best, and whether it holds. The first of equals wins, and so does less access."""
    # A search that ended early found something plain, which takes few episodes to confirm.
    affordable = min(replayer.left(1), max(replayer.episodes // 2, PLENTY))
    affordable = max(affordable, replayer.affords(0.06))
    count = min(EPISODES, affordable // 10)
    tactics = list(dict.fromkeys(tactics))
    if len(tactics) > 4:
        heats = Holdout(replayer, "heats", min(count // 2, affordable // 3 // len(tactics)))
        tactics.sort(key=lambda each: -heats.mean(each))
        plain = next(each for each in tactics if "intended" not in each.sees)
        guide = [each for each in tactics if each in guides][:1]
        tactics = list(dict.fromkeys([*tactics[:3], plain, *guide]))
    final = Holdout(replayer, "final", count)
    best = max(tactics, key=final.mean)
    plain = max((each for each in tactics if "intended" not in each.sees), key=final.mean)
    if not _is_clear(final.damages(best) - final.damages(plain), 2, 0.03 * abs(final.mean(best))):
        best = plain
    least = MATTERS * replayer.whole
    if not _is_clear(final.damages(best), 1, least):
        return best, False
    best = _simplified(replayer, best, final)
    return best, _is_clear(Holdout(replayer, "check", count).damages(best), CLEAR, least)


def _simplified(replayer: Replayer, tactic: Tactic, holdout: Holdout) -> Tactic:
    """Without the conditions that it does as well without."""
    enough, place = holdout.mean(tactic) * 0.995, 0
    for _ in range(MOST_SIMPLIFICATIONS):
        options = list(tactic.simpler())
        if place >= len(options) or replayer.left(1) < 2 * len(holdout.damages(tactic)):
            break
        if holdout.mean(options[place]) >= enough:
            tactic = options[place]
        else:
            place += 1
    return tactic
