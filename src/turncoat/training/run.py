"""The loop of training or hardening: rounds, checks, the best team so far, and resuming."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import torch

from turncoat.analysis.outcomes import Outcomes, Performance, join, summarise
from turncoat.core.env import Env
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Team
from turncoat.envs.tag import prey_file
from turncoat.learn.trainer import Trainer
from turncoat.rollout import play_batches
from turncoat.store.teams import TEAM_FILE, TeamCard, TeamScore, read_card, read_team, write_team
from turncoat.store.weights import Weights, prefixed, read_weights, under, write_weights
from turncoat.util.command_line import command_line
from turncoat.util.errors import InputError
from turncoat.util.files import require_version, write_atomically
from turncoat.util.options import Options
from turncoat.util.progress import progress, tell

RESUME_FILE = "resume.safetensors"
CURVE_FILE = "curve.csv"
FEWEST_CHECKS = 10
CONFIRM_EPISODES, FEWEST_EPISODES = 1000, 100
TYPED = {
    "train": "algo steps until_win_rate until_return set opponent seed",
    "harden": "env opponent layout algo budget steps set seed",
}
COLUMN_NAMES = {"selection_score": "merit"}  # in the curve's file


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


class Resumable(Protocol):
    def state(self) -> Weights: ...

    def restore(self, saved: Weights) -> None: ...


def perform(env: Env, team: Team, seed: int, purpose: str, episodes: int) -> Performance:
    batches = play_batches(env, team, episode_seeds(seed, purpose, episodes))
    return summarise(join([Outcomes.of(batch) for batch in batches]), env.spec.has_wins)


def training_command(command: str, argument: str, options: Options) -> str:
    """With the options that decide which team comes out."""
    given = options.given
    given["set"] = [f"{name}={value}" for name, value in given.get("settings", {}).items()]
    names = TYPED[command].split()
    return command_line(command, argument, {name: given.get(name) for name in names})


def describe(
    trainer: Trainer, algo: str, steps: int, command: str, opponent: str | Path | None
) -> TeamCard:
    """The card of the trainer's team, for a run of this many steps."""
    return TeamCard(
        env=trainer.env.spec.name,
        env_version=trainer.env.spec.version,
        opponent=str(Path(prey).resolve()) if (prey := prey_file(opponent)) else None,
        algo=algo,
        output=trainer.team.output,  # type: ignore[arg-type]
        samples=trainer.team.samples,
        layout=trainer.team.layout,
        harl_activation=getattr(trainer.team.nets[0], "activation", None),
        settings=trainer.settings.model_dump(),
        seed=trainer.seed,
        steps=steps,
        command=command,
    )


