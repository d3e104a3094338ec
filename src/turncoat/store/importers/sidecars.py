"""What the mixer, critic and optimiser files beside an `agent.th` say about it."""

import itertools
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import torch

from turncoat.core.env import EnvSpec
from turncoat.nets.mixers import QMixer
from turncoat.store.importers import locate
from turncoat.store.importers.layout_flags import LayoutFlags
from turncoat.store.importers.run_envs import map_of
from turncoat.store.weights import Weights, prefixed
from turncoat.util.errors import InputError
from turncoat.util.progress import tell
from turncoat.util.torch_files import as_state_dict, read_torch_file

_IF_RIGHT = f"(if `env` is right, copy {locate.AGENT_FILE} to a folder of its own)"
# pymarl2's mixer is PyMARL's under other names.
_PYMARL2_LAYERS = {
    "hyper_w1": "hyper_w_1",
    "hyper_b1.0": "hyper_b_1",
    "hyper_w2": "hyper_w_final",
    "hyper_b2": "V",
}


@dataclass(frozen=True)
class Sidecars:
    names: frozenset[str] = frozenset()
    mixer: Weights = field(default_factory=dict)
    critic: Weights = field(default_factory=dict)
    optimised: int | None = None  # how many tensors `opt.th` covers

    @classmethod
    def beside(cls, file: Path) -> "Sidecars":
        """A file of another name, such as an attacker's, has nothing to do with its neighbours."""
        if file.name != locate.AGENT_FILE:
            return cls()
        names = frozenset(name for name in locate.SIDECAR_FILES if file.with_name(name).is_file())
        mixer, critic = (
            _first_network(file.with_name(name)) if name in names else {}
            for name in (locate.MIXER_FILE, locate.CRITIC_FILE)
        )
        mixer = {_pymarl_name(name): tensor for name, tensor in mixer.items()}
        return cls(names, mixer, critic, _count_optimised(file.with_name(locate.OPTIMISER_FILE)))

    def flags(self, spec: EnvSpec, agent_tensors: int) -> LayoutFlags:
        if self.names <= {locate.MIXER_FILE, locate.OPTIMISER_FILE}:
            # A Q-learner optimises its agent and mixer together. pymarl2's RIIT and FACMAC save
            # the same two files for a policy, whose optimiser covers the agent alone.
            may_be_policy = self.mixer and self.optimised == agent_tensors
            return {"output": "q"} if self.names and not may_be_policy else {}
        if locate.MIXER_FILE in self.names:  # a factored critic, as in DOP
            return {"output": "logits"}
        # EPyMARL's actors all sample in tests; PyMARL's COMA takes the likeliest action.
        beside_state = spec.obs_size + spec.n_agents * (2 * spec.n_actions + 1)
        if self._critic_inputs in (None, *(size + beside_state for size in _state_sizes(spec))):
            return {"output": "logits"}
        return {"output": "logits", "samples": True}

    def mismatch(self, spec: EnvSpec) -> str | None:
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

    def qmix_weights(self, spec: EnvSpec, takes_abs: bool) -> Weights:
        """`mixer.*` for our QMIX mixer, if it can give the same values as the run's."""
        # SMAC's state ends with the last actions, which EPyMARL leaves out.
        last_actions = spec.n_agents * spec.n_actions if map_of(spec) else 0
        mixed = _matrix(self.mixer, "hyper_b_1.weight")
        if takes_abs and mixed and mixed[1] in (spec.state_size, spec.state_size - last_actions):
            with suppress(ValueError):
                return prefixed("mixer", _padded(self.mixer, spec))
        if self.mixer:
            tell(
                f"Note: {locate.MIXER_FILE} is left out, since turncoat's QMIX mixer cannot "
                "represent it. The team plays the same, and hardening starts a fresh mixer."
            )
        return {}

    @property
    def _critic_inputs(self) -> int | None:
        first = _matrix(self.critic, "fc1.weight", "critics.0.fc1.weight")
        return first[1] if first else None


def _padded(mixer: Weights, spec: EnvSpec) -> Weights:
    """Zeros fill a smaller mixer out to ours, and change none of its values."""
    embed, state_size = mixer["hyper_b_1.weight"].shape
    hyper, _ = _matrix(mixer, "hyper_w_1.0.weight") or (1, 1)
    with torch.device("meta"):
        theirs = QMixer(spec.n_agents, state_size, embed, hyper).state_dict()
        ours = QMixer(spec.n_agents, spec.state_size).state_dict()
    if _shapes(mixer) != _shapes(theirs):
        raise ValueError("it has other layers")
    padded = {name: torch.zeros(shape) for name, shape in _shapes(ours).items()}
    for name, source in mixer.items():
        target = padded[name]
        if name.startswith("hyper_w_1.2"):  # a block of rows for each agent
            source, target = (part.unflatten(0, (spec.n_agents, -1)) for part in (source, target))
        corner = target[tuple(map(slice, source.shape))]
        if corner.shape != source.shape:
            raise ValueError("it is larger")
        corner.copy_(source)
    return padded


def _pymarl_name(name: str) -> str:
    for theirs, ours in _PYMARL2_LAYERS.items():
        name = name.replace(f"{theirs}.", f"{ours}.")
    return name


def _count_optimised(file: Path) -> int | None:
    with suppress(InputError):  # the team plays without it
        match read_torch_file(file):
            case {"param_groups": [{"params": [*tensors]}]}:
                return len(tensors)
    return None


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
