"""Every file that a release stored must open whole in later ones, and give what it gave then."""

import json
import re
from pathlib import Path

import pytest

from support.commands import MANIFEST, RELEASED, command_of, contents, result_of, run
from turncoat.analysis.audit_results import Audit, Replays
from turncoat.api.fit_attack import FittedAttack
from turncoat.attacks.stored import AttackCard
from turncoat.audits.trials import read_trial
from turncoat.monitor import load_observer, read_log
from turncoat.monitor.storage import MonitorCard
from turncoat.report import write_report
from turncoat.report.study_results import StudyResults
from turncoat.store.output import FolderClaim
from turncoat.store.teams import TeamCard
from turncoat.studies.ledger import Finished
from turncoat.training.from_scratch import Trained

pytestmark = pytest.mark.usefixtures("released")
DOCUMENTS = {
    "**/team.json": TeamCard,
    "**/attack.json": AttackCard,
    "**/monitor.json": MonitorCard,
    "**/job.json": FolderClaim,
    "teams/*/result.json": Trained,
    "attacks/*/result.json": FittedAttack,
    "audit/results.json": Audit,
    "audit/replays.json": Replays,
    "study/results.json": StudyResults,
}


def is_kept(stored, opened):
    """Whether all that was stored is still there. A later release may add fields."""
    if isinstance(stored, dict):
        return all(is_kept(value, opened[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(opened) and all(map(is_kept, stored, opened))
    return stored == opened


@pytest.mark.parametrize("pattern", DOCUMENTS)
def test_a_document_opens_whole(pattern):
    files = list(Path().glob(pattern))
    assert files
    for file in files:
        opened = DOCUMENTS[pattern].read(file).model_dump_json()
        assert is_kept(json.loads(file.read_text()), json.loads(opened)), file


@pytest.mark.parametrize(("line", "figures"), MANIFEST["figures"].items(), ids=MANIFEST["figures"])
def test_a_team_attack_or_monitor_gives_the_same_figures(line, figures):
    result = result_of(*line.split())
    # Another processor may round one near tie the other way.
    for name, value in figures.items():
        assert result[name] == pytest.approx(value, rel=0.03, abs=0.03), name


@pytest.mark.parametrize(
    "folder", [name for name in MANIFEST["finished"] if "/" in name] + ["audit"]
)
def test_a_finished_folder_is_recognised_and_left_as_it_is(folder):
    result_of(*command_of(folder), "--out", folder)
    assert contents(folder) == contents(RELEASED / folder)


@pytest.mark.parametrize("folder", ["stopped/vdn", "stopped/mappo"])
def test_stopped_training_resumes(folder):
    before = Path(folder, "curve.csv").read_text()
    result = run(*command_of(folder), "--out", folder)
    assert result.exit_code == 0 and "Resuming from step 48" in result.stderr
    after = Path(folder, "curve.csv").read_text()
    assert after.startswith(before) and len(after) > len(before)


@pytest.mark.usefixtures("no_charts")
def test_a_stopped_audit_resumes_from_its_trials():
    trials = [read_trial(file) for file in Path("stopped/audit/trials").iterdir()]
    result = result_of(*command_of("stopped/audit"), "--out", "stopped/audit")
    assert len(trials) == 3
    for trial in trials:
        points = result["attacks"][trial.card.attack]
        [point] = (point for point in points if point["threat"]["budget"] == trial.budget)
        assert point["performance"]["return_mean"] == trial.outcomes.returns.mean()


def test_an_audit_is_reported_and_compared_again():
    folder = Path("audit")
    audit = Audit.read(folder / "results.json")
    write_report(audit, Replays.read(folder / "replays.json"), folder)
    assert audit.command in (folder / "report.html").read_text()
    compared = result_of(*command_of("comparison"), "--out", "comparison")
    assert compared["second"]["verdict"] == " ".join(audit.verdict)
    assert audit.team in Path(compared["report"]).read_text()


@pytest.mark.usefixtures("no_charts")
def test_a_study_keeps_its_jobs_and_they_serve_the_other_commands():
    ledger = Path("study/jobs.jsonl")
    before = ledger.read_text()
    for line in before.splitlines():
        assert is_kept(json.loads(line), Finished.parse(line, ledger).model_dump())
    team, attack, monitor = (
        next(Path("study/jobs").glob(f"*/{name}.json")).parent
        for name in ("team", "attack", "monitor")
    )
    result = result_of("evaluate", team, "--attack", attack, "--monitor", monitor, "--episodes", 9)
    assert result["attack"] == "opt" and result["alarm_rate"] is not None
    assert result_of(*command_of("study"), "--out", "study")["failed"] == 0
    assert ledger.read_text().startswith(before)


def test_a_deployed_observer_follows_a_log():
    log, observer = read_log("log.npz"), load_observer("monitors/evidence", agent=1)
    assert (len(log), log.sizes, log.visible.shape[1:]) == (32, (3, 9, 30), (3, 3))
    suspicion = observer.step(log.obs[0, 1], log.actions[0], log.alive[0]).suspicion
    assert (suspicion > -1e3).tolist() == [True, False, True]


def test_the_files_are_small_and_name_no_machine():
    files = contents(RELEASED)
    assert sum(map(len, files.values())) < 700_000
    assert not [name for name, data in files.items() if re.search(rb'[" ]/\w+/\w+', data)]
