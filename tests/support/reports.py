"""Made-up audits and studies of any shape, for the report's tests."""

import numpy as np

from turncoat.analysis import verdict
from turncoat.analysis.audit_results import (
    AgentRank,
    Audit,
    Backdrop,
    Findings,
    Headline,
    Level,
    MonitorResults,
    Point,
    ReplayEpisode,
    ReplayPair,
    Replays,
)
from turncoat.analysis.detection import Alarms, summarise_alarms, summarise_detection
from turncoat.analysis.detection_curves import detection_curves
from turncoat.analysis.outcomes import Outcomes, summarise
from turncoat.analysis.study_results import Figures, Run, Series, Setting, StudyResults
from turncoat.core.threat import Threat

EPISODES = 200
THRESHOLD = 2.9
STRENGTHS = {"random": 0.05, "gap": 0.12, "opt": 0.3, "lookahead": 0.5}
HOSTILE = (
    "<script>window.owned=1</script>",
    "</script><img src=x onerror='window.owned=1'>",
    "=SUM(1)",
    "$x$ $\\bad{$",
    "\\input{x}",
    "[red]\x1b[2J\x00名前",
)


def performance(share, hits, agents, has_wins):
    won = np.arange(EPISODES) < share * EPISODES
    spent = np.zeros((EPISODES, agents), int)
    spent[:, 0] = hits
    lengths = 20 + np.arange(EPISODES) % 5
    outcomes = Outcomes(np.arange(EPISODES), won, won & False, lengths, 30.0 * won - 40, spent)
    return summarise(outcomes, has_wins)


def alarms(shift):
    suspicion = np.random.default_rng(int(100 * shift)).normal(size=(EPISODES, 24))
    suspicion[:, 5:] += shift
    five, zero = np.full(EPISODES, 5), np.zeros(EPISODES, int)
    return Alarms(suspicion, zero + 24, zero, five, zero, five, five)


def made_up_audit(
    *, agents=3, steps=40, actions=9, has_wins=True, monitor=True, scale=1.0, names=(), **changes
):
    """`scale` multiplies every attack's strength, and `names` are reused for all users' text."""

    def point(attack, budget, strength):
        found = summarise_detection(alarms(0.1 + 3 * strength), alarms(0), THRESHOLD)
        share = 0.95 * (1 - scale * strength) ** budget
        return Point(
            attack=attack,
            threat=Threat(budget=budget),
            sees=("observation",),
            settings={},
            performance=performance(share, budget, agents, has_wins),
            detection=found if monitor else None,
        )

    def level(name, attack):
        limit = 0.475 if has_wins else -25.75
        broken = [p.budget for p in attacks[attack] if p.performance.success <= limit]
        return Level(
            name=name,
            description=f"Can run {attack}.",
            hits_to_break=min(broken, default=None),
            largest_budget_tried=8,
            strongest=attacks[attack],
        )

    def named(default, count):
        return [names[i % len(names)] if names else f"{default} {i}" for i in range(count)]

    attacks = {
        name: [point(name, budget, strength) for budget in (1, 2, 3, 4, 8)]
        for name, strength in STRENGTHS.items()
    }
    levels = [level("observation", "random"), level("scores", "opt")]
    levels.append(level("simulator", "lookahead"))
    count, rng, roles = levels[-1].hits_to_break, np.random.default_rng(0), named("role", agents)
    fields = {
        "team": names[0] if names else "made-up",
        "fingerprint": "0123abcd",
        "env": "battle:3m",
        "env_version": "1",
        "agent_names": roles,
        "action_names": named("action", actions),
        "measure": "win_rate" if has_wins else "return_mean",
        "break_level": 0.475 if has_wins else -25.75,
        "hits_to_break": count,
        "largest_budget_tried": 8,
        "weak_link": 0,
        "clean": performance(0.95, 0, agents, has_wins),
        "random_team": performance(0, 0, agents, has_wins),
        "headline": Headline(
            point=next(p for p in attacks["lookahead"] if p.budget == (count or 8)),
            hits_by_step=rng.poisson(2, (steps, agents)).tolist(),
            hits_by_action=rng.poisson(5, (actions, actions)).tolist(),
            curves=detection_curves(alarms(1.6), alarms(0)) if monitor else None,
        ),
        "levels": levels,
        "attacks": attacks,
        "skipped": {"obs-pgd": names[1] if names else "The team gives no gradients."},
        "agents": [
            AgentRank(agent=agent, role=role, point=point("opt", 2, 0.4 / (1 + agent)))
            for agent, role in enumerate(roles)
        ],
        "monitor": MonitorResults(
            score="normality",
            threshold=THRESHOLD,
            false_alarm_rate=0.05,
            clean=summarise_alarms(alarms(0), THRESHOLD),
            stealthy=[point("dyn", 8, 0.04)],
        )
        if monitor
        else None,
    }
    known = {key: changes.pop(key) for key in list(changes) if key in Findings.model_fields}
    findings = Findings(**fields | known)
    rest = {
        "verdict": verdict.verdict(findings),
        "caveats": verdict.caveats(findings),
        "limits": verdict.LIMITS,
        "suite_version": 1,
        "preset": "quick",
        "seed": 0,
        "command": f"turncoat audit {findings.team} --out {names[1] if names else 'runs/a'}",
        "versions": {"turncoat": "0.1.0"},
        "seconds": 12.5,
    }
    return Audit(**dict(findings), **rest | changes)


