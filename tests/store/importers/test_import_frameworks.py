"""The frameworks whose teams are described over `LayeredNet`."""

import io
import json
import pickle
import random
import re
import zipfile
from functools import partial

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import turncoat
from support import TOYS
from support import frameworks as made
from support.checkpoints import assert_gradients_follow_scores, env_of, harl_weights, save_actors
from support.frameworks import BOX, SPREAD, UNEQUAL, assert_acts_like, load
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import Sight
from turncoat.rollout import play
from turncoat.store.identity import identify, why_unknown
from turncoat.store.importers import env_of_run, shape_mismatch
from turncoat.util.errors import InputError

VARIANTS = {
    "xuance-ddpg": (made.xuance_ddpg, BOX, "actions"),
    "xuance-ippo": (made.xuance_ppo, BOX, "actions"),
    "xuance-mappo": (partial(made.xuance_ppo, algorithm="MAPPO"), BOX, "actions"),
    "xuance-gru": (made.xuance_recurrent, SPREAD, "logits"),
    "xuance-lstm": (partial(made.xuance_recurrent, cell=nn.LSTM), SPREAD, "logits"),
    "xuance-sac": (made.xuance_sac, BOX, "actions"),
    "xuance-unshared": (made.xuance_unshared, UNEQUAL, "q"),
    "jaxmarl-unshared": (made.jaxmarl_unshared, UNEQUAL, "q"),
    "jaxmarl-ippo": (made.jaxmarl_ippo, SPREAD, "logits"),
    "jaxmarl-feedforward": (made.jaxmarl_feedforward, SPREAD, "q"),
    "sb3-stacked": (made.sb3_stacked, BOX, "actions"),
    "sb3-td3": (made.sb3_td3, BOX, "actions"),
    "sb3-sac": (made.sb3_sac_with_sde, BOX, "actions"),
    "sb3-recurrent": (made.sb3_recurrent, SPREAD, "logits"),
    "benchmarl-unshared": (made.benchmarl_unshared, BOX, "actions"),
    "benchmarl-ddpg": (made.benchmarl_ddpg, BOX, "actions"),
    "benchmarl-groups": (made.benchmarl_groups, UNEQUAL, "q"),
    "on-policy": (made.on_policy, SPREAD, "logits"),
    "on-policy-gaussian": (partial(made.on_policy, head="fc_mean"), BOX, "actions"),
    "on-policy-separated": (made.on_policy_separated, UNEQUAL, "logits"),
    "pymarl2-layer-norm": (made.pymarl2_layer_norm, SPREAD, "q"),
}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_variant_acts_as_its_framework_does(tmp_path, variant):
    make, env, output = VARIANTS[variant]
    reference = make(tmp_path)
    team = load(tmp_path, env)
    assert (team.output, team.samples) == (output, variant == "jaxmarl-ippo")
    assert_acts_like(team, env, reference)
    assert identify(team) == identify(load(tmp_path, env)) and not why_unknown(identify(team))

    game = env_of(env)
    now = game.reset(episode_seeds(0, "test", 4))
    sight = Sight(now.obs, now.legal, now.alive, game.spec.action_space.no_action(*now.alive.shape))
    memory = team.score(sight, team.start(4))[1]
    obs = torch.tensor(now.obs[:, 1], requires_grad=True)
    scores = team.score_agent(1, obs, sight, memory)
    np.testing.assert_allclose(scores.detach(), team.score(sight, memory)[0][:, 1], atol=1e-5)
    assert torch.autograd.grad(scores.sum(), obs)[0].any()


@pytest.mark.parametrize(
    ("folder", "env", "episodes", "expected", "error"),
    [
        ("xuance/matd3-seed1", None, 2000, -22.9, 0.7),
        ("xuance/mappo-seed1", None, 2000, -31.9, 0.8),
        ("xuance/vdn-seed1", None, 2000, -44.8, 0.9),
        ("jaxmarl/MPE_simple_spread_v3", None, 4000, -38.6, 0.9),
        ("jaxmarl/MPE_simple_speaker_listener_v4", None, 150, -18.7, 1.2),
        ("benchmarl", None, 200, 119.0, 1.5),
        pytest.param(
            "sb3", "pettingzoo:pettingzoo.sisl.multiwalker_v10", 100, 212, 5, marks=pytest.mark.slow
        ),
    ],
)
def test_real_teams_reach_their_returns(checkpoints, folder, env, episodes, expected, error):
    result = turncoat.evaluate(checkpoints / folder, env=env, episodes=episodes, workers=1)
    assert result.return_mean == pytest.approx(expected, abs=3 * error)


