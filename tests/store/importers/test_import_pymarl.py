import json
import re

import pytest
import torch

from support.checkpoints import (
    assert_plays_like,
    mixer_weights,
    prey_file_content,
    pymarl_reference,
    pymarl_weights,
    save,
    spec_of,
)
from turncoat.envs import make_env
from turncoat.nets.mixers import QMixer
from turncoat.store.importers import env_of_run, import_team
from turncoat.store.importers.pymarl import looks_like_q
from turncoat.store.weights import under
from turncoat.util.errors import InputError
from turncoat.util.torch_files import read_state_dict

SPEC = spec_of("battle:3m")  # 3 agents, 9 actions, observations of 30, a state of 48
SQUARE = spec_of("foraging:3s-8x8-6p-4f-coop")  # as many agents as actions


def load(path, spec=SPEC, layout=None):
    return import_team(path, spec, layout, "cpu")[0]


def offered(path, spec=SPEC, layout=None):
    with pytest.raises(InputError, match="more than one way") as caught:
        load(path, spec, layout)
    return re.findall(r"`layout=(\S+)`", str(caught.value))


@pytest.mark.parametrize("recurrent", [True, False])
@pytest.mark.parametrize("networks", [None, 3])
@pytest.mark.parametrize(("last_action", "agent_id"), [(1, 1), (1, 0), (0, 1), (0, 0)])
def test_outputs_equal_a_plain_forward_pass(tmp_path, recurrent, networks, last_action, agent_id):
    weights = pymarl_weights(30 + 9 * last_action + 3 * agent_id, 9, recurrent, networks)
    team = load(save(tmp_path, agent=weights, opt={}))
    assert_plays_like(team, SPEC.name, pymarl_reference(weights, last_action, agent_id))


def test_third_party_teams_equal_a_plain_forward_pass(checkpoints):
    files = sorted(checkpoints.rglob("agent.th"))
    assert files
    for file in files:
        family, variant = file.relative_to(checkpoints).parts[:2]
        name = f"battle:{variant}" if family == "starcraft" else family
        team, extra = import_team(file.parent, spec_of(name), None, "cpu", "own")
        last_action = family == "starcraft" and file.parts[-3:-1] != ("MMM", "kazari-qmix")
        weights = torch.load(file, weights_only=True, map_location="cpu")
        assert_plays_like(team, name, pymarl_reference(weights, last_action, True))
        assert (team.output, team.samples) == (
            ("logits", True) if family == "foraging" else ("q", False)
        )
        assert bool(extra) == file.with_name("mixer.th").exists()


def test_no_third_party_policy_or_untrained_network_passes_for_q_values(checkpoints):
    files = [
        *checkpoints.rglob("tracker_agent_*.pth"),
        checkpoints / "foraging/team/agent.th",
        checkpoints / "starcraft/2s3z/kazari-untrained/agent.th",
    ]
    for file in files:
        assert not looks_like_q([read_state_dict(file)["fc2.weight"]]), file


@pytest.mark.parametrize(
    ("sidecars", "expected"),
    [
        ({"mixer": {}}, ("q", False)),
        ({"opt": {}}, ("q", False)),
        ({"critic": {"fc1.weight": torch.zeros(4, 48 + 3)}, "agent_opt": {}}, ("logits", True)),
        ({"critic": {"critics.0.fc1.weight": torch.zeros(4, 30)}}, ("logits", True)),
        # EPyMARL's unshared critics are a list. These take IPPO's, MAPPO's and Pareto-AC's inputs.
        *[
            ({"critic": [{"fc1.weight": torch.zeros(4, inputs)}] * 3}, ("logits", True))
            for inputs in (30, 21, 48 + 18, 48 + 27 + 18)
        ],
    ],
)
def test_neighbouring_files_tell_values_from_logits(tmp_path, sidecars, expected):
    team = load(save(tmp_path, agent=pymarl_weights(42, 9), **sidecars) / "agent.th")
    assert (team.output, team.samples) == expected


@pytest.mark.parametrize("state_size", [21, 48], ids=["stock", "with last actions"])
def test_a_coma_critic_leaves_only_the_way_of_choosing_open(tmp_path, state_size):
    critic = {"fc1.weight": torch.zeros(4, state_size + 30 + 2 * 27 + 3)}
    save(tmp_path, agent=pymarl_weights(42, 9), critic=critic)
    assert offered(tmp_path) == ["logits,sample", "logits,greedy"]
    assert not load(tmp_path, layout="greedy").samples


def test_a_lone_file_is_asked_about_unless_its_rows_share_a_large_part(tmp_path):
    weights = pymarl_weights(42, 9, hidden=64)
    assert offered(save(tmp_path, agent=weights)) == ["q", "logits,sample", "logits,greedy"]
    weights["fc2.weight"] += 0.1 * torch.randn(64)
    assert load(save(tmp_path, agent=weights)).output == "q"
    assert load(tmp_path, layout="sample").output == "logits"


