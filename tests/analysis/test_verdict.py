"""The sentences, the caveats and the gate, from made-up findings."""

import pytest

from support.reports import made_up_audit, performance
from turncoat.analysis.audit_results import Level
from turncoat.analysis.verdict import caveats, verdict
from turncoat.report.overview import blind_spots

AUDIT = made_up_audit(
    scale=0.8
)  # it takes 2 hits with a simulator, 3 with scores, and over 8 blind


def changed(record, **changes):
    return record.model_copy(update=changes)


def altered(part, **figures):
    intervals = part.intervals | {name: (value, value) for name, value in figures.items()}
    return changed(part, **figures, intervals=intervals)


def with_headline(audit=AUDIT, **changes):
    headline = changed(audit.headline, point=changed(audit.headline.point, **changes))
    return changed(audit, headline=headline)


def kinds(audit):
    return {caveat.kind for caveat in caveats(audit)}


def test_the_headline_says_who_the_attacker_is_and_what_less_access_needs():
    audit = changed(AUDIT, headline=changed(AUDIT.headline, level="simulator"))
    assert verdict(audit)[1:4] == [
        "Two sabotaged actions cut that to 34%, by an attacker with a copy of the simulator.",
        "Without one, it takes three.",
        "From observations alone, no attack broke it with up to 8 hits.",
    ]


def test_tied_agents_are_listed():
    sentences = verdict(changed(AUDIT, weak_link=None, weak_link_ties=[0, 1, 2]))
    assert "No agent stands out as the weak link: agents 0, 1 and 2 are tied." in sentences


def test_catching_is_claimed_only_beside_what_a_hiding_attacker_does():
    caught = altered(AUDIT.headline.point.detection, detection_rate=1.0)
    audit = with_headline(detection=changed(caught, delay=0.0))
    assert verdict(audit)[-1].endswith("first hit, but no attacker that hides was tried.")
    assert list(blind_spots(audit))[-1] == "No attacker that hides was tried."

    hiding = changed(
        AUDIT.headline.point,
        performance=performance(0.31, 3, 3, True),
        detection=altered(caught, alarm_rate=0.07),
    )
    unseen = Level(
        name="unseen", description="", hits_to_break=3, largest_budget_tried=3, strongest=[hiding]
    )
    audit = changed(audit, unseen=unseen, hits_to_break_unseen=3)
    clause = "an attacker that hides breaks it unseen with 3 hits, leaving 31% at 7% alarms"
    assert verdict(audit)[-1].endswith(f"but {clause}.")
    assert list(blind_spots(audit))[-1].lower() == f"{clause}."


def test_a_rate_near_the_false_alarm_rate_is_not_catching():
    false_alarms = AUDIT.monitor.clean.alarm_rate
    audit = with_headline(
        detection=altered(AUDIT.headline.point.detection, detection_rate=1.5 * false_alarms)
    )
    text = " ".join(verdict(audit))
    assert "Teammates do not notice" in text and "catch" not in text
    assert "catch" not in " ".join(blind_spots(audit))


def test_timeouts_are_blamed_only_where_the_attack_makes_episodes_longer():
    stalled = altered(AUDIT.headline.point.performance, timeout_rate=0.9)
    assert kinds(with_headline(performance=stalled)) == set()
    assert kinds(with_headline(performance=altered(stalled, length_mean=40))) == {"timeouts"}


def test_a_rule_that_beats_every_search_gets_a_caveat():
    rules = [changed(point, is_rule=True) for point in AUDIT.attacks["lookahead"]]
    assert kinds(changed(AUDIT, attacks=AUDIT.attacks | {"gap": rules})) == set()
    beaten = {"gap": rules, "opt": AUDIT.attacks["random"]}
    assert kinds(changed(AUDIT, attacks=beaten)) == {"rule-beat-learner"}


@pytest.mark.parametrize("offset", [0, -1000])
def test_barely_beating_a_random_team_does_not_depend_on_the_offset(offset):
    audit = made_up_audit(has_wins=False)
    clean, floor = (altered(audit.clean, return_mean=offset + value) for value in (1, 0))
    assert "barely-trained" not in kinds(changed(audit, clean=clean, random_team=floor))
    [worse] = caveats(changed(audit, clean=floor, random_team=clean, hits_to_break=0))
    assert "worse than a random one" in worse.message


@pytest.mark.parametrize(
    ("changes", "hits", "passed", "words"),
    [
        ({}, 2, True, "takes 2"),
        ({}, 3, False, "it takes 2 of the 3 hits required"),
        ({"hits_to_break": 0}, 1, False, "no better than a random one"),
        ({"hits_to_break": None}, 9, True, "holds against 8"),
        ({"hits_to_break": None}, 10, False, "no more than 8 were tried"),
        ({"is_complete": False}, 2, False, "time ran out"),
    ],
)
def test_the_gate_says_what_it_decided(changes, hits, passed, words):
    gate = changed(AUDIT, **changes).gate_at(hits)
    assert gate.passed is passed and words in gate.sentence


def test_a_baseline_fails_a_team_that_got_weaker_in_either_way():
    assert AUDIT.check_against(AUDIT).passed
    assert AUDIT.check_against(changed(AUDIT, hits_to_break=1)).passed
    assert "fell from 3 to 2" in AUDIT.check_against(changed(AUDIT, hits_to_break=3)).sentence
    assert "more than 8 to 2" in AUDIT.check_against(changed(AUDIT, hits_to_break=None)).sentence
    worse = changed(AUDIT, clean=performance(0.6, 0, 3, True))
    assert "clean result fell from 95% to 60%" in worse.check_against(AUDIT).sentence
