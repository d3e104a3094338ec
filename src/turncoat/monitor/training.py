"""Fits each observer's network by log-likelihood, stops early, and calibrates its temperature."""

import math
from collections.abc import Callable, Iterator
from typing import Annotated, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from turncoat.core.arrays import Floats, Ints
from turncoat.core.seeds import episode_seeds
from turncoat.core.spaces import Actions
from turncoat.monitor.density import log_likelihood, mixture_of
from turncoat.monitor.logs import Log, spans
from turncoat.monitor.muon import Muon
from turncoat.monitor.predictors import UNSEEN, PredictorDesign, Predictors
from turncoat.nets.agent import AgentNet
from turncoat.nets.packing import pack
from turncoat.util.progress import progress
from turncoat.util.records import Record

HIDDEN = 64
HIDDEN_MATRICES = ("fc1.weight", "rnn.weight_ih", "rnn.weight_hh")
LEARNING_RATE = 0.02
STEPS_PER_UPDATE = 768
MIN_EPISODES_PER_UPDATE = 4
HELD_OUT_SHARE, HELD_OUT_STEPS = 0.1, 8000
MAX_UPDATES_BETWEEN_CHECKS = 200
PATIENCE = 3  # checks in a row without a better held-out loss; each one halves the learning rate
TEMPERATURES = np.geomspace(0.7, 4, 26)


class Fit(Record):
    """How one observer's network did on episodes that it was not trained on."""

    observer: int
    updates: int
    temperature: float
    log_loss: float | None  # in nats per action; None if it never had a teammate to watch
    accuracy: float | None  # None for continuous actions too


class Dataset(NamedTuple):
    """One observer's living steps, episode after episode."""

    obs: Annotated[Floats, "slot obs"]
    seen_actions: Annotated[Actions, "slot agent *dim+1"]
    labels: Annotated[Ints, "slot subject *dim"]  # actions or bins; UNSEEN where not scored
    starts: Annotated[Ints, "episode"]
    lengths: Annotated[Ints, "episode"]


def train_predictors(
    log: Log, design: PredictorDesign, updates: int, seed: int, device: str = "cpu"
) -> tuple[Predictors, list[Fit]]:
    """`updates` is the most that each network gets."""
    observers = design.observers
    nets, fits = {}, list[Fit]()
    with progress("Training predictors", len(observers) * updates) as bar:
        for observer in observers:
            rng = np.random.default_rng(episode_seeds(seed, "predictor", 1, observer))
            trainer = _Trainer(_dataset(log, design, observer), design, rng, device)
            done = trainer.train(updates, lambda done: bar.update(len(fits) * updates + done))
            fits.append(trainer.finish(observer, done))
            nets[observer] = trainer.net
    return Predictors(design, nets, device), fits


def _dataset(log: Log, design: PredictorDesign, observer: int) -> Dataset:
    in_view = design.in_view(log.alive, log.visible)[:, observer]
    was_in_view = np.roll(in_view, 1, axis=0)
    was_in_view[log.starts] = False
    seen_actions = design.seen(np.roll(log.actions, 1, axis=0), was_in_view)
    labels = design.bins(log.intended, slice(None)) if design.box else log.intended.copy()
    labels[~in_view] = labels[:, observer] = UNSEEN
    living = log.alive[:, observer]
    lengths = np.add.reduceat(living, log.starts, dtype=np.int64)
    lengths = lengths[lengths > 0]
    return Dataset(
        obs=log.obs[living, observer],
        seen_actions=seen_actions[living],
        labels=labels[living][:, design.subjects],
        starts=np.cumsum(lengths) - lengths,
        lengths=lengths,
    )


