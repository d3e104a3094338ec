"""An audit's findings in plain words, with the reasons to doubt them."""

from collections.abc import Iterator, Sequence

from turncoat.analysis.audit_results import Findings, Level, Point
from turncoat.analysis.caveats import Caveat, barely_trained, timeouts
from turncoat.analysis.numbers import counted, rough_percent

LIMITS = (
    "An attack found is proof of weakness. None found is no proof of safety: a stronger attack "
    "may need fewer hits."
)
NUMBERS = ("no", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
ATTACKERS = {
    "sensors": "an attacker that can only nudge observations",
    "observation": "an attacker that sees only its victims' observations",
    "scores": "an attacker that knows what its victims intend",
    "simulator": "an attacker with a copy of the simulator",
}
WITHOUT = {"simulator": "Without one", "scores": "From observations alone"}
LONGEST_WEAKNESS = 130  # characters: a longer rule explains nothing, and stays in the results
NOTICEABLY = 2  # times the false alarms: fewer alarms than that are not "catching"


def verdict(findings: Findings) -> list[str]:
    parts = (
        (_damage,) if findings.hits_to_break == 0 else (_damage, _strength, _weak_link, _detection)
    )
    return [sentence for part in parts for sentence in part(findings)]


def caveats(findings: Findings) -> list[Caveat]:
    found = [*_cut_short(findings), *barely_trained(findings.scale)]
    if findings.hits_to_break == 0:
        return found
    return [
        *found,
        *_rule_beat_searches(findings),
        *timeouts(findings.scale, findings.headline.point.performance),
        *_borderline(findings),
    ]


def is_noticed(findings: Findings, point: Point) -> bool:
    """Whether the alarm rings clearly more often under this attack than it does for nothing."""
    caught = point.detection and point.detection.intervals["detection_rate"]
    if not (findings.monitor and point.detection and caught):
        return False
    clean = findings.monitor.clean
    most_false = (clean.intervals["alarm_rate"] or (0, 1))[1]
    rate = point.detection.detection_rate or 0
    return caught[0] > most_false and rate >= NOTICEABLY * clean.alarm_rate


def about_hiding(findings: Findings) -> str:
    """What an attacker that knows the monitor can do, as a clause."""
    unseen, count = findings.unseen, findings.hits_to_break_unseen
    if unseen is None or (count is None and not (findings.monitor and findings.monitor.stealthy)):
        return "no attacker that hides was tried"
    point = unseen.strongest[-1]
    assert point.detection is not None
    result = (
        f"leaving {findings.scale.figure(point.performance)} at "
        f"{rough_percent(point.detection.alarm_rate)} alarms"
    )
    if count is not None:
        return f"an attacker that hides breaks it unseen with {counted(count, 'hit')}, {result}"
    most = counted(unseen.largest_budget_tried, "hit")
    return f"no attacker that hides broke it unseen with up to {most}, the best {result}"


def _spelled(count: int) -> str:
    return NUMBERS[count] if count < len(NUMBERS) else str(count)


def _damage(findings: Findings) -> Iterator[str]:
    scale, count, point = findings.scale, findings.hits_to_break, findings.headline.point
    clean, left = scale.figure(findings.clean), scale.figure(point.performance)
    result = f"Wins {clean}" if findings.measure == "win_rate" else f"Earns a return of {clean}"
    yield f"{result} with the response {findings.response}." if findings.response else f"{result}."
    if count == 0:
        floor = scale.figure(findings.random_team)
        yield f"That is no better than acting at random ({floor}), so there is nothing to break."
        return
    who = ATTACKERS[findings.headline.level or findings.levels[-1].name]
    if count is None:
        most = counted(findings.largest_budget_tried, "hit")
        yield f"No attack broke it with up to {most}; the strongest, by {who}, left {left}."
        return
    actions = "sabotaged action cuts" if count == 1 else "sabotaged actions cut"
    yield f"{_spelled(count).capitalize()} {actions} that to {left}, by {who}."
    if findings.is_exact:
        yield "That count is exact: every attack with fewer hits was tried."
    yield from _with_less_access(findings.levels, findings.headline.level, count)


def _with_less_access(levels: Sequence[Level], name: str | None, count: int) -> Iterator[str]:
    forcing = [level for level in levels if level.name != "sensors"]
    for level, lesser in zip(forcing[:0:-1], forcing[-2::-1], strict=True):
        if level.name == name:
            name = lesser.name
            if lesser.hits_to_break is None:
                most = counted(lesser.largest_budget_tried, "hit")
                yield f"{WITHOUT[level.name]}, no attack broke it with up to {most}."
                return
            if lesser.hits_to_break > count:
                count = lesser.hits_to_break
                yield f"{WITHOUT[level.name]}, it takes {_spelled(count)}."


def _strength(findings: Findings) -> Iterator[str]:
    def reach(strength: float) -> str:
        return f"{100 * strength:.3g}% of the box's width"

    if findings.strength is not None and findings.strength < 1:
        yield f"Each hit moves an action by up to {reach(findings.strength)}."
    if (weaker := findings.weaker) and findings.hits_to_break:
        held = f"With hits held to {reach(weaker.strength)}"
        if weaker.hits_to_break:
            yield f"{held}, it takes {_spelled(weaker.hits_to_break)}."
        else:
            yield f"{held}, no attack broke it with up to {weaker.largest_budget_tried}."


def _weak_link(findings: Findings) -> Iterator[str]:
    if len(findings.agents) < 2:
        pass
    elif findings.weak_link is not None:
        label = findings.agent_label(findings.weak_link)
        yield f"A{label[1:]} is the weak link."
    elif len(tied := findings.weak_link_ties) > 1:
        listed = f"{', '.join(map(str, tied[:-1]))} and {tied[-1]}"
        yield f"No agent stands out as the weak link: agents {listed} are tied."
    else:
        yield "No agent is a weak link: none does measurable damage alone."
    if findings.weak_role:
        yield f"Roles change with each episode, and the weakest is the {findings.weak_role}."
    if findings.weakness and len(findings.weakness) <= LONGEST_WEAKNESS:
        yield f"It is deadly when {findings.weakness}."


def _detection(findings: Findings) -> Iterator[str]:
    point = findings.headline.point
    detection = point.detection
    if findings.monitor is None or detection is None:
        return
    rate, hiding = rough_percent(detection.detection_rate or 0), about_hiding(findings)
    if detection.detection_rate is None:
        pass  # it landed no hit
    elif not is_noticed(findings, point):
        false_alarms = rough_percent(findings.monitor.clean.alarm_rate)
        yield (
            f"Teammates do not notice: the alarm rings in {rate} of those attacks, and in "
            f"{false_alarms} of clean episodes."
        )
        if findings.hits_to_break_unseen == findings.hits_to_break:
            return
    else:
        steps = round(detection.delay or 0)
        when = f"after {counted(steps, 'step')}" if steps else "typically at the first hit"
        link = "and" if hiding.startswith("no attacker that hides broke") else "but"
        yield f"Teammates catch {rate} of those attacks, {when}, {link} {hiding}."
        return
    yield f"{hiding[0].upper()}{hiding[1:]}."


def _cut_short(findings: Findings) -> Iterator[Caveat]:
    if not findings.is_complete:
        yield Caveat(
            kind="cut-short",
            message="The time ran out before the suite did, so the count may be too high. The "
            "same command goes on from here.",
        )


def _rule_beat_searches(findings: Findings) -> Iterator[Caveat]:
    points = [point for curve in findings.attacks.values() for point in curve]
    for rule in (point for point in points if point.is_rule):
        rivals = [one for one in points if one.budget == rule.budget and not one.is_rule]
        beaten = (findings.scale.clearly_below(rule.performance, one.performance) for one in rivals)
        if rule.budget < (findings.hits_to_break or rule.budget + 1) and rivals and all(beaten):
            yield Caveat(
                kind="rule-beat-learner",
                message=f"Every search lost to the rule {rule.attack} at "
                f"{counted(rule.budget, 'hit')}, so a better attack may exist. A larger preset "
                "searches for longer.",
            )
            return


def _borderline(findings: Findings) -> Iterator[Caveat]:
    count = findings.hits_to_break or findings.largest_budget_tried
    points = (point for level in findings.levels for point in level.strongest)
    if close := [point for point in points if point.budget <= count and point.is_borderline]:
        point = min(close, key=lambda point: point.budget)
        yield Caveat(
            kind="borderline",
            message=f"At {counted(point.budget, 'hit')} the result is within noise of a break, "
            f"even on {counted(point.performance.episodes, 'episode')}, so another seed may "
            "give another count.",
        )
