"""What the mixer, critic and optimiser files beside an `agent.th` say about it."""

import itertools
from dataclasses import dataclass, field
from pathlib import Path

import torch

from turncoat.core.env import EnvSpec
from turncoat.nets.mixers import QMixer
from turncoat.store.importers import locate
from turncoat.store.importers.layout_flags import LayoutFlags
from turncoat.store.weights import Weights, prefixed
from turncoat.util.torch_files import as_state_dict, read_torch_file

_IF_RIGHT = f"(if `env` is right, copy {locate.AGENT_FILE} to a folder of its own)"


@dataclass(frozen=True)
class Sidecars:
    names: frozenset[str] = frozenset()
    mixer: Weights = field(default_factory=dict)
    critic: Weights = field(default_factory=dict)

    @classmethod
    def beside(cls, file: Path) -> "Sidecars":
        """A file of another name, such as an attacker's, has nothing to do with its neighbours."""
        if file.name != locate.AGENT_FILE:
            return cls()
        wanted = (
            locate.MIXER_FILE,
            locate.CRITIC_FILE,
            locate.OPTIMISER_FILE,
            locate.ACTOR_OPTIMISER_FILE,
        )
        names = frozenset(name for name in wanted if file.with_name(name).is_file())
        mixer, critic = (
            _first_network(file.with_name(name)) if name in names else {} for name in wanted[:2]
        )
        return cls(names, mixer, critic)

    def reading(self, spec: EnvSpec) -> LayoutFlags:
        has_critic = bool(self.names & {locate.CRITIC_FILE, locate.ACTOR_OPTIMISER_FILE})
        if not has_critic:
            return {"output": "q"} if self.names else {}
        if locate.MIXER_FILE in self.names:  # a factored critic, as in FACMAC
            return {"output": "logits"}
        # EPyMARL's actors all sample in tests; PyMARL's COMA takes the likeliest action.
        beside_state = spec.obs_size + spec.n_agents * (2 * spec.n_actions + 1)
        if self._critic_inputs in (None, *(size + beside_state for size in _state_sizes(spec))):
            return {"output": "logits"}
        return {"output": "logits", "samples": True}

    def objection(self, spec: EnvSpec) -> str | None:
        if mixed := _matrix(self.mixer, "hyper_b_1.weight"):
            embed, state_size = mixed
            first = _matrix(self.mixer, "hyper_w_1.2.weight", "hyper_w_1.weight")
            if first and first[0] != embed * spec.n_agents:
                return f"its mixer is for {first[0] // embed} agents, not {spec.n_agents}"
            if state_size not in _state_sizes(spec):
                return f"its mixer takes a state of {state_size}, not {spec.state_size} {_IF_RIGHT}"
        if self._critic_inputs not in (None, *_critic_sizes(spec)):
            return (
                f"its critic takes {self._critic_inputs} inputs, which {spec.n_agents} agents and "
                f"a state of {spec.state_size} do not give {_IF_RIGHT}"
            )
        return None

    def monotonic_mixer(self, spec: EnvSpec) -> Weights:
        """`mixer.*` if it loads into our QMIX mixer, else nothing."""
        with torch.device("meta"):
            ours = QMixer(spec.n_agents, spec.state_size).state_dict()
        fits = _shapes(ours) == _shapes(self.mixer)
        return prefixed("mixer", self.mixer) if fits else {}

    @property
    def _critic_inputs(self) -> int | None:
        first = _matrix(self.critic, "fc1.weight", "critics.0.fc1.weight")
        return first[1] if first else None


def _first_network(file: Path) -> Weights:
    """EPyMARL saves unshared critics as a list, with a state dict for each agent."""
    content = read_torch_file(file)
    return as_state_dict(content[0] if isinstance(content, list) and content else content, file)


def _shapes(weights: Weights) -> dict[str, torch.Size]:
    return {name: tensor.shape for name, tensor in weights.items()}


def _matrix(weights: Weights, *names: str) -> torch.Size | None:
    """The shape of the first of these that is a matrix."""
    shapes = [weights[name].shape for name in names if name in weights]
    return next((shape for shape in shapes if len(shape) == 2), None)


def _state_sizes(spec: EnvSpec) -> set[int]:
    """Ours, EPyMARL's joined observations, and SMAC's without last actions, as policies use."""
    joint_actions = spec.n_agents * spec.n_actions
    return {spec.state_size, spec.n_agents * spec.obs_size, spec.state_size - joint_actions}


def _critic_sizes(spec: EnvSpec) -> set[int]:
    """Every input that the critics of PyMARL and EPyMARL can be set to take."""
    agents, actions = spec.n_agents, spec.n_actions
    action_counts = 0, 1, agents - 1, agents, agents + 1, 2 * agents - 1, 2 * agents
    parts = (
        {0, *_state_sizes(spec)},
        {0, spec.obs_size, agents * spec.obs_size},
        {count * actions for count in action_counts},
        {0, agents},
    )
    return {sum(choice) for choice in itertools.product(*parts)}
