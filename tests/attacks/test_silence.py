import numpy as np
import pytest

import turncoat
from turncoat.attacks.script import ScriptAttack
from turncoat.attacks.silence import Silence

RETREAT = ScriptAttack([np.array([[2, 1, 5], [3, 1, 5]])])


@pytest.fixture(scope="module")
def play(tmp_path_factory):
    monitor = tmp_path_factory.mktemp("monitor")
    turncoat.fit_monitor("zoo:3m-qmix", out=monitor, episodes=256, updates=100)
    options = {"victims": "any", "monitor": monitor, "episodes": 200}
    return lambda attack, budget: turncoat.evaluate(
        "zoo:3m-qmix", attack=attack, budget=budget, **options
    )


def test_an_attack_that_is_caught_goes_unheard_for_one_more_hit_on_each_teammate(play):
    plain, silenced = play(RETREAT, 2), play(Silence(RETREAT), 4)
    assert plain.alarm_rate > 0.9
    assert silenced.alarm_rate < 0.1
    assert silenced.hits_by_agent == pytest.approx([1, 2, 1], abs=0.05)
