"""Each algorithm's default settings, and the recipes that replace them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from pydantic import ValidationError

from turncoat.core.env import Env, EnvSpec
from turncoat.learn.settings import ActorCriticSettings, QSettings
from turncoat.util.errors import InputError, describe_invalid, look_up

TeamSettings = QSettings | ActorCriticSettings


class Algorithm(NamedTuple):
    name: str
    settings: TeamSettings
    steps: int  # the default length of a run
    is_recipe: bool = False  # its settings are someone's, and never adapted

    def require_fit(self, spec: EnvSpec) -> None:
        if spec.box and isinstance(self.settings, QSettings):
            raise InputError(
                f"{self.name} needs discrete actions, and those of {spec.name} are continuous. "
                "Use `algo=mappo`."
            )

    def settings_for(self, env: Env, steps: int) -> TeamSettings:
        changes: dict[str, Any] = {}
        if env.spec.box:
            self.require_fit(env.spec)
            changes = dict(CONTINUOUS)
        if isinstance(self.settings, QSettings) and not env.spec.has_wins:
            changes = SCORE_GAME | {"exploration_steps": min(200_000, max(1, steps // 5))}
        if not env.is_fast:
            # Where playing is the slow part, small rounds give more updates for it.
            changes["round_episodes"] = max(4, min(SLOW_ENV_ROUND, 200 // env.spec.max_steps))
            changes["batch_episodes"] = min(SLOW_ENV_ROUND, self.settings.batch_episodes)
        return self.settings if self.is_recipe else self.settings.model_copy(update=changes)


SLOW_ENV_ROUND = 16
# Games that are played for a score tend to end by the clock and to reward rarely.
SCORE_GAME = {
    "clock": True,
    "last_action": False,
    "discount": 0.95,
    "trace": 0.7,
    "round_episodes": 128,
    "batch_episodes": 32,
    "replay_episodes": 3000,
    "rewarded_share": 0.5,
    "final_exploration": 0.1,
    "exploration_hold": 5,
}
# One draw of a continuous action changes little, so a short trace keeps its effect above the noise.
CONTINUOUS: dict[str, Any] = {"recurrent": False, "lr": 0.01, "trace": 0.5, "entropy_weight": 0.02}


_MAA2C = ActorCriticSettings(
    batch_episodes=64, lr=4e-3, largest_return=2, average_updates=8, last_action=False, clock=True
)
_MAPPO = _MAA2C.model_copy(
    update={"clip": 0.2, "epochs": 2, "round_episodes": 128, "batch_episodes": 32}
)
_ALGORITHMS = (
    Algorithm("qmix", QSettings(), 1_000_000),
    Algorithm("vdn", QSettings(mixer="vdn"), 1_000_000),
    Algorithm(
        "iql",
        QSettings(
            mixer="iql",
            trace=0.9,
            final_exploration=0.01,
            batch_episodes=32,
            round_updates=4,
            replay_episodes=250,
        ),
        2_000_000,
    ),
    Algorithm("qtran", QSettings(mixer="qtran", qtran_nopt_weight=10), 1_000_000),
    Algorithm("maa2c", _MAA2C, 5_000_000),
    Algorithm("mappo", _MAPPO, 3_000_000),
    # PyMARL's qmix.yaml and default.yaml: one update per episode, and a target copy every 200.
    Algorithm(
        "qmix-pymarl",
        QSettings(
            round_episodes=1,
            round_updates=1,
            batch_episodes=32,
            replay_episodes=5000,
            optimiser="rmsprop",
            lr=5e-4,
            final_lr_share=1.0,
            optimiser_epsilon=1e-5,
            trace=0.0,
            largest_return=None,
            average_updates=1,
            target_updates=200,
            exploration_steps=50_000,
            final_exploration=0.05,
        ),
        2_050_000,
        is_recipe=True,
    ),
)
ALGORITHMS = {algorithm.name: algorithm for algorithm in _ALGORITHMS}


def with_changes(settings: TeamSettings, changes: Mapping[str, Any]) -> TeamSettings:
    """Values may be text, as typed on a command line."""
    names = {name: name for name in type(settings).model_fields if name != "mixer"}
    values = {
        look_up("setting", name.replace("-", "_"), names): (
            None if str(value).strip().lower() == "none" else value
        )
        for name, value in changes.items()
    }
    try:
        return type(settings).model_validate(settings.model_dump() | values)
    except ValidationError as error:
        raise InputError(f"A setting is out of range. {describe_invalid(error)}.") from error
