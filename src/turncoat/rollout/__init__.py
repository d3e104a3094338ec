"""The one loop that steps an environment, for training, evaluation and planning alike."""

from turncoat.rollout.batches import play_batches, typical_length
from turncoat.rollout.loop import batch_size, play

__all__ = ["batch_size", "play", "play_batches", "typical_length"]