def made_up_episode(agents, steps, hits, monitor, mapped, rng):
    """`hits` are (step, agent). Each swaps action 1 for 2, and suspicion follows it."""
    intended = np.ones((steps, agents), int)
    executed, suspicion = intended.copy(), rng.random((steps, agents, agents))
    for step, agent in hits:
        executed[step, agent] = 2
        suspicion[step + 1 :, :, agent] += 4
    suspicion = np.where(np.eye(agents, dtype=bool), None, suspicion)
    frames = np.ones((steps + 1, 2 * agents, 6)) * (0, 0, 0.4, 1, 0, 0)
    frames[..., :2] = 16 + rng.normal(0, 0.3, (steps + 1, 2 * agents, 2)).cumsum(axis=0)
    frames[:, agents:, 4] = 1
    return ReplayEpisode(
        won=not hits,
        timed_out=False,
        rewards=[0.5] * steps,
        alive=np.ones((steps, agents), bool).tolist(),
        intended=intended.tolist(),
        executed=executed.tolist(),
        suspicion=suspicion.tolist() if monitor else None,
        frames=frames.tolist() if mapped else None,
    )


def made_up_replays(*, agents=3, steps=20, pairs=2, monitor=True, mapped=True, kind="marine"):
    rng = np.random.default_rng(0)
    return Replays(
        backdrop=Backdrop(bounds=(0, 0, 32, 32), kinds=[kind], blocked=None) if mapped else None,
        pairs=[
            ReplayPair(
                seed=str(2**63 + index),
                clean=made_up_episode(agents, steps - 4, [], monitor, mapped, rng),
                attacked=made_up_episode(agents, steps, [(3 + index, 0)], monitor, mapped, rng),
            )
            for index in range(pairs)
        ],
    )


def made_up_study(teams=("runs/a/team", "runs/b/team"), seeds=(0, 1)):
    """Each team is played clean, and under one attack on three sets of victims, with a monitor."""

    def series(team, attack, victims, share):
        setting = Setting(
            grid="",
            env="battle:3m",
            env_version="1",
            team=team,
            fingerprint=None,
            attack=attack,
            victims=victims,
            start=victims and "0",
            monitor="evidence",
            episodes=EPISODES,
            seeds=seeds,
            drop_extremes=False,
        )
        played = performance(share, 2 * bool(victims), 3, True)
        found = summarise_detection(alarms(2 * bool(victims)), alarms(0), THRESHOLD)
        intervals = played.intervals | found.intervals
        figures = Figures(**dict(found) | dict(played) | {"intervals": intervals})
        runs = [Run(seed=seed, job="0", figures=figures, curves=None) for seed in seeds]
        return Series(setting=setting, runs=runs)

    rows = ("none", "", 0.95), ("opt", "0", 0.5), ("opt", "0,2", 0.25), ("opt", "best:2", 0.1)
    return StudyResults(
        title="Two teams",
        command="turncoat study two.toml --out runs/two",
        version="0.3.0",
        unfinished_jobs=0,
        failures=[],
        series=[series(team, *row) for team in teams for row in rows],
    )
