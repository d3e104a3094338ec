"""What the two learners share: their optimiser, a running average of weights, and their state."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.seeds import episode_seeds
from turncoat.learn.optimiser import Adam, RMSprop, flatten
from turncoat.learn.settings import LearnerSettings
from turncoat.learn.soap import Soap
from turncoat.learn.trajectory import Batch, Trajectory


@contextmanager
def seeded(seed: int, purpose: str) -> Iterator[None]:
    """Seed the initial weights made inside, and leave the caller's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(episode_seeds(seed, purpose, 1)[0]))
        yield


class Model(nn.ModuleDict):
    """`agents`, with one network for all or one each, and a `mixer` or a `critic`."""

    @property
    def agent_nets(self) -> list[nn.Module]:
        return list(self["agents"].children())

    def unroll(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The outputs and the last hidden layer of every slot."""
        nets = self.agent_nets
        if len(nets) == 1:
            return nets[0].unroll(batch.inputs, batch.batch_sizes)  # type: ignore[operator]
        step = np.repeat(np.arange(len(batch.batch_sizes)), batch.batch_sizes)
        slots = [np.flatnonzero(batch.slot_agent == agent) for agent in range(len(nets))]
        parts = [
            net.unroll(batch.inputs[mine], np.bincount(step[mine]))  # type: ignore[operator]
            for net, mine in zip(nets, slots, strict=True)
            if mine.size
        ]
        order = np.concatenate(slots).argsort()
        outputs, hidden = (torch.cat(part)[order] for part in zip(*parts, strict=True))
        return outputs, hidden


class Learner(ABC):
    def __init__(self, model: Model, settings: LearnerSettings, seed: int, device: str) -> None:
        self.model = model.to(device)
        self.average = copy.deepcopy(self.model).requires_grad_(False)
        self.device = device
        self.optimiser = {"soap": Soap, "adam": Adam, "rmsprop": RMSprop}[settings.optimiser](
            model.parameters(),
            settings.lr,
            max_grad_norm=settings.max_grad_norm,
            epsilon=settings.optimiser_epsilon,
        )
        self._common = settings
        self._seed = seed
        self._average_vector = flatten(self.average.parameters())
        self._largest_return = torch.zeros((), dtype=torch.float64)

    @abstractmethod
    def learn(self, fresh: Sequence[Trajectory]) -> float:
        """Take in one round's trajectories, update, and return the mean loss."""

    def exploration(self, steps: int) -> float:
        """The chance of a random action after this many environment steps."""
        return 0.0

    @property
    def updates(self) -> int:
        return int(self.optimiser.state["steps"])

    @property
    def reward_scale(self) -> float:
        wanted, largest = self._common.largest_return, float(self._largest_return)
        return wanted / largest if wanted and largest else 1.0

    def state(self) -> dict[str, Tensor]:
        """The live tensors that training continues from."""
        return {
            "weights": self.optimiser.vector,
            "average": self._average_vector,
            "largest_return": self._largest_return,
            **self.optimiser.state,
        }

    def restore(self, saved: Mapping[str, Tensor]) -> None:
        for name, tensor in self.state().items():
            tensor.copy_(saved[name].view(tensor.shape))  # a wrong size must not broadcast

    def _begin_round(self, fresh: Sequence[Trajectory]) -> np.random.Generator:
        """Note the size of the returns, and give the round its own randomness."""
        largest = max(np.abs(trajectory.rewards.cumsum()).max() for trajectory in fresh)
        self._largest_return.clamp_(min=float(largest))
        return np.random.default_rng(episode_seeds(self._seed, "batches", 1, first=self.updates))

    def _descend(self, loss: Tensor) -> float:
        self.optimiser.step(loss)
        self._average_vector.lerp_(self.optimiser.vector, 1 / self._common.average_updates)
        return float(loss.detach())
