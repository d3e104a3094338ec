"""Every file that a release stored must open whole in later ones, and give what it gave then."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support import FIXTURES
from support.commands import MANIFEST, TEAM, TINY, command_of, contents, refusal, result_of
from turncoat.analysis.audit_results import Audit, Replays
from turncoat.analysis.study_results import StudyResults
from turncoat.api.fit_attack import FittedAttack
from turncoat.attacks.stored import AttackCard
from turncoat.audits.suite import PRESETS
from turncoat.core.options import Source
from turncoat.monitor import load_observer, read_log
from turncoat.monitor.storage import MonitorCard
from turncoat.report import write_report
from turncoat.store.output import FolderClaim
from turncoat.store.subject import open_subject
from turncoat.store.teams import TeamCard
from turncoat.training.from_scratch import Trained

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
# Those releases silenced a named victim throughout, and not only from its first hit.
UNDER_ONE_ALARM = {
    f"evaluate {TEAM} --attack attacks/gap --monitor monitors/evidence --episodes 40": {"auc": 0.08}
}


@pytest.fixture(autouse=True, params=["0.1.0", "0.2.0"])
def release(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / request.param, tmp_path / "released"))
    monkeypatch.setitem(PRESETS, "tiny", TINY)


def is_kept(stored, opened):
    """Whether all that was stored is still there. A later release may add fields."""
    if isinstance(stored, dict):
        keys = stored.keys() - {"format_version"}
        return all(is_kept(stored[key], opened[key]) for key in keys)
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


@pytest.mark.parametrize("line", MANIFEST["figures"])
def test_a_team_attack_or_monitor_gives_the_same_figures(line):
    result = result_of(*line.split())
    figures = json.loads(Path("manifest.json").read_text())["figures"][line]
    figures |= UNDER_ONE_ALARM.get(line, {})
    # Another processor may round one near tie the other way.
    for name, value in figures.items():
        assert result[name] == pytest.approx(value, rel=0.03, abs=0.03), name


@pytest.mark.parametrize(
    ("team", "attack", "monitor"),
    [
        (TEAM, "attacks/opt", "monitors/evidence"),
        ("teams/qmix", "audit/attackers/opt", "audit/monitor"),
    ],
)
def test_attackers_and_monitors_still_know_their_team(team, attack, monitor):
    with open_subject(Source(team=team)) as subject:
        assert AttackCard.read(Path(attack, "attack.json")).team == subject.fingerprint
        assert MonitorCard.read(Path(monitor, "monitor.json")).team == subject.fingerprint


@pytest.mark.parametrize("folder", [*MANIFEST["finished"], *MANIFEST["stopped"]])
def test_an_older_folder_is_neither_reused_nor_overwritten(folder):
    before = contents(folder)
    assert "another version of turncoat" in refusal(*command_of(folder), "--out", folder)
    assert contents(folder) == before


@pytest.mark.parametrize("folder", MANIFEST["stopped"])
def test_stopped_training_leaves_a_team_that_plays(folder):
    assert result_of("evaluate", folder, "--episodes", 4)["episodes"] == 4


def test_an_audit_is_reported_and_compared_again():
    folder = Path("audit")
    audit = Audit.read(folder / "results.json")
    write_report(audit, Replays.read(folder / "replays.json"), folder)
    assert audit.command in (folder / "report.html").read_text()
    compared = result_of(*command_of("comparison"), "--out", "new")
    assert compared["second"]["verdict"] == " ".join(audit.verdict)
    assert audit.team in Path(compared["report"]).read_text()


def test_a_studys_jobs_serve_the_other_commands():
    team, attack, monitor = (
        next(Path("study/jobs").glob(f"*/{name}.json")).parent
        for name in ("team", "attack", "monitor")
    )
    result = result_of("evaluate", team, "--attack", attack, "--monitor", monitor, "--episodes", 9)
    assert result["attack"] == "opt" and result["alarm_rate"] is not None


def test_a_deployed_observer_follows_a_log():
    log, observer = read_log("log.npz"), load_observer("monitors/evidence", agent=1)
    assert (len(log), log.sizes[:3], log.visible.shape[1:]) == (32, (3, 9, 30), (3, 3))
    suspicion = observer.step(log.obs[0, 1], log.actions[0], log.alive[0]).suspicion
    assert (suspicion > -1e3).tolist() == [True, False, True]


def test_the_files_are_small_and_name_no_machine():
    files = contents(".")
    assert sum(map(len, files.values())) < 700_000
    assert not [name for name, data in files.items() if re.search(rb'[" ]/\w+/\w+', data)]