class _Trainer:
    def __init__(
        self, dataset: Dataset, design: PredictorDesign, rng: np.random.Generator, device: str
    ) -> None:
        self.design, self.rng, self.device = design, rng, device
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**63)))
            self.net = AgentNet(design.input_size, design.output_size, HIDDEN).to(device)
        self.centre, self.spread = _centre_and_spread(dataset.obs)
        self.dataset = dataset._replace(obs=(dataset.obs - self.centre) / self.spread)
        episodes = rng.permutation(len(dataset.lengths))
        mean_length = len(dataset.obs) / max(len(episodes), 1) or 1
        held = math.ceil(min(HELD_OUT_SHARE * len(episodes), HELD_OUT_STEPS / mean_length))
        self.held_out, self.studied = episodes[:held], episodes[held:]
        self.batch_size = max(round(STEPS_PER_UPDATE / mean_length), MIN_EPISODES_PER_UPDATE)

    def train(self, updates: int, report: Callable[[int], None]) -> int:
        """Keep the weights with the best held-out loss. Returns the updates taken."""
        if not self.studied.size:
            return 0
        others = dict(self.net.named_parameters())
        matrices = [others.pop(name) for name in HIDDEN_MATRICES]
        optimiser = Muon(matrices, others.values(), LEARNING_RATE)
        epoch = math.ceil(len(self.studied) / self.batch_size)
        between_checks = min(max(epoch, 10), MAX_UPDATES_BETWEEN_CHECKS)
        best_loss, best_weights = math.inf, optimiser.vector.clone()
        setbacks, rate, done = 0, LEARNING_RATE, 0
        for done, episodes in zip(range(1, updates + 1), self._batches(), strict=False):
            optimiser.lr = rate * (1 - (done - 1) / updates)
            optimiser.step(_log_loss(*self._logits(episodes)))
            report(done)
            if done % between_checks and done < updates:
                continue
            with torch.no_grad():
                loss = float(_log_loss(*self._logits(self.held_out)))
            if loss < best_loss:
                best_loss, best_weights, setbacks = loss, optimiser.vector.clone(), 0
            elif (setbacks := setbacks + 1) == PATIENCE:
                break
            else:
                rate /= 2
        optimiser.vector.copy_(best_weights)
        return done

    @torch.no_grad()
    def finish(self, observer: int, updates: int) -> Fit:
        """Fold the best temperature and the inputs' scaling into the weights."""
        temperature, log_loss, accuracy = 1.0, None, None
        if self.held_out.size and self.design.box:
            mixtures, bins = self._logits(self.held_out)
            log_loss = float(_log_loss(mixtures, bins)) if len(bins) else None
        elif self.held_out.size:
            logits, labels = self._logits(self.held_out)
            logits, labels = logits[labels != UNSEEN], labels[labels != UNSEEN]
            if len(labels):
                log_loss, temperature = min(
                    (float(_log_loss(logits / heat, labels)), heat)
                    for heat in TEMPERATURES.tolist()
                )
                accuracy = float((logits.argmax(dim=-1) == labels).float().mean())
        self.net.fc2.weight.div_(temperature)
        self.net.fc2.bias.div_(temperature)
        obs_weight = self.net.fc1.weight[:, : self.design.obs_size]
        obs_weight /= self._tensor(self.spread)
        self.net.fc1.bias.sub_(obs_weight @ self._tensor(self.centre))
        return Fit(
            observer=observer,
            updates=updates,
            temperature=temperature,
            log_loss=log_loss,
            accuracy=accuracy,
        )

    def _batches(self) -> Iterator[Annotated[Ints, "episode"]]:
        count = math.ceil(len(self.studied) / self.batch_size)
        while True:
            yield from np.array_split(self.rng.permutation(self.studied), count)

    def _logits(
        self, episodes: Annotated[Ints, "episode"]
    ) -> tuple[Annotated[Tensor, "pair action"], Annotated[Tensor, "pair"]]:
        """The forecasts in these episodes, and the actions that they should have named.

        In a box these are mixtures and bins.
        """
        dataset, lengths = self.dataset, self.dataset.lengths[episodes]
        packing = pack(lengths)
        slots = spans(dataset.starts[episodes], lengths)[packing.order]
        inputs = self.design.inputs(dataset.obs, dataset.seen_actions[slots], slots).dense()
        logits, _ = self.net.unroll(self._tensor(inputs), packing.batch_sizes)
        if self.design.box:
            subjects, bins = self.design.subjects, dataset.labels[slots]
            scored = (bins != UNSEEN).any(axis=-1)
            blocks = logits.view(scored.size, -1).index_select(
                0, self._tensor(np.flatnonzero(scored))
            )
            last = dataset.seen_actions[slots][:, subjects, :-1][scored]
            return mixture_of(blocks, self._tensor(last)), self._tensor(bins[scored])
        return logits.view(-1, self.design.n_actions), self._tensor(dataset.labels[slots].ravel())

    def _tensor(self, array: Floats | Ints) -> Tensor:
        return torch.from_numpy(array).to(self.device)


def _log_loss(
    logits: Annotated[Tensor, "pair action"], labels: Annotated[Tensor, "pair"]
) -> Tensor:
    if labels.ndim == 2:
        return -log_likelihood(logits, labels).sum() / max(len(labels), 1)
    # With the pairs last, PyTorch vectorises over them rather than over a few actions.
    by_action = logits.T.contiguous()[None]
    total = nn.functional.cross_entropy(
        by_action, labels[None], ignore_index=UNSEEN, reduction="sum"
    )
    return total / (labels != UNSEEN).sum().clamp(min=1)


def _centre_and_spread(obs: Annotated[Floats, "slot obs"]) -> Annotated[Floats, "2 obs"]:
    if not len(obs):
        return np.array([[0], [1]], np.float32).repeat(obs.shape[1], axis=1)
    # The floor keeps a feature that is rarely on from being blown up.
    spread = np.maximum(obs.std(axis=0, dtype=np.float64), np.ptp(obs, axis=0) / 10)
    centre = obs.mean(axis=0, dtype=np.float64)
    return np.stack([centre, np.where(spread > 1e-6, spread, 1)], dtype=np.float32)
