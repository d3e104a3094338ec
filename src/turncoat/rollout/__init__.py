"""The one loop that steps an environment, for training, evaluation and planning alike."""

from turncoat.rollout.loop import play, play_batches

__all__ = ["play", "play_batches"]
