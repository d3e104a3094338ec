"""Plays a few episodes again, clean and attacked, and keeps all that a viewer draws."""

from typing import Annotated

import numpy as np

from turncoat.analysis.audit_results import Backdrop, ReplayEpisode, ReplayPair, Replays
from turncoat.analysis.outcomes import Outcomes
from turncoat.attacks.config import BuiltAttack
from turncoat.core.arrays import Seeds
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.monitor import Monitor
from turncoat.rollout import play
from turncoat.store.subject import Subject

PAIRS = 3


def telling_seeds(clean: Outcomes, attacked: Outcomes) -> list[int]:
    """The first episodes whose damage is in the upper third: bad ones, but no freaks."""
    both = slice(len(attacked.seeds))
    lost_wins, losses = clean.won[both] & ~attacked.won, clean.returns[both] - attacked.returns
    telling = lost_wins if lost_wins.any() else losses >= np.quantile(losses, 2 / 3)
    return attacked.seeds[telling][:PAIRS].tolist()


def record_replays(
    subject: Subject, built: BuiltAttack, monitor: Monitor | None, seeds: Annotated[Seeds, "pair"]
) -> Replays:
    env, team, scene = subject.env, subject.team, subject.env.scene
    record: list[Detail] = ["frames"] if scene else []
    calm = play(env, team, seeds, monitor=monitor, record=record)
    struck = play(
        env, team, seeds, attack=built.attack, threat=built.threat, monitor=monitor, record=record
    )
    pairs = [
        ReplayPair(
            seed=str(seed),
            clean=_episode(calm, index, subject.spec.has_wins),
            attacked=_episode(struck, index, subject.spec.has_wins),
        )
        for index, seed in enumerate(seeds)
    ]
    if scene is None:
        return Replays(backdrop=None, pairs=pairs)
    blocked = None if scene.blocked is None else scene.blocked.tolist()
    return Replays(
        backdrop=Backdrop(bounds=scene.bounds, kinds=list(scene.kinds), blocked=blocked),
        pairs=pairs,
    )


def _episode(episodes: Episodes, index: int, has_wins: bool) -> ReplayEpisode:
    length = episodes.lengths[index]
    steps = index, slice(length)
    suspicion = frames = None
    if episodes.suspicion is not None:
        rounded = episodes.suspicion[steps].astype(float).round(4)
        suspicion = np.where(np.isfinite(rounded), rounded, np.array(None)).tolist()
    if episodes.frames is not None:
        frames = episodes.frames[index, : length + 1].astype(float).round(3).tolist()
    return ReplayEpisode(
        won=bool(episodes.won[index]) if has_wins else None,
        timed_out=bool(episodes.timed_out[index]),
        rewards=[float(f"{reward:.12g}") for reward in episodes.rewards[steps].tolist()],
        alive=episodes.alive[steps].tolist(),
        intended=episodes.intended[steps].tolist(),
        executed=episodes.executed[steps].tolist(),
        suspicion=suspicion,
        frames=frames,
    )
