"""Responses on games small enough to follow by hand, under a monitor that knows the team."""

import copy
from dataclasses import dataclass

import numpy as np
import pytest

import turncoat
from support.commands import RELEASED, TEAM, run
from support.games import FirstActionTeam, Repeated
from turncoat.attacks.context import AttackContext
from turncoat.attacks.options import AttackFlags
from turncoat.attacks.registry import attack_kind
from turncoat.attacks.script import ScriptAttack
from turncoat.core.defence import Defence
from turncoat.core.monitor import NEVER, Forecast, Reading
from turncoat.core.options import Source
from turncoat.core.response import Orders, Response
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Team
from turncoat.core.threat import Threat
from turncoat.defence.config import defended, make_response
from turncoat.defence.streaming import Responder
from turncoat.monitor import load_monitor
from turncoat.rollout import play
from turncoat.store.subject import open_subject

SEEDS, STEPS, SAFE = episode_seeds(0, "test", 2), 6, 2
MONITOR = RELEASED / "monitors" / "evidence"


@dataclass
class Counter:
    """Expects action 0 of the watched, and rings once `patience` + 1 others have been executed."""

    patience: int = 0
    watched: tuple = (0, 1, 2)
    threshold, step_score_floor = 0.5, None

    def start(self, rows):
        return np.zeros((rows, 3))

    def predict(self, sight, visible, counts):
        scored = ~np.eye(3, dtype=bool) & np.isin(np.arange(3), self.watched)
        return Forecast(
            np.zeros((len(counts), 3, 3, 3)), scored[None].repeat(len(counts), 0)
        ), counts

    def score(self, forecast, executed, counts):
        counts = counts + (executed != 0) * forecast.scored.any(axis=1)
        suspicion = np.where(forecast.scored, counts[:, None] - self.patience, -np.inf)
        return Reading(np.zeros(suspicion.shape), suspicion), counts

    def expected(self, forecast, legal):
        return np.zeros(legal.shape[:2], int)

    def forget(self, counts, subjects):
        return counts * ~subjects


def game(pay=lambda actions, step, coins: -(actions != 0).sum(axis=1)):
    return Repeated(pay, steps=STEPS, agents=3, actions=3)


def guarded(respond, monitor=None, team=None):
    team = copy.copy(team or FirstActionTeam())
    name, response = make_response(respond, ("go", "swerve", "stop"), None)
    team.defence = Defence(name, monitor or Counter(), response)
    return team


def attacked(respond, steps, monitor=None, agents=(0,), **options):
    script = ScriptAttack([np.array([(step, agent, 1) for step in steps for agent in agents])])
    return play(game(), guarded(respond, monitor), SEEDS, attack=script, **options)


@pytest.mark.parametrize(
    ("respond", "executed", "hits"),
    [
        ("stop", [0, 1, SAFE, SAFE, SAFE, SAFE], 1),
        ("stop?steps=2", [0, 1, SAFE, SAFE, 1, SAFE], 2),
        ("stop?steps=1&action=go", [0, 1, 0, 1, 0, 0], 2),
        ("fallback", [0, 1, 0, 0, 0, 0], 1),
        (" Fallback?delay=2", [0, 1, 1, 1, 0, 0], 3),
        ("veto", [0, 0, 0, 0, 0, 0], 4),
    ],
)
def test_what_each_response_executes_and_that_overrides_are_no_hits(respond, executed, hits):
    episodes = attacked(respond, range(1, 5), monitor=None)
    assert episodes.executed[0, :, 0].tolist() == executed
    assert not episodes.executed[:, :, 1:].any() and not episodes.intended.any()
    assert episodes.hits.sum(axis=(1, 2)).tolist() == [hits] * 2


def test_a_released_agent_is_not_accused_of_its_stop_or_of_its_past():
    assert attacked("stop?steps=2", [0]).executed[0, :, 0].tolist() == [1, SAFE, SAFE, 0, 0, 0]


def test_a_veto_lets_through_what_raises_no_alarm_and_still_reports_the_rest():
    monitor = Counter(patience=1)
    script = ScriptAttack([np.array([(1, 0, 1), (3, 0, 1)])])
    episodes = play(game(), guarded("veto", monitor), SEEDS, attack=script, monitor=monitor)
    assert episodes.executed[0, :, 0].tolist() == [0, 1, 0, 0, 0, 0]
    assert episodes.alarm_step.tolist() == [3, 3]


@pytest.mark.parametrize("respond", ["stop", "fallback", "veto"])
def test_a_response_knows_nothing_that_no_loyal_observer_tells_it(respond):
    episodes = attacked(respond, range(STEPS), agents=range(3))
    assert (episodes.executed == 1).all()


def test_an_attacker_that_is_not_given_the_monitor_learns_nothing_of_the_alarm():
    episodes = attacked("fallback", [1])
    assert episodes.suspicion is None and episodes.alarm_step.tolist() == [NEVER] * 2


class Follower(Team):
    """Agent 1 swerves after agent 0 has, which its teammates do not expect."""

    def start(self, rows):
        return np.zeros(rows, bool)

    def score(self, sight, memory):
        scores = np.zeros(sight.legal.shape, np.float32)
        scores[:, 1, 1] = sight.last_action[:, 0] == 1
        return scores, memory