@dataclass(kw_only=True)
class TrainingRun:
    trainer: Trainer
    folder: Path
    card: TeamCard  # with the steps of the whole run
    check_episodes: int  # played in training between two checks, at the least
    play_round: Callable[[], float]  # returns the loss
    check: Callable[[], CheckResult]
    least_score: float = -math.inf  # a team with a lower selection score is never kept
    opponents: Resumable | None = None
    tensorboard: bool = False

    @property
    def format_version(self) -> int:
        """Of `RESUME_FILE`. Version 2 added the opponents."""
        return 2 if self.opponents else 1

    def run(self, description: str) -> tuple[list[Check], bool]:
        """Train until the steps run out or the team is good enough. The folder keeps the best."""
        trainer = self.trainer
        curve, good_enough = self._resume()
        started = time.perf_counter() - (curve[-1].seconds if curve else 0)
        with progress(description, self.card.steps) as bar:
            status = ""
            while trainer.steps < self.card.steps and not good_enough:
                losses = []
                due = self._next_check()
                while not due():
                    falling = (
                        (1 - trainer.settings.final_lr_share) * trainer.steps / self.card.steps
                    )
                    trainer.learner.optimiser.lr = trainer.settings.lr * (1 - falling)
                    losses.append(self.play_round())
                    bar.update(trainer.steps, status)
                result, score, good_enough = self.check()
                counts = trainer.steps, trainer.episodes, trainer.learner.updates
                timing = time.perf_counter() - started, sum(losses) / len(losses)
                curve.append(
                    Check(*counts, *timing, result.win_rate or 0, result.return_mean, score)
                )
                self._save(curve, good_enough)
                wins = "" if result.win_rate is None else f"wins {result.win_rate:.0%}, "
                status = f"{wins}return {result.return_mean:.3g}"
        return curve, good_enough

    def _next_check(self) -> Callable[[], bool]:
        trainer, steps, episodes = self.trainer, self.trainer.steps, self.trainer.episodes

        def due() -> bool:
            share = (trainer.steps - steps) / self.card.steps
            enough_play = trainer.episodes - episodes >= self.check_episodes
            return trainer.steps >= self.card.steps or share >= 1 / FEWEST_CHECKS or enough_play

        return due

    def _save(self, curve: list[Check], good_enough: bool) -> None:
        trainer = self.trainer
        best = max(self.least_score, *(check.selection_score for check in curve))
        if good_enough or curve[-1].selection_score >= best:
            card = self.card.model_copy(update={"steps": trainer.steps})
            write_team(self.folder, card, trainer.learner.average.state_dict())
        state = prefixed("learner", trainer.learner.state()) | {
            "format_version": torch.tensor(self.format_version),
            "curve": torch.tensor(curve, dtype=torch.float64),
            "good_enough": torch.tensor(good_enough),
        }
        if self.opponents:
            state |= prefixed("opponents", self.opponents.state())
        write_weights(self.folder / RESUME_FILE, state)
        self._write_curve(curve)

    def _resume(self) -> tuple[list[Check], bool]:
        """The replay is not stored: a resumed Q-learner fills it again as it plays."""
        path = self.folder / RESUME_FILE
        if not path.is_file():
            return [], False
        saved = read_weights(path)
        try:
            require_version(path, version := int(saved["format_version"]), self.format_version)
            self.trainer.learner.restore(under("learner", saved))
            curve = [Check(*row) for row in saved["curve"].tolist()]
            good_enough = bool(saved["good_enough"])
            self.trainer.steps, self.trainer.episodes = map(int, curve[-1][:2])
            if self.opponents and version > 1:
                self.opponents.restore(under("opponents", saved))
        except InputError:
            raise
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise InputError(f"{path} is damaged. Remove it to train from the start.") from error
        tell(f"Resuming from step {self.trainer.steps:,}.")
        return curve, good_enough

    def _write_curve(self, curve: list[Check]) -> None:
        columns = [
            name for name in Check._fields if name != "win_rate" or self.trainer.env.spec.has_wins
        ]
        header = [COLUMN_NAMES.get(name, name) for name in columns]
        rows = [header, *([f"{getattr(check, name):.10g}" for name in columns] for check in curve)]
        write_atomically(self.folder / CURVE_FILE, "".join(f"{','.join(row)}\n" for row in rows))
        if self.tensorboard:
            with summary_writer()(self.folder / "tensorboard") as writer:
                for title, name in zip(header[1:], columns[1:], strict=True):
                    writer.add_scalar(title, getattr(curve[-1], name), int(curve[-1].steps))


def finish(folder: Path, trainer: Trainer, thorough: bool = False) -> Performance:
    """Score the stored team on fresh episodes, and record that on its card.

    Unless `thorough`, a brief run is scored on about as many episodes as it trained on.
    """
    env, fewest = trainer.env, CONFIRM_EPISODES if thorough else FEWEST_EPISODES
    team, _ = read_team(folder, env.spec, trainer.learner.device)
    episodes = min(env.affordable(CONFIRM_EPISODES, at_least=50), max(trainer.episodes, fewest))
    final = perform(env, team, trainer.seed, "final score", episodes)
    score = TeamScore(**final.model_dump(include=set(TeamScore.model_fields)))
    read_card(folder).model_copy(update={"score": score}).write(folder / TEAM_FILE)
    return final


def summary_writer() -> Any:
    try:
        from torch.utils.tensorboard import SummaryWriter
    except ImportError as error:
        raise InputError("`tensorboard` needs TensorBoard: `pip install tensorboard`.") from error
    return SummaryWriter
