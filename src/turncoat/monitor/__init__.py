"""Observers that forecast their teammates' actions, and raise an alarm when one of them turns."""

from turncoat.core.options import DEFAULT_SCORE
from turncoat.monitor.detector import Detector
from turncoat.monitor.logs import read_log, write_log
from turncoat.monitor.observer import Observer, load_observer
from turncoat.monitor.replay import rescore
from turncoat.monitor.score import Score
from turncoat.monitor.scores import SCORES
from turncoat.monitor.storage import load_monitor

__all__ = [
    "DEFAULT_SCORE",
    "SCORES",
    "Detector",
    "Observer",
    "Score",
    "load_monitor",
    "load_observer",
    "read_log",
    "rescore",
    "write_log",
]
