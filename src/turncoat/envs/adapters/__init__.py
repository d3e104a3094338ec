"""Other people's environments, which play one episode at a time, as a batched Env.

A `Recipe` builds a `Game`, which hides the foreign API. An `Episode` plays one seed of it and
checks what comes back. A `Shard` holds the episodes of one process, and the `Pool` holds shards.
A `Snapshot` copies an episode, and `ForkCheck` says whether such copies can be trusted.
"""

from turncoat.envs.adapters.batched import with_checks
from turncoat.envs.adapters.loading import make_foreign, make_from_object

__all__ = ["make_foreign", "make_from_object", "with_checks"]
