"""The manual's links lead somewhere, and its examples run, in order, with their budgets cut."""

import functools
import inspect
import re
import shlex
import shutil
import sys
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import turncoat
from support import ROOT
from support.commands import RELEASED, TEAM, TINY, run
from turncoat.audits.suite import PRESETS
from turncoat.monitor.workload import Workload

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
EXAMPLE = re.compile(
    r"^```(?P<language>python|toml)\n(?P<block>(?s:.*?))^```|^ *(?P<line>turncoat (?:.*\\\n)*.*)",
    re.MULTILINE,
)
SMALLER = {
    "audit": {"workers": 1},
    "evaluate": {"episodes": 8},
    "harden": {"workers": 1, "steps": 100, "settings": {"round_episodes": 4}},
    "study": {"workers": 1},
    "train": {"steps": 100, "settings": {"round_episodes": 2, "round_updates": 1}},
}
# What the pages take for granted, and the stored files that stand in for it.
STAND_INS = {
    "runs/3m": "audit",
    "runs/before": "audit",
    "runs/after": "audit",
    "runs/monitor": "monitors/evidence",
    "runs/opt": "attacks/opt",
    "today.npz": "log.npz",
}
POLICY = "def {}():\n    return lambda obs, legal: legal.astype(float)\n"
# These need StarCraft II, a cluster or hours, so only their arguments are checked.
OUT_OF_REACH = re.compile(r"smac:|--ray |studies/")


def examples(page):
    """Each as (language, text). A command is a line in a code block, fenced or indented."""
    text = page.read_text(encoding="utf-8")
    for match in EXAMPLE.finditer(text):
        if match["language"]:
            yield match["language"], match["block"]
        elif match[0].startswith("    ") or text.count("\n```", 0, match.start()) % 2:
            yield "shell", match["line"].replace("\\\n", "")


@each_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for file, heading in links:
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert heading in [
                re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings
            ]


@pytest.fixture
def small(monkeypatch, brief, no_charts):
    def shrunk(function, changes):
        return functools.wraps(function)(
            lambda *given, **named: function(*given, **named | changes)
        )

    for name, changes in SMALLER.items():
        monkeypatch.setitem(vars(turncoat), name, shrunk(getattr(turncoat, name), changes))
    for name in PRESETS:
        monkeypatch.setitem(PRESETS, name, replace(TINY, name=name, budgets=(1,)))
    monkeypatch.setattr(Workload, "training_episodes", 10)
    monkeypatch.setattr(Workload, "updates", 2)
    fewest = property(lambda workload: int(1 / workload.settings.false_alarm_rate))
    monkeypatch.setattr(Workload, "calibration_episodes", fewest)


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """An empty working folder, but for the examples and studies of a clone."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    for folder in ("examples", "studies"):
        shutil.copytree(ROOT / folder, folder)


def logged():
    """The names that the monitor's examples leave to the reader: a log of 64 episodes."""
    log = np.load(RELEASED / "log.npz")
    ids = np.concatenate([log["episode"], log["episode"] + 32])
    obs, actions = (np.concatenate([log[name]] * 2) for name in ("obs", "actions"))
    return {"ids": ids, "obs": obs, "actions": actions}


def provide(text):
    for name, stored in STAND_INS.items():
        if re.search(rf"(?<!--out )(?<!out=\"){name}\b(?!-)", text) and not Path(name).exists():
            copy = shutil.copytree if (RELEASED / stored).is_dir() else shutil.copy
            copy(RELEASED / stored, name)
    if "--log clean.npz" in text and not Path("clean.npz").exists():
        arrays = logged()
        np.savez("clean.npz", format_version=1, n_actions=9, episode=arrays.pop("ids"), **arrays)


def provide_team(team, line):
    """A user's own code gets a policy, and a checkpoint's path gets an exported team."""
    file, _, factory = team.partition(":")
    if file.endswith(".py") and not Path(file).exists():
        Path(file).write_text(POLICY.format(factory))
    elif (battle := re.search(r"--env battle:(\w+)", line)) and "/" in team and not factory:
        turncoat.export(f"zoo:{battle[1]}-qmix", out=team)


def run_shell(line, page_state):
    words = [TEAM if word == "TEAM" else word for word in shlex.split(line, comments=True)[1:]]
    if OUT_OF_REACH.search(line):
        check_arguments(words)
        return
    if words[0] == "study" and not Path(words[1]).exists():
        Path(words[1]).write_text(page_state["study"])
    elif len(words) > 1 and not Path(words[1]).exists():
        provide_team(words[1], line)
    result = run(*words)
    may_miss = "--require-hits" in line or "--until-" in line  # with budgets so small
    assert result.exit_code in (0, int(may_miss)) and result.stdout, f"{line}\n{result.stderr}"


def check_arguments(words):
    name = words[0].replace("-", "_")
    function = getattr(turncoat, name)

    def bind(**options):
        inspect.signature(function).bind(**options)
        raise turncoat.InputError("All is well.")

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(turncoat), name, bind)
        assert "All is well" in run(*words).stderr


def run_toml(text, page_state):
    Path("example.toml").write_text(text)
    if "step_limit" in tomllib.loads(text):
        assert turncoat.evaluate("random", env="battle:example.toml").steps
    else:
        assert turncoat.study("example.toml", out="unused", dry_run=True).jobs
        rest = re.sub(r"(?m)^(seeds|episodes|drop_extremes) =.*\n", "", text)
        page_state["study"] = "episodes = 8\n" + rest


def run_python(text, page_state):
    names = page_state.setdefault("names", {"__name__": "example"})
    if "observer.step" in text:
        step = {name: values[0] for name, values in logged().items()}
        names |= {"own_obs": step["obs"][1], "actions": step["actions"], "alive": [True] * 3}
    if "np.savez" in text:
        names |= logged() | {"np": np}
    exec(text, names)
    if file := re.match(r"# (\w+\.py)", text):
        Path(file[1]).write_text(text)


@pytest.mark.usefixtures("small", "desk")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.name
)
def test_the_examples_run(page):
    page_state = {}
    for language, text in examples(page):
        provide(text)
        {"shell": run_shell, "toml": run_toml, "python": run_python}[language](text, page_state)


def test_examples_are_found_wherever_they_stand(tmp_path):
    (page := tmp_path / "page.md").write_text(
        "turncoat is prose here.\n\n    turncoat a \\\n  b\n\n```sh\nturncoat c\n```\n"
        "```python\nd\n```\n```toml\ne\n```\nturncoat is prose again.\n"
    )
    found = [(language, text.split()[-1]) for language, text in examples(page)]
    assert found == [("shell", "b"), ("shell", "c"), ("python", "d"), ("toml", "e")]
