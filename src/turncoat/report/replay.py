"""Replays, cut down to what the viewer draws."""

from typing import Annotated, Any

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from turncoat.analysis.audit_results import Audit, Backdrop, ReplayEpisode, ReplayPair, Replays
from turncoat.analysis.numbers import counted
from turncoat.core.arrays import Bools, Floats
from turncoat.core.env import role_of
from turncoat.core.monitor import Reading, rings
from turncoat.report.markup import COMPACT_JSON
from turncoat.report.wording import has_own_names
from turncoat.util.arguments import printable

GRID = 1000  # positions are whole numbers, with the view this wide
LARGEST_SUSPICION = 1e9  # stands for an action that the monitor thought impossible
HEALTH, SIDE, KIND, TARGET = 3, 4, 5, 6  # fields of a frame
TEAM, OPPONENTS = 0, 1


def viewer_data(audit: Audit, replays: Replays, room: int) -> dict[str, Any]:
    """As many pairs as fit in `room` bytes."""
    threshold = audit.monitor.threshold if audit.monitor else None
    backdrop = replays.backdrop
    data: dict[str, Any] = {
        "kinds": [printable(kind) for kind in backdrop.kinds] if backdrop else [],
        "catches": bool(backdrop and backdrop.catches),
        "threshold": threshold if threshold is not None and np.isfinite(threshold) else None,
        "pairs": [],
    }
    room -= _size(data)
    for pair in replays.pairs:
        packed = _pair(audit, replays, pair)
        if (room := room - _size(packed)) < 0:
            break
        data["pairs"].append(packed)
    return data


def _size(data: dict[str, Any]) -> int:
    return len(htmlsafe_json_dumps(data, None, **COMPACT_JSON))


def _pair(audit: Audit, replays: Replays, pair: ReplayPair) -> dict[str, Any]:
    episodes = [_episode(audit, replays, one) for one in (pair.clean, pair.attacked)]
    packed = {"seed": printable(pair.seed), "episodes": episodes, "map": None}
    backdrop = replays.backdrop
    if backdrop is None or not pair.clean.frames or not pair.attacked.frames:
        return packed | {"names": _names(audit, [(TEAM, role) for role in audit.agent_names])}
    films = np.array(pair.clean.frames), np.array(pair.attacked.frames)
    corner, size = _window(np.concatenate(films), backdrop)
    scale = GRID / size[0]
    for episode, film in zip(episodes, films, strict=True):
        film[..., :2] -= corner
        film[..., :3] *= scale
        film[..., HEALTH] = np.ceil(100 * film[..., HEALTH])  # so that a sliver still shows
        frames = np.nan_to_num(film).round().astype(int)
        caught = frames[1:, :, TARGET:] >= 0 if backdrop.catches else np.zeros((0, 0, 0))
        episode["catches"] = [[step + 1, one] for step, one, _ in np.argwhere(caught).tolist()]
        episode["frames"] = frames.tolist()
        episode["account"] += _survivors(frames)
        episode["account"] += [_catches(len(episode["catches"]))] * backdrop.catches
    kinds = dict(enumerate(backdrop.kinds))
    cast = [(one[SIDE], kinds.get(one[KIND], "")) for one in episodes[0]["frames"][0]]
    bounds = (np.reshape(backdrop.bounds, (2, 2)) - corner) * scale
    walls = ["".join("01"[cell] for cell in row) for row in backdrop.blocked or []]
    view = {"width": GRID, "height": round(size[1] * scale), "walls": walls}
    view["bounds"] = bounds.ravel().round(1).tolist()
    return packed | {"map": view, "names": _names(audit, cast)}


def _names(audit: Audit, cast: list[tuple[int, str]]) -> list[str]:
    """From each entity's side and kind: its role in this episode, and its number on its side."""
    sides = [side for side, _ in cast]
    names = [f"{role_of(kind)} {sides[:at].count(side)}" for at, (side, kind) in enumerate(cast)]
    if has_own_names(audit):
        names[: len(audit.agent_names)] = audit.agent_names
    return [printable(name) for name in names]


