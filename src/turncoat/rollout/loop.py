"""One step: the monitor predicts, the team decides, the attack interferes within its threat, the
monitor scores, the response overrides, and the environment steps."""

import math
from collections.abc import Collection
from copy import deepcopy
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np

from turncoat.core.arrays import Bools, Floats, Ints, Memory, Seeds, take_rows
from turncoat.core.attack import Attack, View
from turncoat.core.defence import DefenceState
from turncoat.core.env import Env
from turncoat.core.episodes import Detail, Episodes
from turncoat.core.monitor import NEVER, Monitor, Preview, Reading, rings
from turncoat.core.seeds import derive
from turncoat.core.spaces import Actions
from turncoat.core.team import Team
from turncoat.core.threat import Threat
from turncoat.rollout.enforce import enforce
from turncoat.rollout.recorder import Recorder
from turncoat.rollout.state import Decision, RolloutState, Setup, require_access
from turncoat.util.errors import InputError
from turncoat.util.progress import Heartbeat

# Enough agents for efficient matrix products, few enough to stay in the processor's cache.
AGENTS_PER_BATCH = 2048
STEP_BYTES = 2**27  # the most for a batch's arrays of one step


class OutgrownError(Exception):
    """The record of a batch passed `most_bytes` after this many steps."""

    def __init__(self, steps: int) -> None:
        self.steps = steps


def play(
    env: Env,
    team: Team,
    seeds: Annotated[Seeds, "episode"],
    *,
    attack: Attack | None = None,
    threat: Threat | None = None,
    monitor: Monitor | None = None,
    record: Collection[Detail] = (),
    most_bytes: float = math.inf,
) -> Episodes:
    """Play one episode per seed, all at once, each to its end."""
    threat = threat or Threat()
    threat.require_fit(env.spec)
    victims = threat.victims_in(env.spec)
    setup = Setup(
        env=env,
        team=team,
        attack=attack,
        threat=threat,
        victims=victims,
        monitor=team.defence.monitor if team.defence else monitor,
        records_alarm=monitor is not None,
        sees=tuple(attack.sees) if attack else (),
        shown=deepcopy((env.spec, threat)) if attack else (env.spec, threat),
    )
    require_access(setup.sees, threat, env, team, monitor)
    rows = len(seeds)
    no_action = env.spec.action_space.no_action(rows, env.spec.n_agents)
    if "state" not in record:
        env.spare_state()
    now, exposed = env.reset(derive(seeds, "env")), threat.exposed(seeds, len(victims))
    if threat.role is not None:
        exposed &= np.array(env.role_names)[env.roles()[:, victims]] == threat.role
    current = RolloutState(
        seeds=seeds,
        attack_seeds=derive(seeds, "attack"),
        attack_start=threat.starts(seeds),
        hits_left=threat.budgets(seeds),
        exposed=exposed,
        silent=np.zeros(no_action.shape[:2], bool),
        alarm_step=np.full(rows, NEVER),
        now=now,
        last_told=no_action,
        last_executed=no_action,
        team_memory=team.start(rows),
        attack_memory=attack.start(rows, len(victims)) if attack else None,
        monitor_memory=setup.monitor.start(rows) if setup.monitor else None,
        defence_state=team.defence.start(rows, env.spec.n_agents) if team.defence else None,
    )
    return _finish(setup, current, _decide(setup, current, 0), 0, record, most_bytes)


