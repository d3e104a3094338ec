"""What one audit is asked to do, checked before any work starts."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from turncoat.analysis.audit_results import Audit, read_audit
from turncoat.analysis.criterion import BreakCriterion
from turncoat.attacks.config import resolve_attack, stored_path
from turncoat.attacks.options import AttackConfig
from turncoat.attacks.registry import attack_kind
from turncoat.attacks.stored import ATTACK_FILE, AttackCard
from turncoat.attacks.threats import parse_victims
from turncoat.audits import suite
from turncoat.audits.options import AuditOptions
from turncoat.audits.suite import LEVELS, PRESETS, AccessLevel, Preset, SuiteEntry
from turncoat.audits.trials import Victims
from turncoat.core.threat import Threat
from turncoat.jobs.keys import digest
from turncoat.jobs.parcels import Name, content_of, stored_parcel
from turncoat.jobs.stage import Responding
from turncoat.rollout.state import require_access
from turncoat.store.subject import Subject
from turncoat.util.arguments import user_path
from turncoat.util.errors import InputError, UnsupportedError, look_up
from turncoat.util.progress import silently

ATTACKERS_FOLDER = "attackers"
FULL_EFFORT_SECONDS = (
    120  # with less `time` than this, searches are shorter, so that more of them end
)
LEAST_EFFORT = 0.1


@dataclass(frozen=True, kw_only=True)
class AuditPlan:
    preset: Preset
    criterion: BreakCriterion
    access: AccessLevel
    victims: Victims
    strength: float
    responding: Responding | None
    entries: list[SuiteEntry]
    skipped: dict[str, str]  # the parts that cannot run, with the reasons
    baseline: Audit | None
    claim: dict[str, Any]  # all that decides the result, beside the team and its environment

    @classmethod
    def of(cls, options: AuditOptions, subject: Subject) -> Self:
        access = look_up("access", options.access or "simulator", {one.name: one for one in LEVELS})
        victims = parse_victims(options.victims or "any", subject)
        threat = Threat(victims=victims, strength=options.strength)
        threat.victims_in(subject.spec)
        threat.require_fit(subject.spec)
        baseline = None if options.baseline is None else read_audit(user_path(options.baseline))
        preset = _preset(options, baseline)
        entries, skipped = _runnable(subject, preset, access)
        responding = None
        if options.respond is not None:
            responding = Responding.of(options.respond, subject.spec, Path.cwd())
            if "monitor" in skipped:
                raise InputError(f"{skipped['monitor']} So leave out `respond`.")
        own = [
            _add_users_entry(one, subject, access, entries, skipped) for one in options.attack or ()
        ]
        for folder in stored_attackers(options.baseline):
            try:
                own.append(_add_users_entry(folder, subject, access, entries, skipped))
            except InputError as reason:  # the team may give less than the baseline's did
                skipped[f"stored-{folder.name}"] = str(reason)
        measure: Any = "win_rate" if subject.spec.has_wins else "return_mean"
        plan = cls(
            preset=preset,
            criterion=BreakCriterion(measure, options.break_at),
            access=access,
            victims=victims,
            strength=options.strength,
            responding=responding,
            entries=entries,
            skipped=skipped,
            baseline=baseline,
            claim={
                "suite": suite.SUITE_VERSION,
                "preset": preset.name,
                "budgets": preset.budgets,
                "effort": preset.effort,
                "break_at": options.break_at,
                "access": access.name,
                "victims": victims,
                "strength": options.strength,
                "response": responding and responding.identity,
                "attacks": own,
                "baseline": baseline and digest(baseline.model_dump_json()),
                "seed": options.seed,
            },
        )
        plan._require_comparable(subject)
        return plan

    def _require_comparable(self, subject: Subject) -> None:
        if (baseline := self.baseline) is None:
            return
        pairs = {
            "env": (baseline.env, subject.spec.name),
            "break_at": (baseline.break_at, self.criterion.share),
            "access": (baseline.access, self.access.name),
            "victims": (baseline.victims or "any", self.victims or "any"),
            "strength": (baseline.strength or 1.0, self.strength),
        }
        for name, (theirs, ours) in pairs.items():
            if theirs != ours:
                raise InputError(
                    f"The baseline was audited with another `{name}` ({theirs}, not {ours}), so "
                    "the two cannot be compared. Give the same, or audit the baseline again."
                )


def stored_attackers(audit: str | Path | None) -> list[Path]:
    """The folders of those that an audit fitted, but for any that would run a user's code."""
    if audit is None:
        return []
    path = user_path(audit)
    cards = sorted(
        (path if path.is_dir() else path.parent).glob(f"{ATTACKERS_FOLDER}/*/{ATTACK_FILE}")
    )
    return [card.parent for card in cards if AttackCard.read(card).code is None]