def test_a_continuous_episode_is_the_same_in_any_batch(tmp_path):
    made.xuance_ppo(tmp_path)
    team, seeds = load(tmp_path, BOX), episode_seeds(0, "test", 50)
    together = play(env_of(BOX), team, seeds).executed
    for row in (0, 17, 49):
        assert np.array_equal(play(env_of(BOX), team, seeds[[row]]).executed[0], together[row])


def test_the_identity_follows_weights_and_layers(tmp_path):
    made.xuance_ddpg(tmp_path / "a")
    made.xuance_ddpg(tmp_path / "b")
    readings = [("a", None), ("b", None), ("a", "relu"), ("a", "squash-tanh")]
    assert len({identify(load(tmp_path / run, BOX, layout)) for run, layout in readings}) == 4


def test_a_network_knows_its_weights_names(tmp_path):
    made.xuance_ddpg(tmp_path)
    [net] = load(tmp_path, BOX).nets
    saved = torch.load(tmp_path / "best_model" / "best_model.pth")
    names = net.saved_names()
    assert len(names) == 4
    assert all(torch.equal(p.float(), saved[names[name]]) for name, p in net.named_parameters())


def answers_to(path, env):
    with pytest.raises(InputError, match="more than one way") as caught:
        load(path, env)
    return re.findall(r"`layout=([^`]*)`", str(caught.value))


def test_xuance_without_a_config_asks(tmp_path):
    reference = made.xuance_ddpg(tmp_path)
    (tmp_path / "config.json").unlink()
    assert env_of_run(tmp_path) is None
    answers = answers_to(tmp_path, BOX)
    assert len({identify(load(tmp_path, BOX, answer)) for answer in answers}) == len(answers)
    assert "leaky-relu,squash-sigmoid" in answers
    assert_acts_like(load(tmp_path, BOX, "leaky-relu,squash-sigmoid"), BOX, reference)


def test_a_later_xuance_may_squash_mappo(tmp_path):
    made.xuance_ppo(tmp_path, "MAPPO")
    (tmp_path / "meta_data.json").write_text(json.dumps({"xuance_version": "1.10.0"}))
    assert "no-squash" in answers_to(tmp_path, BOX)


def test_on_policys_activation_is_never_guessed(tmp_path):
    reference = made.on_policy(tmp_path, template=False)
    assert answers_to(tmp_path, SPREAD) == ["relu", "tanh"]
    (tmp_path / "config.yaml").write_text("use_ReLU:\n  value: false\n")
    assert_acts_like(load(tmp_path, SPREAD), SPREAD, reference)


def test_on_policy_sees_smac_as_harl_does(tmp_path):
    weights = harl_weights(64, 9, hidden=(8,))
    save_actors(tmp_path / "harl", [weights] * 3)
    torch.save(
        {n.replace("mlp.fc.", "mlp.fc1."): weights[n] for n in weights}, tmp_path / "actor.pt"
    )
    teams = [load(tmp_path / name, "battle:3m", "relu") for name in ("harl", "actor.pt")]
    seeds = episode_seeds(0, "test", 2)
    harls, ours = (play(env_of("battle:3m"), team, seeds, record=["scores"]) for team in teams)
    np.testing.assert_allclose(ours.scores, harls.scores, atol=1e-4)
    assert_gradients_follow_scores(teams[1], "battle:3m")


def test_the_other_frame_stack_is_a_flag(tmp_path, capsys):
    reference = made.sb3_stacked(tmp_path, repeats_first=True)
    load(tmp_path, BOX)
    assert "zeros before the first" in capsys.readouterr().err
    assert_acts_like(load(tmp_path, BOX, "repeat-first-frame"), BOX, reference)


def test_each_part_of_a_vector_action_takes_its_best(tmp_path):
    env = f"{TOYS}:Dials?time_limit=3"
    native = env_of(env).spec.native[0]
    head = nn.Linear(env_of(env).spec.obs_size, sum(native.actions.sizes))
    made.save_sb3(tmp_path, made.named({"action_net": head}), space="multi_discrete.MultiDiscrete")
    played = play(
        env_of(env), load(tmp_path, env), episode_seeds(0, "t", 1), record=["observations"]
    )
    parts = head(torch.from_numpy(played.obs[0, 0, 0])).split(native.actions.sizes)
    assert native.actions.choices[played.executed[0, 0, 0]].tolist() == [p.argmax() for p in parts]


def with_extra_flax(folder):
    weights, _ = made.flax_recurrent(21, [nn.Linear(6, 5)])
    made.save_flax(folder, weights | {"params,LayerNorm_0,scale": torch.ones(6)})


