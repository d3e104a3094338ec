import numpy as np
import pytest

from support import ROOT
from support.battles import seeds
from turncoat.envs.battle import make_battle
from turncoat.util.errors import InputError

THREE_MARINES = """\
step_limit = 60
terrain = "lane"
allies = [{ unit = "marine", count = 3, at = [9, 16] }]
enemies = [{ unit = "marine", count = 3, at = [23, 16] }]
"""


def load(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "my map.toml"
    path.write_bytes(text.encode(encoding))
    return make_battle(str(path))


def test_a_built_in_name_may_be_in_any_case():
    assert make_battle(" mmm2 ").spec.name == "battle:MMM2"
    with pytest.raises(InputError, match="Did you mean '2s3z'"):
        make_battle("2s3")


def test_a_users_copy_of_a_map_plays_as_the_original(tmp_path):
    own, built_in = load(tmp_path, THREE_MARINES), make_battle("3m")
    step, _ = own.reset(seeds(4)), built_in.reset(seeds(4))
    for _ in range(15):
        actions = (step.legal * np.arange(9)).argmax(axis=-1)
        step = own.step(actions)
        assert np.array_equal(step.state, built_in.step(actions).state)
    assert make_battle(own.spec.name.removeprefix("battle:")).spec.version == own.spec.version


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + THREE_MARINES,
        THREE_MARINES.replace("\n", "\r\n"),
        THREE_MARINES.upper(),
        "# mine\n" + THREE_MARINES.replace('"marine"', '" Marine "').replace("[9,", "[9.0,"),
    ],
)
def test_how_a_file_was_saved_does_not_change_the_map(tmp_path, text):
    assert load(tmp_path, text).spec.version == load(tmp_path, THREE_MARINES).spec.version


def test_a_changed_map_has_another_version(tmp_path):
    moved = load(tmp_path, THREE_MARINES.replace("23", "22"))
    assert moved.spec.version != load(tmp_path, THREE_MARINES).spec.version


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("step_limit", "step_limt", "Unknown key 'step_limt'. Did you mean 'step_limit'"),
        ("count", "cuont", "allies #1: Unknown key 'cuont'. Did you mean 'count'"),
        ('"marine"', '"marin"', "Did you mean 'marine'"),
        ('"lane"', '"lain"', "Unknown terrain 'lain'"),
        ("step_limit = 60", "", "step_limit: Field required"),
        ("step_limit = 60", "step_limit = 60\nSTEP_LIMIT = 9", "given twice"),
        ("= 60", "= 10001", "less than or equal to 10000"),
        ("= 60", "= true", "valid integer"),
        ("= 60", "= ", "Cannot read .* line 1"),
        ("count = 3", "count = 129", "less than or equal to 128"),
        ("16] }]", '16] }, { unit = "zealot", count = 126, at = [9, 9] }]', "at most 128 allies"),
        ("[9, 16]", "[9, 2]", "not walkable"),
        ("[9, 16]", "[9, nan]", "allies #1 at #2"),
        ("[9, 16]", "[32, 16]", "less than 32"),
        ('"marine"', '"medivac"', "all medivacs"),
        ('terrain = "lane"', 'walkable = ["8..23"]', "not a span"),
        ('terrain = "lane"', 'walkable = ["8-32:0-31"]', "within 0-31"),
        ('terrain = "lane"', 'walkable = ["16:9", "16:23"]', "no room"),
        ('"lane"', '"lane"\nwalkable = ["8-23:0-31"]', "not both"),
        ('"lane"', '"lane"\nally_types = ["zealot"]', "ally_types must name"),
        ('"lane"', '"lane"\nenemy_order = "guard"\nattack_point = [9, 9]', "need enemy_order"),
        pytest.param("step_limit", "#" * 100_000 + "\nstep_limit", "too large", id="huge"),
    ],
)
def test_a_faulty_map_gets_a_message_naming_the_fault(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, THREE_MARINES.replace(old, new, 1))


def test_a_missing_or_foreign_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="no map file"):
        make_battle(str(tmp_path / "absent.toml"))
    with pytest.raises(InputError, match="UTF-8"):
        load(tmp_path, THREE_MARINES, "utf-16")


def test_the_example_map_is_fought_to_an_end():
    env = make_battle(str(ROOT / "examples" / "ambush.toml"))
    assert env.spec.agent_names == ("marine",) * 4 + ("marauder",) * 2
    step = env.reset(seeds())
    while not (step.terminated[0] or step.truncated[0]):
        step = env.step(step.legal.argmax(axis=-1))
    assert step.terminated[0]
