import json
import re

import numpy as np
import pytest
import torch
from torch import nn

from support.checkpoints import (
    assert_gradients_follow_scores,
    assert_plays_like,
    harl_weights,
    linear,
    part,
    save_actors,
    spec_of,
)
from turncoat.envs.battle.maps import BUILT_IN_MAPS
from turncoat.nets.harl import ACTIVATIONS, HarlNet
from turncoat.nets.harl_teams import SmacColumns
from turncoat.nets.packing import pack
from turncoat.store.importers import import_team
from turncoat.util.errors import InputError


def load(path, env, layout="relu"):
    return import_team(path, spec_of(env), layout, "cpu", "own")[0]


def offered(path, env, layout=None):
    with pytest.raises(InputError, match="more than one way") as caught:
        load(path, env, layout)
    return re.findall(r"`layout=(\S+)`", str(caught.value))


def forward(weights, inputs, activation=torch.relu):
    def norm(name, x):
        return nn.functional.layer_norm(x, x.shape[1:], *part(weights, f"{name}.").values())

    x = norm("base.feature_norm", inputs) if "base.feature_norm.bias" in weights else inputs
    for block in range(0, len(part(weights, "base.mlp.")) // 4 * 3, 3):
        x = norm(f"base.mlp.fc.{block + 2}", activation(linear(weights, f"base.mlp.fc.{block}", x)))
    if recurrent := part(weights, "rnn.rnn."):
        gru = nn.GRU(x.shape[1], x.shape[1], len(recurrent) // 4)
        gru.load_state_dict(recurrent)
        x = norm("rnn.norm", gru(x)[0])
    return linear(weights, "act.action_out.linear", x)


@pytest.mark.parametrize(("gru_layers", "normalises"), [(0, True), (1, False), (2, True)])
def test_outputs_equal_a_plain_forward_pass(tmp_path, gru_layers, normalises):
    actors = [harl_weights(16, 5, (16, 12), gru_layers, normalises, seed) for seed in range(3)]
    team = load(save_actors(tmp_path, actors), "tag")
    assert (team.output, team.samples) == ("logits", False)
    assert_plays_like(team, "tag", lambda agent, obs, _: forward(actors[agent], obs))
    assert_gradients_follow_scores(team, "tag")


def test_unrolling_equals_a_plain_forward_pass_and_reaches_every_weight():
    weights = harl_weights(16, 5, gru_layers=2)
    net, inputs, packing = HarlNet.from_weights(weights), torch.randn(7, 16), pack(np.array([3, 4]))
    outputs, _ = net.unroll(inputs[packing.order], packing.batch_sizes)
    expected = torch.cat([forward(weights, inputs[:3]), forward(weights, inputs[3:])])
    torch.testing.assert_close(outputs, expected[packing.order], atol=1e-4, rtol=0)
    outputs.sum().backward()
    assert all(parameter.grad.any() for parameter in net.parameters())


def test_the_runs_config_names_the_activation(tmp_path):
    weights = harl_weights(16, 5)
    save_actors(tmp_path / "seed-00001" / "models", [weights] * 3)
    config = {"algo_args": {"model": {"activation_func": "tanh"}}}
    (tmp_path / "seed-00001" / "config.json").write_text(json.dumps(config))
    for layout, activation in [(None, torch.tanh), ("SELU", torch.selu)]:
        team = load(tmp_path, "tag", layout)
        assert_plays_like(team, "tag", lambda _, obs, __, f=activation: forward(weights, obs, f))


def test_without_a_config_the_activation_is_asked_for(tmp_path):
    answers = offered(save_actors(tmp_path, [harl_weights(16, 5)] * 3), "tag", "sample")
    teams = [load(tmp_path, "tag", answer) for answer in answers]
    assert [team.nets[0].activation for team in teams] == list(ACTIVATIONS)
    assert all(team.samples for team in teams)


def test_batpals_belief_is_asked_about_along_with_the_activation(tmp_path):
    save_actors(tmp_path, [harl_weights(30 + 3 + 3, 9)] * 3)
    assert offered(tmp_path, "battle:3m", "tanh") == ["zero-belief,tanh"]
    team = load(tmp_path, "battle:3m", offered(tmp_path, "battle:3m")[0])
    assert (team.nets[0].activation, team.layout.trailing_zeros, team.samples) == ("relu", 3, True)


def test_harls_smac_observation_holds_the_last_actions_of_allies_in_sight(tmp_path):
    # On 3s_vs_4z, both sides' slots are 6 wide, and there are 10 actions.
    weights = harl_weights(2 * 16 + 24 + 4 + 16 + 3, 10, gru_layers=1)

    def reference(agent, obs, last_actions):
        moves, enemies, *slots, own = obs.split([4, 24, 6, 6, 2], dim=1)
        others = [other for other in range(3) if other != agent]
        allies = [
            torch.cat([slot, slot[:, :1] * last_actions[:, other]], 1)
            for slot, other in zip(slots, others, strict=True)
        ]
        itself, ids = torch.eye(4)[[0] * len(obs)], torch.eye(3)[[agent] * len(obs)]
        inputs = [*allies, enemies, moves, itself, own, last_actions[:, agent], ids]
        return forward(weights, torch.cat(inputs, 1))

    team = load(save_actors(tmp_path, [weights] * 3), "battle:3s_vs_4z")
    assert_plays_like(team, "battle:3s_vs_4z", reference)
    assert_gradients_follow_scores(team, "battle:3s_vs_4z")


@pytest.mark.parametrize("way", ["greedy", "sample"])
def test_on_mpe_a_padded_action_counts_as_the_first(tmp_path, way):
    env = "pettingzoo:mpe2.simple_speaker_listener_v4?max_cycles=3"
    actors = [harl_weights(11, 5, seed=seed) for seed in range(2)]
    actors[0]["act.action_out.linear.bias"][3:] += 3  # the speaker has three actions

    def reference(agent, obs, _):
        logits = forward(actors[agent], obs)
        if agent == 0:
            merged = logits[:, [0, 3, 4]]
            logits[:, 0] = merged.max(1).values if way == "greedy" else merged.exp().sum(1).log()
        return logits

    team = load(save_actors(tmp_path, actors), env, f"relu,{way}")
    assert_plays_like(team, env, reference)
    assert_gradients_follow_scores(team, env)


def test_batpals_team_equals_a_plain_forward_pass(checkpoints):
    folder = checkpoints / "starcraft/2s3z/batpal-mappo"

    def reference(agent, obs, _):
        file = folder / f"actor_agent{agent}.pt"
        moves, enemies, allies, own = obs.split([4, 40, 32, 4], dim=1)
        id_and_belief = torch.eye(10)[[agent] * len(obs)]
        inputs = torch.cat([allies, enemies, moves, own, id_and_belief], 1)
        return forward(torch.load(file, weights_only=True, map_location="cpu"), inputs)

    assert_plays_like(load(folder, "battle:2s3z", "relu,zero-belief"), "battle:2s3z", reference)


def test_smacs_columns_are_found_on_every_map():
    for name in BUILT_IN_MAPS:
        spec = spec_of(f"battle:{name}")
        columns = SmacColumns.of(spec)
        # Only dx and dy, the third and fourth of a slot, can be negative.
        signed = np.flatnonzero(spec.obs_low[0] < 0)
        assert [slot[2] for slot in columns.allies] == signed[::2][1 - spec.n_agents :].tolist()
        assert len(columns.own) == len(columns.allies[0]) - 4
    assert SmacColumns.of(spec_of("tag")) is None
    assert SmacColumns.of(spec_of("battle:zerg_5_vs_5")) is None  # SMACv2 has other columns


GOOD = harl_weights(16, 5)


@pytest.mark.parametrize(
    ("actors", "message"),
    [
        ([GOOD] * 2, "for 2 agents, not 3"),
        ([harl_weights(27, 6)] * 5, "6 actions, not 5.*env=foraging"),
        ([harl_weights(19, 5)] * 3, "19 inputs, not 16"),
        ([GOOD, GOOD, harl_weights(17, 5)], "differ in size"),
        ([GOOD | {"act.action_out.log_std": torch.ones(5)}] * 3, "continuous"),
        ([{"pi.mlp.0.weight": torch.ones(5, 16)}] * 3, "continuous"),
        ([{"dueling_v.mlp.0.weight": torch.ones(5, 16)}] * 3, "not one of HARL's MLP actors"),
        ([GOOD | {"base.cnn.cnn.0.bias": torch.ones(5)}] * 3, "not one of HARL's MLP actors"),
    ],
)
def test_other_actors_are_refused(tmp_path, actors, message):
    with pytest.raises(InputError, match=message):
        load(save_actors(tmp_path, actors), "tag")


def test_a_missing_actor_is_named(tmp_path):
    (save_actors(tmp_path, [GOOD] * 4) / "actor_agent1.pt").unlink()
    with pytest.raises(InputError, match=r"actor_agent1\.pt is missing"):
        load(tmp_path, "tag")