def with_talking_agents(folder):
    parts = {"actor.agent_0.model": made.mlp([21, 5], nn.ReLU), "communicator.x": nn.Linear(1, 1)}
    made.save_xuance(folder, made.named(parts))


def with_extractor(folder):
    parts = {"action_net": nn.Linear(18, 5), "features_extractor.cnn.0": nn.Linear(18, 18)}
    made.save_sb3(folder, made.named(parts))


@pytest.mark.parametrize(
    ("make", "variant"),
    [
        (partial(made.xuance_ddpg, agent="MFAC"), "XuanCe with the algorithm MFAC"),
        (partial(made.xuance_ddpg, normalize="BatchNorm"), "normalize=BatchNorm"),
        (partial(made.xuance_ddpg, activation="softmax2d"), "the activation softmax2d"),
        (partial(made.xuance_recurrent, head_name="mu"), "a recurrent Gaussian actor"),
        (with_talking_agents, "the layers communicator.x"),
        (with_extra_flax, "JaxMARL with the layers LayerNorm_0"),
        (with_extractor, "Stable-Baselines3 with the layers features_extractor.cnn.0"),
        (partial(made.sb3_stacked, policy="my.policies"), "a policy from my.policies"),
        (partial(made.sb3_stacked, space="multi_binary.MultiBinary"), "MultiBinary actions"),
        (partial(made.sb3_stacked, observation_space={":type:": "dict.Dict'>"}), "a Dict"),
        (partial(made.sb3_stacked, _last_original_obs={":type:": ""}), "under VecNormalize"),
        (partial(made.benchmarl_unshared, model_name="gnn"), "BenchMARL with the model gnn"),
        (partial(made.benchmarl_unshared, algorithm_name="ensemble"), "the algorithm ensemble"),
        (partial(made.benchmarl_unshared, model_config={"norm_class": "Norm"}), "norm_class=Norm"),
        (partial(made.on_policy, head="fc_other"), "on-policy with the layers"),
    ],
)
def test_an_unknown_variant_is_refused_by_name(tmp_path, make, variant):
    make(tmp_path)
    with pytest.raises(InputError, match=f"{re.escape(variant)}.*module_team"):
        load(tmp_path, BOX)


@pytest.mark.parametrize(
    ("make", "env", "layout", "cause"),
    [
        (
            made.xuance_ddpg,
            SPREAD,
            None,
            r"continuous, not discrete.*`env=spread\?continuous=true`",
        ),
        (made.xuance_ddpg, "spread?continuous=true&n_agents=4", None, "21 inputs"),
        (made.xuance_ddpg, BOX, "sample", "mean action: drop sample"),
        (made.xuance_unshared, SPREAD, None, "networks for listener_0, speaker_0"),
        (made.pymarl2_layer_norm, BOX, None, "discrete, not continuous"),
        (made.benchmarl_unshared, "spread?continuous=true&n_agents=2", None, "for 3 agents, not 2"),
        (made.jaxmarl_ippo, SPREAD, "q", "gives logits"),
        (made.jaxmarl_ippo, "pettingzoo:mpe2.simple_crypto_v3", None, "its own simple_crypto"),
        (
            partial(made.sb3_stacked, action_space={":type:": "Box", "low": "[-1. -1 -1 -1 -1]"}),
            BOX,
            None,
            "low=",
        ),
    ],
)
def test_a_team_does_not_play_another_game(tmp_path, make, env, layout, cause):
    make(tmp_path)
    with pytest.raises(InputError, match=cause):
        load(tmp_path, env, layout)


def test_a_run_names_its_environment(tmp_path, capsys):
    def vmas_run(name, **task):
        changes = {"environment_name": "vmas", "task_name": "wheel", "task_config": task}
        made.benchmarl_unshared(tmp_path / name, **changes)
        return env_of_run(tmp_path / name)

    made.xuance_ddpg(tmp_path / "xuance")
    assert env_of_run(tmp_path / "xuance") == "spread?continuous=true"
    made.on_policy(tmp_path / "results/MPE/simple_spread/rmappo/check/run1/models")
    assert env_of_run(tmp_path / "results") == "spread:original"
    assert vmas_run("vmas", max_steps=9, n_agents=4) == "vmas:wheel?max_steps=9&n_agents=4"
    with pytest.raises(InputError, match="others=this:main, which"):
        vmas_run("code", others="this:main")

    made.jaxmarl_feedforward(run := tmp_path / "MPE_simple_spread_v3")
    assert env_of_run(run) == "spread"
    config = run / "vdn_ff_config.yaml"
    config.write_text("ENV_NAME: MPE_simple_spread_v3\nENV_KWARGS: {local_ratio: 0.2}")
    assert env_of_run(run) == "spread?local_ratio=0.2"
    load(run, "pettingzoo:mpe2.simple_spread_v4?local_ratio=0.2")
    assert "Note" not in capsys.readouterr().err
    load(run, "spread")
    assert "played `env=spread?local_ratio=0.2`" in capsys.readouterr().err
    config.write_text("ENV_NAME: HeuristicEnemySMAX")
    with pytest.raises(InputError, match="SMAX, which is not one of"):
        env_of_run(run)


