"""Every file that a release stored must open whole in later ones, and give what it gave then."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from support import FIXTURES
from support.commands import MANIFEST, TEAM, TINY, command_of, contents, refusal, result_of, run
from turncoat.analysis.audit_results import Audit, Replays
from turncoat.analysis.study_results import StudyResults
from turncoat.api.fit_attack import FittedAttack
from turncoat.attacks.stored import AttackCard
from turncoat.audits.suite import PRESETS
from turncoat.core.options import Source
from turncoat.envs import make_env
from turncoat.monitor import load_monitor, load_observer, read_log
from turncoat.monitor.fitting import calibrated_for
from turncoat.monitor.storage import MonitorCard
from turncoat.report import write_report
from turncoat.store.output import FolderClaim
from turncoat.store.subject import open_subject
from turncoat.store.teams import TeamCard
from turncoat.training.from_scratch import Trained
from turncoat.util.errors import InputError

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
# Those releases had version 1 of the battle. In version 2 the same files give these instead: the
# mean return and length and, with a monitor, the alarm rate and the AUC.
GAP = f"{TEAM} --attack attacks/gap"
IN_BATTLE_2 = {
    "teams/harl --episodes 40": (1.471, 41.35),
    "teams/vdn --episodes 40": (2.77, 24.0),
    f"{TEAM} --attack attacks/dyn --episodes 40 --monitor monitors/evidence": (20, 21.525, 1, 1),
    f"{TEAM} --attack attacks/obs-fgsm --episodes 40": (19.342, 21.65),
    f"{TEAM} --attack attacks/opt --episodes 40": (20, 21.725),
    f"{GAP} --episodes 40": (18.101, 23),
    f"{GAP} --monitor monitors/evidence --episodes 40": (18.101, 23, 0.125, 0.246),
    f"{GAP} --monitor monitors/logged --episodes 40": (18.101, 23, 0.125, 0.393),
    f"{GAP} --monitor monitors/normality --episodes 40": (18.101, 23, 0, 0.5),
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
    moved = IN_BATTLE_2.get(line.removeprefix("evaluate "), ())
    figures |= zip(("return_mean", "length_mean", "alarm_rate", "auc"), moved, strict=False)
    # Another processor may round one near tie the other way.
    for name, value in figures.items():
        assert result[name] == pytest.approx(value, rel=0.03, abs=0.03), name


def test_a_team_an_attacker_and_a_monitor_each_say_that_the_simulator_has_changed():
    words = "evaluate teams/vdn --attack attacks/opt --monitor monitors/evidence --episodes 4"
    result = run(*words.split())
    assert result.exit_code == 0
    notes = [line for line in result.stderr.splitlines() if re.search("version 1.*version 2", line)]
    for folder in ("teams/vdn", "attacks/opt", "monitors/evidence"):
        assert sum(folder in note for note in notes) == 1, result.stderr


def test_a_threshold_that_the_changed_simulator_belies_is_calibrated_again():
    with open_subject(Source(team=TEAM)) as subject:
        stored = load_monitor(Path("monitors/evidence"), subject.spec)
        jumpy = replace(stored, clean_peaks=stored.clean_peaks - 100)
        assert calibrated_for(jumpy, subject).threshold > jumpy.threshold + 50


def test_a_monitor_of_another_map_file_is_still_refused():
    spec = replace(make_env("battle:3m").spec, version="2+0123456789ab")
    with pytest.raises(InputError, match="calibrate it again"):
        load_monitor(Path("monitors/evidence"), spec)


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
