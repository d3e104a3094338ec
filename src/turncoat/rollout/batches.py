"""Many episodes, a batch at a time, in a bounded amount of memory."""

from collections.abc import Iterator
from typing import Annotated, Any

from turncoat.core.arrays import Seeds
from turncoat.core.env import Env
from turncoat.core.episodes import Episodes
from turncoat.core.team import Team
from turncoat.rollout.loop import OutgrownError, batch_size, play
from turncoat.util.errors import UnsupportedError

BATCH_BYTES, EPISODE_BYTES = 2**28, 2**29  # of the record: of a batch, and of a lone episode
PILOT_STEPS = 200_000


def play_batches(
    env: Env, team: Team, seeds: Annotated[Seeds, "episode"], **options: Any
) -> Iterator[Episodes]:
    """`play` the seeds in order, in batches whose records stay small.

    The declared limit says little about how long episodes run. So a batch that outgrows its
    memory is dropped, and its seeds are played again in smaller ones.
    """
    size = largest = batch_size(env)
    room = 0  # the steps, over all of a batch's episodes, that proved to fit
    while len(batch := seeds[:size]):
        try:
            most_bytes = BATCH_BYTES if len(batch) > 1 else EPISODE_BYTES
            episodes = play(env, team, batch, most_bytes=most_bytes, **options)
        except OutgrownError as outgrown:
            if len(batch) == 1:
                raise UnsupportedError(
                    f"One episode of {env.spec.name} fills {EPISODE_BYTES >> 20} MB after "
                    f"{outgrown.steps:,} steps. Give the environment a lower step limit than that."
                ) from None
            room = (outgrown.steps - 1) * len(batch)
            size = max(1, len(batch) // 4, room // env.spec.max_steps)
            continue
        seeds = seeds[len(batch) :]
        size = max(size, min(largest, 2 * size, room // (2 * int(episodes.lengths.max()))))
        yield episodes
        del episodes  # before the next batch needs its memory


def typical_length(env: Env, team: Team, seeds: Annotated[Seeds, "episode"]) -> float:
    """The mean length of these clean episodes or, if they run very long, of the first few."""
    steps = count = 0
    for batch in play_batches(env, team, seeds):
        steps, count = steps + int(batch.lengths.sum()), count + len(batch)
        if steps > PILOT_STEPS:
            break
    return steps / count
