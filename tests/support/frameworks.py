"""Small checkpoints in other frameworks' formats, each with a forward pass in plain PyTorch.

A maker returns `reference(agent, obs)`, from one agent's whole episode to its outputs.
"""

import itertools
import json
import zipfile

import numpy as np
import safetensors.torch
import torch
from torch import nn

from support.checkpoints import env_of, saved
from turncoat.core.seeds import episode_seeds
from turncoat.rollout import play
from turncoat.store.importers import import_team
from turncoat.store.importers.fitting import own_obs_size

SPREAD, BOX = "spread?time_limit=4", "spread?continuous=true&time_limit=4"
UNEQUAL = "pettingzoo:mpe2.simple_speaker_listener_v4?max_cycles=4"
CLASS = "<class 'torch.nn.modules.{}'>"


def load(path, env, layout=None):
    return import_team(path, env_of(env).spec, layout, "cpu")[0]


@torch.no_grad()
def assert_acts_like(team, env, reference):
    env = env_of(env)
    played = play(env, team, episode_seeds(0, "test", 1), record=["observations", "scores"])
    for agent in range(env.spec.n_agents):
        steps = played.lengths[0]
        obs = torch.from_numpy(played.obs[0, :steps, agent, : own_obs_size(env.spec, agent)])
        expected = reference(agent, obs).numpy()
        found = played.scores[0, :steps, agent, : expected.shape[1]]
        np.testing.assert_allclose(found, expected, atol=1e-4)


def named(parts):
    """Random weights throughout, so that no norm or bias can be left out unnoticed."""
    weights = {}
    for prefix, module in parts.items():
        for name, tensor in module.state_dict().items():
            weights[f"{prefix}.{name}"] = tensor.add_(0.2 * torch.randn_like(tensor))
    return weights


def mlp(sizes, activation, norm=False, bare=True):
    layers = []
    for before, after in itertools.pairwise(sizes):
        layers += [nn.Linear(before, after), activation(), *[nn.LayerNorm(after)] * norm]
    return nn.Sequential(*(layers[: -1 - norm] if bare else layers))


def with_id(features, agent, agents=3):
    return torch.cat([features, torch.eye(agents)[agent].expand(len(features), -1)], dim=1)


def save_xuance(folder, weights, nested=False, **config):
    (folder / "best_model").mkdir(parents=True)
    content = {"policy": weights, "optimizer": {}} if nested else weights
    torch.save(content, folder / "best_model" / "best_model.pth")
    if config:
        (folder / "config.json").write_text(json.dumps(config))


def xuance_ddpg(folder, **config):
    actor = mlp([21, 8, 5], nn.LeakyReLU)
    weights = named(
        {"actor.agent_0.model": actor, "target_actor.agent_0.model": mlp([21, 5], nn.ReLU)}
    )
    settings = {"agent": "MATD3", "activation": "leaky_relu", "activation_action": "sigmoid"}
    settings |= {"env_name": "mpe", "env_id": "simple_spread_v3", "continuous_action": True}
    save_xuance(folder, weights, **settings | config)
    return lambda agent, obs: actor(with_id(obs, agent)).sigmoid()


def xuance_ppo(folder, algorithm="IPPO"):
    body, head = mlp([18, 8], nn.ReLU, True, False), mlp([11, 8, 5], nn.ReLU, True)
    weights = named({"actor_representation.agent_0.model": body, "actor.agent_0.mu": head})
    weights["actor.agent_0.logstd"] = torch.ones(5)
    save_xuance(folder, weights, True, agent=algorithm, activation="relu", activation_action="tanh")
    squash = torch.tanh if algorithm == "IPPO" else torch.clone
    return lambda agent, obs: squash(head(with_id(body(obs), agent)))


