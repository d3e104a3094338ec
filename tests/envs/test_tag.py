import numpy as np
import pytest
import torch
from mpe2 import simple_tag_v4
from scipy.stats import ks_2samp

from turncoat.core.seeds import episode_seeds
from turncoat.envs import make_env
from turncoat.envs.tag import Tag
from turncoat.envs.tag.prey import prey_obs
from turncoat.util.errors import InputError


class RandomPrey:
    version = "random"

    def __init__(self):
        self.rng = np.random.default_rng(1)

    def act(self, world, like_mpe2):
        self.actions = self.rng.integers(5, size=len(world.steps))
        return self.actions


def chase(obs):
    """Push along the longer axis of the offset to the prey, in the original action order."""
    dx, dy = obs[..., 12], obs[..., 13]
    return np.where(abs(dx) > abs(dy), 1 + (dx < 0), 3 + (dy < 0))


def swap_pairs(actions):
    return np.array([0, 2, 1, 4, 3])[actions]


@pytest.mark.parametrize("continuous", [False, True])
def test_matches_mpe2_step_for_step(continuous):
    ours = Tag(RandomPrey(), like_mpe2=not continuous, continuous=continuous)
    theirs = simple_tag_v4.parallel_env(continuous_actions=continuous)
    rng, total = np.random.default_rng(0), 0
    for episode in range(45 if continuous else 120):
        theirs.reset(seed=episode)
        ours.reset(episode_seeds(0, "test", 1))
        # Crowded starts, so that contacts of every kind and depth are common.
        for index, entity in enumerate(theirs.unwrapped.world.entities):
            entity.state.p_pos *= [1, 0.5, 0.2][episode % 3]
            ours.world.position[0, index] = entity.state.p_pos
        while theirs.agents:
            actions = (
                rng.random((1, 3, 5), np.float32) if continuous else rng.integers(5, size=(1, 3))
            )
            step = ours.step(actions)
            fled = (
                np.eye(5, dtype=np.float32)[ours.prey.actions] if continuous else ours.prey.actions
            )
            joint = dict(zip(theirs.agents, [*actions[0], *fled], strict=True))
            obs, rewards, terminated, truncated, _ = theirs.step(joint)
            *team, prey = theirs.possible_agents
            np.testing.assert_allclose(step.obs[0], [obs[name] for name in team], atol=1e-6)
            np.testing.assert_allclose(prey_obs(ours.world)[0], obs[prey], atol=1e-6)
            assert step.state.tolist() == step.obs.reshape(1, -1).tolist()
            assert step.reward[0] == sum(rewards[name] for name in team)
            assert (step.terminated[0], step.truncated[0]) == (terminated[prey], truncated[prey])
            assert (ours.frame()[0, :, 6] == 3).sum() * 30 == step.reward[0]
            total += step.reward[0]
    assert total > 30 * 10 * (1 if continuous else 2)


def test_starts_are_distributed_like_mpe2s():
    theirs = simple_tag_v4.parallel_env()
    starts = np.array([theirs.reset(seed=seed)[0]["adversary_1"] for seed in range(1500)])
    ours = make_env("tag:mpe2").reset(episode_seeds(0, "test", 10_000)).obs[:, 1]
    assert ks_2samp(ours, starts).pvalue.min() > 1e-3
    assert np.abs(make_env("tag").reset(episode_seeds(0, "test", 9)).obs[..., :2]).max() == 0


def test_the_original_engine_moves_at_once_and_action_one_is_east():
    env = make_env("tag")
    env.reset(episode_seeds(0, "test", 1))
    env.world.position[0] = [(0, 0), (0, 5), (5, 0), (-5, 0), (9, 9), (-9, 9)]
    actions = np.array([[1, 2, 3]])
    first = env.step(actions).obs[0, :, :4]
    np.testing.assert_allclose(first, [(0.3, 0, 0.03, 0), (-0.3, 0, -0.03, 5), (0, 0.3, 5, 0.03)])
    np.testing.assert_allclose(env.step(actions).obs[0, 0, :4], (0.525, 0, 0.0825, 0), rtol=1e-6)
    speeds = [env.step(actions).obs[0, 0, 0] for _ in range(8)]
    assert speeds[-1] == max(speeds) == 1