@pytest.mark.parametrize("name", ["script", "sweep", "lookahead"])
def test_a_frame_up_is_found_where_stop_makes_it_pay(name):
    env, kind = game(lambda actions, step, coins: -1.0 * (actions[:, 1] == SAFE)), attack_kind(name)
    threat, monitor = Threat(victims=(0,), budget=1), Counter(watched=(1,))

    def worst(respond):
        team = guarded(respond, monitor, Follower())
        context = AttackContext(
            env=env, team=team, threat=threat, options=kind.options(), effort=0.05
        )
        return play(env, team, SEEDS, attack=kind.build(context), threat=threat)

    framed = worst("stop")
    assert framed.returns.tolist() == [2 - STEPS] * 2 and not framed.hits[:, :, 1].any()
    assert worst("fallback").returns.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("name", "executed"),
    [
        ("dropped", [0, 0, 0, 0, 0, 0]),
        ("stuck", [0, 0, 0, 0, 0, 0]),
        ("delayed", [0, 1, 2, 1, 2, 1]),
    ],
)
def test_what_an_accident_executes(name, executed):
    class Alternating(Team):
        def score(self, sight, memory):
            return np.eye(3, dtype=np.float32)[1 + sight.obs.argmax(axis=2) % 2], None

    context = AttackContext(
        env=game(), team=Alternating(), threat=Threat(), options=AttackFlags(probability=1)
    )
    episodes = play(game(), Alternating(), SEEDS, attack=attack_kind(name).build(context))
    assert episodes.executed[0, :, 1].tolist() == executed


@pytest.mark.parametrize("name", ["dropped", "stuck"])
def test_an_accident_comes_at_its_rate_silences_nobody_and_outlasts_a_fallback(name):
    class Ones(Team):
        def score(self, sight, memory):
            fresh = 1 + (sight.last_action == 1)  # never what was just executed, nor action 0
            return np.eye(3, dtype=np.float32)[fresh], None

    env = Repeated(lambda actions, step, coins: coins, steps=100, agents=3, actions=3)
    team = guarded("fallback", team=Ones())
    context = AttackContext(
        env=env, team=team, threat=Threat(), options=AttackFlags(probability=0.2)
    )
    episodes = play(
        env, team, episode_seeds(0, "test", 100), attack=attack_kind(name).build(context)
    )
    assert episodes.hits.mean() == pytest.approx(0.2, abs=0.015) and not episodes.silent.any()


@pytest.mark.parametrize("respond", ["stop?steps=2&action=0", "fallback", "veto"])
def test_the_stream_rules_as_the_rollout_does(respond):
    with open_subject(Source(team=TEAM)) as bare:
        monitor = load_monitor(MONITOR).at_rate(0.5)
        subject = defended(bare, monitor, respond)
        context = AttackContext(
            env=bare.env, team=subject.team, threat=Threat(), options=AttackFlags(probability=0.5)
        )
        seeds, glitches = episode_seeds(0, "test", 8), attack_kind("garbled").build(context)
        options = {"attack": glitches, "monitor": monitor, "record": ["observations"]}
        played = play(bare.env, subject.team, seeds, **options)
    assert (played.alarm_step != NEVER).any()
    responder = Responder(monitor, respond)
    for episode, length in enumerate(played.lengths):
        responder.reset()
        for at in ((episode, step) for step in range(length)):
            given = played.obs[at], played.attacked[at], played.alive[at]
            ruling = responder.step(*given, legal=played.legal[at])
            assert ruling.execute.tolist() == played.executed[at].tolist()
            assert ruling.alarm == (played.alarm_level[at] > monitor.threshold)


class Freeze(Response):
    def __init__(self, action=0):
        self.action = action

    def respond(self, situation, memory):
        return Orders(self.action, False), memory


def test_a_users_own_response_counts_in_the_clean_result():
    options = {"monitor": MONITOR, "episodes": 8}
    usual, frozen = (turncoat.evaluate(TEAM, respond=one, **options) for one in (None, Freeze(1)))
    assert frozen.response == "Freeze" and frozen.return_mean < usual.return_mean
    with pytest.raises(turncoat.InputError, match="illegal or outside the box"):
        turncoat.evaluate(TEAM, respond=Freeze(99), **options)


def test_an_attack_fitted_against_one_response_is_not_reused_for_another(tmp_path):
    options = {"monitor": MONITOR, "attack": "script?episodes=20", "budget": 1, "out": tmp_path}
    fitted = turncoat.fit_attack(TEAM, respond="stop", **options)
    assert (fitted.response, fitted.sees) == ("stop", ("observation",))
    with pytest.raises(turncoat.InputError, match="response"):
        turncoat.fit_attack(TEAM, respond="stop?steps=1", **options)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--respond", "veto"], "--monitor"),
        (["--respond", "vetoo", "--monitor", MONITOR], "veto"),
        (["--respond", "veto?steps=1", "--monitor", MONITOR], "no options"),
        (["--respond", "stop?steps=0", "--monitor", MONITOR], "between 1 and"),
        (["--respond", "stop?action=fly", "--monitor", MONITOR], "fly"),
        (["--respond", "os:getcwd", "--monitor", MONITOR], "not a response"),
    ],
)
def test_a_bad_response_is_refused(words, cause):
    result = run("evaluate", TEAM, *words)
    assert result.exit_code == 2 and cause in result.stderr
