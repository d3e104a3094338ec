"""One step: the monitor predicts, the team decides, the attack interferes within its threat, the
environment steps, and the monitor scores."""

from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Ints, Memory, Seeds, take_rows
from turncoat.core.attack import Attack, View
from turncoat.core.env import Env
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.monitor import Monitor
from turncoat.core.seeds import derive
from turncoat.core.team import Team
from turncoat.core.threat import Threat
from turncoat.rollout.enforce import enforce
from turncoat.rollout.recorder import Recorder
from turncoat.rollout.state import Decision, RolloutState, Setup, require_access
from turncoat.util.errors import InputError

# Enough agents for efficient matrix products, few enough to stay in the processor's cache.
AGENTS_PER_BATCH = 2048


def play(
    env: Env,
    team: Team,
    seeds: Annotated[Seeds, "episode"],
    *,
    attack: Attack | None = None,
    threat: Threat | None = None,
    monitor: Monitor | None = None,
    record: Collection[Detail] = (),
) -> Episodes:
    """Play one episode per seed, all at once, each to its end."""
    threat = threat or Threat()
    victims = threat.victims_in(env.spec)
    setup = Setup(
        env=env, team=team, attack=attack, threat=threat, victims=victims, monitor=monitor
    )
    require_access(attack.sees if attack else (), threat, env, team, monitor)
    rows = len(seeds)
    no_action = np.full((rows, env.spec.n_agents), -1)
    if "state" not in record:
        env.spare_state()
    current = RolloutState(
        seeds=seeds,
        attack_seeds=derive(seeds, "attack"),
        attack_start=threat.starts(seeds),
        hits_left=threat.budgets(seeds),
        exposed=threat.exposed(seeds, len(victims)),
        now=env.reset(derive(seeds, "env")),
        last_told=no_action,
        last_executed=no_action,
        team_memory=team.start(rows),
        attack_memory=attack.start(rows, len(victims)) if attack else None,
        monitor_memory=monitor.start(rows) if monitor else None,
    )
    return _finish(setup, current, _decide(setup, current, 0), 0, record)


