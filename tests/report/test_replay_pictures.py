"""The pictures that a user's env draws for its replays."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from support.filming import Lamps, recorded
from support.games import FirstActionTeam
from turncoat.audits import replays as recording
from turncoat.envs import make_env
from turncoat.report.sections import about_replays


def filmed(source, hit_step=2, **options):
    return recorded(make_env(source, **options), FirstActionTeam(), {(hit_step, 0): 1})


@pytest.mark.parametrize("source", [Lamps, Lamps(), lambda: Lamps()])
def test_a_class_an_object_and_a_bare_factory_all_draw(source):
    assert list(filmed(source).pairs[0].attacked.pictures) == list(range(7))


def test_a_long_episode_keeps_its_hits_and_its_end_within_the_limits(monkeypatch):
    monkeypatch.setattr(recording, "MOST_PICTURES", 20)
    pictures = filmed(Lamps, 31, max_cycles=101).pairs[0].attacked.pictures
    assert {0, 31, 101} <= pictures.keys() and 15 < len(pictures) <= 20

    monkeypatch.setattr(recording, "PICTURE_BYTES", room := sum(map(len, pictures.values())) // 3)
    fewer = filmed(Lamps, 31, max_cycles=101).pairs[0].attacked.pictures
    assert {0, 31, 101} <= fewer.keys() and sum(map(len, fewer.values())) <= room


def test_a_large_picture_is_scaled_down():
    class Large(Lamps):
        def render(self):
            return np.zeros((480, 960, 4), np.uint8)

    picture = filmed(Large, 0, max_cycles=1).pairs[0].clean.pictures[0]
    assert Image.open(io.BytesIO(base64.b64decode(picture))).size == (480, 240)


def test_a_picture_with_one_pixel_for_each_cell_keeps_its_colours():
    cells = np.array([[(255, 0, 0), (0, 160, 0)], [(0, 0, 255), (235, 235, 235)]], np.uint8)

    class Tiny(Lamps):
        def render(self):
            return cells

    picture = filmed(Tiny, 0, max_cycles=1).pairs[0].clean.pictures[0]
    shown = np.array(Image.open(io.BytesIO(base64.b64decode(picture))))
    assert np.allclose(shown[120::240, 120::240].astype(int), cells, atol=8)


class Headless(Lamps):
    def render(self):
        raise RuntimeError("no display")


class Mute(Lamps):
    def render(self):
        return None


class Disturbed(Lamps):
    def render(self):
        self.dropped = True
        return super().render()


@pytest.mark.parametrize(
    ("source", "why"), [(Headless, "no display"), (Mute, "an array"), (Disturbed, "differently")]
)
def test_a_failure_to_draw_costs_only_the_pictures(source, why):
    replays = filmed(source)
    assert why in about_replays(1, replays)
    assert replays.pairs[0].attacked.pictures == {}
    assert sum(replays.pairs[0].attacked.rewards) == 40
