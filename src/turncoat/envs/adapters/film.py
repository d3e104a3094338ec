"""An episode played again, for the pictures that a foreign env draws of itself."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any

import numpy as np

from turncoat.core.env import Still
from turncoat.envs.adapters.episode import Episode
from turncoat.envs.adapters.game import Game, layers
from turncoat.envs.adapters.guard import Guard, contained
from turncoat.envs.adapters.layout import RENDER_MODE, Layout
from turncoat.envs.adapters.recipe import Recipe, as_game
from turncoat.util.errors import InputError


def film(
    recipe: Recipe,
    layout: Layout,
    seed: int,
    actions: Annotated[Any, "step agent ..."],
    is_wanted: Callable[[int], bool],
) -> Iterator[Still]:
    guard, episode = Guard(recipe.name, recipe.settings.timeout), Episode(layout, seed, False)

    def call(function: Callable[..., Any], *arguments: Any) -> Any:
        with contained(), guard.watching():
            return guard.call("on being drawn", function, *arguments)

    def still(reward: float) -> Still:
        if not is_wanted(episode.steps):
            return Still(None, reward)
        return Still(call(lambda: _picture(episode.game.env.render())), reward)

    call(episode.reset, lambda seed: _drawing_game(recipe, seed), call(recipe.others_builder))
    try:
        yield still(0.0)
        for joint in actions.tolist():
            yield still(call(episode.step, joint)[4])
    finally:
        with contained(), guard.watching():
            guard.close(episode.game)


def _drawing_game(recipe: Recipe, seed: int) -> Game:
    try:
        env = replace(recipe, arguments=recipe.arguments | {"render_mode": RENDER_MODE}).builder()(
            seed
        )
    except TypeError:  # an object, or a factory that takes no `render_mode`
        env = recipe.builder()(seed)
        for layer in layers(env):
            with suppress(AttributeError):  # a wrapper only passes it on
                layer.render_mode = RENDER_MODE
    return as_game(env, recipe.settings)


def _picture(rendered: Any) -> Annotated[Any, "y x rgb"]:
    picture = np.asarray(rendered)
    if picture.ndim != 3 or picture.shape[2] not in (3, 4) or not picture.size:
        raise InputError("Its `render` must return an array of height × width × 3 in this mode.")
    return picture[..., :3].astype(np.uint8)