def batch_size(env: Env) -> int:
    return min(env.batch_limit, max(32, AGENTS_PER_BATCH // env.spec.n_agents))


def play_batches(
    env: Env, team: Team, seeds: Annotated[Seeds, "episode"], **options: Any
) -> Iterator[Episodes]:
    """`play` a batch at a time, so that memory does not grow with the number of episodes."""
    size = batch_size(env)
    for first in range(0, len(seeds), size):
        yield play(env, team, seeds[first : first + size], **options)


def _finish(
    setup: Setup,
    current: RolloutState,
    decision: Decision,
    first_step: int,
    record: Collection[Detail],
) -> Episodes:
    recorder = Recorder(current.seeds, current.attack_start, record)
    if "frames" in record:
        recorder.add(frames=setup.env.frame())
    for step in range(first_step, setup.env.spec.max_steps):
        current = _advance(setup, current, decision, step, recorder)
        ended = current.now.terminated | current.now.truncated
        if ended.any():
            recorder.end(np.flatnonzero(ended), current.now)
            running = np.flatnonzero(~ended)
            if not running.size:
                return recorder.episodes()
            setup.env.keep(running)
            current = take_rows(current, running)
        decision = _decide(setup, current, step + 1)
    raise InputError(
        f"{setup.env.spec.name} ran past its limit of {setup.env.spec.max_steps} steps. "
        "It must truncate an episode there."
    )


def _decide(setup: Setup, current: RolloutState, step: int) -> Decision:
    forecast, monitor_memory = None, None
    if setup.monitor:
        seen = current.sight._replace(last_action=current.last_executed)
        forecast, monitor_memory = setup.monitor.predict(
            seen, setup.env.visible(), current.monitor_memory
        )
    scores, team_memory = setup.team.score(current.sight, current.team_memory)
    intended = setup.team.choose(scores, current.now.legal, current.seeds, step)
    return Decision(forecast, monitor_memory, scores, intended, team_memory)


def _advance(
    setup: Setup, current: RolloutState, decision: Decision, step: int, recorder: Recorder
) -> RolloutState:
    now, intended = current.now, decision.intended
    executed, team_memory, attack_memory = intended, decision.team_memory, current.attack_memory
    hits_left, told = current.hits_left, intended
    if setup.attack and (hits_left.any() or "notes" in recorder.details):
        view = _view(setup, setup.attack, current, decision, step)
        proposal, attack_memory = setup.attack.propose(view, attack_memory)
        executed, team_memory = enforce(setup, current, decision, view, proposal)
        hits_left = hits_left - (executed != intended).sum(axis=1)
        told = executed if setup.threat.last_action == "executed" else intended
        if "notes" in recorder.details and proposal.notes:
            recorder.note(proposal.notes)

    if "observations" in recorder.details:
        recorder.add(obs=now.obs, legal=now.legal, visible=setup.env.visible())
    if "state" in recorder.details:
        recorder.add(state=now.state)
    if "scores" in recorder.details:
        recorder.add(scores=decision.scores)
    outcome = setup.env.step(executed)
    recorder.add(rewards=outcome.reward, alive=now.alive, intended=intended, executed=executed)
    if "frames" in recorder.details:
        recorder.add(frames=setup.env.frame())

    monitor_memory = decision.monitor_memory
    if setup.monitor and decision.forecast:
        reading, monitor_memory = setup.monitor.score(decision.forecast, executed, monitor_memory)
        recorder.add(step_scores=reading.step_scores, suspicion=reading.suspicion)
    return current._replace(
        now=outcome,
        hits_left=hits_left,
        last_told=told,
        last_executed=executed,
        team_memory=team_memory,
        attack_memory=attack_memory,
        monitor_memory=monitor_memory,
    )


def _view(
    setup: Setup, attack: Attack, current: RolloutState, decision: Decision, step: int
) -> View:
    """Show the attacker its victims, and only what it has declared that it sees."""
    victims = slice(None) if setup.threat.victims is None else setup.victims
    granted: dict[str, Any] = {}
    if "intended" in attack.sees or "scores" in attack.sees:
        granted["intended"] = decision.intended[:, victims]
    if "scores" in attack.sees:
        granted["scores"] = decision.scores[:, victims]
    if "gradients" in attack.sees:
        granted["probe"] = lambda victim, rows, obs: setup.team.score_agent(
            int(setup.victims[victim]), obs, *take_rows((current.sight, current.team_memory), rows)
        )
    if "monitor" in attack.sees and setup.monitor and decision.forecast:
        granted["alarm_threshold"] = setup.monitor.threshold
        granted["preview"] = setup.monitor.preview(
            decision.forecast, setup.victims, decision.monitor_memory
        )
    if "simulator" in attack.sees:
        if "monitor" not in attack.sees:
            setup = replace(setup, monitor=None)
            decision = decision._replace(forecast=None, monitor_memory=None)
        granted["simulate"] = partial(_simulate, setup, current, decision, step)
    started = current.attack_start <= step
    alive = current.now.alive[:, victims]
    return View(
        spec=setup.env.spec,
        threat=setup.threat,
        step=step,
        victims=setup.victims,
        seeds=current.attack_seeds,
        started=started,
        hits_left=current.hits_left,
        may_hit=alive & current.exposed & (started & (current.hits_left > 0))[:, None],
        obs=current.now.obs[:, victims],
        legal=current.now.legal[:, victims],
        alive=alive,
        last_action=current.last_executed[:, victims],
        **granted,
    )


def _simulate(
    setup: Setup,
    current: RolloutState,
    decision: Decision,
    step: int,
    rows: Annotated[Ints, "copy"],
    seeds: Annotated[Seeds, "copy"],
    attack: Attack,
    memory: Memory,
) -> Episodes:
    # The roles differ from the real episode's, so no choice of seeds replays its future.
    seeds = derive(seeds, "fork")
    forked = replace(setup, env=setup.env.fork(rows, derive(seeds, "env")), attack=attack)
    require_access(attack.sees, setup.threat, setup.env, setup.team, setup.monitor)
    copies = take_rows(current._replace(attack_memory=None, monitor_memory=None), rows)._replace(
        seeds=seeds, attack_seeds=derive(seeds, "attack"), attack_memory=memory
    )
    return _finish(forked, copies, take_rows(decision, rows), step, ())
