import csv
import itertools

import numpy as np
import pytest
import torch

from support.shields import Shields, hits_needed, lone_guard
from turncoat.attacks.learned.opt import SETTINGS
from turncoat.core.options import Source
from turncoat.core.seeds import episode_seeds
from turncoat.defence.adversarial_training import fine_tune
from turncoat.defence.fine_tuning import trainer_for, tuning
from turncoat.defence.opponent_pool import OpponentPool
from turncoat.defence.reference import CleanReference
from turncoat.rollout import play
from turncoat.store.subject import open_subject
from turncoat.store.teams import read_card, read_team
from turncoat.store.weights import read_weights, write_weights
from turncoat.training.run import RESUME_FILE, TrainingRun, describe

STEPS = 12_000


@pytest.fixture(autouse=True)
def short_lived_attackers(monkeypatch):
    monkeypatch.setattr("turncoat.attacks.learned.opt.default_steps", lambda _: 500)
    small = {"hidden": 16, "round_updates": 2}
    monkeypatch.setattr("turncoat.attacks.learned.opt.SETTINGS", SETTINGS.model_copy(update=small))


def harden(env, folder, steps=STEPS, budget=2, algo="mappo", **changes):
    with open_subject(Source(team=lone_guard(env), env=env)) as subject:
        algo, settings = tuning(subject, algo, steps, changes)
        trainer, reference = (
            trainer_for(subject, settings, 0),
            CleanReference.of(env, subject.team, 0),
        )
        fine_tune(
            trainer, subject, reference, folder, describe(trainer, algo, steps, "", None), budget
        )
    return read_team(folder, env.spec)[0]


def curve(folder):
    return list(csv.DictReader((folder / "curve.csv").read_text().splitlines()))


@pytest.mark.parametrize("algo", ["mappo", "qmix"])
def test_hardening_starts_from_a_team_that_plays_as_the_original(algo):
    with open_subject(Source(team="zoo:3m-qmix")) as subject:
        trainer = trainer_for(subject, tuning(subject, algo, 1000, {})[1], seed=0)
        seeds = episode_seeds(0, "test", 8)
        original, copy = (play(subject.env, team, seeds) for team in (subject.team, trainer.team))
    assert trainer.team.output == {"mappo": "logits", "qmix": "q"}[algo]
    assert np.array_equal(original.executed, copy.executed)


@pytest.mark.parametrize(("offset", "scale"), [(-1001, 1), (0, 1e-12)])
def test_hardening_reaches_the_most_hits_that_the_game_allows(offset, scale, tmp_path):
    env = Shields(offset, scale)
    assert hits_needed(env, lone_guard(env)) == 1
    assert hits_needed(env, harden(env, tmp_path)) == 3


def test_the_team_learns_the_same_under_any_large_offset(tmp_path_factory):
    first, second = (
        harden(Shields(offset), tmp_path_factory.mktemp("team"), steps=1500).nets.state_dict()
        for offset in (-101, -1001)
    )
    torch.testing.assert_close(first, second)


def test_the_same_training_without_attackers_leaves_the_weakness(tmp_path, monkeypatch):
    monkeypatch.setattr("turncoat.defence.opponent_pool.CLEAN_SHARE", 1)
    monkeypatch.setattr(OpponentPool, "learn", lambda pool: None)
    assert hits_needed(Shields(), harden(Shields(), tmp_path)) < 3


def plant_clean_results(monkeypatch, losses):
    """The checks find these losses, in the return's scale, in turn."""
    allows, losses = CleanReference.allows, iter(losses)

    def planted(reference, clean):
        mean = reference.clean.return_mean - next(losses) * reference.scale
        return allows(reference, clean.model_copy(update={"return_mean": mean}))

    monkeypatch.setattr(CleanReference, "allows", planted)


def test_the_latest_team_within_two_points_is_kept(tmp_path, monkeypatch):
    plant_clean_results(monkeypatch, [0.5, -0.1, 0, 0.02, 0.021, 0.021, 0.3, 0.021, 0.021, 0.021])
    harden(Shields(), tmp_path, steps=640, round_episodes=16)
    assert [int(row["steps"]) for row in curve(tmp_path)] == list(range(64, 641, 64))
    assert read_card(tmp_path).steps == 4 * 64


def test_the_original_is_kept_if_no_team_is_within_two_points(tmp_path, monkeypatch):
    plant_clean_results(monkeypatch, itertools.repeat(0.021))
    team, original = harden(Shields(), tmp_path, steps=640), lone_guard(Shields())
    torch.testing.assert_close(team.nets.state_dict(), original.nets.state_dict(), atol=0, rtol=0)
    card = read_card(tmp_path)
    assert (team.output, card.steps, card.score.return_mean) == ("q", 0, 1)


def stop(*_):
    raise KeyboardInterrupt


def stopped_run(folder, monkeypatch):
    """Its pool, at the first check after the budget has risen."""
    pools, save = [], TrainingRun._save

    def save_and_stop(run, *arguments):
        save(run, *arguments)
        if run.opponents.budget > 2:
            stop(pools.append(run.opponents))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("turncoat.defence.opponent_pool.COPING_HARM", 2)
        patch.setattr(TrainingRun, "_save", save_and_stop)
        harden(Shields(), folder, budget=5)
    return pools[0]


def resumed_pool(folder, monkeypatch):
    pools = []
    monkeypatch.setattr(OpponentPool, "learn", lambda pool: stop(pools.append(pool)))
    with pytest.raises(KeyboardInterrupt):
        harden(Shields(), folder, budget=5)
    return pools[0]


def test_a_resumed_run_has_the_same_attackers_and_budget(tmp_path, monkeypatch):
    old, new = stopped_run(tmp_path, monkeypatch), resumed_pool(tmp_path, monkeypatch)
    assert new is not old and new.budget == old.budget == 3
    assert len(new._retired) == len(old._retired) > 0
    for ours, theirs in zip(
        [*old._latest, *old._retired], [*new._latest, *new._retired], strict=True
    ):
        assert ours.harm == theirs.harm
        assert all(map(torch.equal, ours.attack.net.parameters(), theirs.attack.net.parameters()))
    for ours, theirs in zip(old._learning, new._learning, strict=True):
        assert (ours.steps, ours._context.seed) == (theirs.steps, theirs._context.seed)
        torch.testing.assert_close(ours._learner.state(), theirs._learner.state(), atol=0, rtol=0)
    assert (old._recent_harm, old._rng.random()) == (new._recent_harm, new._rng.random())


def test_a_run_stored_without_its_attackers_resumes_with_new_ones(tmp_path, monkeypatch):
    stopped_run(tmp_path, monkeypatch)
    saved, checks = read_weights(tmp_path / RESUME_FILE), curve(tmp_path)
    old = {name: value for name, value in saved.items() if not name.startswith("opponents.")}
    write_weights(tmp_path / RESUME_FILE, old | {"format_version": torch.tensor(1)})
    assert resumed_pool(tmp_path, monkeypatch).budget == 2 and curve(tmp_path) == checks
