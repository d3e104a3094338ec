"""Train a team from scratch."""

from turncoat.api.options import TrainOptions, takes
from turncoat.training.from_scratch import Trained, train_team


@takes(TrainOptions)
def train(options: TrainOptions) -> Trained:
    """Train until the goal is met or the steps run out. The same call resumes a stopped run."""
    return train_team(options)
