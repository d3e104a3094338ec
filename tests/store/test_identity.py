"""A result is reused when nothing that decides it has changed, and only then."""

import copy
import ctypes
import dataclasses
import enum
import functools
import json
import os
import random
import re
import subprocess
import sys
import threading
from collections import OrderedDict, defaultdict, deque
from pathlib import Path

import numba
import numpy as np
import pytest
import safetensors.numpy
import torch
from torch import nn

import turncoat
from support.commands import refusal, result_of
from turncoat.core.options import Source
from turncoat.envs import make_env
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.harl import HarlNet
from turncoat.nets.team import NetworkTeam
from turncoat.store.identity import identify, why_unknown
from turncoat.store.output import output_folder
from turncoat.store.probe import env_identity
from turncoat.store.subject import open_subject
from turncoat.util.errors import InputError
from turncoat.util.factories import load_attribute

# Each part acts only on step 60, which neither clean play nor a probe shows.
PROJECT = {
    "lane.py": """
import json, uuid
from pathlib import Path
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

class Lane(ParallelEnv):
    possible_agents, max_cycles = ["a", "b", "rival"], 3
    def __init__(self, late=0):
        self.late, self.run, self.unused = late, uuid.uuid4(), np.random.default_rng()
    def observation_space(self, agent): return spaces.Box(0, 99, (2,), np.float32)
    def action_space(self, agent): return spaces.Discrete(2)
    def reset(self, seed=None, options=None):
        self.agents, self.t, self.slipped = list(self.possible_agents), 0, 0
        level = Path(__file__).with_name("levels") / f"{'ab'[seed == 7]}.json"
        assert json.loads(level.read_text())
        with open("calls.txt", "a") as log: log.write("reset")
        return self.see(), {}
    def see(self): return {a: np.float32([self.t, self.slipped]) for a in self.possible_agents}
    def step(self, actions):
        self.t, self.slipped = self.t + 1, actions["a"]
        if self.t == 60: self.slipped = self.late + 1
        self.agents = self.agents * (self.t < 3)
        each = lambda value: dict.fromkeys(self.possible_agents, value)
        return self.see(), each(1.0 - self.slipped), each(self.t == 3), each(False), {}
""",
    "factory.py": """
import os
import lane
def make(more=0): return lane.Lane(late=1 + more + int(os.environ.get("LANE_LATE", 0)))
def rival(): return lambda name, obs: int(obs[0] == 60)
""",
    "team.py": """
import json, os
from pathlib import Path
from safetensors.numpy import load_file
import helpers.rules
RECOVERS, LATE = 0, 1
STEM, HERE = "native", Path(__file__).parent
NATIVE = load_file(Path(__file__).with_name("at_import.safetensors"))["w"]
SETTINGS = json.loads(Path(__file__).with_name("at_" + "import.json").read_text())
def make():
    built = load_file(STEM + ".safetensors")["w"]
    def policy(obs, default=1):
        if obs[0] < 60:
            return RECOVERS if obs[1] else 0
        import later
        table = json.loads(open("table.json").read())
        table += json.loads(open(f"maps/{obs[0]}.json").read() + open(f"wave_{obs[0]}.json").read())
        mood = os.getenv("TEAM_MOOD")
        return helpers.rules.act(LATE, default, NATIVE, SETTINGS, built, later.X, table, mood, HERE)
    return policy
""",
    "helpers/__init__.py": "",
    "helpers/rules.py": "from . import deep\ndef act(*parts): return deep.choose(parts) + 1\n",
    "helpers/deep.py": "def choose(parts): return 1\n",
    "later.py": "X = 1\n",
    "table.json": "[1]",
    "at_import.json": "[1]",
    "maps/60.json": "[1]",
    "wave_60.json": "[1]",
    "levels/a.json": "[1]",
    "levels/b.json": "[1]",
}
TEAM, ENV = "team.py:make", "factory.py:make?team=a,b&others=factory.py:rival"


def write_project(folder):
    for name, text in PROJECT.items():
        (folder / name).parent.mkdir(exist_ok=True, parents=True)
        (folder / name).write_text(text)
    for name in ("at_import", "native"):
        safetensors.numpy.save_file({"w": np.ones(2)}, folder / f"{name}.safetensors")
    return folder


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    monkeypatch.chdir(write_project(tmp_path / "project"))


