"""Untimed work that the timed commands rest on."""

from cases import CASES, LOG

import turncoat
from turncoat.core.options import Source
from turncoat.core.seeds import episode_seeds
from turncoat.monitor import write_log
from turncoat.rollout import play
from turncoat.store.subject import open_subject


def log_episodes(name):
    case = CASES[name]
    seeds = episode_seeds(0, "speed", case.episodes // 5)
    with open_subject(Source("team", case.env)) as subject:
        write_log(LOG, play(subject.env, subject.team, seeds, record=["observations"]))


def fill_caches():
    """Have Numba and Python compile what the timed calls run, which they do once per install."""
    for team in ("zoo:tag-qmix", "zoo:foraging-maa2c", "zoo:3m-qmix"):
        turncoat.evaluate(team, episodes=2)
    turncoat.train("tree:1", steps=1, out="team")
    turncoat.fit_monitor(team, episodes=10, calibration_episodes=20, updates=1, out="monitor")
    turncoat.evaluate(team, attack="random", probability=0.1, episodes=2)
    for name in turncoat.__all__:
        getattr(turncoat, name)
