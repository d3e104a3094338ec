"""How much a fit plays and trains. Defaults shrink for large teams and long episodes."""

import math
from dataclasses import dataclass, replace

from turncoat.core.options import FEWEST_TRAINING_EPISODES
from turncoat.monitor.predictors import PredictorDesign
from turncoat.monitor.settings import FEWEST_FALSE_ALARMS, MonitorSettings
from turncoat.monitor.training import HIDDEN, MIN_EPISODES_PER_UPDATE, STEPS_PER_UPDATE
from turncoat.util.errors import InputError, UnsupportedError

UPDATES_PER_TEAM, FEWEST_UPDATES, MOST_UPDATES = 5000, 400, 2000
# Environment steps to play, in our simulators and in a slower, foreign environment.
TRAINING_STEPS = {True: 250_000, False: 60_000}
CALIBRATION_STEPS = {True: 200_000, False: 60_000}
# The observed numbers that training and calibration aim to stay under.
TRAINING_NUMBERS, CALIBRATION_NUMBERS = 100_000_000, 250_000_000
CALIBRATION_EPISODES = 5000

# Ceilings, under which a default fit takes about 2 GB and some minutes on one core.
MOST_NUMBERS = 150_000_000  # held at once: in the training episodes, and in one update
MOST_GIVEN_NUMBERS = 1_000_000_000  # in training episodes that the user asks for
MOST_PRODUCTS = 2e12  # multiplications in forward passes: of training, and of calibration
MOST_CALIBRATION_STEPS = {True: 10_000_000, False: 1_000_000}
# With less than these a monitor is of no use. The episodes are for a rate of 5%.
BAREST_UPDATES, BAREST_CALIBRATION, USUAL_RATE = 50, 40, 0.05


@dataclass(frozen=True)
class Workload:
    settings: MonitorSettings
    design: PredictorDesign
    length: float  # of a typical episode
    is_fast: bool = True

    @property
    def training_episodes(self) -> int:
        steps = self.settings.effort * TRAINING_STEPS[self.is_fast]
        steps = min(steps, TRAINING_NUMBERS / self._observed)
        wanted = max(round(steps / self.length), 4 * FEWEST_TRAINING_EPISODES)
        return self.settings.episodes or min(wanted, self._episodes_in(MOST_NUMBERS))

    @property
    def updates(self) -> int:
        # Long episodes make each update larger.
        size = self._steps_per_update / STEPS_PER_UPDATE
        share = UPDATES_PER_TEAM / len(self.design.observers) / size
        wanted = math.ceil(self.settings.effort * min(max(share, FEWEST_UPDATES), MOST_UPDATES))
        most = math.ceil(max(self._most_updates, BAREST_UPDATES) * max(self.settings.effort, 1))
        return self.settings.updates or min(wanted, most)

    @property
    def calibration_episodes(self) -> int:
        steps = min(CALIBRATION_STEPS[self.is_fast], CALIBRATION_NUMBERS / self._observed)
        affordable = self.settings.effort * min(steps / self.length, CALIBRATION_EPISODES)
        false_alarms = min(FEWEST_FALSE_ALARMS[self.is_fast], self._most_calibration * USUAL_RATE)
        needed = false_alarms / self.settings.false_alarm_rate
        wanted = math.ceil(max(min(affordable, self._most_calibration), needed))
        return self.settings.calibration_episodes or wanted

    def require_feasible(self, trains: bool) -> None:
        if not self._is_feasible(trains):
            lengths = (float(f"{self.length * 0.8**cuts:.2g}") // 1 for cuts in range(1, 100))
            fitting = (n for n in lengths if n and replace(self, length=n)._is_feasible(trains))
            shorter = f"episodes of at most {n:,.0f} steps, or " if (n := next(fitting, 0)) else ""
            raise UnsupportedError(
                f"A monitor for {self.design.n_agents:,} agents with {self.design.obs_size:,} "
                f"features each, in episodes of about {self.length:,.0f} steps, would take too "
                f"much memory or time. It needs an environment with {shorter}fewer agents or "
                "features."
            )
        if trains and self.training_episodes > (most := self._episodes_in(MOST_GIVEN_NUMBERS)):
            fewer = f"Use `episodes={most}` or fewer" if most >= FEWEST_TRAINING_EPISODES else None
            raise InputError(
                f"{self.training_episodes:,} episodes would take over 4 GB. "
                f"{fewer or 'Shorten them, or give the agents fewer features'}."
            )

    def _is_feasible(self, trains: bool) -> bool:
        """An amount that the user gave is theirs to wait for."""
        settings, design = self.settings, self.design
        if not settings.calibration_episodes and self._most_calibration < BAREST_CALIBRATION:
            return False
        activations = design.input_size + 4 * design.output_size + 16 * HIDDEN
        return not trains or (
            self.training_episodes >= FEWEST_TRAINING_EPISODES
            and bool(settings.updates or self._most_updates >= BAREST_UPDATES)
            and bool(settings.episodes or self._steps_per_update * activations <= MOST_NUMBERS)
        )

    @property
    def _observed(self) -> int:
        """How many numbers the team observes on a step."""
        return self.design.n_agents * self.design.obs_size

    @property
    def _products(self) -> int:
        """The multiplications in all observers' forecasts of one step."""
        design = self.design
        return (
            len(design.observers) * HIDDEN * (design.input_size + design.output_size + 6 * HIDDEN)
        )

    @property
    def _steps_per_update(self) -> float:
        return max(MIN_EPISODES_PER_UPDATE * self.length, STEPS_PER_UPDATE)

    @property
    def _most_updates(self) -> int:
        return int(MOST_PRODUCTS / self._products / self._steps_per_update)

    @property
    def _most_calibration(self) -> float:
        steps = min(MOST_PRODUCTS / self._products, MOST_CALIBRATION_STEPS[self.is_fast])
        return steps / self.length

    def _episodes_in(self, numbers: int) -> int:
        """Beside its observation, a step holds each agent's actions and who is in its sight."""
        design = self.design
        each = 5 + design.n_agents / 4 + (4 * design.n_actions if design.bounds else 0)
        return int(numbers / self.length / (self._observed + design.n_agents * each))
