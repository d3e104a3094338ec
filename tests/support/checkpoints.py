"""Checkpoints and reference forward passes for the import tests, from PyTorch's own layers."""

import functools
import io

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Sight
from turncoat.envs import make_env
from turncoat.nets.mixers import QMixer
from turncoat.rollout import play

env_of = functools.cache(make_env)


def spec_of(name):
    return env_of(name).spec


def save(folder, **files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        torch.save(content, folder / f"{name}.th")
    return folder


def saved(content, zipped=True):
    buffer = io.BytesIO()
    torch.save(content, buffer, _use_new_zipfile_serialization=zipped)
    return buffer.getvalue()


def prey_file_content():
    torch.manual_seed(0)
    linears = {"fc1": nn.Linear(14, 4), "fc2": nn.Linear(4, 4), "fc3": nn.Linear(4, 5)}
    policy = nn.ModuleDict({"in_fn": nn.BatchNorm1d(14)} | linears).state_dict()
    return {"agent_params": [{"policy": policy}]}


def pymarl_weights(inputs, actions, recurrent=True, networks=None, hidden=16):
    def agent():
        middle = (nn.GRUCell if recurrent else nn.Linear)(hidden, hidden)
        first, last = nn.Linear(inputs, hidden), nn.Linear(hidden, actions)
        return nn.ModuleDict({"fc1": first, "rnn": middle, "fc2": last})

    torch.manual_seed(0)
    if networks is None:
        return agent().state_dict()
    return nn.ModuleDict({"agents": nn.ModuleList(agent() for _ in range(networks))}).state_dict()


def mixer_weights(agents, state_size, embed=32):
    return QMixer(agents, state_size, embed).state_dict()


def harl_weights(inputs, actions, hidden=(16, 12), gru_layers=0, normalises=True, seed=0):
    blocks = []
    for before, after in zip((inputs, *hidden), hidden, strict=False):
        blocks += [nn.Linear(before, after), nn.Identity(), nn.LayerNorm(after)]
    layers = {
        "base.mlp.fc": nn.Sequential(*blocks),
        "act.action_out.linear": nn.Linear(after, actions),
    }
    if normalises:
        layers["base.feature_norm"] = nn.LayerNorm(inputs)
    if gru_layers:
        layers |= {"rnn.rnn": nn.GRU(after, after, gru_layers), "rnn.norm": nn.LayerNorm(after)}
    generator = torch.Generator().manual_seed(seed)
    return {
        f"{prefix}.{name}": 0.5 * torch.randn(tensor.shape, generator=generator)
        for prefix, layer in layers.items()
        for name, tensor in layer.state_dict().items()
    }


def save_actors(folder, actors):
    folder.mkdir(parents=True, exist_ok=True)
    for agent, weights in enumerate(actors):
        torch.save(weights, folder / f"actor_agent{agent}.pt")
    return folder


def part(weights, prefix):
    return {
        name[len(prefix) :]: value for name, value in weights.items() if name.startswith(prefix)
    }


def linear(weights, name, inputs):
    return functional.linear(inputs, weights[f"{name}.weight"], weights[f"{name}.bias"])


def pymarl_reference(weights, last_action, agent_id):
    """In float64, since a trained GRU can amplify float32's rounding a thousandfold."""
    weights = {name: tensor.double() for name, tensor in weights.items()}

    def scores(agent, obs, last_actions):
        mine = part(weights, f"agents.{agent}.") or weights
        ids = torch.eye(last_actions.shape[1])[agent].expand(len(obs), -1)
        inputs = torch.cat([obs] + [last_actions[:, agent]] * last_action + [ids] * agent_id, 1)
        features = linear(mine, "fc1", inputs.double()).relu()
        if "rnn.weight" in mine:
            return linear(mine, "fc2", linear(mine, "rnn", features).relu())
        gru = nn.GRU(features.shape[1], features.shape[1]).double()
        gru.load_state_dict({f"{name}_l0": value for name, value in part(mine, "rnn.").items()})
        return linear(mine, "fc2", gru(features)[0])

    return scores


@torch.no_grad()
def assert_plays_like(team, env_name, reference):
    """`reference(agent, obs, everyone's last actions one-hot)` scores one agent's episode."""
    env = env_of(env_name)
    played = play(env, team, episode_seeds(0, "test", 2), record=["observations", "scores"])
    for episode, length in enumerate(played.lengths):
        taken = torch.eye(env.spec.n_actions)[played.executed[episode, : length - 1].astype(int)]
        last_actions = functional.pad(taken, (0, 0, 0, 0, 1, 0))
        for agent in range(env.spec.n_agents):
            obs = torch.from_numpy(played.obs[episode, :length, agent])
            alive = played.alive[episode, :length, agent]
            expected = reference(agent, obs, last_actions).numpy()[alive]
            found = played.scores[episode, :length, agent][alive]
            np.testing.assert_allclose(found, expected, atol=1e-4 * np.abs(expected).max())


def assert_gradients_follow_scores(team, env_name):
    env = env_of(env_name)
    now = env.reset(episode_seeds(0, "test", 4))
    sight = Sight(now.obs, now.legal, now.alive, now.legal.argmax(axis=-1))
    memory = team.score(sight, team.start(4))[1]
    obs = torch.tensor(now.obs[:, 1], requires_grad=True)
    scores = team.score_agent(1, obs, sight, memory)
    np.testing.assert_allclose(scores.detach(), team.score(sight, memory)[0][:, 1], atol=1e-4)
    assert torch.autograd.grad(scores[:, 1].sum(), obs)[0].abs().sum() > 0