def batch_size(env: Env) -> int:
    """How many episodes to step at once, were they short."""
    spec = env.spec
    # A few copies of the observations, and of a monitor's numbers for each pair and action.
    numbers = 3 * spec.n_agents * spec.obs_size + spec.n_agents**2 * (6 * spec.n_actions + 10)
    efficient = max(32, AGENTS_PER_BATCH // spec.n_agents)
    return max(1, min(env.batch_limit, efficient, STEP_BYTES // (4 * numbers)))


def _finish(
    setup: Setup,
    current: RolloutState,
    decision: Decision,
    first_step: int,
    record: Collection[Detail] = (),
    most_bytes: float = math.inf,
) -> Episodes:
    recorder = Recorder(current, record, setup.env.spec.box)
    heartbeat, limit = Heartbeat(), setup.env.spec.max_steps
    if "frames" in record:
        recorder.add(frames=setup.env.frame())
    for step in range(first_step, limit):
        current = _advance(setup, current, decision, step, recorder)
        recorder.steps += 1
        if "frames" in record:
            recorder.add(frames=setup.env.frame())
        ended = current.now.terminated | current.now.truncated
        if ended.any():
            recorder.end(np.flatnonzero(ended), current)
            running = np.flatnonzero(~ended)
            if not running.size:
                return recorder.episodes()
            setup.env.keep(running)
            current = take_rows(current, running)
        if recorder.size > most_bytes:
            raise OutgrownError(recorder.steps)
        if heartbeat.is_due():
            heartbeat.show(f"At step {step:,} of at most {limit:,}.")
        if (
            setup.is_fork
            and decision.forecast
            and not setup.team.defence
            and current.is_past_hearing
        ):
            setup = replace(setup, is_unheard=True)  # the monitor is most of a step's cost
        decision = _decide(setup, current, step + 1)
    raise InputError(
        f"{setup.env.spec.name} ran past its limit of {limit} steps. "
        "It must truncate an episode there."
    )


def _decide(setup: Setup, current: RolloutState, step: int) -> Decision:
    forecast, monitor_memory = None, None
    if setup.monitor and not setup.is_unheard:
        seen = current.sight._replace(last_action=current.last_executed)
        forecast, monitor_memory = setup.monitor.predict(
            seen, setup.env.visible(), current.monitor_memory
        )
        if current.defence_state:
            forecast = forecast.excusing(current.defence_state.held)
    sight = current.sight._replace(native=setup.env.native_obs())
    scores, team_memory = setup.team.score(sight, current.team_memory)
    space = setup.env.spec.action_space
    intended = setup.team.act(scores, current.now.legal, current.seeds, step, space)
    return Decision(forecast, monitor_memory, scores, intended, team_memory)


def _advance(
    setup: Setup, current: RolloutState, decision: Decision, step: int, recorder: Recorder
) -> RolloutState:
    now, intended = current.now, decision.intended
    attacked, team_memory, attack_memory = intended, decision.team_memory, current.attack_memory
    hits_left, silent = current.hits_left, current.silent
    if setup.attack:
        if hits_left.any() or "notes" in recorder.details:
            view = _view(setup, current, decision, step)
            proposal, attack_memory = setup.attack.propose(view, attack_memory)
            attacked, team_memory, candidates = enforce(setup, current, decision, step, proposal)
            recorder.add(candidates=candidates)
            if "notes" in recorder.details and proposal.notes:
                recorder.note(proposal.notes)
        hits = setup.env.spec.action_space.differ(attacked, intended)
        hits_left = hits_left - hits.sum(axis=1)
        silent = silent if setup.attack.is_accident else silent | hits
        recorder.add(attacked=attacked, hits=hits, silent=silent)
    executed, reading, monitor_memory, defence_state = _judge(
        setup, current, decision, step, attacked, silent
    )

    if "observations" in recorder.details:
        recorder.add(obs=now.obs, legal=now.legal, visible=setup.env.visible())
    if "state" in recorder.details:
        recorder.add(state=now.state)
    if "scores" in recorder.details:
        recorder.add(scores=decision.scores)
    outcome = setup.env.step(executed)
    recorder.add(rewards=outcome.reward, alive=now.alive, intended=intended, executed=executed)

    alarm_step = current.alarm_step
    if setup.monitor and reading and setup.records_alarm:
        level = reading.heard(silent).level
        is_first = rings(level, setup.monitor.threshold) & (alarm_step == NEVER)
        alarm_step = np.where(is_first, recorder.steps, alarm_step)
        recorder.add(**reading._asdict(), alarm_level=level)
    return current._replace(
        now=outcome,
        hits_left=hits_left,
        silent=silent,
        alarm_step=alarm_step,
        last_told=executed if setup.threat.last_action == "executed" else intended,
        last_executed=executed,
        team_memory=team_memory,
        attack_memory=attack_memory,
        monitor_memory=monitor_memory,
        defence_state=defence_state,
    )


def _judge(
    setup: Setup,
    current: RolloutState,
    decision: Decision,
    step: int,
    commanded: Annotated[Actions, "row agent *dim"],
    silent: Annotated[Bools, "row agent"],
) -> tuple[Annotated[Actions, "row agent *dim"], Reading | None, Memory, DefenceState | None]:
    """As `Defence.act`, for a team that may have no response, or no monitor either."""
    forecast, memory, now = decision.forecast, decision.monitor_memory, current.now
    if not (setup.monitor and forecast):
        return commanded, None, memory, None
    if not (setup.team.defence and current.defence_state):
        return commanded, *setup.monitor.score(forecast, commanded, memory), None
    forecast = forecast._replace(silent=silent)
    return setup.team.defence.act(
        step, commanded, now.legal, now.alive, forecast, memory, current.defence_state
    )


def _view(setup: Setup, current: RolloutState, decision: Decision, step: int) -> View:
    """Show the attacker copies of its victims' arrays, and only those that it has declared."""
    victims, sees = setup.victims, setup.sees
    granted: dict[str, Any] = {}
    if setup.sees_intended:
        granted["intended"] = decision.intended.take(victims, axis=1)
    if "scores" in sees:
        granted["scores"] = decision.scores.take(victims, axis=1)
    if "gradients" in sees:
        granted["probe"] = lambda victim, rows, obs: setup.team.score_agent(
            int(victims[victim]),
            obs,
            *take_rows((current.sight, current.team_memory), _own(rows, current)),
        )
    if "monitor" in sees and setup.monitor:
        granted["alarm_threshold"] = setup.monitor.threshold
        granted["preview"] = _preview(setup, setup.monitor, current, decision)
    if "simulator" in sees:
        setup = replace(setup, records_alarm="monitor" in sees)
        if not (setup.records_alarm or setup.team.defence):
            setup = replace(setup, monitor=None)
            decision = decision._replace(forecast=None, monitor_memory=None)
        granted["simulate"] = partial(_simulate, setup, current, decision, step)
    spec, threat = setup.shown
    return View(
        spec=spec,
        threat=threat,
        step=step,
        victims=victims.copy(),
        seeds=current.attack_seeds.copy(),
        started=current.attack_start <= step,
        hits_left=current.hits_left.copy(),
        may_hit=setup.may_hit(current, step),
        obs=current.now.obs.take(victims, axis=1),
        legal=setup.legal_for_attack(current.now),
        alive=current.now.alive.take(victims, axis=1),
        last_action=current.last_executed.take(victims, axis=1),
        **granted,
    )


def _preview(setup: Setup, monitor: Monitor, current: RolloutState, decision: Decision) -> Preview:
    if decision.forecast is None:
        shape = (*current.silent.shape, len(setup.victims), setup.env.spec.n_actions)
        nothing = np.zeros(shape, np.float32)
        return Preview(nothing, nothing[:, 0] - np.inf)
    return monitor.preview(
        decision.forecast._replace(silent=current.silent),
        setup.victims,
        decision.monitor_memory,
        *_previewed_points(setup, current, decision),
    )


def _previewed_points(
    setup: Setup, current: RolloutState, decision: Decision
) -> tuple[Annotated[Floats, "row victim action dim"], ...]:
    """Where a box's candidates would land. To a blind attacker, the last action stands in."""
    if (box := setup.env.spec.box) is None:
        return ()
    known = decision.intended if setup.sees_intended else box.clip(current.last_executed)
    start, agents = known[:, setup.victims, None], setup.victims[:, None]
    aims = box.points(np.arange(setup.env.spec.n_actions), start, agents)
    return (box.project(aims, start, agents, setup.threat.strength),)


def _own(rows: Annotated[Ints, "copy"], current: RolloutState) -> Annotated[Ints, "copy"]:
    """An attack's choice of rows as an array of ours. A slice would share the episode's memory."""
    return np.arange(len(current.seeds))[rows].copy()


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
    rows, seeds, sees = _own(rows, current), derive(seeds, "fork"), tuple(attack.sees)
    monitor = setup.monitor if setup.records_alarm else None
    require_access(sees, setup.threat, setup.env, setup.team, monitor)
    env = setup.env.fork(rows, derive(seeds, "env"))
    copies = take_rows(current._replace(attack_memory=None, monitor_memory=None), rows)._replace(
        seeds=seeds,
        attack_seeds=derive(seeds, "attack"),
        attack_memory=memory,
        alarm_step=np.full(len(rows), NEVER),
    )
    forked = replace(setup, env=env, attack=attack, sees=sees, is_fork=True)
    return _finish(forked, copies, take_rows(decision, rows), step)
