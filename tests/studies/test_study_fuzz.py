"""Seeded damage to study files and job logs. STUDY_FUZZ_ROUNDS asks for a longer run."""

import json
import os
import re
from random import Random

from turncoat.api.study import study
from turncoat.jobs.log import JobLog
from turncoat.util.errors import InputError

ROUNDS = int(os.environ.get("STUDY_FUZZ_ROUNDS", 300))
STUDY = """title = "All keys"
format_version = 1
seeds = [0, 1, 2]
drop_extremes = true
episodes = 10
[[grid]]
name = "a"
teams = [{ name = "zoo:tree1-optimal", env = "tree:1" }]
starts = [0, "0-1"]
attacks = ["gap", { name = "opt", budget = 1, fit_budget = 2, fit_start = 0, access = "scores" }]
[[grid]]
envs = "tree:matrix"
teams = ["random", { train = "vdn", steps = 9, until_return = 5.0, settings = { lr = 0.1 } }]
victims = ["0,1", "best:1"]
windows = [1, 2]
curves = true
monitors = [{ score = "normality", watch = 0, window = 2, false_alarm_rate = 0.1, seed = 3 }]
attacks = [{ name = "random", probability = 0.5, last_action = "intended" }, "act"]
"""
VALUE = re.compile(r'"[^"]*"|\b[0-9.]+\b|\btrue\b|\[[^][{}\n=]*[,"][^][{}\n=]*\]|\{[^{}]*\}')
KEY = re.compile(r"\w+(?= =)")
ODD_VALUES = (
    *("-1", "0", "3", "1.5", "1e400", "nan", "-inf", "9" * 30, "9" * 5000, "true", "2020-01-01"),
    *('""', '" "', '"none"', '"~nobody/x"', '"a\\u0000.py:f"', '"/"', '"battle:."', '"tree:1?x"'),
    *('"é:ü"', f'"{"x" * 5000}"', f'"{"x" * 5000}.py:f"', '"0-"', '"study.toml"', '"::"', '".x:y"'),
    *("[]", "[[]]", "[[0], [1]]", '[1, "a"]', "{}", "[{}]", "{ name = [] }", "{ name = {} }"),
)
OTHER_KEYS = ("include", "grid", "opponent", "layout", "norm", "epsilon", "hits", "updates", "X")


def scrambled(content, random):
    at = random.randrange(len(content))
    end = at + random.choice([0, 1, 1, 1, 20, len(content)])
    new = random.choice([b"", b"7", b'"', b"\n", random.randbytes(1), content[at // 2 : at]])
    return content[:at] + new + content[end:]


def mistyped(text, random):
    keys = (*KEY.findall(STUDY), *OTHER_KEYS)
    for _ in range(random.choice([1, 1, 2])):
        pattern, words = random.choice([(VALUE, ODD_VALUES), (VALUE, ODD_VALUES), (KEY, keys)])
        place = pattern.search(text, random.randrange(len(text))) or KEY.search(text)
        text = text[: place.start()] + random.choice(words) + text[place.end() :]
    return text.encode()


def test_a_damaged_study_file_is_planned_or_refused(tmp_path):
    random, file, planned = Random(0), tmp_path / "study.toml", 0
    for _ in range(ROUNDS):
        by_hand = random.random() < 0.8
        file.write_bytes(mistyped(STUDY, random) if by_hand else scrambled(STUDY.encode(), random))
        try:
            planned += study(file, out=tmp_path / "out", dry_run=True).jobs > 0
        except InputError as error:
            assert str(file) in str(error)
    assert ROUNDS / 50 < planned < ROUNDS / 2


def finished(out, keys):
    log = JobLog(out)
    return {key: log.finished[key] for key in keys if log.has(key)}


def test_a_damaged_log_gives_back_its_other_jobs_and_nothing_false(tmp_path):
    file, out = tmp_path / "study.toml", tmp_path / "out"
    file.write_text('teams = "zoo:tree1-optimal"\nepisodes = 5\nattacks = ["gap", "random"]')
    study(file, out=out, workers=1)
    lines = (out / "jobs.jsonl").read_bytes().splitlines()
    keys = [json.loads(line)["key"] for line in lines]
    whole, random, lost = finished(out, keys), Random(0), 0
    assert list(whole) == keys
    for _ in range(ROUNDS):
        victim = random.randrange(len(lines))
        damaged = [*lines[:victim], scrambled(lines[victim], random), *lines[victim + 1 :]]
        (out / "jobs.jsonl").write_bytes(random.choice([b"\n", b"\r\n"]).join(damaged))
        try:
            found = finished(out, keys)
        except InputError as error:
            assert "format version" in str(error)
            continue
        assert found == {key: whole[key] for key in found}
        assert whole.keys() - found.keys() <= {keys[victim]}
        lost += keys[victim] not in found
    assert lost > ROUNDS / 2