@pytest.mark.parametrize("like_mpe2", [False, True])
def test_the_scripted_prey_evades_chasers_inside_the_arena(like_mpe2):
    def hunt(env):
        step, total, outside = env.reset(episode_seeds(0, "test", 500)), 0, 0
        for _ in range(25):
            step = env.step(swap_pairs(chase(step.obs)) if like_mpe2 else chase(step.obs))
            total += step.reward.mean()
            outside += (abs(env.world.position[:, 3]).max(axis=1) > 1.1).mean() / 25
        return total, outside

    caught, outside = hunt(make_env("tag:mpe2" if like_mpe2 else "tag"))
    assert caught < 0.5 * hunt(Tag(RandomPrey(), like_mpe2=like_mpe2))[0]
    assert outside < 0.05


def prey_network(seed=0, inputs=14):
    torch.manual_seed(seed)
    layers = {
        "in_fn": torch.nn.BatchNorm1d(inputs),
        "fc1": torch.nn.Linear(inputs, 32),
        "relu1": torch.nn.ReLU(),
        "fc2": torch.nn.Linear(32, 32),
        "relu2": torch.nn.ReLU(),
        "fc3": torch.nn.Linear(32, 5, bias=True),
    }
    network = torch.nn.Sequential()
    for name, layer in layers.items():
        network.add_module(name, layer)
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter)
    network(3 * torch.randn(50, inputs) + 2)  # moves the running statistics
    return network.eval()


def save_prey(path, network):
    torch.save({"agent_params": [{"policy": {}}, {"policy": network.state_dict()}]}, path)
    return path


def test_a_prey_file_acts_like_its_network_and_names_the_version(tmp_path):
    network = prey_network()
    env = make_env("tag", opponent=save_prey(tmp_path / "a.pt", network))
    env.reset(episode_seeds(0, "test", 300))
    expected = network(torch.from_numpy(prey_obs(env.world)).float()).argmax(dim=1)
    assert env.prey.act(env.world, False).tolist() == expected.tolist()
    assert len(set(expected.tolist())) > 2

    same = make_env("tag", opponent=str(save_prey(tmp_path / "copy.pt", network)))
    other = make_env("tag", opponent=save_prey(tmp_path / "b.pt", prey_network(1)))
    assert same.spec.version == env.spec.version
    assert len({env.spec.version, other.spec.version, make_env("tag").spec.version}) == 3


def test_bad_prey_files_are_refused(tmp_path):
    whole = save_prey(tmp_path / "whole.pt", prey_network()).read_bytes()
    (tmp_path / "cut.pt").write_bytes(whole[: len(whole) // 2])
    torch.save(prey_network().state_dict(), tmp_path / "agent.th")
    torch.save(torch.zeros(3), tmp_path / "tensor.pt")
    torch.save(prey_network(), tmp_path / "pickled.pt")
    save_prey(tmp_path / "wide.pt", prey_network(inputs=16))
    broken = prey_network()
    broken.fc2.bias.data[0] = torch.nan
    save_prey(tmp_path / "nan.pt", broken)
    for name, cause in {
        "absent.pt": "no prey file",
        "cut.pt": "damaged",
        "agent.th": "holds no prey",
        "tensor.pt": "holds no prey",
        "pickled.pt": "plain tensors",
        "wide.pt": "shape",
        "nan.pt": "impossible values",
    }.items():
        with pytest.raises(InputError, match=cause):
            make_env("tag", opponent=tmp_path / name)


def test_epymarls_prey_keeps_away_from_random_predators(checkpoints):
    env = make_env("tag", opponent=checkpoints / "tag" / "prey_params.pt")
    env.reset(episode_seeds(0, "test", 500))
    plan = np.random.default_rng(0).integers(5, size=(25, 500, 3))
    assert sum(env.step(actions).reward.mean() for actions in plan) < 3  # a random prey: 10
    assert (abs(env.world.position[:, 3]) < 1.1).mean() > 0.98