def xuance_recurrent(folder, cell=nn.GRU, head_name="model"):
    first, body, rnn = nn.LayerNorm(18), mlp([18, 8], nn.ReLU, True, False), cell(8, 6, 2)
    norm, head = nn.LayerNorm(6), mlp([9, 8, 5], nn.ReLU, True)
    parts = {"input_norm": first, "mlp": body, "rnn": rnn, "norm_rnn": norm}
    weights = named({f"actor_representation.agent_0.{name}": parts[name] for name in parts})
    weights |= named({f"actor.agent_0.{head_name}": head})
    save_xuance(folder, weights, agent="MAPPO", activation="relu", continuous_action=False)
    return lambda agent, obs: head(with_id(norm(rnn(body(first(obs)))[0]), agent))


def xuance_sac(folder):
    body, mean = mlp([21, 8], nn.ELU, True, False), nn.Linear(8, 5)
    parts = {"output": body, "out_mu": mean, "out_log_std": nn.Linear(8, 5)}
    weights = named({f"actor.agent_0.module.{name}": parts[name] for name in parts})
    save_xuance(folder, weights, agent="MASAC", activation="elu", activation_action="sigmoid")
    return lambda agent, obs: mean(body(with_id(obs, agent))).sigmoid()


def xuance_unshared(folder):
    """The file lists the agents in another order than the env does."""
    nets, parts = {}, {}
    for name, inputs, actions in [("listener_0", 11, 5), ("speaker_0", 3, 3)]:
        body, head = mlp([inputs, 8], nn.Tanh, bare=False), mlp([8, 8, actions], nn.Tanh)
        parts |= {f"representation.{name}.model": body, f"eval_Qhead.{name}.model": head}
        nets[name] = nn.Sequential(body, head)
    save_xuance(folder, named(parts), agent="QMIX", activation="tanh", use_parameter_sharing=False)
    return lambda agent, obs: nets[("speaker_0", "listener_0")[agent]](obs)


def flax_dense(**layers):
    named(layers)
    return {
        f"params,{name},{part}": tensor.detach().t().contiguous()
        for name, layer in layers.items()
        for part, tensor in (("kernel", layer.weight), ("bias", layer.bias))
    }


def flax_recurrent(inputs, heads):
    """Weights, and Flax's own formula for the GRU."""
    first, cell = nn.Linear(inputs, 6), {}
    weights = flax_dense(Dense_0=first, **{f"Dense_{n + 1}": head for n, head in enumerate(heads)})
    for gate in ("ir", "iz", "in", "hr", "hz", "hn"):
        cell[f"{gate},kernel"] = torch.randn(6, 6) / 2
        if gate not in ("hr", "hz"):
            cell[f"{gate},bias"] = torch.randn(6)

    def dense(gate, features):
        return features @ cell[f"{gate},kernel"] + cell.get(f"{gate},bias", 0)

    def states(obs):
        hidden = [torch.zeros(6)]
        for now in first(obs).relu():
            reset, update = (
                (dense(f"i{g}", now) + dense(f"h{g}", hidden[-1])).sigmoid() for g in "rz"
            )
            fresh = (dense("in", now) + reset * dense("hn", hidden[-1])).tanh()
            hidden.append((1 - update) * fresh + update * hidden[-1])
        return torch.stack(hidden[1:])

    return weights | {f"params,ScannedRNN_0,GRUCell_0,{n}": cell[n] for n in cell}, states


def save_flax(folder, weights, name="qmix"):
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.torch.save_file(weights, folder / f"{name}.safetensors")


def jaxmarl_unshared(folder):
    heads = [nn.Linear(6, 5) for _ in range(2)]
    each, states = zip(*(flax_recurrent(13, [head]) for head in heads), strict=True)
    save_flax(folder, {f"agent,{n}": torch.stack([own[n] for own in each]) for n in each[0]})

    def reference(agent, obs):
        padded = nn.functional.pad(obs, (0, 11 - obs.shape[1]))
        return heads[agent](states[agent](with_id(padded, agent, 2)))

    return reference


