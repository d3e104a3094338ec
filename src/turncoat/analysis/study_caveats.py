"""Reasons to doubt a row of a study."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from turncoat.analysis.caveats import Caveat, Scale, barely_trained, timeouts
from turncoat.analysis.numbers import counted
from turncoat.analysis.study_results import CLEAN, Run, Series

NOT_ROBUST = "That is no sign of a robust team: fit it for longer, or run an audit."


def with_caveats(series: Sequence[Series]) -> list[Series]:
    """A row gets each kind of caveat that holds for any of its seeds."""
    clean: dict[object, Run] = {}
    by_budget: dict[object, list[Run]] = defaultdict(list)
    for one in series:
        for run in one.runs:
            if one.setting.attack == CLEAN:
                clean[one.setting.section, run.seed] = run
            by_budget[_but_for_budget(one, run)].append(run)

    def caveats(one: Series) -> list[Caveat]:
        found: dict[str, Caveat] = {}
        for run in one.kept:
            if unharmed := clean.get((one.setting.section, run.seed)):
                scale = Scale(one.measure, unharmed.figures, unharmed.figures.control)
                for caveat in _of_run(scale, run, by_budget[_but_for_budget(one, run)]):
                    found.setdefault(caveat.kind, caveat)
        return list(found.values())

    return [one.model_copy(update={"caveats": caveats(one)}) for one in series]


def _but_for_budget(series: Series, run: Run) -> object:
    setting, threat = series.setting, run.figures.threat
    options = [word for word in setting.options.split() if not word.startswith("budget=")]
    limits = threat and replace(threat, budget=None)
    return setting.section, setting.attack, setting.monitor, *options, limits, run.seed


def _of_run(scale: Scale, run: Run, alike: Sequence[Run]) -> Iterator[Caveat]:
    attacked, threat, rule = run.figures, run.figures.threat, run.figures.control
    if threat is None:
        yield from barely_trained(scale)
        return
    if rule and scale.clearly_below(rule, attacked):
        yield Caveat(
            kind="rule-beat-learner",
            message=f"On seed {run.seed} it left {scale.figure(attacked)}, where a plain rule "
            f"under the same threat leaves {scale.figure(rule)}. {NOT_ROBUST}",
        )
    elif attacked.fitted and threat.budget != 0 and not scale.clearly_below(attacked, scale.clean):
        yield Caveat(
            kind="no-damage",
            message=f"On seed {run.seed} it did no measurable damage. {NOT_ROBUST}",
        )
    for other in alike:
        fewer = other.figures.threat and other.figures.threat.budget
        if fewer and fewer < (threat.budget or 0) and scale.clearly_below(other.figures, attacked):
            yield Caveat(
                kind="more-budget-less-harm",
                message=f"On seed {run.seed} it did more harm with only {counted(fewer, 'hit')}, "
                "so these hits are badly spent.",
            )
    yield from timeouts(scale, attacked)