def test_several_checkpoints_are_listed(tmp_path):
    made.xuance_ddpg(tmp_path / "one")
    made.sb3_td3(tmp_path / "two")
    with pytest.raises(InputError, match=r"several(?s:.*)best_model\.pth\n.*model\.zip"):
        load(tmp_path, BOX)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_in_a_run_is_run(tmp_path):
    code = Touches(tmp_path / "ran")
    made.benchmarl_unshared(tmp_path / "a", task_config=f"open({str(code.path)!r}, 'w')")
    (tmp_path / "a" / "config.pkl").write_bytes(pickle.dumps(code))
    made.save_sb3(tmp_path / "b", {"action_net.weight": code})
    made.save_xuance(tmp_path / "c", {"actor.agent_0.model.0.weight": code})
    made.jaxmarl_feedforward(tmp_path / "d")
    call = f"!!python/object/apply:open [{str(code.path)!r}, w]"
    (tmp_path / "d" / "vdn_ff_config.yaml").write_text(call)
    for run in "abcd":
        with pytest.raises(InputError):
            load(tmp_path / run, BOX)
    assert not code.path.exists()


def test_settings_are_read_as_people_save_them(tmp_path):
    reference = made.benchmarl_unshared(tmp_path)
    file = tmp_path / "run" / "texts" / "hparams0.txt"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b" \r\n") + b"\r\n\r\n")
    assert_acts_like(load(tmp_path, BOX), BOX, reference)


def spoil(file, rng):
    """Changes one weight's shape or presence, one setting, or some bytes."""
    junk = [None, 3, "x", [], {}, {"a": [1]}, True]
    if rng.random() < 0.15:
        content = bytearray(file.read_bytes())
        content[rng.randrange(len(content))] ^= 255
        file.write_bytes(content[: rng.choice([None, len(content) // 2])])
    elif file.suffix == ".json":
        settings = json.loads(file.read_text())
        file.write_text(json.dumps(settings | {rng.choice([*settings]): rng.choice(junk)}))
    elif file.suffix == ".txt":
        key = rng.choice(file.read_text().splitlines()).partition(":")[0]
        file.write_text(f"{file.read_text()}\n{key}: {rng.choice(junk)}")
    elif file.suffix == ".zip":
        with zipfile.ZipFile(file) as archive:
            data = json.loads(archive.read("data"))
            weights = torch.load(io.BytesIO(archive.read("policy.pth")))
        part = data[rng.choice([*data])]
        part[rng.choice([*part, "_shape", "high"])] = rng.choice(junk)
        made.save_sb3(
            file.parent, misshapen(weights, rng) if rng.random() < 0.5 else weights, **data
        )
    elif file.suffix == ".safetensors":
        weights = safetensors.torch.load(file.read_bytes())
        file.write_bytes(safetensors.torch.save(misshapen(weights, rng)))
    else:
        torch.save(misshapen(torch.load(file), rng), file)


def misshapen(content, rng):
    if not content:
        return content
    name = rng.choice([*content])
    value = content.pop(name)
    if isinstance(value, dict) and rng.random() < 0.9:
        content[name] = misshapen(value, rng)
    elif rng.random() < 0.7:
        content[name] = torch.ones(rng.choices([1, 3, 8], k=rng.randrange(4)))
    return content


@pytest.mark.parametrize("rounds", [3, pytest.param(150, marks=pytest.mark.slow)])
def test_a_spoilt_checkpoint_plays_or_is_refused(tmp_path, monkeypatch, rounds):
    monkeypatch.setattr(shape_mismatch, "env_names", lambda: [])  # for speed
    rng, refused = random.Random(0), 0
    for number, (make, env, _) in enumerate([*VARIANTS.values()] * rounds):
        (folder := tmp_path / str(number)).mkdir()
        make(folder)
        spoil(rng.choice(sorted(folder.rglob("*.*"))), rng)
        try:
            team = load(folder, env)
        except InputError:
            refused += 1
        else:
            assert np.isfinite(play(env_of(env), team, episode_seeds(0, "test", 1)).returns).all()
    assert refused > rounds * len(VARIANTS) / 3
