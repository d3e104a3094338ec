"""A game with a planted weakness that training can remove.

Three agents act once, and the team is paid if any of them raises its shield. So it takes as many
hits to break a team as it has agents that raise theirs: one for `lone_guard`, and at best three.
"""

from functools import partial

import numpy as np
import torch

from support.games import Repeated
from turncoat.core.seeds import episode_seeds
from turncoat.nets.agent import AgentNet, InputLayout
from turncoat.nets.team import NetworkTeam
from turncoat.rollout import play

SHIELD = 1


class Shields(Repeated):
    def __init__(self, offset=0.0, scale=1.0):
        super().__init__(partial(_pay, offset, scale), steps=1, agents=3, actions=8)


def _pay(offset, scale, actions, step, coins):
    return offset + scale * (actions == SHIELD).any(axis=1)


def lone_guard(env):
    """Agent 0 raises its shield, and the others take action 0.

    Agent 0 is so sure that it never explores, so only an attacker can show the team its weakness.
    """
    layout = InputLayout(last_action=False)
    size = layout.size(env.spec)
    net = AgentNet(size, env.spec.n_actions, size, recurrent=False).requires_grad_(False)
    for weights in net.parameters():
        weights.zero_()
    net.fc1.weight += torch.eye(size)
    net.rnn.weight += torch.eye(size)
    net.fc2.weight[[SHIELD, 0, 0], [-3, -2, -1]] = torch.tensor([4.0, 1, 1])
    return NetworkTeam([net], env.spec, layout)


def hits_needed(env, team):
    return int(np.sum(play(env, team, episode_seeds(0, "test", 1)).executed == SHIELD))
