"""Reading study files: mistakes, editors' habits, and the files that ship."""

import re
import tomllib

import pytest

from support import ROOT
from turncoat.api.study import study
from turncoat.util.errors import InputError

STUDIES = ROOT / "studies"
TREE = 'teams = "zoo:tree1-optimal"\n'
PAIR = 'teams = "random"\nenvs = "tree:matrix"\n'
MISTAKES = {
    TREE + "epsiodes = 5": "'epsiodes'. Did you mean 'episodes'",
    TREE + "[[grid]]\natacks = 'opt'": "grid 1: Unknown key 'atacks'. Did you mean 'attacks'",
    TREE + "attacks = {name = 'opt', budgte = 1}": "'budgte'. Did you mean 'budget'",
    PAIR
    + "monitors = {false-alarm-rat = 0.1}": "'false-alarm-rat'. Did you mean 'false_alarm_rate'",
    "teams = {trian = 'qmix'}": "'trian'. Did you mean 'train'",
    TREE + "Seeds = 1\nseeds = 2": "'seeds' is given twice",
    TREE + "attacks = 'dense-wrost'": "Did you mean 'dense-worst'",
    TREE + "attacks = {budget = 1}": "attacks #1: `name` is required",
    TREE + "attacks = {name = 'opt', budget = true}": "`budget` must be a number, not True",
    TREE + "attacks = {name = 'opt', hits = 1}": "no use for `hits`",
    TREE + "attacks = {name = 'random', probability = nan}": "`probability` must be between",
    TREE + "attacks = {name = 'gap', hits = 1, threshold = 1}": "only one of",
    TREE + "attacks = {name = 'gap', access = 'observation'}": "needs scores",
    TREE + "attacks = {name = 'opt', budget = 3, fit_budget = 2}": "`fit_budget` needs",
    TREE + "attacks = 'obs-pgd'": "needs gradients",
    PAIR + "attacks = 'dyn'": "name one with `monitors`",
    TREE + "attacks = 'opt'\nvictims = 3": "out of range",
    PAIR + "attacks = 'opt'\nvictims = [0, 1]": "ambiguous",
    TREE + "attacks = 'opt'\nstarts = 99": "too late",
    TREE + "attacks = []": "empty list",
    TREE + "monitors = 'evidence'": "needs two agents",
    PAIR + "monitors = {watch = 2}": "`watch` takes",
    PAIR + "windows = [1]": "needs `monitors`",
    TREE + "seeds = [1, 1]": "twice",
    TREE + "seeds = 2\ndrop_extremes = true": "leaves nothing",
    TREE + "seeds = 1000000000": "between 1 and 100,000",
    TREE + "seeds = 60000\nattacks = 'opt'": "120,000 runs",
    TREE + "format_version = 2": "newer turncoat",
    "teams = 'zoo:tree1-optimla'": "Did you mean 'tree1-optimal'",
    "teams = 'runs/missing'": "no team at",
    "teams = {train = 'qmix'}": "needs an environment",
    "teams = {train = 'qmix', env = 'tree:1', until_win_rate = 1}": "no wins",
    "teams = {train = 'qmix', env = 'tree:1', settings = {hiden = 1}}": "Did you mean 'hidden'",
    "include = 'study.toml'": "Unknown key 'include'",
    "teams = ": "as a TOML file",
    "": "Name the teams",
}


def plan(folder, content):
    (folder / "study.toml").write_bytes(content.encode())
    return study(folder / "study.toml", out=folder / "out", dry_run=True).plan


@pytest.mark.parametrize(("text", "message"), MISTAKES.items(), ids=MISTAKES.values())
def test_a_mistake_is_named_before_anything_starts(text, message, tmp_path):
    (tmp_path / "study.toml").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        study(tmp_path / "study.toml", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_file_reads_the_same_however_it_was_saved(tmp_path):
    text = """
    seeds = 2
    [[grid]]
    teams = ["zoo:tree2-optimal"]
    attacks = [{ name = "opt", last_action = "intended" }, "none"]
    [[grid]]
    envs = "tree:matrix"
    teams = ["random", { train = "vdn", settings = { lr = 0.1 } }]
    victims = ["any", [0, 1], "best:1"]
    starts = "random"
    monitors = ["none", { score = "normality", watch = "all", false_alarm_rate = 0.1 }]
    attacks = ["ra-r"]
    """
    clean = plan(tmp_path, text)
    assert len(clean) > 20
    for saved in ("\ufeff" + text.replace("\n", "\r\n"), text.upper(), text.replace("_", "-")):
        assert plan(tmp_path, saved) == clean


def test_paths_are_relative_to_the_file_that_names_them(tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts/one.toml").write_text(
        'teams = "random"\nenvs = "battle:map.toml"\nseeds = 9'
    )
    example = (STUDIES.parent / "examples/ambush.toml").read_text()
    (tmp_path / "parts/map.toml").write_text(example)
    jobs = plan(tmp_path, 'include = "parts/one.toml"\nseeds = 2')
    assert len(jobs) == 2
    (tmp_path / "parts/map.toml").write_text("# A comment changes nothing.\n" + example)
    assert plan(tmp_path, 'include = "parts/one.toml"\nseeds = 2') == jobs


def test_every_shipped_study_is_valid(tmp_path):
    unchecked = set(STUDIES.rglob("*.toml"))
    for file in STUDIES / "sparse.toml", STUDIES / "results.toml":
        assert study(file, out=tmp_path, dry_run=True).jobs > 200
        unchecked -= {
            file,
            *(STUDIES / part for part in tomllib.loads(file.read_text())["include"]),
        }
    assert not unchecked
