"""The one alarm, as the rollout, its forks and the attackers meet it."""

from dataclasses import dataclass

import numpy as np
import pytest

from support.games import FirstActionTeam, Repeated, play_against
from turncoat.analysis.detection import Alarms
from turncoat.attacks.context import AttackContext
from turncoat.attacks.learned import stealthy
from turncoat.attacks.learned.objectives import AvoidAlarm
from turncoat.attacks.options import AttackFlags
from turncoat.core.attack import LEAVE, Attack, Proposal
from turncoat.core.monitor import NEVER, Forecast, Preview, Reading
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import Threat
from turncoat.rollout import play

SEEDS = episode_seeds(0, "test", 2)


@dataclass
class Planted:
    """Each of `alarms` is a (step, observer, subject) with a suspicion above the threshold."""

    alarms: list
    threshold, step_score_floor = 5, None

    def start(self, rows):
        return np.zeros(rows, int)

    def predict(self, sight, visible, step):
        return Forecast(np.zeros((len(step), 3, 3, 2)), np.ones((len(step), 3, 3), bool)), step

    def score(self, forecast, executed, step):
        suspicion = np.zeros((len(step), 3, 3), np.float32)
        for when, observer, subject in self.alarms:
            suspicion[step == when, observer, subject] = 9
        return Reading(-suspicion, suspicion), step + 1

    def preview(self, forecast, victims, step):
        return forecast.silent


@dataclass
class Script(Attack):
    hits: list  # of (step, agent)
    sees = ("observation",)

    def propose(self, view, memory):
        actions = [1 if (view.step, agent) in self.hits else LEAVE for agent in view.victims]
        return Proposal(np.tile(actions, (len(view.seeds), 1))), None


def watched(attack, alarms, victims=None):
    env = Repeated(lambda actions, step, coins: coins, steps=10, agents=3)
    options = {"attack": attack, "threat": Threat(victims=victims), "monitor": Planted(alarms)}
    return play(env, FirstActionTeam(), SEEDS, **options)


@pytest.mark.parametrize("victims", [None, (0, 2), (0, 1, 2)])
@pytest.mark.parametrize(
    ("alarms", "first"),
    [
        ([(2, 0, 1)], 2),  # not hit yet
        ([(3, 0, 1), (9, 0, 1)], NEVER),  # silent from the step of its hit
        ([(4, 0, 1), (6, 2, 0), (8, 1, 0)], 6),  # loyal until its own hit
        ([(7, 2, 0), (8, 1, 0)], 8),
    ],
)
def test_only_a_hit_silences_an_observer(victims, alarms, first):
    episodes = watched(Script([(3, 0), (7, 2)]), alarms, victims)
    assert episodes.alarm_step.tolist() == [first] * 2
    assert Alarms.of(episodes).alarm_steps(5).tolist() == [first] * 2
    costs = AvoidAlarm(0.1, 1.0, False).costs(episodes)
    assert costs[0, :, 0].tolist() == [step == first for step in range(10)]


def test_a_fork_and_a_preview_know_who_is_silent():
    seen = {}

    class Planner(Script):
        sees = ("observation", "monitor", "simulator")

        def propose(self, view, memory):
            if view.step == 2:
                seen["silent"] = view.preview[0].tolist()
                seen["fork"] = view.simulate(np.array([0]), SEEDS[:1], Script([(5, 1)]), None)
            return super().propose(view, memory)

    episodes = watched(Planner([(1, 0)]), [(4, 0, 1), (6, 1, 0), (8, 2, 0)])
    assert seen["silent"] == [True, False, False]
    assert seen["fork"].alarm_step.tolist() == [8 - 2]
    assert episodes.alarm_step.tolist() == [6, 6]


class LateWitness:
    """Agent 1 reports a hit on step 0 or 2 a step late, so no preview shows it coming.

    Agent 0 would report its own first hit, were it not silent by then.
    """

    threshold, step_score_floor = 0.5, None

    def start(self, rows):
        return np.zeros((rows, 2), int)  # the step, and whether a report is due

    def predict(self, sight, visible, memory):
        scored = np.tile(~np.eye(2, dtype=bool), (len(memory), 1, 1))
        return Forecast(np.zeros((*scored.shape, 2)), scored), memory

    def score(self, forecast, executed, memory):
        (step, due), hit = memory.T, executed[:, 0]
        suspicion = np.zeros((len(step), 2, 2), np.float32)
        suspicion[:, 1, 0], suspicion[:, 0, 1] = due, hit
        return Reading(0 * suspicion, suspicion), np.stack([step + 1, hit * (step % 2 == 0)], 1)

    def preview(self, forecast, victims, memory):
        return Preview(np.zeros((len(memory), 2, 1, 2)), np.zeros((len(memory), 1, 2)))


def test_dyn_takes_the_hits_that_raise_no_alarm_and_no_others():
    env = Repeated(
        lambda actions, step, coins: 5 - actions[:, 0] * np.array([2, 3, 2, 3])[step],
        steps=4,
        agents=2,
    )
    context = AttackContext(
        env=env,
        team=FirstActionTeam(),
        threat=Threat(victims=(0,)),
        monitor=LateWitness(),
        options=AttackFlags(steps=24_000),
    )
    episodes = play_against(context, stealthy.dyn(context))
    assert episodes.hits[0, :, 0].tolist() == [False, True, False, True]
    assert episodes.alarm_step.tolist() == [NEVER]


@pytest.mark.parametrize(
    ("silenced", "first", "forecasts"), [((0, 1, 2), NEVER, 3), ((0, 1), 6, 6)]
)
def test_a_forks_monitor_stops_only_once_no_alarm_can_come(silenced, first, forecasts):
    forks, steps = [], []

    class Counted(Planted):
        def predict(self, sight, visible, step):
            steps.append(step[0])
            return super().predict(sight, visible, step)

    class Forker(Attack):
        sees = ("observation", "monitor", "simulator")

        def propose(self, view, memory):
            if view.step == 0:
                steps.clear()
                script = Script([(3, agent) for agent in silenced])
                forks.append((view.simulate(np.arange(2), view.seeds, script, None), len(steps)))
            return Proposal(), None

    env = Repeated(lambda actions, step, coins: coins, steps=10, agents=3)
    play(env, FirstActionTeam(), SEEDS, attack=Forker(), monitor=Counted([(6, 2, 0)]))
    ((fork, made),) = forks
    assert (fork.alarm_step.tolist(), made) == ([first] * 2, forecasts)