def _preset(options: AuditOptions, baseline: Audit | None) -> Preset:
    """Its budgets reach as far as any gate needs."""
    preset = look_up("preset", options.preset, PRESETS)
    held = baseline.hits_held if baseline else 0
    budgets, needed = preset.budgets, max((options.require_hits or 0) - 1, held)
    while budgets[-1] < needed:
        budgets = (*budgets, min(2 * budgets[-1], needed))
    share = min(1, max(LEAST_EFFORT, options.time / FULL_EFFORT_SECONDS)) if options.time else 1
    return replace(preset, budgets=budgets, effort=preset.effort * share)


def _runnable(
    subject: Subject, preset: Preset, access: AccessLevel
) -> tuple[list[SuiteEntry], dict[str, str]]:
    entries, skipped = [], {}
    if subject.spec.n_agents == 1:
        skipped["monitor"] = "A lone agent has no teammates to watch it."
    for entry in suite.SUITE:
        is_wanted = not entry.is_optional or entry.name in preset.optional
        is_wanted &= subject.spec.box is not None or not entry.needs_box
        if is_wanted and access.runs(entry.level) and not (entry.hides and skipped.get("monitor")):
            needs = set(attack_kind(str(entry.attack or entry.name)).needs) - {"monitor"}
            try:
                require_access(needs, Threat(), subject.env, subject.team, None)
                entries.append(entry)
            except UnsupportedError as reason:
                skipped[entry.name] = str(reason)
    return entries, skipped


def _add_users_entry(
    attack: Any,
    subject: Subject,
    access: AccessLevel,
    entries: list[SuiteEntry],
    skipped: dict[str, str],
) -> str:
    """Adds it to `entries`, under its own name or that of its folder, and gives its identity."""
    config = AttackConfig(attack=attack, budget=1, access=",".join((*access.access, "monitor")))
    with silently():
        resolved = resolve_attack(subject, config, None, 0)
    kind = resolved.kind
    parcel, name, needs, hides = attack, kind.name, kind.needs, kind.may_watch_monitor
    if path := stored_path(attack):
        parcel, name = stored_parcel(path), f"stored-{path.resolve().name}"
        needs = kind.build(resolved.context).sees
        hides = "monitor" in needs
    elif isinstance(attack, str):
        parcel = Name.of(attack, Path.cwd())
    resolved.context.require(*(one for one in needs if one != "monitor" or "monitor" in skipped))
    taken = {entry.name for entry in (*suite.SUITE, *entries)}
    name = next(
        one for n in range(1, 10**6) if (one := f"{name}-{n}".removesuffix("-1")) not in taken
    )
    entry = SuiteEntry(
        name,
        "plan" if "simulator" in kind.needs else "fit" if kind.spans_budgets else "own",
        access,
        parcel,
        hides=hides and "monitor" not in skipped,
        is_users=True,
        summary=kind.summary,
    )
    entries.append(entry)
    return digest(name, resolved.identity, content_of(parcel))
