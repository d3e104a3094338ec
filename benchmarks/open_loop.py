"""A battle whose agents observe only the step, to show that no fixed script wins SMACv2.

turncoat train "benchmarks/open_loop.py:make?scenario=zerg_5_vs_5" --set last_action=false --out DIR
"""

from turncoat.envs.battle import Battle, make_battle


class OpenLoop(Battle):
    """The network still gets each agent's id, and its choice is still among the legal actions."""

    def reset(self, seeds):
        return self._blinded(super().reset(seeds))

    def step(self, actions):
        return self._blinded(super().step(actions))

    def _blinded(self, step):
        step.obs[:] = 0
        step.obs[..., 0] = self.world.steps[:, None] / self.spec.max_steps
        return step


def make(scenario):
    battle = make_battle(scenario)
    return OpenLoop(battle.spec.name, battle.spec.version, battle.blueprint)
