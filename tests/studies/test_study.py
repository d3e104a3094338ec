"""Planning, reuse and results of a study, on tree games."""

import csv
import errno
import json
import os
import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

import turncoat
from turncoat import study
from turncoat.analysis.numbers import number
from turncoat.analysis.study_results import StudyResults
from turncoat.envs import tree
from turncoat.learn.algorithms import ALGORITHMS
from turncoat.store import sources

TREE = 'teams = "zoo:tree1-optimal"\nepisodes = 50\n'
RULES = TREE + 'attacks = [{ name = "random", probability = 0.3 }, { name = "gap", hits = 1 }]\n'
MONITOR = {"watch": 0, "episodes": 16, "updates": 2, "calibration_episodes": 40}
WATCHED = """
title = "<script>alert(1)</script>"
name = "=1+1"
envs = "tree:matrix"
teams = { train = "maa2c", steps = 64, settings = { optimiser = "adam" } }
episodes = 120
windows = [1, 2]
attacks = [{ name = "opt", budget = 1, steps = 16 }, { name = "random", probability = 0.5 }]

[[monitors]]
score = ["normality", "evidence"]
watch = 0
episodes = 16
updates = 2
calibration_episodes = 40
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a study's text, always into one folder, and draws no figures."""
    monkeypatch.setattr("turncoat.report.study_page.MOST_CHARTS", 0)

    def run(text, **options):
        (tmp_path / "study.toml").write_text(text)
        sources.own_build.cache_clear()
        return study(tmp_path / "study.toml", out=tmp_path / "out", workers=1, **options)

    yield run
    sources.own_build.cache_clear()


def test_each_response_gets_attackers_of_its_own_and_shares_the_monitor(run, tmp_path):
    keys = ", ".join(f"{key} = {value}" for key, value in MONITOR.items())
    run(
        'teams = "zoo:3m-qmix"\nepisodes = 40\ncurves = false\n'
        'attacks = { name = "script?episodes=20", budget = 1, access = "observation" }\n'
        f'monitors = {{ respond = ["none", "stop"], false_alarm_rate = 0.5, {keys} }}\n'
    )
    log = (tmp_path / "out" / "jobs.jsonl").read_text()
    assert [log.count(f'"{kind}: ') for kind in ("monitor", "attack")] == [1, 2]
    rows = csv.DictReader((tmp_path / "out" / "results.csv").read_text().splitlines())
    clean = {"stop" in row["monitor"]: row["win_rate"] for row in rows if row["attack"] == "none"}
    assert float(clean[True]) < float(clean[False])  # false alarms stop loyal agents


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watched")
    (folder / "study.toml").write_text(WATCHED)
    assert study(folder / "study.toml", out=folder / "out", workers=1).failures == {}
    return folder / "out"


