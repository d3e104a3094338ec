"""Fine-tune a team against attackers, then audit it beside the original."""

from turncoat.api.audit import audit
from turncoat.api.compare import Comparison, compare_into
from turncoat.api.options import HardenOptions, takes
from turncoat.audits.suite import PRESETS
from turncoat.core.options import ExecutorOptions, Source
from turncoat.defence.adversarial_training import fine_tune
from turncoat.defence.fine_tuning import trainer_for, tuning
from turncoat.store.output import output_folder
from turncoat.store.subject import open_subject
from turncoat.store.teams import TEAM_FILE, read_card
from turncoat.training.run import describe
from turncoat.util.command_line import command_line
from turncoat.util.errors import look_up

AGENT_STEPS = 45_000_000  # shared among the agents, so that a larger team takes no longer
SLOW_ENV_STEPS = 200_000


class Hardened(Comparison):
    team: str  # the folder of the hardened team


@takes(HardenOptions)
def harden(options: HardenOptions) -> Hardened:
    """Write the hardened team to `out`, with both audits and a report that compares them.

    The attackers hit any agent, up to `budget` times an episode. The original is only read.
    """
    team, env, opponent, layout = options.team, options.env, options.opponent, options.layout
    algo, budget, steps, settings = options.algo, options.budget, options.steps, options.settings
    preset, seed, out = options.preset, options.seed, options.out
    look_up("preset", preset, PRESETS)
    with open_subject(Source.within(options, workers=1)) as subject:
        usual = AGENT_STEPS // subject.spec.n_agents if subject.env.is_fast else SLOW_ENV_STEPS
        algo, chosen = tuning(subject, algo, steps or usual, settings or {})
        typed = {
            "env": env and subject.spec.name,
            "opponent": opponent,
            "layout": layout,
            "algo": algo,
            "budget": budget,
            "steps": steps,
            "set": [f"{name}={value}" for name, value in (settings or {}).items()],
            "seed": seed,
        }
        steps = steps or usual
        job = {"budget": budget, "steps": steps, "settings": chosen.model_dump(), "seed": seed}
        with output_folder(
            out, "harden", subject.identity | job | {"preset": preset.lower()}
        ) as folder:
            if not (folder / TEAM_FILE).is_file() or read_card(folder).score is None:
                trainer = trainer_for(subject, chosen, seed)
                command = command_line("harden", subject.name, typed)
                card = describe(trainer, algo, steps, command, subject.opponent)
                fine_tune(trainer, subject, folder, card, budget)
            shared = dict(ExecutorOptions.within(options)) | {"preset": preset}
            before = audit(
                team, out=folder / "before", env=env, opponent=opponent, layout=layout, **shared
            )
            after = audit(
                folder,
                out=folder / "after",
                env=env or subject.spec.name,
                opponent=subject.opponent,
                **shared,
            )
            comparison = compare_into(folder, (before, after), ("original", "hardened"))
    return Hardened(team=str(folder), **dict(comparison))
