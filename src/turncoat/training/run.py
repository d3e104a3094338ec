"""The course of training or hardening: rounds, checks, the best team so far, and resuming."""

import csv
import io
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import torch

from turncoat.analysis.outcomes import Outcomes, Performance, join, summarise
from turncoat.core.env import Env
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Team
from turncoat.learn.trainer import Trainer
from turncoat.nets.harl import HarlNet
from turncoat.rollout import play_batches
from turncoat.store.teams import TeamCard, write_team
from turncoat.store.weights import prefixed, read_weights, under, write_weights
from turncoat.util.errors import InputError
from turncoat.util.files import require_version, write_atomically
from turncoat.util.progress import progress, tell

RESUME_FILE = "resume.safetensors"
RESUME_FORMAT_VERSION = 1
CURVE_FILE = "curve.csv"
FEWEST_CHECKS = 10


class Check(NamedTuple):
    """One row of the learning curve."""

    steps: float
    episodes: float
    updates: float
    seconds: float
    loss: float
    win_rate: float  # 0 where there are no wins
    return_mean: float
    selection_score: float  # the team with the most is kept


class CheckResult(NamedTuple):
    performance: Performance
    selection_score: float
    good_enough: bool = False


def perform(
    env: Env, team: Team, seed: int, purpose: str, episodes: int, **options: Any
) -> Performance:
    batches = play_batches(env, team, episode_seeds(seed, purpose, episodes), **options)
    return summarise(join([Outcomes.of(batch) for batch in batches]), env.spec.has_wins)


def describe(
    trainer: Trainer, algo: str, steps: int, command: str, opponent: str | Path | None
) -> TeamCard:
    """The card of the coach's team, for a run of this many steps."""
    first = trainer.team.nets[0]
    return TeamCard(
        env=trainer.env.spec.name,
        env_version=trainer.env.spec.version,
        opponent=str(Path(opponent).resolve()) if opponent else None,
        algo=algo,
        output="q" if trainer.team.output == "q" else "logits",
        samples=trainer.team.samples,
        layout=trainer.team.layout,
        harl_activation=first.activation if isinstance(first, HarlNet) else None,
        settings=trainer.settings.model_dump(),
        seed=trainer.seed,
        steps=steps,
        command=command,
    )


@dataclass(kw_only=True)
class TrainingRun:
    trainer: Trainer
    folder: Path
    card: TeamCard
    steps: int
    check_episodes: int  # played in training between two checks, at the least
    play_round: Callable[[], float]  # returns the loss
    judge: Callable[[], CheckResult]
    tensorboard: bool = False

    def run(self, description: str) -> tuple[list[Check], bool]:
        """Train until the steps run out or the team is good enough. The folder keeps the best."""
        trainer = self.trainer
        curve, good_enough = self._resume()
        started = time.perf_counter() - (curve[-1].seconds if curve else 0)
        with progress(description, self.steps) as bar:
            status = ""
            while trainer.steps < self.steps and not good_enough:
                losses = []
                due = self._next_check()
                while not due():
                    falling = (1 - trainer.settings.final_lr_share) * trainer.steps / self.steps
                    trainer.learner.optimiser.lr = trainer.settings.lr * (1 - falling)
                    losses.append(self.play_round())
                    bar.update(trainer.steps, status)
                result, selection_score, good_enough = self.judge()
                counts = trainer.steps, trainer.episodes, trainer.learner.updates
                timing = time.perf_counter() - started, sum(losses) / len(losses)
                curve.append(
                    Check(
                        *counts, *timing, result.win_rate or 0, result.return_mean, selection_score
                    )
                )
                self._save(curve, good_enough)
                wins = "" if result.win_rate is None else f"wins {result.win_rate:.0%}, "
                status = f"{wins}return {result.return_mean:.3g}"
        return curve, good_enough

    def _next_check(self) -> Callable[[], bool]:
        trainer, steps, episodes = self.trainer, self.trainer.steps, self.trainer.episodes

        def due() -> bool:
            share = (trainer.steps - steps) / self.steps
            enough_play = trainer.episodes - episodes >= self.check_episodes
            return trainer.steps >= self.steps or share >= 1 / FEWEST_CHECKS or enough_play

        return due

    def _save(self, curve: list[Check], good_enough: bool) -> None:
        trainer = self.trainer
        if good_enough or curve[-1].selection_score >= max(
            check.selection_score for check in curve
        ):
            card = self.card.model_copy(update={"steps": trainer.steps})
            write_team(self.folder, card, trainer.learner.average.state_dict())
        progress_made = {
            "format_version": torch.tensor(RESUME_FORMAT_VERSION),
            "curve": torch.tensor(curve, dtype=torch.float64),
            "good_enough": torch.tensor(good_enough),
        }
        write_weights(
            self.folder / RESUME_FILE, progress_made | prefixed("learner", trainer.learner.state())
        )
        self._write_curve(curve)

    def _resume(self) -> tuple[list[Check], bool]:
        """The replay is not stored: a resumed Q-learner fills it again as it plays."""
        path = self.folder / RESUME_FILE
        if not path.is_file():
            return [], False
        saved = read_weights(path)
        try:
            require_version(path, int(saved["format_version"]), RESUME_FORMAT_VERSION)
            self.trainer.learner.restore(under("learner", saved))
            curve = [Check(*row) for row in saved["curve"].tolist()]
            good_enough = bool(saved["good_enough"])
            self.trainer.steps, self.trainer.episodes = (
                int(curve[-1].steps),
                int(curve[-1].episodes),
            )
        except (LookupError, TypeError, RuntimeError) as error:
            raise InputError(f"{path} is damaged. Remove it to train from the start.") from error
        tell(f"Resuming from step {self.trainer.steps:,}.")
        return curve, good_enough

    def _write_curve(self, curve: list[Check]) -> None:
        columns = [
            name for name in Check._fields if name != "win_rate" or self.trainer.env.spec.has_wins
        ]
        text = io.StringIO()
        rows = ([f"{getattr(check, name):.10g}" for name in columns] for check in curve)
        csv.writer(text, lineterminator="\n").writerows([columns, *rows])
        write_atomically(self.folder / CURVE_FILE, text.getvalue())
        if self.tensorboard:
            with summary_writer()(self.folder / "tensorboard") as writer:
                for name in columns[1:]:
                    writer.add_scalar(name, getattr(curve[-1], name), int(curve[-1].steps))


def summary_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise InputError("`tensorboard` needs TensorBoard: `pip install tensorboard`.") from error
    return SummaryWriter