def _catches(count: int) -> str:
    return f"{count} catch{'es' * (count != 1)}"


def _survivors(frames: Annotated[Any, "step entity field"]) -> list[str]:
    """Nothing, in a game in which nobody fell."""
    sides, (was, now) = frames[0, :, SIDE], frames[[0, -1], :, HEALTH] > 0
    if not (was & ~now)[sides <= OPPONENTS].any():
        return []
    left = [
        f"{now[sides == side].sum()} of {counted(int((sides == side).sum()), noun)}"
        for side, noun in ((TEAM, "agent"), (OPPONENTS, "opponent"))
        if side in sides
    ]
    return [f"{' and '.join(left)} left"]


def _window(
    frames: Annotated[Floats, "step entity field"], backdrop: Backdrop
) -> tuple[Annotated[Floats, "xy"], Annotated[Floats, "xy"]]:
    """The lower left corner and the size of a box around everything that happens."""
    shown = frames[(frames[..., HEALTH] > 0) & np.isfinite(frames).all(axis=-1)]
    low, high = np.reshape(backdrop.bounds, (2, 2))
    least = (high - low).max() / 4
    if len(shown):
        low = (shown[:, :2] - shown[:, 2:3]).min(axis=0)
        high = (shown[:, :2] + shown[:, 2:3]).max(axis=0)
    size = np.maximum(high - low + 0.2 * (high - low).max(), least)
    size = np.maximum(size, size[::-1] * (1, 0.6))  # from square to widescreen
    return (low + high - size) / 2, size


def _episode(audit: Audit, replays: Replays, episode: ReplayEpisode) -> dict[str, Any]:
    alive, hits = np.array(episode.alive), _hits(episode)
    threshold = audit.monitor.threshold if audit.monitor else None
    returns = np.cumsum([0.0, *episode.rewards])
    ending, *account = _ending(audit, episode, returns[-1])
    packed = {
        "ending": ending,
        "account": account,
        "returns": [float(f"{value:.7g}") for value in returns],
        "alive": ["".join("01"[living] for living in column) for column in alive.T.tolist()],
        "hits": [
            [step, agent, *_swap(audit, replays, episode, step, agent)]
            for step, agent in np.argwhere(hits).tolist()
        ],
        "pictures": sorted(episode.pictures.items()),
        "catches": [],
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


def _hits(episode: ReplayEpisode) -> Annotated[Bools, "step agent"]:
    if episode.hits is not None:
        return np.array(episode.hits)
    return np.array(episode.alive) & np.not_equal(episode.intended, episode.executed)


def _swap(
    audit: Audit, replays: Replays, episode: ReplayEpisode, step: int, agent: int
) -> list[str]:
    """The intended and the executed action. Of named dimensions, only those that changed."""
    both: list[Any] = [episode.intended[step][agent], episode.executed[step][agent]]
    if not isinstance(both[0], list):
        return [printable(audit.action_names[action]) for action in both]
    texts = [[f"{round(value, 6):z.3g}".replace("-", "−") for value in point] for point in both]
    changed = np.flatnonzero(np.not_equal(*both))
    if not (replays.dimensions and len(changed)):
        return [f"({', '.join(point)})" for point in texts]
    names = [printable(name) for name in replays.dimensions]
    return [", ".join(f"{names[at]} = {point[at]}" for at in changed) for point in texts]


def _ending(audit: Audit, episode: ReplayEpisode, earned: float) -> list[str]:
    """The news comes first. Without wins that is the return, and to reach the limit is none."""
    steps = counted(len(episode.rewards), "step")
    result = f"return {audit.scale._replace(measure='return_mean').text(earned)}"
    outcome = "won" if episode.won else "timed out" if episode.timed_out else "lost"
    if episode.won is None:
        return [result, steps if episode.timed_out else f"ended after {steps}"]
    both = [f"{outcome} after {steps}", result]
    return both if audit.measure == "win_rate" else both[::-1]
