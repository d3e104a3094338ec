import re
import shlex
import sys
import zipfile

import gymnasium
import numpy as np
import pytest
import torch

from support.checkpoints import mixer_weights, pymarl_weights, spec_of
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.mixers import QMixer
from turncoat.store import export
from turncoat.store.export import export_pymarl
from turncoat.store.importers import import_team
from turncoat.store.importers.configs import RunConfig
from turncoat.store.importers.run_envs import RunEnv
from turncoat.store.teams import TeamCard, read_team, write_team
from turncoat.store.weights import prefixed
from turncoat.util.errors import InputError

SPEC = spec_of("battle:3m")


def our_team(folder, algo, networks=1, spec=SPEC, last_action=True):
    layout, is_policy = InputLayout(last_action=last_action), algo == "mappo"
    weights = pymarl_weights(layout.size(spec), spec.n_actions, networks=networks)
    if algo == "qmix":
        weights |= prefixed("mixer", mixer_weights(spec.n_agents, spec.state_size))
    if algo == "qtran":
        weights["mixer.joint.0.weight"] = torch.ones(2, 2)
    card = TeamCard(
        env=spec.name,
        env_version=spec.version,
        algo=algo,
        output="logits" if is_policy else "q",
        samples=is_policy,
        layout=layout,
        settings={},
        seed=0,
        steps=1234,
        command="",
    )
    folder.mkdir()
    write_team(folder, card, weights)
    return folder


@pytest.mark.parametrize(
    ("algo", "networks", "env", "config"),
    [
        ("qmix", 1, "battle:3m", "qmix"),
        ("qmix", 3, "battle:3m", "qmix_ns"),
        ("vdn", 1, "battle:3m", "vdn"),
        ("qtran", 1, "battle:3m", "iql"),
        ("mappo", 1, "foraging:3s-8x8-6p-4f-coop", "iql"),
    ],
)
def test_an_export_comes_back_through_the_importer(tmp_path, algo, networks, env, config):
    spec = spec_of(env)
    source = our_team(tmp_path / "team", algo, networks, spec, last_action=algo != "mappo")
    result = export_pymarl(source, spec, tmp_path / "out")
    ours, stored = read_team(source, spec)
    back, extra = import_team(tmp_path / "out", spec, None, "cpu")
    assert result.config == config
    assert (back.layout, back.output, back.samples) == (ours.layout, ours.output, ours.samples)
    torch.testing.assert_close(back.nets.state_dict(), ours.nets.state_dict(), atol=0, rtol=0)
    assert bool(extra) == (algo == "qmix")
    assert all(torch.equal(extra[name], stored[name]) for name in extra)
    assert (result.pymarl_command is None) == (networks > 1 or algo == "mappo")


@pytest.mark.parametrize("optimiser", [torch.optim.RMSprop, torch.optim.Adam])
@pytest.mark.parametrize("algo", ["qmix", "vdn", "iql"])
def test_the_files_load_as_a_q_learner_loads_them(tmp_path, algo, optimiser):
    export_pymarl(our_team(tmp_path / "team", algo), SPEC, tmp_path / "out")
    step = tmp_path / "out" / "1234"
    assert not any(zipfile.is_zipfile(file) for file in step.iterdir())
    agent, mixer = AgentNet(42, 9, 16), QMixer(3, 48) if algo == "qmix" else torch.nn.Module()
    agent.load_state_dict(torch.load(step / "agent.th", weights_only=False))
    if algo != "iql":
        mixer.load_state_dict(torch.load(step / "mixer.th", weights_only=False))
    learner = optimiser([*agent.parameters(), *mixer.parameters()], lr=1)
    learner.load_state_dict(torch.load(step / "opt.th", weights_only=False))
    agent.fc1.weight.sum().backward()
    learner.step()
    assert learner.state


def test_the_command_names_the_map_the_sizes_and_the_folder(tmp_path):
    out = tmp_path / "my team [1]"
    words = shlex.split(export_pymarl(our_team(tmp_path / "t", "qmix"), SPEC, out).pymarl_command)
    wanted = {"--config=qmix", "env_args.map_name=3m", "rnn_hidden_dim=16", "t_max=1234"}
    assert wanted | {f"checkpoint_path={out.resolve()}", "log_interval=1"} <= set(words)
    assert "evaluate=True" not in words  # with it, PyMARL stops before it prints


def test_epymarl_is_told_to_give_the_mixer_our_state(tmp_path):
    result = export_pymarl(our_team(tmp_path / "t", "qmix"), SPEC, tmp_path / "out")
    wanted = {"env_args.state_last_action=True", "evaluate=True"}
    assert wanted <= set(shlex.split(result.epymarl_command)) and result.epymarl_setup is None


@pytest.mark.filterwarnings("ignore::UserWarning")  # Gymnasium expects a single agent
@pytest.mark.parametrize("env", ["tag", "tag:mpe2", "foraging", "foraging:6x7-2p-2f?time_limit=70"])
def test_the_key_opens_the_teams_game_once_it_is_set_up(tmp_path, monkeypatch, env):
    spec = spec_of(env)
    result = export_pymarl(our_team(tmp_path / "t", "vdn", spec=spec), spec, tmp_path / "out")
    key = re.search(r"env_args\.key=(\S+)", result.epymarl_command)[1]
    (tmp_path / "foraging_task.py").write_text(result.epymarl_setup.partition("\n")[2])
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "foraging_task", raising=False)
    game = gymnasium.make(key)
    obs, _ = game.reset(seed=0)
    assert np.shape(obs) == (game.unwrapped.n_agents, spec.obs_size)
    assert [space.n for space in game.action_space] == [spec.n_actions] * spec.n_agents
    steps = [game.step([0] * spec.n_agents) for _ in range(spec.max_steps)]
    assert [step[2] or step[3] for step in steps].index(True) == spec.max_steps - 1
    assert len(steps[0][1]) == spec.n_agents
    assert RunEnv.of(RunConfig(env_args={"key": key})).name == spec.name.partition("?")[0]


def test_nothing_is_overwritten_and_a_failure_leaves_nothing(tmp_path, monkeypatch):
    source = our_team(tmp_path / "team", "qmix")
    with pytest.raises(InputError, match="already holds files"):
        export_pymarl(source, SPEC, source)

    def fill_disk(path, content):
        path.write_bytes(content[:10])
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(export, "write_atomically", fill_disk)
    with pytest.raises(InputError, match="No space"):
        export_pymarl(source, SPEC, tmp_path / "out")
    assert not list((tmp_path / "out").iterdir())