def identity(team=TEAM, env=ENV, **options):
    with open_subject(Source(team=team, env=env, **options)) as subject:
        assert why_unknown(json.dumps(subject.identity)) is None
        return subject.identity


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


def edit(name, old, new):
    """To the same size and second, which is all that a .pyc looks at."""
    path, status = Path(name), Path(name).stat()
    assert old in path.read_text() and len(old) == len(new)
    path.write_text(path.read_text().replace(old, new))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


@pytest.mark.parametrize(
    ("file", "old", "new", "parts"),
    [
        ("team.py", "= 0, 1", "= 1, 1", {"team", "team_content"}),
        ("team.py", "= 0, 1", "= 0, 2", {"team_content"}),
        ("team.py", "default=1", "default=2", {"team_content"}),
        ("helpers/rules.py", "+ 1", "- 1", {"team_content"}),
        ("helpers/deep.py", "1", "2", {"team_content"}),
        ("later.py", "1", "2", {"team_content"}),
        ("table.json", "1", "2", {"team_content"}),
        ("at_import.json", "1", "2", {"team_content"}),
        ("maps/60.json", "1", "2", {"team_content"}),
        ("wave_60.json", "1", "2", {"team_content"}),
        ("factory.py", "late=1", "late=2", {"env_content"}),
        ("factory.py", "== 60", "== 61", {"env_content"}),
        ("lane.py", "late + 1", "late + 2", {"env_content", "env_version"}),
        ("levels/a.json", "1", "2", {"env_content"}),
        ("levels/b.json", "1", "2", {"env_content"}),
    ],
)
def test_an_edit_between_two_calls_changes_the_identity(project, file, old, new, parts):
    before = identity()
    edit(file, old, new)
    assert changed(before, identity()) == parts
    edit(file, new, old)
    assert identity() == before


@pytest.mark.parametrize("name", ["at_import", "native"])
def test_weights_that_native_code_reads_count(project, name):
    before = identity()
    safetensors.numpy.save_file({"w": np.zeros(2)}, f"{name}.safetensors")
    assert changed(before, identity()) == {"team_content"}


def test_only_the_variables_that_code_reads_count(project, monkeypatch):
    identities = [identity()]
    for name in ("UNRELATED", "LANE_LATE", "TEAM_MOOD"):
        monkeypatch.setenv(name, "1")
        identities.append(identity())
    assert list(map(changed, identities, identities[1:])) == [
        set(),
        {"env_content"},
        {"team_content"},
    ]


def test_play_comments_and_other_files_change_nothing(project):
    before = identity()
    Path("results.json").touch()
    turncoat.evaluate(TEAM, env=ENV, episodes=3)
    for name in ("team.py", "factory.py"):
        Path(name).write_text("# A remark.\n" + Path(name).read_text())
    assert identity() == before


def test_an_edit_is_played_and_another_projects_modules_are_not(project, tmp_path, monkeypatch):
    def choice():
        return load_attribute("team.py:helpers").rules.act()

    subprocess.run([sys.executable, "-m", "compileall", "-q", "."], check=True)
    edit("helpers/deep.py", "1", "5")
    assert choice() == 6
    edit("helpers/deep.py", "5", "7")
    assert choice() == 8
    monkeypatch.chdir(write_project(tmp_path / "other"))
    assert choice() == 2


def test_the_working_folder_does_not_count(project, tmp_path, monkeypatch):
    Path("tree.py").write_text(
        "import turncoat.envs\nmake = lambda: turncoat.envs.make_env('tree:1')"
    )
    env = f"{Path.cwd()}/tree.py:make"
    before = identity("random", env)
    monkeypatch.chdir(tmp_path)
    assert identity("random", env) == before


def test_a_change_to_a_live_module_counts(project):
    before = identity()
    sys.modules["later"].X = 2
    assert changed(before, identity()) == {"team_content"}


def test_env_objects_count_by_their_state_and_not_by_their_past(project):
    lane = load_attribute("lane:Lane")
    new, used, other = map(copy.deepcopy, [lane(late=1)] * 3)
    used.reset(seed=3)
    other.late = 2
    envs = new, used, other, lambda: lane(late=3), lambda: lane(late=4)
    contents = [identity("random", env)["env_content"] for env in envs]
    assert contents[0] == contents[1] and len(set(contents)) == 4


