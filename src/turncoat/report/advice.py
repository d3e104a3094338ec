"""What to do about an audit's findings, the most pressing first."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from turncoat.analysis.audit_results import Audit, Level
from turncoat.analysis.verdict import is_noticed
from turncoat.report.wording import agent_name
from turncoat.util.command_line import command_line

TEAM_OPTIONS = ("env", "opponent", "layout")
GATES = ("require_hits", "baseline", "time")
MUCH_MORE = 2  # times the hits


class Advice(NamedTuple):
    action: str  # short enough for the first screen
    why: str
    command: str = ""


class Typed(NamedTuple):
    """An audit's own command, from which those that follow it are made."""

    team: str
    options: dict[str, list[str]]

    @classmethod
    def of(cls, audit: Audit) -> "Typed":
        try:
            words = shlex.split(audit.command)[3:]
        except ValueError:
            words = []
        options: dict[str, list[str]] = {}
        for flag, value in zip(words[::2], words[1::2], strict=False):
            options.setdefault(flag.lstrip("-").replace("-", "_"), []).append(value)
        return cls(audit.team, options)

    @property
    def out(self) -> str:
        return self.options.get("out", ["runs/audit"])[0].rstrip("/")

    def on_the_team(self, command: str, **more: object) -> str:
        kept = {name: self.options.get(name) for name in TEAM_OPTIONS}
        return command_line(command, self.team, kept | more)

    def again(self, **changes: object) -> str:
        return command_line("audit", self.team, self.options | dict.fromkeys(GATES) | changes)


def advice(audit: Audit) -> list[Advice]:
    typed = Typed.of(audit)
    if audit.hits_to_break == 0:
        return [_check_the_game(typed)]
    doubts = [*_settle_doubts(audit, typed)]
    mending = [*_mend(audit, typed)] if audit.hits_to_break else []
    why = "This exits with 1 if a later team breaks sooner, or plays worse, than this one."
    gate = typed.again(baseline=typed.out, out=f"{typed.out}-next")
    return [*doubts, *mending, Advice("Gate releases on this audit.", why, gate)]


def _check_the_game(typed: Typed) -> Advice:
    return Advice(
        "Check that the team plays the game it learned.",
        "Its clean result here should match the one from its training. If it does not, the "
        "environment, or the order of observations or actions, is likely to differ.",
        typed.on_the_team("evaluate"),
    )


def _settle_doubts(audit: Audit, typed: Typed) -> Iterator[Advice]:
    kinds = {caveat.kind for caveat in audit.caveats}
    if "barely-trained" in kinds:
        yield _check_the_game(typed)
    if not audit.is_complete:
        yield Advice("Finish the audit.", "It goes on from where the time ran out.", typed.again())
    elif audit.preset != "thorough" and (not audit.hits_to_break or "rule-beat-learner" in kinds):
        yield Advice(
            "Search harder before you rely on this.",
            "The thorough preset searches for longer, and with more hits.",
            typed.again(preset="thorough", out=f"{typed.out}-thorough"),
        )


def _mend(audit: Audit, typed: Typed) -> Iterator[Advice]:
    count = audit.hits_to_break
    assert count
    if audit.is_trainable is False:
        yield Advice(
            "Mend the policy where the replay shows it failing.",
            "turncoat cannot train this team, so it cannot harden it. The attackers that the "
            "audit fitted are in its folder, under attackers/, to try on a mended policy.",
        )
    else:
        yield Advice(
            "Harden the team.",
            "This fine-tunes a copy against attackers, audits both, and says whether it worked.",
            typed.on_the_team("harden", out=f"{typed.out}-hardened"),
        )
    if audit.weak_role:
        why = "Of all unit types, hits on it do the most damage."
        yield Advice(f"Protect the {audit.weak_role} first.", why)
    elif audit.weak_link is not None and len(audit.agents) > 1:
        exposed = audit.victims or range(len(audit.agent_names))
        others = ",".join(str(agent) for agent in exposed if agent != audit.weak_link)
        yield Advice(
            f"Protect {agent_name(audit, audit.weak_link)} first.",
            "Alone, it does the most damage. This measures the team if it cannot be hit.",
            typed.again(victims=others, out=f"{typed.out}-protected"),
        )
    yield from _use_the_monitor(audit, typed, count)
    levels = {level.name: level for level in audit.levels}
    if "simulator" in levels and (without := levels.get("scores")):
        needed = without.hits_to_break or without.largest_budget_tried + 1
        if needed >= MUCH_MORE * count:
            why = f"Without a copy, attackers needed {_needed(without)} hits in place of {count}."
            yield Advice("Keep the simulator from attackers.", why)


def _needed(level: Level) -> str:
    return str(level.hits_to_break or f"more than {level.largest_budget_tried}")


def _use_the_monitor(audit: Audit, typed: Typed, count: int) -> Iterator[Advice]:
    if audit.monitor is None or audit.unseen is None or audit.response:
        return
    unseen = audit.unseen.hits_to_break
    if unseen is not None and unseen <= count:
        why = "An attacker needs no more hits to break the team without an alarm."
        yield Advice("Do not rely on the monitor.", why)
    elif is_noticed(audit, audit.headline.point) and (unseen or audit.monitor.stealthy):
        needed = _needed(audit.unseen)
        yield Advice(
            "Deploy the monitor, and act on its alarm.",
            f"To stay unseen, the attackers here needed {needed} hits in place of {count}. The "
            "audit's folder holds the fitted monitor, in monitor/. This audits the team with a "
            "response that vetoes each command which raises the alarm.",
            typed.again(respond="veto", out=f"{typed.out}-veto"),
        )
