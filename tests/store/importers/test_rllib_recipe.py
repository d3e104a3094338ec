"""RLlib pins Gymnasium, so this runs only in an environment that has `ray[rllib]`."""

import numpy as np
import pytest
import torch
from mpe2 import simple_spread_v4

from support import ROOT
from turncoat.core.seeds import episode_seeds
from turncoat.rollout import play
from turncoat.store.subject import Source, open_subject


@pytest.mark.slow
@pytest.mark.parametrize("continuous", [False, True])
def test_the_recipe_acts_as_rllib_does(tmp_path, monkeypatch, continuous):
    ppo = pytest.importorskip("ray.rllib.algorithms.ppo", exc_type=ImportError)
    from ray.rllib.env.wrappers.pettingzoo_env import ParallelPettingZooEnv
    from ray.rllib.utils.spaces.space_utils import unsquash_action

    class Spread(ParallelPettingZooEnv):
        def __init__(self, _config):
            super().__init__(simple_spread_v4.parallel_env(continuous_actions=continuous))

    config = ppo.PPOConfig().environment(Spread).env_runners(num_env_runners=0)
    config = config.multi_agent(policies={"shared"}, policy_mapping_fn=lambda *_, **__: "shared")
    algorithm = config.build_algo()
    monkeypatch.setenv("RLLIB_CHECKPOINT", algorithm.save_to_path(tmp_path))
    module = algorithm.get_module("shared")
    algorithm.stop()

    recipe = f"{ROOT}/examples/rllib_team.py:make_team"
    with open_subject(Source(recipe, f"spread?continuous={continuous}")) as subject:
        assert subject.team.differentiable
        played = play(
            subject.env, subject.team, episode_seeds(0, "test", 1), record=["observations"]
        )
    obs = torch.from_numpy(played.obs[0, :25].reshape(75, 18))
    outputs = module.forward_inference({"obs": obs})["action_dist_inputs"]
    best = module.get_inference_action_dist_cls().from_logits(outputs).to_deterministic().sample()
    expected = [unsquash_action(action, module.action_space) for action in best.numpy()]
    assert np.std(expected) > 0
    np.testing.assert_allclose(played.executed[0].ravel(), np.ravel(expected), atol=1e-5)
