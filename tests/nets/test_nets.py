import numpy as np
import pytest
import torch
from torch import nn

from turncoat.envs import make_env
from turncoat.learn.optimiser import Adam, RMSprop, flatten
from turncoat.learn.soap import Soap
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.gru import gru_step, gru_unroll, pytorch_unroll
from turncoat.nets.inputs import NO_ONE, Inputs
from turncoat.nets.mixers import QMixer
from turncoat.nets.packing import pack
from turncoat.nets.stepping import BLOCK, step


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def test_packing_goes_step_by_step_with_the_longest_first():
    packing = pack(np.array([2, 0, 3, 1]))
    assert packing.order.tolist() == [2, 0, 5, 3, 1, 4]
    assert packing.batch_sizes.tolist() == [3, 2, 1]


@pytest.mark.parametrize(("hidden", "scale"), [(64, 1), (7, 1), (32, 30)])
def test_fused_gru_matches_pytorch_in_values_and_gradients(hidden, scale):
    cell = nn.GRUCell(5, hidden)
    packing = pack(np.random.default_rng(0).integers(1, 30, 20))
    inputs = (scale * torch.randn(len(packing.order), 5)).requires_grad_()
    weights = torch.randn(len(inputs), hidden)
    results = []
    for unroll in (gru_unroll, pytorch_unroll):
        states = unroll(cell, inputs, packing.batch_sizes)
        grads = torch.autograd.grad((states * weights).sum(), [inputs, *cell.parameters()])
        results.append([states, *grads])
    for ours, theirs in zip(*results, strict=True):
        assert (ours - theirs).abs().max() <= 2e-5 * theirs.abs().max()


def test_fused_step_matches_pytorch():
    cell, inputs, previous = nn.GRUCell(9, 24), 5 * torch.randn(50, 9), torch.randn(50, 24).tanh()
    with torch.no_grad():
        torch.testing.assert_close(
            gru_step(cell, inputs, previous), cell(inputs, previous), atol=2e-6, rtol=0
        )


@pytest.mark.parametrize("slots", [1, BLOCK + 1, 3 * BLOCK])
def test_compiled_step_matches_pytorch_and_follows_the_weights(slots):
    rng, net = np.random.default_rng(slots), AgentNet(9, 4, 24)
    features, places = rng.normal(size=(2 * slots, 5)), rng.permutation(2 * slots)[:slots]
    inputs = Inputs.of(features, places, rng.choice([NO_ONE, 5, 8], (slots, 2)), size=9)
    for change in (
        lambda: None,
        lambda: net.fc2.bias.add_(1),
        lambda: flatten(net.parameters()).mul_(2),
    ):
        memory = np.tanh(rng.normal(size=(2 * slots, 24)), dtype=np.float32)
        expected_memory = memory.copy()
        with torch.no_grad():
            change()
            expected, expected_memory[places] = net(
                torch.from_numpy(inputs.dense()), torch.from_numpy(memory[places])
            )
        np.testing.assert_allclose(step(net, inputs, memory, "cpu"), expected, atol=1e-5)
        np.testing.assert_allclose(memory, expected_memory, atol=1e-5)


@pytest.mark.parametrize("recurrent", [True, False])
def test_unrolling_equals_stepping(recurrent):
    net, inputs = AgentNet(4, 3, 8, recurrent), torch.randn(6, 4)
    memory, stepped = torch.zeros(1, net.memory_size), []
    for row in inputs:
        outputs, memory = net(row[None], memory)
        stepped.append(outputs)
    torch.testing.assert_close(net.unroll(inputs, np.ones(6, np.int64))[0], torch.cat(stepped))


def test_inputs_are_observation_then_last_action_then_id():
    spec = make_env("tree:matrix").spec
    obs = np.full((2, spec.obs_size), 0.5, np.float32)
    inputs = InputLayout().inputs(spec, obs, np.array([-1, 2]), np.array([1, 0])).dense()
    assert inputs[:, spec.obs_size :].tolist() == [[0, 0, 0, 0, 1], [0, 0, 1, 1, 0]]


def test_qmix_is_monotonic_in_every_agent():
    values = torch.randn(200, 4, requires_grad=True)
    (slopes,) = torch.autograd.grad(QMixer(4, 6)(values, torch.randn(200, 6)).sum(), values)
    assert (slopes >= 0).all() and (slopes > 0).any()


@pytest.mark.parametrize(
    ("ours", "theirs"), [(Adam, torch.optim.Adam), (RMSprop, torch.optim.RMSprop)]
)
def test_optimisers_match_pytorch(ours, theirs):
    first, second, inputs = nn.Linear(3, 2), nn.Linear(3, 2), torch.randn(8, 3)
    second.load_state_dict(first.state_dict())
    flat, reference = (
        ours(first.parameters(), 0.01, max_grad_norm=0.5),
        theirs(second.parameters(), 0.01),
    )
    for _ in range(20):
        flat.step(first(inputs).square().sum())
        reference.zero_grad()
        second(inputs).square().sum().backward()
        nn.utils.clip_grad_norm_(second.parameters(), 0.5)
        reference.step()
    torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=1e-5, rtol=0)


def test_soap_solves_an_ill_conditioned_regression_that_adam_does_not():
    inputs = (
        torch.randn(256, 16) * torch.logspace(0, -2, 16) @ torch.linalg.qr(torch.randn(16, 16)).Q
    )
    targets = inputs @ torch.randn(16, 8) / 2
    losses = {}
    for optimiser in (Adam, Soap):
        layer = nn.Linear(16, 8, bias=False)
        descent = optimiser(layer.parameters(), 0.02)
        for _ in range(250):
            descent.step((layer(inputs) - targets).square().mean())
        losses[optimiser] = (layer(inputs) - targets).square().mean()
    assert losses[Soap] < losses[Adam] / 5


@pytest.mark.parametrize("optimiser", [Adam, Soap])
def test_held_weights_stay_put(optimiser):
    net = nn.Sequential(nn.Linear(3, 3), nn.Linear(3, 2))
    descent = optimiser(net.parameters(), 0.1)
    descent.held, before = 12, descent.vector.clone()
    for _ in range(3):
        descent.step(net(torch.randn(5, 3)).square().sum())
    assert torch.allclose(descent.vector[:12], before[:12], atol=1e-9, rtol=0)
    assert (descent.vector[12:] != before[12:]).all()


@pytest.mark.parametrize("optimiser", [Adam, Soap])
def test_released_weights_move_as_if_they_had_always_been_free(optimiser):
    """The loss is linear, so its gradients don't depend on where the weights are."""
    slopes, moves = torch.randn(45, 8, 8), []
    for held, freedom in (0, 1), (64, 0.5):
        weight = nn.Parameter(torch.zeros(8, 8))
        descent = optimiser([weight], 0.1)
        for index, slope in enumerate(slopes):
            descent.held, descent.freedom = held, freedom * (index >= 44)
            before = descent.vector.clone()
            descent.step((weight * slope).sum())
        moves.append((descent.vector - before) / freedom)
    assert torch.allclose(*moves, atol=1e-4)