def jaxmarl_ippo(folder):
    heads = [nn.Linear(6, 6), nn.Linear(6, 5), nn.Linear(6, 6), nn.Linear(6, 1)]
    weights, states = flax_recurrent(18, heads)
    save_flax(folder, weights, "model")
    return lambda _, obs: heads[1](heads[0](states(obs)).relu())


def jaxmarl_feedforward(folder):
    net = mlp([21, 8, 8, 5], nn.ReLU)
    save_flax(folder, flax_dense(Dense_0=net[0], Dense_1=net[2], Dense_2=net[4]), "vdn_ff_vmap0")
    return lambda agent, obs: net(with_id(obs, agent))


def save_sb3(folder, weights, policy="common", space="box.Box", **data):
    folder.mkdir(parents=True, exist_ok=True)
    module = policy if "." in policy else f"stable_baselines3.{policy}.policies"
    usual = {
        "policy_class": {"__module__": module, ":serialized:": "never read"},
        "action_space": {
            ":type:": f"<class 'gymnasium.spaces.{space}'>",
            "low": "[0. 0. 0. 0. 0.]",
        },
    }
    with zipfile.ZipFile(folder / "model.zip", "w") as archive:
        archive.writestr("data", json.dumps(usual | data))
        archive.writestr("policy.pth", saved(weights))


def sb3_stacked(folder, repeats_first=False, **data):
    body, head = mlp([54, 8], nn.Tanh, bare=False), nn.Linear(8, 5)
    parts = {"mlp_extractor.policy_net": body, "action_net": head, "value_net": nn.Linear(8, 1)}
    save_sb3(folder, named(parts), **data)

    def reference(_, obs):
        frames = torch.cat([obs[:1] * repeats_first] * 2 + [obs])
        return head(body(torch.cat([frames[:-2], frames[1:-1], frames[2:]], dim=1)))

    return reference


def sb3_td3(folder):
    net = mlp([21, 8, 5], nn.GELU)
    options = {"activation_fn": CLASS.format("activation.GELU")}
    save_sb3(folder, named({"actor.mu": net}), "td3", policy_kwargs=options)
    return lambda agent, obs: (net(with_id(obs, agent)).tanh() + 1) / 2


def sb3_sac_with_sde(folder):
    body, mean = mlp([18, 8], nn.ReLU, bare=False), nn.Linear(8, 5)
    weights = named({"actor.latent_pi": body, "actor.mu.0": mean})
    save_sb3(folder, weights, "sac", policy_kwargs={"clip_mean": 0.3})
    return lambda _, obs: (mean(body(obs)).clamp(-0.3, 0.3).tanh() + 1) / 2


def sb3_recurrent(folder):
    lstm, head = nn.LSTM(18, 6), nn.Linear(6, 5)
    weights = named({"lstm_actor": lstm, "action_net": head, "lstm_critic": nn.LSTM(18, 2)})
    save_sb3(folder, weights, "sb3_contrib.common.recurrent.policies", "discrete.Discrete")
    return lambda _, obs: head(lstm(obs)[0])


def save_benchmarl(folder, groups, algorithm, network="actor", **changes):
    prefix = f"{network}_network_params"
    content = {"state": {"total_frames": 1}, "buffer_agents": None}
    for group, weights in groups.items():
        own = {f"{prefix}.module.0.{name}": tensor for name, tensor in weights.items()}
        content[f"loss_{group}"] = own | {f"{prefix}.__batch_size": torch.Size([])}
    for part in ("checkpoints", "run/texts"):
        (folder / part).mkdir(parents=True)
    torch.save(content, folder / "checkpoints" / "checkpoint_1200.pt")
    torch.save({"state": {}, "loss_agents": {}}, folder / "checkpoints" / "checkpoint_600.pt")
    layers = CLASS.format("linear.Linear"), CLASS.format("activation.Tanh")
    hparams = {
        "algorithm_name": algorithm,
        "algorithm_config": {},
        "model_name": "mlp",
        "model_config": "{{'layer_class': {}, 'activation_class': {}}}".format(*layers),
        "continuous_actions": network == "actor",
        "environment_name": "pettingzoo",
        "task_name": "simple_spread",
        "task_config": {"task": "simple_spread_v3", "max_cycles": 4, "N": 3},
    }
    text = "\n".join(f"{key}: {value}" for key, value in (hparams | changes).items())
    (folder / "run" / "texts" / "hparams0.txt").write_text(text)


