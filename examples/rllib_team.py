"""A feed-forward PPO team of RLlib's new API stack. Loading it runs the checkpoint's pickles.

    RLLIB_CHECKPOINT=path/to/checkpoint turncoat evaluate examples/rllib_team.py:make_team \
        --env pettingzoo:mpe2.simple_spread_v4
"""

import os
from pathlib import Path

import torch
from ray.rllib.core.rl_module import RLModule
from torch import nn

from turncoat.nets.user import module_team


def policy_of(agent_name):
    """As your `policy_mapping_fn` does."""
    return "shared"


class Actor(nn.Module):
    def __init__(self, policy):
        super().__init__()
        learner = Path(os.environ["RLLIB_CHECKPOINT"]).resolve() / "learner_group" / "learner"
        self.module = RLModule.from_checkpoint(learner / "rl_module" / policy)

    def forward(self, obs):
        outputs = self.module.forward_train({"obs": obs})["action_dist_inputs"]  # keeps gradients
        space = self.module.action_space
        if hasattr(space, "n"):
            return outputs
        # Under `normalize_actions`, which is the default, the means run from −1 to 1.
        low, high = torch.tensor(space.low), torch.tensor(space.high)
        return low + (high - low) * (outputs[:, : len(low)] + 1) / 2


def make_team(spec):
    actors = [Actor(policy_of(name)) for name in spec.agent_names]
    return module_team(actors, output="actions" if spec.box else "logits")
