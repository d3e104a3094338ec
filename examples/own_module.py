"""Your own recurrent PyTorch module as a team.

    turncoat audit examples/own_module.py:make_team \
        --env examples/own_env_and_policy.py:make_env --out runs/rendezvous-module
"""

import torch
from own_env_and_policy import MOVES, SIZE
from torch import nn

from turncoat.nets.user import module_team

HIDDEN = 32


class Robot(nn.Module):
    def __init__(self, obs_size, actions):
        super().__init__()
        self.cell = nn.GRUCell(obs_size, HIDDEN)
        self.head = nn.Linear(HIDDEN, actions)

    def forward(self, obs, memory):
        memory = self.cell(obs, memory)
        return self.head(memory), memory


def make_team(spec):
    with torch.random.fork_rng():
        torch.manual_seed(0)
        robot = Robot(spec.obs_size, spec.n_actions)
        teach(robot, spec.obs_size)  # yours would be robot.load_state_dict(torch.load(path))
    return module_team(robot, output="logits", memory_size=HIDDEN)


def teach(robot, obs_size):
    """A moment of imitating the move that ends nearest to the beacon."""
    optimiser = torch.optim.Adam(robot.parameters(), lr=0.03)
    for _ in range(150):
        memory, loss = torch.zeros(128, HIDDEN), 0
        for offsets in torch.randint(-3, 4, (3, 128, obs_size)):
            logits, memory = robot(offsets / SIZE, memory)
            distances = (offsets[:, None, :2] - torch.from_numpy(MOVES)).square().sum(dim=-1)
            loss += nn.functional.cross_entropy(logits, distances.argmin(dim=1))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
