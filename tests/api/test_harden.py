from pathlib import Path

import pytest

import turncoat
from support.commands import run
from support.shields import Shields, lone_guard
from turncoat.analysis.audit_results import Audit
from turncoat.audits.suite import PRESETS, Preset
from turncoat.store.teams import TeamCard, read_card, write_team
from turncoat.store.weights import prefixed

ENV = Shields()
SMALL = {"env": ENV, "preset": "tiny", "workers": 1, "budget": 2}


@pytest.fixture(autouse=True)
def tiny_preset(monkeypatch):
    tiny = Preset(
        name="tiny", budgets=(1, 2, 3, 4), episodes=40, planned_episodes=8, effort=0.02, optional=()
    )
    monkeypatch.setitem(PRESETS, "tiny", tiny)
    monkeypatch.setattr("turncoat.attacks.learned.opt.default_steps", lambda _: 500)


@pytest.fixture
def original(tmp_path):
    team, folder = lone_guard(ENV), tmp_path / "original"
    about = {"algo": "iql", "settings": {}, "seed": 0, "steps": 1, "command": ""}
    card = TeamCard(
        env="repeated", env_version="1", output="q", samples=False, layout=team.layout, **about
    )
    folder.mkdir()
    write_team(folder, card, prefixed("agents", team.nets.state_dict()))
    return folder


@pytest.mark.slow
def test_harden_removes_a_planted_weakness_and_leaves_the_original_alone(original, tmp_path):
    out, before = tmp_path / "hardened", {path: path.read_bytes() for path in original.iterdir()}
    result = turncoat.harden(original, steps=12_000, out=out, **SMALL)
    assert result.worked and result.verdict == "Hardening worked: hits to break rose from 1 to 3."
    assert list(result.model_dump())[:2] == ["verdict", "worked"]

    assert turncoat.harden(original, steps=12_000, out=out, **SMALL) == result
    with pytest.raises(turncoat.InputError, match="another run"):
        turncoat.harden(original, steps=12_000, out=out, **SMALL | {"env": Shields(scale=2)})
    assert {path: path.read_bytes() for path in original.iterdir()} == before
    assert read_card(out).checksum != read_card(original).checksum
    first, second = (Audit.read(out / name / "results.json") for name in ("before", "after"))
    assert first.fingerprint != second.fingerprint
    with pytest.raises(turncoat.InputError, match="other files"):
        turncoat.harden(original, env=ENV, out=original)
    compared = turncoat.compare(out / "before", out / "after", out=tmp_path / "again")
    assert (compared.first.hits_to_break, compared.second.hits_to_break) == (1, 3)


def test_hardening_that_changes_nothing_is_said_to_fail(original, tmp_path):
    words = "--env support.shields:Shields --steps 64 --preset tiny --workers 1 --set lr=1e-9"
    result = run("harden", original, *words.split(), "--out", tmp_path / "hardened")
    assert result.exit_code == 0, result.stderr
    sentence = "Hardening failed: hits to break stayed at 1."
    page = (tmp_path / "hardened/report.html").read_text()
    assert sentence in result.stdout and page.index(sentence) < page.index('class="side"')
    old = {f"stored-{path.name}" for path in (tmp_path / "hardened/before/attackers").iterdir()}
    after = Audit.read(tmp_path / "hardened/after/results.json")
    assert "stored-opt" in old and old <= after.attacks.keys()


@pytest.mark.parametrize(
    ("name", "layout"), [("3m/wall-qmix", None), ("2s3z/batpal-mappo", "zero-belief,relu")]
)
def test_imported_teams_can_be_hardened(checkpoints, name, layout, tmp_path, monkeypatch):
    class Trained(Exception):
        pass

    def stop(*_, **__):
        raise Trained

    monkeypatch.setattr("turncoat.api.harden.audit", stop)
    monkeypatch.setattr("turncoat.core.env.Env.affordable", lambda *_, **__: 4)
    small = {"round_episodes": 4, "batch_episodes": 4}
    team, place = checkpoints / "starcraft" / name, {"env": f"battle:{Path(name).parent}"}
    with pytest.raises(Trained):
        turncoat.harden(team, **place, layout=layout, steps=300, settings=small, out=tmp_path)
    original = turncoat.evaluate(team, **place, layout=layout, episodes=20)
    assert turncoat.evaluate(tmp_path, episodes=20).return_mean == pytest.approx(
        original.return_mean, rel=0.3
    )