def test_the_weights_do_not_decide_where_a_policy_would_sample(tmp_path):
    weights = pymarl_weights(33, 9, hidden=64)
    weights["fc2.weight"] += torch.randn(64)
    assert offered(save(tmp_path, agent=weights)) == ["q", "logits,sample", "logits,greedy"]


def test_an_optimiser_that_leaves_out_the_mixer_is_no_sign_of_q_values(tmp_path):
    agent, mixer = pymarl_weights(42, 9), mixer_weights(3, 48)

    def with_optimiser_of(tensors):
        opt = torch.optim.Adam(tensors).state_dict()
        return save(tmp_path, agent=agent, mixer=mixer, opt=opt)

    assert load(with_optimiser_of([*agent.values(), *mixer.values()])).output == "q"
    assert len(offered(with_optimiser_of(agent.values()))) == 3


def test_the_prey_is_asked_for_along_with_the_layout(tmp_path):
    save(tmp_path, agent=pymarl_weights(19, 5), prey=prey_file_content())
    tag = spec_of("tag")
    with pytest.raises(InputError, match=r"(?s)`layout=q`.*prey_params\.pt`.*`opponent=own`"):
        load(tmp_path, tag)
    with pytest.raises(InputError, match=r"(?s)^A team's result on Tag.*`opponent=own`"):
        load(tmp_path, tag, "q")
    own = make_env("tag", opponent="own").spec
    assert own.version == tag.version
    assert import_team(tmp_path, own, "q", "cpu", "own")[0].output == "q"
    # An env object that was built with a prey has answered already.
    assert load(tmp_path, make_env("tag", opponent=tmp_path / "prey.th").spec, "q").output == "q"


def test_every_offered_answer_loads_and_gives_another_team(tmp_path):
    save(tmp_path, agent=pymarl_weights(SQUARE.obs_size + 6, 6))
    teams = [load(tmp_path, SQUARE, answer) for answer in offered(tmp_path, SQUARE)]
    assert len({(team.layout, team.output, team.samples) for team in teams}) == 6
    assert offered(tmp_path, SQUARE, "q") == ["last-action,no-id,q", "no-last-action,id,q"]
    assert load(tmp_path, SQUARE, " No_Last_Action , Q,").layout.agent_id


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("logit", "Did you mean 'logits'"),
        ("q,logits", "contradicts"),
        ("no-id", "mean `layout=last-action,id` there, against `layout`"),
        ("tanh", "always uses ReLU"),
    ],
)
def test_a_bad_layout_is_refused(tmp_path, layout, message):
    with pytest.raises(InputError, match=message):
        load(save(tmp_path, agent=pymarl_weights(42, 9), opt={}), layout=layout)


def write_config(folder, **settings):
    folder.mkdir(parents=True)
    text = json.dumps(settings, indent=2).replace("\n", "\r\n")
    (folder / "config.json").write_text(text, encoding="utf-8-sig")


def test_an_epymarl_config_is_tied_to_its_run_by_name_and_seed(tmp_path):
    run = tmp_path / "models" / "ippo_seed7_lbf:F[6p]-v2_2024-05-01 10%3A00%3A00.1"
    save(run / "50", agent=pymarl_weights(SQUARE.obs_size + 6, 6))
    sacred = tmp_path / "sacred" / "ippo" / "lbf:F[6p]-v2"
    write_config(sacred / "1", seed=8, obs_agent_id=True, agent_output_type="q")
    (sacred / "3").mkdir()
    (sacred / "3" / "config.json").touch()
    assert len(offered(run, SQUARE)) == 6
    policy = {"agent_output_type": "pi_logits", "action_selector": "soft_policies"}
    write_config(sacred / "2", seed=7, obs_agent_id=False, **policy)
    team = load(run, SQUARE)
    assert (team.layout.last_action, team.output, team.samples) == (True, "logits", True)
    assert not load(run, SQUARE, "q").samples


def test_a_pymarl_config_is_tied_to_its_run_by_the_log(tmp_path):
    run = tmp_path / "models" / "coma__2020-01-01_10-00-00"
    save(run / "50", agent=pymarl_weights(42, 9))
    write_config(
        tmp_path / "sacred/3", agent_output_type="pi_logits", action_selector="multinomial"
    )
    assert len(offered(run)) == 3
    (tmp_path / "sacred/3/cout.txt").write_text(f"Saving models to results/models/{run.name}/50")
    team = load(run)
    assert (team.output, team.samples) == ("logits", False)


