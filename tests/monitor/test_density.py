"""The monitor of continuous actions."""

import itertools
from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch

import turncoat
from support.box_games import CueTeam, Ledge
from turncoat.core.attack import Attack, Proposal, only_where
from turncoat.core.monitor import NEVER
from turncoat.core.seeds import episode_seeds, uniform
from turncoat.core.threat import Threat
from turncoat.monitor import load_monitor, load_observer, read_log, write_log
from turncoat.monitor.density import BINS, bins_of, log_likelihood, mixture_of, parameter_count
from turncoat.monitor.density_evidence import judge
from turncoat.monitor.evidence import FULL_WEIGHTS, SUDDEN, SUMS
from turncoat.monitor.kernels import UNSCORED
from turncoat.rollout import play
from turncoat.util.errors import InputError

ENV = Ledge(agents=2, steps=12)
SEEDS = episode_seeds(1, "test", 200)


class EdgeTeam(CueTeam):
    """Deterministic. Its second dimension is always on the edge that its cue leans to."""

    def score(self, sight, memory):
        scores, _ = super().score(sight, memory)
        scores[..., 1] = np.sign(scores[..., 1] + 0.1) * 3
        return scores, None


TEAMS = {"noisy": CueTeam(ENV.spec, noise=0.15), "edge": EdgeTeam(ENV.spec)}


@dataclass
class Changing(Attack):
    change: object
    sees = ("observation", "intended")

    def propose(self, view, memory):
        return Proposal(self.change(view)), memory


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("monitors")
    for name, team in TEAMS.items():
        amounts = {"episodes": 3000, "calibration_episodes": 2000, "updates": 300, "watch": 0}
        turncoat.fit_monitor(team, env=ENV, out=root / name, **amounts)
    return {name: root / name for name in TEAMS}


def watched(folders, name, attack=None, seeds=SEEDS, budget=None, **more):
    threat = Threat(victims=(0,), budget=budget, start=(3, 3) if budget else (0, 0))
    monitor = more.pop("monitor", None) or load_monitor(folders[name], ENV.spec)
    return play(ENV, TEAMS[name], seeds, attack=attack, threat=threat, monitor=monitor, **more)


def some_mixture(dims, seed):
    outputs = np.random.default_rng(seed).normal(size=(1, parameter_count(dims))) * 1.5
    return mixture_of(outputs.astype(np.float32), np.zeros((1, dims), np.float32))


@pytest.mark.parametrize(("dims", "seed"), [(1, 0), (1, 1), (2, 2)])
def test_the_forecast_and_every_alternative_sum_to_one(dims, seed):
    """So each ratio has a mean of one under the forecast, edges included."""
    bins = np.array(list(itertools.product(range(BINS), repeat=dims)), np.int16)
    mixtures = some_mixture(dims, seed).repeat(len(bins), axis=0)
    probabilities = (
        log_likelihood(torch.tensor(mixtures).double(), torch.tensor(bins)).exp().numpy()
    )
    assert probabilities.sum() == pytest.approx(1, abs=1e-4)
    state = np.zeros((len(bins), SUMS + 2 * dims), np.float32)
    state[:, SUMS:] = 0.4
    after = state.copy()
    judge(state, mixtures, bins[:, None].copy(), FULL_WEIGHTS, after)
    assert probabilities @ np.exp(after[:, :SUMS]) == pytest.approx(np.ones(SUMS), abs=2e-3)
    assert probabilities @ after[:, SUMS : SUMS + dims] == pytest.approx(0.4 * 0.75, abs=1e-3)


def test_padding_counts_for_nothing_and_many_dimensions_stay_finite():
    def sudden(mixture, bins):
        after = np.zeros((1, SUMS + 2 * len(bins)), np.float32)
        judge(after.copy(), mixture, np.array([[bins]], np.int16), FULL_WEIGHTS, after)
        return after[0, SUDDEN]

    wide = some_mixture(2, 0)
    assert sudden(wide, [7, UNSCORED]) == sudden(wide[..., [0, 1, 3, 5, 7]].copy(), [7])
    certain = mixture_of(np.full((1, parameter_count(128)), -9, np.float32), np.zeros((1, 128)))
    assert 1000 < sudden(certain, [BINS - 1] * 128) < np.inf
    assert bins_of(np.array([-7, -1, 0, 1, 7.0]), True).tolist() == [0, 0, 31, 62, 62]