def test_a_team_is_still_recognised_in_an_env_that_does_not_repeat(project):
    edit("lane.py", "np.float32([self.t, self.slipped])", "np.random.default_rng().random(2) ")
    edit("team.py", "RECOVERS if obs[1] else 0", "int(obs[1] > 0.5) + 0 * 1")
    env = f"{ENV}&check_seeding=false"
    before = identity(env=env)
    assert identity(env=env) == before
    edit("team.py", "0.5", "0.6")
    assert "team" in changed(before, identity(env=env))


def test_another_process_in_another_folder_agrees(project, tmp_path):
    code = f"""
import json, torch
from turncoat.core.options import Source
from turncoat.store.subject import open_subject
from mpe2 import simple_spread_v4 as spread
torch.manual_seed(0)
module = torch.jit.script(torch.nn.Sequential(torch.nn.Linear(18, 5), torch.nn.Tanh()))
pairs = [({TEAM!r}, {ENV!r}), ("zoo:3m-qmix", None), (module, spread.parallel_env(max_cycles=2))]
found = []
for team, env in pairs:
    with open_subject(Source(team=team, env=env)) as subject:
        found.append(subject.identity)
"""
    exec(code, space := {"__name__": "__main__"})
    printed = subprocess.check_output(
        [sys.executable, "-c", f"{code}print(json.dumps(found))"],
        cwd=write_project(tmp_path / "elsewhere"),
        env=os.environ | {"PYTHONHASHSEED": "7"},
    )
    assert json.loads(printed) == space["found"] and why_unknown(printed.decode()) is None


def test_a_command_resumes_its_own_folder_and_refuses_it_after_an_edit(project, brief):
    words = "fit-attack", TEAM, "--env", ENV, "--attack", "opt", "--budget", 1, "--out", "out"
    assert result_of(*words) == result_of(*words)
    edit("team.py", "= 0, 1", "= 0, 2")
    assert "differs in team_content" in refusal(*words)


def test_architecture_layout_and_sampling_count():
    spec = make_env("tree:1").spec

    def team(activation="relu", layout=(True, False), nudge=0.0, **manner):
        torch.manual_seed(0)
        net = HarlNet(4, 2, [3], gru_layers=0, activation=activation)
        net.head.bias.data[0] += nudge
        layout = InputLayout(last_action=layout[0], agent_id=layout[1])
        return identify(NetworkTeam([net], spec, layout, **manner))

    others = [{"activation": "tanh"}, {"layout": (False, True)}, {"nudge": 1e-6}, {"samples": True}]
    assert team() == team()
    assert len({team(), team(output="logits"), *(team(**each) for each in others)}) == 6


def test_playing_changes_neither_our_teams_nor_our_simulators():
    env, layout = make_env("tree:1"), InputLayout()
    team = NetworkTeam([AgentNet(layout.size(env.spec), env.spec.n_actions)], env.spec, layout)
    before = identity(team, env)
    turncoat.evaluate(team, env=env, episodes=2)
    assert identity(team, env) == before


def test_a_map_file_counts(tmp_path):
    file = tmp_path / "map.toml"
    file.write_text(text := (Path(__file__).parents[2] / "examples" / "ambush.toml").read_text())
    before = env_identity(make_env(f"battle:{file}"))
    file.write_text(text.replace("marine", "zealot"))
    assert "env_content" in changed(before, env_identity(make_env(f"battle:{file}")))


def in_a_cell(code, n):
    exec(
        compile(re.sub(r"\bN\b", str(n), code), "<cell>", "exec"), space := {"__name__": "__main__"}
    )
    return space["thing"]


def linear(n):
    layer = nn.Linear(1, 1, bias=False).requires_grad_(False)
    layer.weight.fill_(n)
    return layer


@dataclasses.dataclass(slots=True)
class Slotted:
    value: object


def with_cycle(n):
    members = [n]
    members.append(members)
    return members


