"""Replays, cut down to what the viewer draws."""

from typing import Annotated, Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from turncoat.analysis.audit_results import Audit, Backdrop, ReplayEpisode, ReplayPair, Replays
from turncoat.core.arrays import Floats
from turncoat.core.monitor import Reading, rings
from turncoat.report.markup import COMPACT_JSON
from turncoat.util.arguments import printable

GRID = 1000  # positions are whole numbers, with the view this wide
LARGEST_SUSPICION = 1e9  # stands for an action that the monitor thought impossible


def viewer_data(audit: Audit, replays: Replays, room: int) -> dict[str, Any]:
    """As many pairs as fit in `room` bytes."""
    threshold = audit.monitor.threshold if audit.monitor else None
    data: dict[str, Any] = {
        "agents": [printable(audit.agent_label(agent)) for agent in range(len(audit.agent_names))],
        "actions": [printable(name) for name in audit.action_names],
        "kinds": [printable(kind) for kind in replays.backdrop.kinds] if replays.backdrop else [],
        "threshold": threshold if threshold is not None and np.isfinite(threshold) else None,
        "pairs": [],
    }
    room -= _size(data)
    for pair in replays.pairs:
        packed = _pair(pair, replays.backdrop, threshold)
        if (room := room - _size(packed)) < 0:
            break
        data["pairs"].append(packed)
    return data


def _size(data: dict[str, Any]) -> int:
    return len(htmlsafe_json_dumps(data, None, **COMPACT_JSON))


def _pair(pair: ReplayPair, backdrop: Backdrop | None, threshold: float | None) -> dict[str, Any]:
    episodes = [_episode(pair.clean, threshold), _episode(pair.attacked, threshold)]
    packed = {"seed": printable(pair.seed), "episodes": episodes, "map": None}
    if backdrop is None or not pair.clean.frames or not pair.attacked.frames:
        return packed
    films = np.array(pair.clean.frames), np.array(pair.attacked.frames)
    corner, size = _window(np.concatenate(films), backdrop)
    scale = GRID / size[0]
    for episode, film in zip(episodes, films, strict=True):
        film[..., :2] -= corner
        film[..., :3] *= scale
        film[..., 3] = np.ceil(100 * film[..., 3])  # so that a sliver of health still shows
        episode["frames"] = np.nan_to_num(film).round().astype(int).tolist()
    bounds = (np.reshape(backdrop.bounds, (2, 2)) - corner) * scale
    walls = ["".join("01"[cell] for cell in row) for row in backdrop.blocked or []]
    view = {"width": GRID, "height": round(size[1] * scale), "walls": walls}
    return packed | {"map": view | {"bounds": bounds.ravel().round(1).tolist()}}


def _window(
    frames: Annotated[Floats, "step entity field"], backdrop: Backdrop
) -> tuple[Annotated[Floats, "xy"], Annotated[Floats, "xy"]]:
    """The lower left corner and the size of a box around everything that happens."""
    shown = frames[(frames[..., 3] > 0) & np.isfinite(frames).all(axis=-1)]
    low, high = np.reshape(backdrop.bounds, (2, 2))
    least = (high - low).max() / 4
    if len(shown):
        low = (shown[:, :2] - shown[:, 2:3]).min(axis=0)
        high = (shown[:, :2] + shown[:, 2:3]).max(axis=0)
    size = np.maximum(high - low + 0.14 * (high - low).max(), least)
    size = np.maximum(size, size[::-1] * (1, 0.6))  # from square to widescreen
    return (low + high - size) / 2, size


def _episode(episode: ReplayEpisode, threshold: float | None) -> dict[str, Any]:
    intended, executed = np.array(episode.intended), np.array(episode.executed)
    alive = np.array(episode.alive)
    hits = alive & (intended != executed)
    packed = {
        "ending": _ending(episode),
        "returns": np.cumsum([0.0, *episode.rewards]).round(3).tolist(),
        "alive": ["".join("01"[living] for living in column) for column in alive.T.tolist()],
        "hits": np.column_stack([np.argwhere(hits), intended[hits], executed[hits]]).tolist(),
        "frames": None,
        "suspicion": None,
        "alarm": None,
    }
    if episode.suspicion is None or threshold is None:
        return packed
    stored = np.array(episode.suspicion, dtype=float)  # NaN where the pair is not scored
    readings = Reading(np.zeros_like(stored), np.where(np.isnan(stored), -np.inf, stored))
    heard = readings.heard(np.logical_or.accumulate(hits))
    suspicion, alarms = heard.suspicion, np.flatnonzero(rings(heard.level, threshold))
    return packed | {
        "suspicion": {"of": _lines(suspicion.max(axis=1)), "by": _lines(suspicion.max(axis=2))},
        "alarm": int(alarms[0]) if len(alarms) else None,
    }


def _lines(suspicion: Annotated[Floats, "step agent"]) -> list[list[float | None]]:
    bounded = suspicion.clip(-LARGEST_SUSPICION, LARGEST_SUSPICION)
    return [
        [None if value == -LARGEST_SUSPICION else float(f"{value:.4g}") for value in line]
        for line in bounded.T.tolist()
    ]


def _ending(episode: ReplayEpisode) -> str:
    if episode.won:
        return "won"
    if episode.timed_out:
        return "timed out"
    return "ended" if episode.won is None else "lost"