@pytest.mark.parametrize("name", TEAMS)
def test_the_false_alarm_rate_holds_on_fresh_episodes(folders, name):
    episodes = watched(folders, name, seeds=episode_seeds(2, "test", 4000))
    assert 0.03 < (episodes.alarm_step != NEVER).mean() < 0.07


@pytest.mark.parametrize(
    ("name", "change", "budget"),
    [
        ("noisy", lambda view: np.ones_like(view.intended), 1),
        ("noisy", lambda view: view.obs[..., :2], None),  # too predictable: it drops its noise
        ("noisy", lambda view: view.intended + np.float32(0.2), None),
        ("edge", lambda view: view.intended * np.float32([1, -1]), 3),
        ("edge", lambda view: view.intended + np.float32([0.2, 0]), 1),
    ],
)
def test_what_is_too_unlikely_or_too_predictable_is_caught(folders, name, change, budget):
    episodes = watched(folders, name, Changing(change), budget=budget)
    assert (episodes.alarm_step != NEVER).mean() > 0.9


@pytest.mark.parametrize("score", ["evidence", "normality"])
def test_a_preview_says_what_each_candidate_would_bring(folders, score):
    class Previewing(Attack):
        sees = ("observation", "intended", "monitor")

        def propose(self, view, memory):
            numbers = (uniform(view.seeds, "pick", view.step, (1,)) * view.spec.n_actions).astype(
                int
            )
            said = np.take_along_axis(view.preview.suspicion, numbers[..., None], axis=2)[:, 0, 0]
            return Proposal(numbers, notes={"said": said}), memory

    monitor = replace(load_monitor(folders["edge"]), score_name=score)
    episodes = watched(folders, "edge", Previewing(), monitor=monitor, record=["notes"])
    assert episodes.notes["said"] == pytest.approx(episodes.suspicion[:, :, 1, 0], abs=1e-4)


def test_a_log_and_a_lone_observer_judge_as_the_rollout_does(folders, tmp_path):
    def cornered(view):
        return only_where(view.seeds[:, None] % 2 == 0, np.ones_like(view.intended))

    episodes = watched(folders, "noisy", Changing(cornered), SEEDS[:8], 1, record=["observations"])
    observer = load_observer(folders["noisy"], 1)
    for step in range(12):
        judgement = observer.step(episodes.obs[3, step, 1], episodes.executed[3, step].tolist())
        assert judgement.suspicion[0] == pytest.approx(episodes.suspicion[3, step, 1, 0], abs=1e-3)
    write_log(tmp_path / "log.npz", episodes)
    found = turncoat.scan(tmp_path / "log.npz", monitor=folders["noisy"]).findings
    first = {int(each.episode): each.accusations[0] for each in found}
    struck = np.flatnonzero(episodes.hits.any(axis=(1, 2)))
    assert struck.size and all((first[n].agent, first[n].turned_at) == (0, 3) for n in struck)


def test_a_log_by_hand_states_its_box(folders, tmp_path):
    episodes = watched(folders, "edge", record=["observations"])
    arrays = {
        "format_version": 2,
        "episode": np.arange(200).repeat(12),
        "obs": episodes.obs.reshape(2400, 2, -1),
        "actions": episodes.executed.reshape(2400, 2, 2).astype(float) * 10,
        "action_low": -10,
        "action_high": [10, 10],
    }
    np.savez(path := tmp_path / "log.npz", **arrays)
    card = turncoat.fit_monitor(log=path, out=tmp_path / "monitor", updates=2)
    assert card.design.bounds[1] == ((10, 10), (10, 10))
    with pytest.raises(InputError, match=r"from \(-1, -1\) to \(1, 1\).*not.*from \(-10, -10\)"):
        turncoat.scan(path, monitor=folders["edge"])
    for change, cause in [
        ({"action_high": [1, 1, 1]}, "action_high must be"),
        ({"action_low": -np.inf}, "finite bounds"),
        ({"actions": arrays["actions"] * np.nan}, "NaN"),
        ({"n_actions": 2}, "either n_actions or"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(InputError, match=cause):
            read_log(path)
