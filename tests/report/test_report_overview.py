"""The first screen's words, its advice, and two audits row by row."""

import shlex

import pytest
from typer.main import get_command

from support.reports import made_up_audit
from turncoat.analysis.caveats import Caveat
from turncoat.cli.commands import make_app
from turncoat.report import comparison, overview
from turncoat.report.advice import advice

COMMAND = (
    "turncoat audit 'my team' --env 'tag?a=1&b=2' --seed 3 --preset quick --attack x --attack y "
    "--require-hits 9 --out runs/a/"
)


@pytest.fixture(scope="module")
def audit():
    return made_up_audit(team="my team", command=COMMAND)


def changed(record, **fields):
    return record.model_copy(update=fields)


def actions(audit):
    return [step.action for step in advice(audit)]


def test_a_caveat_that_voids_the_count_comes_before_one_that_blurs_it(audit):
    kinds = ["timeouts", "borderline", "rule-beat-learner", "cut-short", "barely-trained"]
    doubted = changed(audit, caveats=[Caveat(kind=kind, message="") for kind in kinds])
    assert [caveat.kind for caveat in overview.ranked_caveats(doubted)] == kinds[::-1]


def test_each_kind_of_attacker_has_its_count_and_what_it_leaves(audit):
    assert overview.attackers(audit) == [
        ("that sees only its victims' observations", "> 8", "holds at 64%", False),
        ("that knows what its victims intend", 2, "leaves 47%", False),
        ("with a copy of the simulator", 1, "leaves 48%", True),
    ]


def test_the_weakness_is_told_by_agent_time_and_action(audit):
    swaps = [[0] * 9 for _ in range(9)]
    swaps[4][5], swaps[1][2] = 60, 40
    by_step = [[hits, 0, 0] for hits in (5, 0, 40, 50, 5)]
    audit = changed(
        audit, headline=changed(audit.headline, hits_by_step=by_step, hits_by_action=swaps)
    )
    assert list(overview.weak_spots(audit)) == [
        "The weak link is role 0: alone, it leaves 34% with 2 hits.",
        "Most hits land on steps 2 to 3, and 60% turn “action 4” into “action 5”.",
    ]
    tied = changed(audit, weak_link=None, weak_link_ties=[0, 2], weakness="it rains")
    assert list(overview.weak_spots(tied)) == [
        "The weak links are role 0 and role 2. The worst alone leaves 34% with 2 hits.",
        "It is deadly when it rains.",
    ]


def test_the_monitor_is_advised_only_where_hiding_costs_hits(audit):
    free, costly = (
        changed(audit, unseen=level, hits_to_break_unseen=level.hits_to_break)
        for level in (audit.levels[2], audit.levels[1])
    )
    assert "Do not rely on the monitor." in actions(free)
    assert not any("Deploy" in action for action in actions(free))
    assert "Deploy the monitor, and act on its alarm." in actions(costly)
    assert "breaks it unseen with 2 hits" in " ".join(overview.blind_spots(costly))


def test_a_doubtful_count_is_settled_before_anything_is_mended(audit):
    assert actions(changed(audit, hits_to_break=0)) == [
        "Check that the team plays the game it learned."
    ]
    assert actions(changed(audit, is_complete=False))[0] == "Finish the audit."
    unbroken = actions(changed(audit, hits_to_break=None))
    assert unbroken == ["Search harder before you rely on this.", "Gate releases on this audit."]


def test_hardening_is_not_advised_for_a_team_that_it_would_refuse(audit):
    assert "Harden the team." in actions(changed(audit, is_trainable=True))
    assert "Harden the team." not in actions(changed(audit, is_trainable=False))


def test_advised_commands_are_ones_that_the_program_takes(audit):
    program = get_command(make_app())
    parsed = {}
    for variant in audit, changed(audit, hits_to_break=0), changed(audit, hits_to_break=None):
        for step in (step for step in advice(variant) if step.command):
            _, name, *words = shlex.split(step.command)
            options = program.commands[name].make_context(name, words).params
            assert (options["team"], options["env"]) == ("my team", "tag?a=1&b=2")
            parsed[step.action.split()[0]] = options
    assert parsed["Harden"]["out"] == "runs/a-hardened"
    assert parsed["Protect"]["victims"] == "1,2"
    assert parsed["Search"]["preset"] == "thorough"
    gate = parsed["Gate"]
    assert (gate["baseline"], gate["seed"], gate["require_hits"]) == ("runs/a", 3, None)
    assert list(gate["attack"]) == ["x", "y"]


def test_the_strongest_result_carries_over_and_stops_where_the_audit_did(audit):
    points = audit.attacks["opt"]  # with 1, 2, 3, 4 and 8 hits
    level = changed(audit.levels[1], strongest=[points[0], points[2]])
    audit = changed(audit, levels=[level], hits_to_break=3, attacks={"opt": points})
    found = [comparison.strongest(audit, budget) for budget in (0, 1, 2, 3, 5, 8, 9)]
    assert [point and point.budget for point in found] == [None, 1, 1, 3, 4, 8, None]