@pytest.mark.parametrize("logged", [True, False])
def test_a_pymarl2_config_is_found_under_its_map_and_name(tmp_path, logged):
    run = tmp_path / "models" / "riit_env=8__2021-01-01_10-00-00"
    save(run / "50", agent=pymarl_weights(42, 9), mixer=mixer_weights(3, 48), opt={})
    own = {"name": "riit_env=8", "agent_output_type": "pi_logits", "action_selector": "gumbel"}
    for map_name, token in [("3m", run.name), ("8m", "riit_env=8__2021-02-02_10-00-00")]:
        folder = tmp_path / "sacred" / map_name / "riit_env=8" / "1"
        write_config(folder, env_args={"map_name": map_name}, **own)
        if logged or map_name == "8m":
            (folder / "cout.txt").write_text(f"Saving models to results/models/{token}/50")
    write_config(tmp_path / "sacred/3m/qmix/1", name="qmix", agent_output_type="q")
    team = load(run)
    assert (team.output, team.samples, env_of_run(run)) == ("logits", False, "battle:3m")


def test_an_export_in_a_newer_format_is_refused(tmp_path):
    write_config(tmp_path / "run", format_version=2)
    with pytest.raises(InputError, match="Upgrade turncoat"):
        load(save(tmp_path / "run", agent=pymarl_weights(42, 9), opt={}))


def test_a_run_gives_its_highest_step_and_several_runs_are_asked_about(tmp_path, capsys):
    run = tmp_path / "qmix [é] 10%3A00"
    for step in ("9", "100", "20"):
        weights = pymarl_weights(42, 9) | {"fc2.bias": torch.full((9,), float(step))}
        save(run / step, agent=weights, opt={})
    for path in (run, tmp_path):
        assert load(path).nets[0].fc2.bias[0] == 100
        assert "step 100, the highest of 3" in capsys.readouterr().err
    save(tmp_path / "vdn" / "5", agent=weights)
    with pytest.raises(InputError, match=r"(?s)2 runs.*qmix \[é\].*100.*vdn"):
        load(tmp_path)


def in_pymarl2s_names(mixer):
    names = {"hyper_w_1": "hyper_w1", "hyper_b_1": "hyper_b1.0", "hyper_w_final": "hyper_w2"}
    parts = [(name.partition("."), tensor) for name, tensor in mixer.items()]
    return {f"{names.get(layer, 'hyper_b2')}.{rest}": tensor for (layer, _, rest), tensor in parts}


@pytest.mark.parametrize("rename", [dict, in_pymarl2s_names])
@pytest.mark.parametrize("sizes", [(48, 32, 64), (21, 32, 64), (21, 8, 20)])
def test_a_mixer_that_ours_can_represent_gives_the_same_values(tmp_path, capsys, rename, sizes):
    theirs, ours = QMixer(3, *sizes), QMixer(3, 48)
    save(tmp_path, agent=pymarl_weights(42, 9), mixer=rename(theirs.state_dict()))
    ours.load_state_dict(under("mixer", import_team(tmp_path, SPEC, None, "cpu")[1]))
    values, state = torch.randn(20, 3), torch.randn(20, 48)
    torch.testing.assert_close(ours(values, state), theirs(values, state[:, : sizes[0]]))
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    ("mixer", "settings"),
    [
        (mixer_weights(3, 48, embed=64), {}),
        (mixer_weights(3, 90), {}),  # on the joined observations
        ({"si_weight.key_extractors.0.weight": torch.ones(2, 2)}, {}),
        (in_pymarl2s_names(mixer_weights(3, 48)), {"qmix_pos_func": "softplus"}),
    ],
)
def test_any_other_mixer_is_said_to_be_left_out(tmp_path, capsys, mixer, settings):
    write_config(tmp_path / "run", **settings)
    save(tmp_path / "run", agent=pymarl_weights(42, 9), mixer=mixer)
    assert import_team(tmp_path / "run", SPEC, None, "cpu")[1] == {}
    assert "mixer.th is left out" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"agent": pymarl_weights(96, 11)}, "11 actions, not 9.*env=battle:2s3z"),
        ({"agent": pymarl_weights(48, 9)}, "48 inputs are not.*env=battle:3s_vs_3z"),
        ({"agent": pymarl_weights(30, 9, networks=4)}, "for 4 agents, not 3"),
        ({"mixer": mixer_weights(4, 48)}, "mixer is for 4 agents"),
        ({"mixer": mixer_weights(3, 54)}, "state of 54, not 48"),
        ({"critic": {"fc1.weight": torch.zeros(4, 1000)}}, "critic takes 1000"),
        ({"agent": pymarl_weights(42, 9) | {"norm.weight": torch.ones(3)}}, "fc2, norm"),
        ({"agent": {"layer.weight": torch.ones(3)}}, "module_team"),
        ({"agent": {}}, "no weights"),
    ],
)
def test_another_environment_or_network_is_refused(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load(save(tmp_path, **{"agent": pymarl_weights(42, 9), "opt": {}} | files))


def test_a_path_without_agents_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"holds no team\.json"):
        load(tmp_path)
    with pytest.raises(InputError, match=r"Give the agent\.th"):
        load(save(tmp_path, agent={}, mixer={}) / "mixer.th")