CELLS = [
    "K = N\ndef helper(): return K\ndef thing(): return [helper() for _ in 'a']",
    "def thing(*, k=N): return k",
    "K = N\ndef thing(): return globals()['K']",
    "def thing(): return thing.k\nthing.k = N",
    "class Base:\n  @property\n  def k(self): return N\nclass Mine(Base): pass\nthing = Mine()",
    "class Mine:\n  k = N\n  @classmethod\n  def act(cls): return cls.k\nthing = Mine.act",
    "import dataclasses\n@dataclasses.dataclass\nclass thing:\n  k: int = N",
    "import typing\nclass thing(typing.NamedTuple):\n  k: int = N",
    "import pydantic\nclass thing(pydantic.BaseModel):\n  k: int = N",
    "import abc, typing\nclass thing(abc.ABC, typing.Generic[typing.TypeVar('T')]):\n  k = N",
    "import torch\n@torch.no_grad()\ndef thing(): return N",
    "import functools\n@functools.lru_cache\ndef thing(): return N\nthing()",
    "import functools\nclass thing:\n  @functools.cached_property\n  def k(self): return N",
    "import contextlib\n@contextlib.contextmanager\ndef thing(): yield N",
    "import logging\nlog = logging.getLogger()\nthing = lambda: (log, N)",
    "from random import random\nthing = lambda: (random, N)",
    "import re\nthing = re.compile('N').match",
]
MAKERS = [
    *(functools.partial(in_a_cell, code) for code in CELLS),
    lambda n: lambda: n,
    lambda n: functools.partial(max, n),
    lambda n: {"a": n}.get,
    lambda n: dict.fromkeys("ab"[:: 3 - 2 * n]),
    lambda n: [1, 1.0][n - 1],
    lambda n: {(k, "a"): k * n for k in range(2000)},
    lambda n: {Slotted, frozenset({n, "a"}), None},
    lambda n: defaultdict(lambda: n, a=deque([OrderedDict(b=1)])),
    lambda n: enum.Enum("Mode", {"ON": n}).ON,
    lambda n: np.zeros(4).reshape(n, -1),
    lambda n: np.array([Slotted(n)], object),
    lambda n: np.random.default_rng(n),
    lambda n: random.Random(n),
    lambda n: torch.full((2,), n, dtype=torch.bfloat16),
    lambda n: nn.Sequential(linear(1), nn.LeakyReLU(n)),
    lambda n: nn.Sequential(linear(1), nn.Dropout()).train(n == 1),
    lambda n: torch.jit.script(nn.Sequential(linear(n))),
    lambda n: torch.jit.trace(nn.Sequential(nn.ELU(n), nn.ELU(3 - n)), torch.ones(1)),
    lambda n: nn.utils.parametrizations.weight_norm(linear(n)),
    lambda n: numba.njit(lambda: n),
    lambda n: Slotted((n, threading.Lock())),
    with_cycle,
]


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("make", MAKERS, ids=map(str, range(len(MAKERS))))
def test_like_objects_match_and_unlike_ones_do_not(make):
    first, again, other = (identify(make(n)) for n in (1, 1, 2))
    assert first == again != other


def test_an_installed_packages_release_and_patches_count(tmp_path):
    from turncoat.store.sources import release_of

    site = tmp_path / "site-packages"
    (info := site / "tiny_lib-1.dist-info").mkdir(parents=True)
    found = []
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(site)
        for version, text in [(1, "A = 1"), (1, "A = 1"), (2, "A = 1"), (2, "A = 2")]:
            (info / "METADATA").write_text(f"Name: tiny_lib\nVersion: {version}\n")
            (site / "tiny_lib.py").write_text(text)
            release_of.cache_clear()
            sys.path_importer_cache.pop(str(site), None)
            found.append(identify(in_a_cell("def thing():\n  import tiny_lib", 0)))
    assert found[0] == found[1] and len(set(found)) == 3


def test_nothing_is_reused_for_what_cannot_be_read(tmp_path):
    handle = ctypes.c_void_p(1)
    assert why_unknown(identify(identify(handle))) and identify(handle) != identify(handle)
    with output_folder(tmp_path, "audit", {"team": identify(lambda: handle)}) as folder:
        (folder / "results.json").touch()
    again = output_folder(tmp_path, "audit", {"team": identify(lambda: handle)})
    with (
        pytest.raises(InputError, match=r"cannot be known .* ctypes\.c_void_p cannot be read"),
        again,
    ):
        pass


@pytest.mark.parametrize("thing", [threading.local(), np.frompyfunc(abs, 1, 1), (n for n in "a")])
def test_hidden_state_is_never_taken_for_known(thing):
    assert why_unknown(identify(thing))


def test_a_class_may_say_what_identifies_it():
    class Session:
        def __init__(self, model):
            self.model, self.handle = model, ctypes.c_void_p(1)

        def identity_parts(self):
            return self.model

    assert identify(Session(1)) == identify(Session(1)) != identify(Session(2))
