import sys

import numpy as np
import onnx
import pytest
import torch
from onnx import numpy_helper, parser

from support.checkpoints import env_of
from support.frameworks import BOX, SPREAD, UNEQUAL, assert_acts_like, load, with_id
from turncoat.core.seeds import episode_seeds
from turncoat.rollout import play
from turncoat.store.identity import identify, why_unknown
from turncoat.util.errors import InputError

SEEDS = episode_seeds(0, "test", 20)
LINEAR = "(float[N,{}] obs) => (float[N,{}] y) {{ y = MatMul(obs, w) }}"


def write(file, graph, inputs=18, outputs=5, seed=0, **saving):
    """Returns `w`, which the graph may use."""
    weight = np.random.default_rng(seed).normal(size=(inputs, outputs)).astype(np.float32)
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> g {graph}')
    model.graph.initializer.append(numpy_helper.from_array(weight, "w"))
    onnx.save(model, file, **saving)
    return torch.from_numpy(weight)


def test_scores_are_named_by_their_owner(tmp_path):
    weight = write(tmp_path / "m.onnx", LINEAR.format(21, 5), 21)
    with pytest.raises(InputError, match=r"layout=q,greedy(?s:.*)logits,sample"):
        load(tmp_path, SPREAD)
    team = load(tmp_path, SPREAD, "logits,sample")
    assert (team.gives_scores, team.samples, team.differentiable) == (True, True, False)
    assert_acts_like(team, SPREAD, lambda agent, obs: with_id(obs, agent) @ weight)


def test_a_chosen_number_is_played_one_row_at_a_time(tmp_path):
    graph = """(float[1,18] obs) => (float[1,5] y, int64[1] a)
        { y = MatMul(obs, w)  a = ArgMin<axis=1, keepdims=0>(y) }"""
    weight = write(tmp_path / "m.onnx", graph)
    team = load(tmp_path, SPREAD)
    played = play(env_of(SPREAD), team, SEEDS, record=["observations"])
    assert not team.gives_scores
    assert np.array_equal(played.executed, (played.obs[:, :4] @ weight.numpy()).argmin(axis=-1))


def test_memory_goes_round_and_the_batch_changes_nothing(tmp_path):
    graph = """(float[N,18] obs, float[1,N,5] h) => (float[N,5] y, float[1,N,5] next)
        <int64[1] first = {0}>
        { x = MatMul(obs, w)  next = Add(h, x)  sum = Squeeze(next, first)  y = Sigmoid(sum) }"""
    weight = write(tmp_path / "m.onnx", graph)
    team = load(tmp_path, BOX)
    assert_acts_like(team, BOX, lambda _, obs: (obs @ weight).cumsum(dim=0).sigmoid())
    together = play(env_of(BOX), team, SEEDS).executed
    assert np.array_equal(play(env_of(BOX), team, SEEDS[7:8]).executed[0], together[7])


def test_each_agent_may_have_a_file(tmp_path):
    weights = [write(tmp_path / "speaker_0.onnx", LINEAR.format(3, 3), 3, 3)]
    with pytest.raises(InputError, match=r"listener_0\.onnx is missing"):
        load(tmp_path, UNEQUAL, "q")
    weights.append(write(tmp_path / "listener_0.onnx", LINEAR.format(11, 5), 11))
    for path in (tmp_path, tmp_path / "speaker_0.onnx"):
        assert_acts_like(load(path, UNEQUAL, "q"), UNEQUAL, lambda agent, obs: obs @ weights[agent])


def test_several_models_are_not_taken_for_agents(tmp_path):
    for seed in (1, 2):
        write(tmp_path / f"seed_{seed}.onnx", LINEAR.format(18, 5))
    with pytest.raises(InputError, match="several checkpoints"):
        load(tmp_path, BOX)


def test_the_identity_covers_weights_beside_the_model(tmp_path):
    found = []
    for seed in (0, 0, 1):
        (folder := tmp_path / str(len(found))).mkdir()
        apart = {"save_as_external_data": True, "size_threshold": 0, "location": "m.onnx.data"}
        write(folder / "m.onnx", LINEAR.format(18, 5), seed=seed, **apart)
        found.append(identify(load(folder, BOX)))
    assert found[0] == found[1] != found[2] and not why_unknown(found[0])


@pytest.mark.parametrize(
    ("graph", "cause"),
    [
        ("(float[N,5] obs) => (float[N,5] y) { y = RandomNormalLike(obs) }", "random numbers"),
        ("(float[N,5] obs) => (float[N,5] y) { y = Relu(obs) }", "5 inputs"),
        ("(float[N,18] obs) => (float[N,18] y) { y = Relu(obs) }", r"outputs \(y with 18\)"),
        ("(int64[N,18] obs) => (int64[N,18] y) { y = Abs(obs) }", "takes obs as tensor.int64"),
        (
            "(float[N,18] obs) => (float[N,5] a, float[N,5] b) { a = MatMul(obs, w) b = Abs(a) }",
            "several outputs",
        ),
        (
            "(float[N,18] obs, float[N,5] mask) => (float[N,5] y) { y = MatMul(obs, w) }",
            "does not take one observation",
        ),
    ],
)
def test_a_model_that_cannot_be_played_is_refused(tmp_path, graph, cause):
    write(tmp_path / "m.onnx", graph)
    with pytest.raises(InputError, match=cause):
        load(tmp_path, BOX)


def test_the_extra_is_named(tmp_path, monkeypatch):
    write(tmp_path / "m.onnx", LINEAR.format(18, 5))
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(InputError, match=r"turncoat\[onnx\]"):
        load(tmp_path, BOX)
