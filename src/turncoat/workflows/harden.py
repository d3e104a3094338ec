"""Fine-tune a team against attackers, then audit it beside the original."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from turncoat.attacks.target import Target
from turncoat.core.errors import InputError, look_up, require_range
from turncoat.core.threat import MAX_BUDGET, Threat
from turncoat.learn.algorithms import ALGORITHMS, TeamSettings, with_changes
from turncoat.learn.coach import Coach, new_model
from turncoat.nets.team import NetworkTeam
from turncoat.store.output import output_folder
from turncoat.store.teams import TEAM_FILE, TeamCard, read_card
from turncoat.store.weights import under
from turncoat.workflows.audit import audit
from turncoat.workflows.audit.suite import PRESETS
from turncoat.workflows.command_line import command_line
from turncoat.workflows.compare import Comparison, compare_into
from turncoat.workflows.hardening import Population
from turncoat.workflows.subject import EnvLike, Source, Subject, TeamLike, open_subject
from turncoat.workflows.train import MAX_STEPS, finish
from turncoat.workflows.training_run import RESUME_FILE, Judgement, TrainingRun, describe, perform

DEFAULT_BUDGET = 8
DEFAULT_STEPS = 3_000_000
SLOW_ENV_STEPS = 200_000
WARM_UP_SHARE = 0.03  # of the steps, in which only the mixer or critic and the attackers learn
TEAM_ROUNDS_PER_ATTACKER_ROUND = 4
CHECK_EPISODES = 1000
CLEAN_ALLOWANCE = 0.02  # of the clean result, which may be lost for free
CLEAN_WEIGHT = 20.0  # a team that loses 1% more ranks with one from 20% of the run earlier
FINE_TUNING: dict[str, Any] = {"exploration_steps": 1, "final_exploration": 0.03, "lr": 4e-3}


class Hardened(Comparison):
    team: str  # the folder of the hardened team


def harden(
    team: TeamLike,
    *,
    out: str | Path,
    env: EnvLike | None = None,
    opponent: str | Path | None = None,
    layout: str | None = None,
    budget: int = DEFAULT_BUDGET,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    preset: str = "standard",
    seed: int = 0,
    device: str = "cpu",
    workers: int | None = None,
) -> Hardened:
    """Write the hardened team to `out`, with both audits and a report that compares them.

    The attackers hit any agent, up to `budget` times an episode. The original is only read.
    """
    look_up("preset", preset, PRESETS)
    require_range("--budget", budget, 1, MAX_BUDGET)
    if steps is not None:
        require_range("--steps", steps, 1, MAX_STEPS)
    with open_subject(Source(team, env, opponent, layout, device)) as subject:
        algo, chosen = _settings(subject, settings or {})
        typed = {
            "env": env and subject.spec.name,
            "opponent": opponent,
            "layout": layout,
            "budget": budget,
            "steps": steps,
            "set": [f"{name}={value}" for name, value in (settings or {}).items()],
            "seed": seed,
        }
        steps = steps or (DEFAULT_STEPS if subject.env.is_fast else SLOW_ENV_STEPS)
        job = {"budget": budget, "steps": steps, "settings": chosen.model_dump(), "seed": seed}
        with output_folder(
            out, "harden", subject.identity | job | {"preset": preset.lower()}
        ) as folder:
            if not (folder / TEAM_FILE).is_file() or read_card(folder).score is None:
                coach = _coach(subject, chosen, seed)
                command = command_line("harden", subject.name, typed)
                card = describe(coach, algo, steps, command, subject.opponent)
                _fine_tune(coach, subject, folder, card, budget)
            shared: dict[str, Any] = {
                "preset": preset,
                "seed": seed,
                "device": device,
                "workers": workers,
            }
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


def _settings(subject: Subject, changes: Mapping[str, Any]) -> tuple[str, TeamSettings]:
    team = subject.team
    if not isinstance(team, NetworkTeam):
        raise InputError(
            f"{subject.name} cannot be fine-tuned: harden takes our own teams, and checkpoints of "
            "PyMARL, EPyMARL or HARL that play on the environment's own observations."
        )
    algo = "mappo" if team.output == "logits" else "qmix"
    if subject.card and subject.card.algo in ("vdn", "iql"):
        algo = subject.card.algo
    defaults = ALGORITHMS[algo].settings_for(subject.env, DEFAULT_STEPS)
    tuned = {name: value for name, value in FINE_TUNING.items() if hasattr(defaults, name)}
    if not subject.card and under("mixer", subject.weights):
        tuned["largest_return"] = "none"  # an imported mixer's values are in raw rewards
    return algo, with_changes(defaults, tuned | dict(changes))


def _coach(subject: Subject, settings: TeamSettings, seed: int) -> Coach:
    team = subject.team
    assert isinstance(team, NetworkTeam)
    model = new_model(subject.spec, settings, seed, list(team.nets))
    for part in {"mixer", "critic"} & set(model):
        stored, fresh = under(part, subject.weights), model[part].state_dict()
        if {name: value.shape for name, value in stored.items()} == {
            name: value.shape for name, value in fresh.items()
        }:
            model[part].load_state_dict(stored)
    coach = Coach(subject.env, model, team.layout, settings, seed, subject.source.device)
    coach.team.samples = team.samples
    return coach


def _fine_tune(coach: Coach, subject: Subject, folder: Path, card: TeamCard, budget: int) -> None:
    env, seed, device = subject.env, coach.seed, subject.source.device
    threat = Threat(budget=budget)
    target = Target(env=env, team=coach.team, threat=threat, seed=seed, device=device)
    original = perform(env, subject.team, seed, "check", env.affordable(CHECK_EPISODES)).success
    population = Population(target, original)
    scale = 1.0 if env.spec.has_wins else target.baseline.stake
    agent_weights = sum(weight.numel() for weight in coach.learner.model["agents"].parameters())
    has_more = agent_weights < len(coach.learner.optimiser.vector)

    def play_round() -> float:
        warming_up = has_more and coach.steps < WARM_UP_SHARE * card.steps
        coach.learner.optimiser.held = agent_weights if warming_up else 0
        population.learn()
        rounds = range(TEAM_ROUNDS_PER_ATTACKER_ROUND)
        return sum(population.spar(coach) for _ in rounds) / len(rounds)

    def judge() -> Judgement:
        """Prefers the latest team, since the attackers of different times cannot be compared."""
        clean = perform(env, coach.team, seed, "check", env.affordable(CHECK_EPISODES))
        shortfall = max(0.0, (original - clean.success) / scale - CLEAN_ALLOWANCE)
        return Judgement(clean, coach.steps / card.steps - CLEAN_WEIGHT * shortfall)

    TrainingRun(
        coach=coach,
        folder=folder,
        card=card,
        steps=card.steps,
        check_episodes=5 * env.affordable(CHECK_EPISODES),
        play_round=play_round,
        judge=judge,
    ).run("Hardening")
    finish(folder, env, seed, device)
    (folder / RESUME_FILE).unlink()
