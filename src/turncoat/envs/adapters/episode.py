"""One episode of a foreign env. Everything that it returns is checked before it is believed."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any

import numpy as np
from numpy.typing import NDArray

from turncoat.core.arrays import Bools, Floats
from turncoat.core.native import NativeActions, NativeBox, copy_of
from turncoat.envs.adapters.game import SEED_RANGE, Agent, Game, Turn
from turncoat.envs.adapters.guard import seed_globals
from turncoat.envs.adapters.layout import Layout
from turncoat.envs.adapters.masks import legal_actions
from turncoat.envs.adapters.snapshot import Snapshot
from turncoat.util.errors import InputError

OtherPolicy = Callable[[Any, Any], Any]  # (agent's name, its observation) -> its action
# A Step without the row axis. Then comes each agent's observation as the env gave it.
Row = tuple[Floats, Floats, Bools, Bools, float, bool, bool, bool, NDArray[np.object_]]


class Episode:
    def __init__(self, layout: Layout, seed: int, needs_state: bool) -> None:
        self.layout = layout
        self._needs_state = needs_state
        self.env_seed = seed % SEED_RANGE
        self.steps = 0
        self.is_over = False
        self._rng = np.random.default_rng([seed, 1])  # apart from any stream the env derives

    def reset(self, build: Callable[[int], Game], others: Callable[[], Any] | None) -> Row:
        seed_globals(int(self._rng.integers(SEED_RANGE)))
        self.game = build(self.env_seed)
        self._policy: OtherPolicy | None = others() if others else None
        seed_globals(int(self._rng.integers(SEED_RANGE)))  # the same whether built or reused
        turn = self.game.reset(self.env_seed)
        if not turn.playing:
            raise InputError("Nobody is playing. Its reset must fill `agents`.")
        return self._digest(turn)

    def step(self, actions: Sequence[Any]) -> Row:
        seed_globals(int(self._rng.integers(SEED_RANGE)))
        acting = set(self._turn.playing).difference(self._turn.finished)
        joint = {
            agent.name: agent.native.actions.action(action)
            for agent, action in zip(self.layout.team, actions, strict=True)
            if agent.name in acting
        }
        # One draw each, present or not, so that an attack leaves the others' luck as it was.
        for agent in self.layout.others:
            draw = self._rng.random()
            if agent.name in acting:
                joint[agent.name] = self._play_other(agent, draw)
        self.steps += 1
        return self._digest(self.game.step(joint))

    def snapshot(self) -> Snapshot:
        return Snapshot(self, self.env_seed, shared=[self.layout])

    def _play_other(self, agent: Agent, draw: float) -> Any:
        if self._policy is not None:
            return self._policy(agent.name, self._turn.obs[agent.name])
        actions = agent.native.actions
        if isinstance(actions, NativeBox):
            low, high = np.array(actions.low), np.array(actions.high)
            if not np.isfinite([low, high]).all():
                raise InputError(
                    f"{agent.name} acts in a Box without bounds: give others= a policy."
                )
            return actions.action(np.random.default_rng(int(draw * 2**53)).uniform(low, high))
        legal = np.flatnonzero(self._mask(agent.name, actions))
        return actions.action(legal[int(draw * len(legal))])

    def _digest(self, turn: Turn) -> Row:
        self._turn, layout, spec = turn, self.layout, self.layout.spec
        terminated, truncated, won = self._ending()
        self.is_over = terminated or truncated
        obs = np.zeros((spec.n_agents, spec.obs_size), np.float32)
        legal = np.full((spec.n_agents, spec.n_actions), spec.box is not None)
        alive = np.zeros(spec.n_agents, bool)
        given = np.empty(spec.n_agents, object)
        for index, agent in enumerate(layout.team):
            present = agent.name in turn.playing and (truncated or agent.name not in turn.finished)
            if present and (agent.name in turn.obs or not self.is_over):
                alive[index] = True
                obs[index, : len(agent.low)] = self._observation(agent)
                given[index] = copy_of(turn.obs[agent.name])
                if isinstance(actions := agent.native.actions, NativeActions):
                    is_masked = turn.masks.get(agent.name) is not None
                    own = self._mask(agent.name, actions) if is_masked else True
                    legal[index, : actions.count] = own
            else:
                legal[index, 0] = True
        if not np.isfinite(obs).all():  # once for the team, since each NumPy call counts here
            culprit = layout.team[np.isfinite(obs).all(axis=1).argmin()]
            raise _not_finite(f"The observation of {culprit.name}")
        state = obs.ravel()
        if layout.has_own_state and self._needs_state:
            state = self._state(has_lost_agents=bool(turn.finished))
        elif layout.has_own_state:
            state = np.zeros(spec.state_size, np.float32)
        return obs, state, legal, alive, self._reward(), terminated, truncated, won, given

    def _state(self, has_lost_agents: bool) -> Annotated[Floats, "state"]:
        size = self.layout.spec.state_size
        try:
            given = self.game.state()
        except (AttributeError, LookupError):
            if not has_lost_agents:
                raise
            given = np.zeros(size)  # Multiwalker's asks a walker that it has already removed
        state = _vector("The state", given, size)
        if not np.isfinite(state).all():
            raise _not_finite("The state")
        return state

    def _observation(self, agent: Agent) -> Annotated[Floats, "obs"]:
        if agent.name not in self._turn.obs:
            raise InputError(f"{agent.name} is playing but got no observation. Give it one.")
        vector = agent.flatten(self._turn.obs[agent.name])
        return _vector(f"The observation of {agent.name}", vector, len(agent.low))

    def _mask(self, name: Any, actions: NativeActions) -> Annotated[Bools, "action"]:
        mask = self._turn.masks.get(name)
        if mask is None:
            return np.ones(actions.count, bool)
        legal = legal_actions(mask, name, actions, self.layout.settings.joint_mask)
        if not legal.any():
            if not self.is_over:
                raise InputError(f"The action mask of {name} allows nothing. Allow a no-op.")
            legal[0] = True
        return legal

    def _reward(self) -> float:
        reward, team = self._turn.rewards, self.layout.team
        if isinstance(reward, Mapping):
            if reward and reward.keys().isdisjoint(
                agent.name for agent in team + self.layout.others
            ):
                raise InputError(
                    f"Its rewards are for {', '.join(map(repr, reward))}, which are not its "
                    "agents. Key them by the names in `possible_agents`."
                )
            parts = [_number(reward.get(agent.name, 0)) for agent in team]
            reward = sum(parts) / (len(team) if self.layout.settings.reward == "mean" else 1)
        return _number(reward)

    def _ending(self) -> tuple[bool, bool, bool]:
        """Terminated, truncated and won."""
        turn, layout = self._turn, self.layout
        if turn.over or all(agent.name in turn.finished for agent in layout.team):
            won = self._won()
            truncated = turn.timed_out and not won
            truncated &= any(agent.name in turn.playing for agent in layout.team)
            return not truncated, truncated, won
        if self.steps < layout.spec.max_steps:
            return False, False, False
        if layout.settings.time_limit is None:
            raise InputError(
                f"It states a limit of {self.steps} steps but is still running. Give the true one "
                "with the option time_limit."
            )
        return False, True, False

    def _won(self) -> bool:
        key = self.layout.win_key
        if key is None:
            return False
        infos = [self._turn.infos.get(agent.name) or {} for agent in self.layout.team]
        verdicts = [info[key] for info in infos if key in info]
        if not verdicts:
            raise InputError(
                f"The last step's info has no {key!r}, so a defeat cannot be told from a fault. "
                "Set it on every ending, or name another entry with the option win (or win=none)."
            )
        return any(verdicts)


def _number(reward: Any) -> float:
    """In float64, since small integer types overflow and float32 drops the 1 in 1e8 + 1."""
    if not isinstance(reward, float):
        reward = _vector("The reward", reward, 1, np.float64)[0]
    if not math.isfinite(reward):
        raise _not_finite("The reward")
    return float(reward)


def _vector(
    what: str, values: Any, size: int, dtype: type = np.float32
) -> Annotated[Floats, "size"]:
    vector: Floats = np.array(values, dtype).ravel()
    if len(vector) != size:
        raise InputError(
            f"{what} has {len(vector)} numbers, where {size} were declared. Pad it to a fixed "
            "size, and declare that."
        )
    return vector


def _not_finite(what: str) -> InputError:
    return InputError(f"{what} holds NaN or infinity. Make the env give finite numbers.")
