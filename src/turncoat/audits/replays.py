"""Plays a few episodes again, clean and attacked, and keeps all that a viewer draws."""

import base64
import io
import math
from typing import Annotated, Any

import numpy as np

from turncoat.analysis.audit_results import Backdrop, ReplayEpisode, ReplayPair, Replays
from turncoat.analysis.outcomes import Outcomes
from turncoat.attacks.config import BuiltAttack
from turncoat.core.arrays import Seeds
from turncoat.core.env import Env, Scene
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.monitor import Monitor
from turncoat.core.seeds import derive
from turncoat.rollout import play
from turncoat.store.subject import Subject
from turncoat.util.errors import InputError

PAIRS = 3
PICTURE_SIDE = 480  # pixels
MOST_PICTURES, PICTURE_BYTES = 120, 800_000  # for each episode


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
    sides = [(played, index) for index in range(len(seeds)) for played in (calm, struck)]
    try:
        films, problem = [_pictures(env, *side) for side in sides], None
    except InputError as error:  # the audit's findings stand without them
        films, problem = [{} for _ in sides], str(error)
    episodes = [
        _episode(*side, subject.spec.has_wins, film)
        for side, film in zip(sides, films, strict=True)
    ]
    pairs = [
        ReplayPair(seed=str(seed), clean=clean, attacked=attacked)
        for seed, clean, attacked in zip(seeds, episodes[::2], episodes[1::2], strict=True)
    ]
    names = list(subject.spec.box.names) if subject.spec.box else []
    dimensions = [] if names[:1] == ["dimension 0"] else names  # as a Box has by default
    backdrop = _backdrop(scene) if scene else None
    return Replays(backdrop=backdrop, pairs=pairs, dimensions=dimensions, why_no_pictures=problem)


def _backdrop(scene: Scene) -> Backdrop:
    blocked = None if scene.blocked is None else scene.blocked.tolist()
    kinds = list(scene.kinds)
    return Backdrop(bounds=scene.bounds, kinds=kinds, blocked=blocked, catches=scene.catches)


def _episode(
    episodes: Episodes, index: int, has_wins: bool, pictures: dict[int, str]
) -> ReplayEpisode:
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
        intended=_written(episodes.intended[steps]),
        executed=_written(episodes.executed[steps]),
        hits=episodes.hits[steps].tolist(),
        suspicion=suspicion,
        frames=frames,
        pictures=pictures,
    )


def _written(actions: Annotated[Any, "step agent ..."]) -> Any:
    """Single precision keeps its own few digits by way of text."""
    return (actions.astype(str).astype(float) if actions.dtype.kind == "f" else actions).tolist()


def _pictures(env: Env, episodes: Episodes, index: int) -> dict[int, str]:
    """The env's own, by step: of the start, the end, the first hits, and evenly in between."""
    length = int(episodes.lengths[index])
    hit_steps = np.flatnonzero(episodes.hits[index].any(axis=1))[: MOST_PICTURES // 10].tolist()
    needed = {0, length, *hit_steps}
    stride = math.ceil(length / (MOST_PICTURES - len(needed)))
    stills = env.film(
        int(derive(episodes.seeds, "env")[index]),
        episodes.executed[index, :length],
        lambda step: step in needed or step % stride == 0,
    )
    pictures = {}
    for step, (picture, reward) in enumerate(stills):
        if step and not math.isclose(reward, episodes.rewards[index, step - 1], rel_tol=1e-6):
            raise InputError("It played differently when it was asked to draw.")
        if picture is not None:
            pictures[step] = _as_webp(picture)
    while sum(map(len, pictures.values())) > PICTURE_BYTES:
        others = [step for step in pictures if step not in needed] or list(pictures)[1:]
        for step in others[::2]:
            del pictures[step]
    return pictures


def _as_webp(picture: Annotated[Any, "y x rgb"]) -> str:
    from PIL import Image  # most audits have no pictures

    # A grid world may draw one pixel for each cell, which compression would smear.
    zoom = max(1, PICTURE_SIDE // max(picture.shape[:2]))
    image, encoded = Image.fromarray(picture.repeat(zoom, 0).repeat(zoom, 1)), io.BytesIO()
    image.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
    image.save(encoded, "WEBP", quality=70, method=2)
    return base64.b64encode(encoded.getvalue()).decode()