def benchmarl_unshared(folder, **changes):
    nets = [mlp([18, 8, 10], nn.Tanh) for _ in range(3)]
    each = [named({"mlp.params": net}) for net in nets]
    stacked = {name: torch.stack([own[name] for own in each]) for name in each[0]}
    save_benchmarl(folder, {"agent": stacked}, "mappo", **changes)
    return lambda agent, obs: (nets[agent](obs)[:, :5].tanh() + 1) / 2


def benchmarl_ddpg(folder):
    net = mlp([18, 8, 5], nn.Tanh)
    save_benchmarl(folder, {"agent": named({"mlp.params": net})}, "maddpg")
    return lambda _, obs: ((net(obs) + 0.5).tanh() + 1) / 2


def benchmarl_groups(folder):
    groups, nets = {}, []
    for group, inputs, actions in [("listener", 11, 5), ("speaker", 3, 3)]:
        gru, head = nn.GRU(inputs, inputs + 1), mlp([inputs + 1, 8, actions], nn.Tanh)
        weights = named({"gru.params.grus.0": gru, "mlp.params": head})
        groups[group] = {name.removesuffix("_l0"): tensor for name, tensor in weights.items()}
        nets.insert(0, (gru, head))
    save_benchmarl(folder, groups, "qmix", "local_value", model_name="gru")
    return lambda agent, obs: nets[agent][1](nets[agent][0](obs)[0])


def on_policy(
    folder, name="actor.pt", activation=nn.Tanh, head="linear", sizes=(18, 5), template=True
):
    first, blocks = (
        nn.LayerNorm(sizes[0]),
        [mlp([n, 8], activation, True, False) for n in (sizes[0], 8)],
    )
    gru, norm, last = nn.GRU(8, 8), nn.LayerNorm(8), nn.Linear(8, sizes[1])
    parts = {"base.feature_norm": first, "base.mlp.fc1": blocks[0], "base.mlp.fc2.0": blocks[1]}
    weights = named(parts | {"rnn.rnn": gru, "rnn.norm": norm, f"act.action_out.{head}": last})
    if template:
        gain = nn.init.calculate_gain(activation.__name__.lower())
        weights["base.mlp.fc_h.0.weight"] = nn.init.orthogonal_(torch.empty(8, 8), gain)
    folder.mkdir(parents=True, exist_ok=True)
    torch.save(weights, folder / name)
    return lambda _, obs: last(norm(gru(blocks[1](blocks[0](first(obs))))[0]))


def on_policy_separated(folder):
    sizes = [(3, 3), (11, 5)]
    each = [on_policy(folder, f"actor_agent{n}.pt", nn.ReLU, sizes=sizes[n]) for n in range(2)]
    return lambda agent, obs: each[agent](agent, obs)


def pymarl2_layer_norm(folder):
    first, gru, norm, last = nn.Linear(21, 8), nn.GRU(8, 8), nn.LayerNorm(8), nn.Linear(8, 5)
    weights = named({"fc1": first, "rnn": gru, "layer_norm": norm, "fc2": last})
    torch.save({name.removesuffix("_l0"): weights[name] for name in weights}, folder / "agent.th")
    torch.save({}, folder / "opt.th")
    return lambda agent, obs: last(norm(gru(first(with_id(obs, agent)).relu())[0]))