def rows(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def stored(out):
    return [json.loads(line) for line in (out / "jobs.jsonl").read_text().splitlines()]


def made_by(out, step):
    [job, *_] = (job for job in stored(out) if job["job"].startswith(step))
    return out / "jobs" / job["key"]


def steps(result):
    return Counter(label.partition(":")[0] for label in result.plan.values())


def test_shared_steps_run_once(watched):
    counts = Counter(job["job"].partition(":")[0] for job in stored(watched))
    assert counts == {
        "train": 1,
        "predictors": 1,
        "monitor": 2,
        "attack": 1,
        "evaluate": 6,
        "curves": 4,
    }


def test_figures_are_those_of_the_single_commands(watched, tmp_path):
    team = made_by(watched, "train")
    turncoat.fit_monitor(team, out=tmp_path, score="normality", **MONITOR)
    attacks = {"opt": {"budget": 1, "steps": 16}, "random": {"probability": 0.5}}
    for series in StudyResults.read(watched / "results.json").series[1:3]:
        name, figures = series.setting.attack, series.runs[0].figures
        alone = turncoat.evaluate(
            team, attack=name, monitor=tmp_path, episodes=120, **attacks[name]
        )
        assert figures.auc is not None
        assert figures.model_dump(exclude={"control"}) == alone.model_dump(
            include=set(type(figures).model_fields)
        )


def test_curves_are_of_the_episodes_that_were_evaluated(watched):
    series = StudyResults.read(watched / "results.json").series[2]
    [run] = series.runs
    assert (series.setting.attack, series.setting.monitor[:9]) == ("random", "normality")
    false_alarms, alarms = zip(*run.curves.roc, strict=True)
    assert np.trapezoid(alarms, false_alarms) == pytest.approx(run.figures.auc)
    assert run.curves.by_window[-1].auc == pytest.approx(run.figures.auc)
    assert {row["window"] for row in rows(watched / "windows.csv")} == {"1", "2", "all"}


def test_the_report_has_every_figure_and_keeps_users_text_as_text(watched):
    page = (watched / "report.html").read_text()
    for name in ("results", "detection", "damage-detection", "roc", "time-to-detect", "windows"):
        assert f'data-name="{name}"' in page
    assert "<script>alert" not in page
    assert {row["grid"] for row in rows(watched / "results.csv")} == {"'=1+1"}


def test_a_dry_run_lists_the_jobs_and_writes_nothing(run, tmp_path):
    assert steps(run(RULES, dry_run=True)) == {"evaluate": 3, "attack": 1}
    assert not (tmp_path / "out").exists()
    run(TREE)
    before = {file: file.stat().st_mtime_ns for file in (tmp_path / "out").rglob("*")}
    listed = run(RULES, dry_run=True)
    assert sum(label.endswith("(finished)") for label in listed.plan.values()) == listed.reused == 1
    assert before == {file: file.stat().st_mtime_ns for file in (tmp_path / "out").rglob("*")}


def test_an_edit_reruns_only_what_it_changes(run, tmp_path):
    assert run(RULES).ran == 4
    first = [(tmp_path / "out" / name).read_text() for name in ("results.csv", "report.html")]
    assert run(RULES).ran == 0
    assert run(RULES + 'victims = 0\nstarts = 0\nname = "renamed"').ran == 0
    assert run(RULES.replace("0.3", "0.4")).ran == 1
    assert run(RULES.replace("hits = 1", "hits = 2")).ran == 2
    assert run(RULES.replace("50", "51")).ran == 3  # the tuned rule stays
    assert run(RULES + "starts = 1").ran == 3  # the clean run stays
    assert run(RULES + "seeds = 2").ran == 4
    assert run(RULES, seed=1).ran == 0
    assert run(RULES).ran == 0
    assert first == [
        (tmp_path / "out" / name).read_text() for name in ("results.csv", "report.html")
    ]


def test_a_new_simulator_reuses_nothing(run, monkeypatch):
    run(RULES)
    make = tree.make_tree

    def newer(variant):
        game = make(variant)
        game.spec = replace(game.spec, version="2")
        return game

    with monkeypatch.context() as patch:
        patch.setattr(tree, "make_tree", newer)
        assert run(RULES, dry_run=True).reused == 0
    assert run(RULES, dry_run=True).reused == 4


@pytest.mark.parametrize(
    ("edited", "kept"),
    [
        ("__init__.py", set()),  # it holds the version
        ("rollout/loop.py", set()),
        ("envs/battle/data/units.toml", set()),
        ("attacks/rules.py", {"train"}),
        ("report/tables.py", {"train", "attack", "evaluate"}),
    ],
)
def test_an_edit_to_turncoat_changes_the_keys_of_the_jobs_that_run_it(
    edited, kept, run, monkeypatch, tmp_path
):
    assert (sources.PACKAGE / edited).is_file()
    plans = []
    for index, content in enumerate([b"a = 1\n", b"a = 1\r\n", b"a = 2\n"]):
        monkeypatch.setattr(sources, "PACKAGE", tmp_path / str(index))
        (sources.PACKAGE / edited).parent.mkdir(parents=True)
        (sources.PACKAGE / edited).write_bytes(content)
        text = 'teams = { train = "qmix", env = "tree:1" }\nattacks = "opt"'
        plans.append(run(text, dry_run=True).plan)
    assert plans[0] == plans[1]
    assert {plans[0][key].partition(":")[0] for key in plans[0].keys() & plans[2].keys()} == kept


def test_a_given_training_setting_is_not_taken_for_the_default(run):
    text = 'teams = {{ train = "qmix", env = "tree:1", settings = {{ {} }} }}'
    usual = ALGORITHMS["qmix"].settings.discount  # which `train` lowers in a game without wins
    plans = [run(text.format(given), dry_run=True).plan for given in ("", f"discount = {usual}")]
    assert not plans[0].keys() & plans[1].keys()


def test_a_team_is_known_by_its_weights_not_by_its_path(run, watched, tmp_path):
    shutil.copytree(made_by(watched, "train"), tmp_path / "team")
    assert run('teams = "team"\nepisodes = 5').ran == 1
    (tmp_path / "team").rename(tmp_path / "moved")
    assert run('teams = "moved"\nepisodes = 5').ran == 0
    turncoat.train("tree:matrix", out=tmp_path / "team", steps=8, settings={"optimiser": "adam"})
    assert run('teams = "team"\nepisodes = 5').ran == 1


def test_an_edited_factory_is_played_afresh(run, tmp_path):
    game = "from turncoat.envs.tree import TreeGame\nmake = lambda: TreeGame([{0}, {0}])"
    for reward in (1, 20):
        (tmp_path / "game.py").write_text(game.format(reward))
        assert run('teams = "random"\nenvs = "game.py:make"\nepisodes = 5').ran == 1
        assert float(rows(tmp_path / "out/results.csv")[0]["return_mean"]) == reward


def test_an_edit_to_what_a_factory_imports_is_played_afresh(run, tmp_path):
    (tmp_path / "game.py").write_text(
        "from turncoat.envs.tree import TreeGame\nfrom study_rules.prizes import PRIZE\n"
        "make = lambda: TreeGame([PRIZE, PRIZE])"
    )
    (tmp_path / "study_rules").mkdir()
    (tmp_path / "study_rules/prizes.py").write_text("from study_prize import PRIZE")
    for reward in (1, 20):
        (tmp_path / "study_prize.py").write_text(f"PRIZE = {reward}")
        assert run('teams = "random"\nenvs = "game.py:make"\nepisodes = 5').ran == 1
        assert float(rows(tmp_path / "out/results.csv")[0]["return_mean"]) == reward
    (tmp_path / "unrelated.py").write_text("PRIZE = 3")
    assert run('teams = "random"\nenvs = "game.py:make"\nepisodes = 5').ran == 0


def test_a_file_that_another_command_read_before_its_edit_is_read_again(run, tmp_path):
    game = "from turncoat.envs.tree import TreeGame\nmake = lambda: TreeGame([{0}, {0}])"
    (tmp_path / "game.py").write_text(game.format(1))
    assert turncoat.evaluate("random", env=f"{tmp_path}/game.py:make", episodes=2).return_mean == 1
    (tmp_path / "game.py").write_text(game.format(20))
    run('teams = "random"\nenvs = "game.py:make"\nepisodes = 5')
    assert float(rows(tmp_path / "out/results.csv")[0]["return_mean"]) == 20


def test_the_policy_of_the_other_side_is_part_of_the_keys(run, tmp_path):
    pytest.importorskip("mpe2")
    env = "pettingzoo:mpe2.simple_tag_v4?team=adversary&others=prey.py:make"
    plans = []
    for action in (0, 0, 11):
        (tmp_path / "prey.py").write_text(f"make = lambda: lambda agent, seen: {action} % 5")
        plans.append(run(f'teams = "random"\nenvs = "{env}"', dry_run=True).plan)
    assert plans[0] == plans[1]
    assert not plans[0].keys() & plans[2].keys()


def test_a_failed_job_stops_only_its_followers_and_is_retried(run, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setattr("turncoat.attacks.config.write_attack", lambda *_: 1 / 0)
        result = run(RULES)
    assert (result.ran, result.failed, result.blocked) == (2, 1, 1)
    assert "ZeroDivisionError" in (tmp_path / "out/report.html").read_text()
    assert [row["seeds_finished"] for row in rows(tmp_path / "out/summary.csv")] == ["1", "1", "0"]
    result = run(RULES)
    assert (result.reused, result.ran, result.failed) == (2, 2, 0)
    assert "ZeroDivisionError" not in (tmp_path / "out/report.html").read_text()


def test_a_torn_line_or_a_damaged_file_is_done_again(run, tmp_path):
    run(RULES)
    (made_by(tmp_path / "out", "attack") / "attack.json").write_text("{}")
    ledger = tmp_path / "out/jobs.jsonl"
    ledger.write_bytes(ledger.read_bytes()[:-20])
    assert run(RULES).ran == 2
    assert run(RULES).ran == 0


def test_a_newer_ledger_is_refused_and_left_as_it_is(run, tmp_path):
    run(TREE)
    ledger = tmp_path / "out/jobs.jsonl"
    ledger.write_text(newer := ledger.read_text() + '{"format_version": 2, "new": 1}\n')
    with pytest.raises(turncoat.InputError, match="Upgrade turncoat"):
        run(RULES)
    assert ledger.read_text() == newer


def test_a_full_disk_is_named_and_costs_no_finished_job(run, monkeypatch, tmp_path):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    run(TREE)
    with monkeypatch.context() as patch:
        patch.setattr("turncoat.jobs.log.SYNC_SECONDS", -1)
        patch.setattr(os, "fsync", full)
        with pytest.raises(turncoat.InputError, match=r"jobs\.jsonl: No space left"):
            run(TREE + "seeds = 3")
    assert run(TREE + "seeds = 3").reused == 2


def test_the_home_folder_stays_out_of_the_page_and_the_tables(run, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("turncoat.report.study_page.MOST_CHARTS", 1)
    game = "from turncoat.envs.tree import TreeGame\nmake = lambda: TreeGame([1, 2])"
    (tmp_path / "game.py").write_text(game)
    run('teams = "random"\nenvs = "game.py:make"\nepisodes = 5\nattacks = "random"')
    page = (tmp_path / "out/report.html").read_text()
    assert "turncoat study ~/study.toml --out ~/out" in page
    assert tmp_path.name not in page + (tmp_path / "out/results.csv").read_text()


def test_the_best_and_worst_seed_are_dropped(run, tmp_path):
    run(TREE + 'seeds = 5\ndrop_extremes = true\nattacks = "random"')
    attacked = [row for row in rows(tmp_path / "out/results.csv") if row["attack"] == "random"]
    attacked.sort(key=lambda row: float(row["return_mean"]))
    assert [row["kept"] for row in attacked] == ["False", "True", "True", "True", "False"]
    middle = [float(row["return_mean"]) for row in attacked[1:4]]
    summary = rows(tmp_path / "out/summary.csv")[1]
    assert float(summary["return_mean"]) == pytest.approx(sum(middle) / 3)
    assert float(summary["return_mean_min"]) == middle[0] < middle[2]


def test_one_fit_serves_several_starts_and_budgets(run, tmp_path):
    attack = '{ name = "gap", hits = 5, budget = [1, 2], fit_budget = 2, fit_start = 1 }'
    result = run(TREE + f'starts = [0, "random"]\nattacks = {attack}')
    assert (result.jobs, result.failed) == (6, 0)
    series = StudyResults.read(tmp_path / "out/results.json").series[1:]
    threats = [one.runs[0].figures.threat for one in series]
    expected = [(budget, start) for budget in (1, 2) for start in ((0, 0), (0, 1))]
    assert [(threat.budget, threat.start) for threat in threats] == expected


def test_only_an_attacker_that_hides_is_fitted_for_each_monitor(run):
    text = 'envs = "tree:matrix"\nteams = "random"\nmonitors = ["normality", "evidence"]\n'
    assert steps(run(text + 'attacks = "act"', dry_run=True))["attack"] == 1
    assert steps(run(text + 'attacks = "dyn"', dry_run=True))["attack"] == 2


def test_a_folder_of_other_files_is_left_alone(run, tmp_path):
    (tmp_path / "out").mkdir()
    (tmp_path / "out/results.csv").write_text("mine")
    with pytest.raises(turncoat.InputError, match="already holds other files"):
        run(TREE)
    assert (tmp_path / "out/results.csv").read_text() == "mine"


def caveats_of(out):
    series = StudyResults.read(out / "results.json").series
    return [{caveat.kind for caveat in one.caveats} for one in series]


def test_an_unfitted_attacker_does_not_read_as_a_robust_team(run, tmp_path):
    (tmp_path / "game.py").write_text(
        "from support.games import FirstActionTeam, Repeated\n"
        "make = lambda: Repeated(lambda actions, *_: -actions[:, 0], steps=30, actions=9)\n"
        "team = lambda: FirstActionTeam()"
    )
    attacks = '[{ name = "opt", budget = 3, steps = 1 }, { name = "dense-worst", budget = 3 }]'
    result = run(
        f'teams = "game.py:team"\nenvs = "game.py:make"\nepisodes = 9\nattacks = {attacks}'
    )
    assert caveats_of(tmp_path / "out") == [set(), {"rule-beat-learner"}, set()]
    [(row, doubt)] = result.caveats.items()
    assert "opt" in row and "leaves −24" in doubt
    assert doubt in (tmp_path / "out/report.html").read_text()
    assert rows(tmp_path / "out/summary.csv")[1]["caveats"] == doubt


def test_a_team_that_is_no_better_than_random_gets_a_caveat(run, tmp_path):
    run('teams = "random"\nenvs = "tree:1"\nepisodes = 20')
    assert caveats_of(tmp_path / "out") == [{"barely-trained"}]


def test_figures_by_seed_are_in_the_order_of_the_seeds(run, tmp_path):
    run(TREE + 'seeds = 4\nattacks = "random"')
    attacked = [row for row in rows(tmp_path / "out/results.csv") if row["attack"] == "random"]
    returns = [float(row["return_mean"]) for row in attacked]
    assert returns != sorted(returns)
    shown = ", ".join(f"{seed}: {number(value)}" for seed, value in enumerate(returns))
    assert shown in (tmp_path / "out/report.html").read_text()
