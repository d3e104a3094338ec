import subprocess
import sys

import pytest

from turncoat.envs import env_names, make_env, runs_foreign_code
from turncoat.envs.options import split_options
from turncoat.util.errors import InputError
from turncoat.util.factories import load_factory


def test_every_listed_simulator_builds_in_any_letter_case():
    ours = [name for name in env_names() if not runs_foreign_code(name)]
    assert {"battle:2s3z", "tag", "tag:mpe2", "foraging", "tree:1"} <= set(ours)
    for name in ours:
        spec = make_env(f" {name.upper()} ").spec
        assert spec.name == name or name == "foraging"


def test_our_simulators_load_no_heavy_library():
    script = (
        "import sys; from turncoat.envs import make_env;"
        "[make_env(name) for name in ('battle:3m', 'tag', 'foraging', 'tree:1')];"
        "print({'gymnasium', 'pettingzoo', 'torch'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("3m", "'battle:3m'"),
        ("batle:3m", "'battle:3m'"),
        ("batle:MMM", "'battle:MMM'"),
        ("petingzoo:mpe2.simple_v3", "'pettingzoo:mpe2.simple_v3'"),
        ("forageing", "'foraging'"),
        ("tag:mpe", "'tag:mpe2'"),
        ("tree:3", "tree:1, tree:2"),
        ("nowhere:make", "no module 'nowhere'"),
        ("", "list envs"),
    ],
)
def test_unknown_names_get_a_hint(name, hint):
    with pytest.raises(InputError, match=hint):
        make_env(name)


def test_only_tag_takes_an_opponent():
    with pytest.raises(InputError, match="takes none"):
        make_env("tree:1", opponent="prey.pt")


def test_option_values_are_data():
    text = "env? a = 1 &b=0.5&c=False&d=[1, 2]&e=None&f=1+1&g=x=y&"
    values = {"a": 1, "b": 0.5, "c": False, "d": [1, 2], "e": None, "f": "1+1", "g": "x=y"}
    assert split_options(text) == ("env", values)
    for bad in ("env?a", "env?a=1&a=2", "env?=1", "env?a=1?b=2"):
        with pytest.raises(InputError, match="option"):
            split_options(bad)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return tmp_path


def test_factories_come_from_the_current_folder_or_a_file(folder):
    (folder / "my_local_module.py").write_text("class Maker:\n    build = lambda: 1\n")
    assert load_factory("my_local_module:Maker.build")() == 1

    (folder / "a b").mkdir()
    (folder / "a b" / "my_sibling.py").write_text("VALUE = 2\n")
    source = "def make():\r\n    from my_sibling import VALUE\r\n    return VALUE\r\n"
    (folder / "a b" / "random.py").write_text(source, encoding="utf-8-sig")
    make = load_factory("a b/random.py : make")
    assert make() == 2 and make is load_factory(f"{folder}/a b/random.py:make")
    assert hasattr(sys.modules["random"], "shuffle")


@pytest.mark.parametrize(
    ("source", "reference", "cause"),
    [
        ("def make(): ...", "mine.py:mak", "Did you mean 'make'"),
        ("make = 3", "mine.py:make", "cannot be called"),
        ("def make(:", "mine.py:make", "SyntaxError.*line 1"),
        ("\nimport nowhere", "mine.py:make", r"No module named 'nowhere' \(mine.py, line 2\)"),
        ("raise SystemExit(0)", "mine.py:make", "SystemExit"),
        ("", "mine.py:make", "defines no function"),
        ("", "other.py:make", "no file"),
        ("", "mine.py", "names no function"),
    ],
)
def test_bad_factories_are_explained(folder, source, reference, cause):
    (folder / "mine.py").write_text(source)
    with pytest.raises(InputError, match=cause):
        load_factory(reference)
