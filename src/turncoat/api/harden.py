"""Fine-tune a team against attackers, then audit it beside the original."""

from turncoat.api.audit import audit
from turncoat.api.compare import Comparison, compare_into
from turncoat.api.options import HardenOptions, SuiteOptions, takes
from turncoat.audits.plan import stored_attackers
from turncoat.audits.suite import PRESETS
from turncoat.core.options import Source
from turncoat.defence.adversarial_training import fine_tune
from turncoat.defence.fine_tuning import default_steps, trainer_for, tuning
from turncoat.defence.reference import CleanReference, HardeningVerdict
from turncoat.store.output import output_folder
from turncoat.store.subject import open_subject
from turncoat.store.teams import TEAM_FILE, read_card
from turncoat.store.weights import checksum, serialise
from turncoat.training.run import describe, training_command
from turncoat.util.errors import look_up


class Hardened(Comparison, HardeningVerdict):
    team: str  # the folder of the hardened team


@takes(HardenOptions)
def harden(options: HardenOptions) -> Hardened:
    """Write the hardened team to `out`, with both audits and a report that compares them.

    The attackers hit any agent, up to `budget` times an episode. The original is only read.
    """
    preset, seed, budget = look_up("preset", options.preset, PRESETS), options.seed, options.budget
    with open_subject(Source.within(options, workers=1)) as subject:
        claim = subject.identity | {"weights": checksum(serialise(subject.weights))}
        steps = options.steps or default_steps(subject.env)
        algo, settings = tuning(subject, options.algo, steps, options.settings or {})
        job = {"budget": budget, "steps": steps, "settings": settings.model_dump(), "seed": seed}
        with output_folder(options.out, "harden", claim | job | {"preset": preset.name}) as folder:
            reference = CleanReference.of(subject.env, subject.team, seed)
            if not (folder / TEAM_FILE).is_file() or read_card(folder).score is None:
                trainer = trainer_for(subject, settings, seed)
                typed = options.changed(env=options.env and subject.spec.name, algo=algo)
                command = training_command("harden", subject.name, typed)
                card = describe(trainer, algo, steps, command, subject.opponent)
                fine_tune(trainer, subject, reference, folder, card, budget)
            suite = SuiteOptions.within(options, out=folder / "before")
            before = audit(**dict(suite))
            place = {"env": options.env or subject.spec.name, "opponent": subject.opponent}
            suite = suite.changed(team=folder, out=folder / "after", layout=None, **place)
            after = audit(**dict(suite), attack=stored_attackers(folder / "before"))
            verdict = reference.judge(before, after, kept_original=read_card(folder).steps == 0)
            labels = "original", "hardened"
            comparison = compare_into(folder, (before, after), labels, verdict.verdict)
    return Hardened(team=str(folder), **dict(verdict), **dict(comparison))
