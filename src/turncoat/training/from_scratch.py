"""Train a team from scratch."""

import math
import time
from dataclasses import dataclass

from turncoat.analysis.intervals import Interval
from turncoat.analysis.outcomes import Performance
from turncoat.core.env import Env
from turncoat.core.options import GoalOptions, TrainOptions
from turncoat.learn.algorithms import ALGORITHMS, with_changes
from turncoat.learn.trainer import Trainer, new_model
from turncoat.nets.agent import InputLayout
from turncoat.store.output import output_folder
from turncoat.store.probe import env_identity
from turncoat.store.subject import open_env
from turncoat.training.run import (
    CONFIRM_EPISODES,
    RESUME_FILE,
    CheckResult,
    TrainingRun,
    describe,
    finish,
    perform,
    summary_writer,
    training_command,
)
from turncoat.util.errors import InputError, look_up
from turncoat.util.files import Document

RESULT_FILE = "result.json"
GOAL_PATIENCE = 10  # with a goal, the default steps are this many times the usual
SLOW_ENV_SHARE = 0.2  # of the default steps
CHECK_EPISODES = 128
NEAR_TOP = 0.85  # a win rate above which a check cannot tell a good team from a lucky one
TRAINING_PER_CHECK = 3  # training episodes for each one played to check


class Trained(Document):
    """The best team of the run, measured on fresh episodes."""

    env: str
    algo: str
    steps: int
    seconds: float
    reached: bool | None  # whether the goal was met; None without one
    episodes: int
    win_rate: float | None
    return_mean: float
    intervals: dict[str, Interval | None]


@dataclass
class EvaluationCallback:
    """Scores the team on a few episodes, and on many when it may be the best yet or good enough."""

    trainer: Trainer
    goal: tuple[str, float] | None
    best: float = -math.inf

    def __call__(self) -> CheckResult:
        result = self._perform("check", CHECK_EPISODES)
        contends = self._selection_score(result) > self.best and (result.win_rate or 0) >= NEAR_TOP
        if contends or self._meets_goal(result, margin=0):
            result = self._perform("confirmation", CONFIRM_EPISODES)
        score = self._selection_score(result)
        self.best = max(self.best, score)
        return CheckResult(result, score, self._meets_goal(result, margin=0.75))

    def _meets_goal(self, result: Performance, margin: float) -> bool:
        """`margin` is a share of the interval's lower arm, so that fresh episodes confirm it."""
        if self.goal is None:
            return False
        name, wanted = self.goal
        value, interval = getattr(result, name), result.intervals[name]
        arm = value - interval[0] if interval else 0
        at_ceiling = name == "win_rate" and value == 1
        return value - margin * arm >= wanted or at_ceiling

    def _selection_score(self, result: Performance) -> float:
        if result.win_rate is None or (self.goal and self.goal[0] == "return_mean"):
            return result.return_mean
        return result.win_rate + 1e-6 * result.return_mean

    def _perform(self, purpose: str, episodes: int) -> Performance:
        trainer = self.trainer
        return perform(
            trainer.env, trainer.team, trainer.seed, purpose, trainer.env.affordable(episodes)
        )


def train_team(options: TrainOptions) -> Trained:
    started = time.perf_counter()
    asked = None if options.algo is None else look_up("algorithm", options.algo, ALGORITHMS)
    if options.tensorboard:
        summary_writer()
    with open_env(options.env, options.opponent, options.device, options.workers) as game:
        spec, goal, seed = game.spec, parse_goal(game, options), options.seed
        algorithm = asked or ALGORITHMS["mappo" if spec.box else "qmix"]
        scale = (GOAL_PATIENCE if goal else 1) * (1 if game.is_fast else SLOW_ENV_SHARE)
        steps = options.steps or round(algorithm.steps * scale)
        settings = with_changes(algorithm.settings_for(game, steps), options.settings or {})
        model, layout = (
            new_model(spec, settings, seed),
            InputLayout(last_action=settings.last_action),
        )
        trainer = Trainer(game, model, layout, settings, seed, options.device)
        command = training_command("train", spec.name, options.changed(algo=algorithm.name))
        card = describe(trainer, algorithm.name, steps, command, options.opponent)
        job = card.model_dump(include={"algo", "settings", "seed", "steps"})
        job |= env_identity(game)
        with output_folder(options.out, "train", job | {"goal": goal}) as folder:
            if (folder / RESULT_FILE).is_file():
                return Trained.read(folder / RESULT_FILE)
            prepared = time.perf_counter() - started
            run = TrainingRun(
                trainer=trainer,
                folder=folder,
                card=card,
                check_episodes=TRAINING_PER_CHECK
                * game.affordable(CHECK_EPISODES)
                * (1 if game.is_fast else 3),
                play_round=lambda: trainer.play_round()[1],
                check=EvaluationCallback(trainer, goal),
                tensorboard=options.tensorboard,
            )
            curve, reached = run.run("Training")
            final = finish(folder, trainer, thorough=goal is not None)
            result = Trained(
                env=spec.name,
                algo=algorithm.name,
                steps=trainer.steps,
                seconds=prepared + curve[-1].seconds,
                reached=goal and (reached or getattr(final, goal[0]) >= goal[1]),
                **final.model_dump(include={"episodes", "win_rate", "return_mean", "intervals"}),
            )
            result.write(folder / RESULT_FILE)
            (folder / RESUME_FILE).unlink()
            return result


def parse_goal(env: Env, goal: GoalOptions) -> tuple[str, float] | None:
    if goal.until_return is not None:
        return "return_mean", goal.until_return
    if goal.until_win_rate is None:
        return None
    if not env.spec.has_wins:
        raise InputError(f"{env.spec.name} has no wins to count: use `until_return`.")
    return "win_rate", goal.until_win_rate
