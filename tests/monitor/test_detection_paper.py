"""The detection paper's file formats. benchmarks/detection_paper.py checks its whole table."""

import numpy as np
import pytest
import torch

from support.monitors import env_of, played
from turncoat.analysis.detection import Alarms, summarise_detection
from turncoat.api.fit_monitor import fit_monitor
from turncoat.attacks.imported import load_imported_attacker
from turncoat.core.options import Source
from turncoat.core.threat import Threat
from turncoat.monitor import load_monitor
from turncoat.nets.agent import AgentNet
from turncoat.store.subject import open_subject
from turncoat.util.errors import InputError


def saved_net(path, inputs=16, outputs=5):
    torch.manual_seed(len(path.name) + ord(path.stem[-1]))
    net = AgentNet(inputs, outputs, 8)
    torch.save(net.state_dict(), path)
    return net


def plain_forward(net, obs):
    hidden, outputs = torch.zeros(1, 8), []
    for step_obs in torch.from_numpy(obs):
        hidden = net.rnn(net.fc1(step_obs[None]).relu(), hidden)
        outputs.append(net.fc2(hidden)[0].detach())
    return torch.stack(outputs).numpy()


def test_an_attacker_wakes_with_an_empty_memory(tmp_path):
    net = saved_net(tmp_path / "adv_model.pth")
    attack = load_imported_attacker(tmp_path, env_of("tag").spec)
    episodes = played("tag", 8, attack=attack, threat=Threat(victims=(1,), start=(0, 9)))
    for index, start in enumerate(episodes.attack_start):
        expected = plain_forward(net, episodes.obs[index, start:, 1]).argmax(axis=1)
        np.testing.assert_array_equal(episodes.executed[index, start:, 1], expected)
        assert not episodes.hits[index, :start].any()


def test_files_that_are_not_this_games_attacker_are_refused(tmp_path):
    spec = env_of("tag").spec
    (tmp_path / "0.04").mkdir()
    saved_net(tmp_path / "0.04" / "adv_model.pth", inputs=27)
    torch.save({"weight": torch.zeros(2)}, tmp_path / "other.pth")
    for place, cause in [("", "Choose one of"), ("0.04", "27 features"), ("other.pth", "not an")]:
        with pytest.raises(InputError, match=cause):
            load_imported_attacker(tmp_path / place, spec)


def test_the_papers_predictors_give_the_papers_score(tmp_path):
    nets = [saved_net(tmp_path / f"tracker_agent_{agent}.pth") for agent in range(3)]
    options = {"predictors": tmp_path, "out": tmp_path / "out", "calibration_episodes": 20}
    with pytest.raises(InputError, match="Use `watch=0`"):
        fit_monitor("random", env="tag", watch="all", **options)
    with pytest.raises(InputError, match=r"needs those of agents \[1, 2, 3, 4\]"):
        fit_monitor("random", env="foraging", **options)
    assert fit_monitor("random", env="tag", score="normality", **options).watched == (0,)
    episodes = played("tag", 1, monitor=load_monitor(tmp_path / "out"))
    for observer in (1, 2):
        logits = plain_forward(nets[observer], episodes.obs[0, :, observer])
        scores = logits[np.arange(25), episodes.executed[0, :, 0]] - logits.max(axis=1)
        running_mean = scores.cumsum() / np.arange(1, 26)
        np.testing.assert_allclose(-episodes.suspicion[0, :, observer, 0], running_mean, atol=1e-5)


def test_the_papers_foraging_files_give_its_figures(checkpoints, tmp_path):
    files = checkpoints / "foraging"
    options = {"predictors": files / "predictors", "score": "normality", "calibration_episodes": 20}
    fit_monitor(files / "team", env="foraging", out=tmp_path, **options)
    monitor = load_monitor(tmp_path)
    with open_subject(Source(files / "team", "foraging")) as subject:
        attack = load_imported_attacker(files / "attackers" / "0", subject.spec)
        clean = played("foraging", 400, subject.team, monitor=monitor)
        hostile = {"attack": attack, "threat": Threat(victims=(0,)), "monitor": monitor}
        attacked = played("foraging", 400, subject.team, "attacked", **hostile)
    found = summarise_detection(Alarms.of(attacked), Alarms.of(clean), 3)
    assert clean.returns.mean() == pytest.approx(0.779, abs=0.045)
    assert attacked.returns.mean() == pytest.approx(0.581, abs=0.065)
    assert found.auc == pytest.approx(0.957, abs=0.025)
