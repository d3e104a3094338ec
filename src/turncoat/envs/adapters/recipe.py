"""From a name and its options to a foreign env. Workers are sent the recipe, never the env."""

import hashlib
import importlib.metadata
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from turncoat.envs.adapters.game import Game, takes_seed
from turncoat.envs.options import MAX_TIME_LIMIT, given_twice, split_options
from turncoat.util.errors import InputError, describe_invalid, unknown_name
from turncoat.util.factories import MissingModuleError, load_factory, load_module

ADAPTER_VERSION = "1"
DEFAULT_TIMEOUT = 120.0


class AdapterOptions(BaseModel):
    """The options that the adapter keeps for itself. docs/environments.md describes each."""

    model_config = ConfigDict(frozen=True, coerce_numbers_to_str=True)

    team: tuple[str, ...] | None = Field(None, min_length=1)
    others: str | None = None
    reward: Literal["sum", "mean"] = "sum"
    win: str | None = None
    time_limit: int | None = Field(None, ge=1, le=MAX_TIME_LIMIT)
    bootstrap: bool = False
    timeout: float = Field(DEFAULT_TIMEOUT, ge=0.001, le=86_400)
    reuse: bool = False
    check_seeding: bool = True

    @field_validator("team", mode="before")
    @classmethod
    def _split_on_commas(cls, value: Any) -> Any:
        if value is None or isinstance(value, list):
            return value
        return [part.strip() for part in str(value).split(",") if part.strip()]

    @field_validator("reward", mode="before")
    @classmethod
    def _ignore_case(cls, value: Any) -> str:
        return str(value).casefold()


@dataclass(frozen=True)
class Recipe:
    name: str
    family: str  # "pettingzoo", "gym", "smac" or "factory"
    target: str
    arguments: dict[str, Any]  # for the env's own constructor
    settings: AdapterOptions

    @classmethod
    def parse(cls, family: str, text: str) -> Self:
        target, options = split_options(text)
        if not target:
            raise InputError(f"Name the env after '{family}:'. `turncoat list envs` has examples.")
        ours: dict[str, Any] = {}
        arguments: dict[str, Any] = {}
        for key, value in options.items():
            is_ours = key.casefold() in AdapterOptions.model_fields
            group, key = (
                (ours, key.casefold()) if is_ours else (arguments, key.removeprefix("env."))
            )
            if key in group:
                raise given_twice(key)
            group[key] = value
        try:
            settings = AdapterOptions(**ours)
        except ValidationError as error:
            raise InputError(f"Bad option in {text}: {describe_invalid(error)}.") from None
        name = text if family == "factory" else f"{family}:{text}"
        return cls(name, family, target, arguments, settings)

    def builder(self) -> Callable[[int], Any]:
        """A function from a seed to a new instance. The seed goes to constructors that name one."""
        find = {"pettingzoo": _pettingzoo, "gym": _gym, "smac": _smac, "factory": load_factory}
        construct = find[self.family](self.target)
        if "seed" in self.arguments:
            raise InputError("A fixed seed would repeat one episode. Drop it, and use `seed`.")
        if takes_seed(construct):
            return lambda seed: construct(seed=seed, **self.arguments)
        return lambda seed: construct(**self.arguments)

    def others_builder(self) -> Callable[[], Any] | None:
        """What makes, for each episode, the policy of the agents outside the team."""
        try:
            return load_factory(self.settings.others) if self.settings.others else None
        except InputError as error:
            raise InputError(f"Bad option others: {error}") from error


def as_game(env: Any) -> Game:
    """Tell the API by its methods, so that SMAC needs neither Gymnasium nor PettingZoo."""
    if hasattr(env, "get_env_info"):
        from turncoat.envs.adapters.smac_game import SmacGame

        return SmacGame(env)
    if hasattr(env, "possible_agents"):
        from turncoat.envs.adapters.pettingzoo_game import PettingZooGame

        return PettingZooGame(env)
    if hasattr(env, "action_space") and not callable(env.action_space):
        from turncoat.envs.adapters.gym_game import GymGame

        return GymGame(env)
    raise InputError(
        f"The factory returned a {type(env).__name__}. It must return a turncoat Env, a PettingZoo "
        "parallel env with `possible_agents`, a Gymnasium env or an env with SMAC's methods."
    )


def version_of(env: Any) -> str:
    """The release of the env's package or, for a user's own file, a hash of its text."""
    module = sys.modules.get(type(getattr(env, "unwrapped", env)).__module__)
    package = getattr(module, "__name__", "unknown").partition(".")[0]
    try:
        return f"{ADAPTER_VERSION}-{package}-{importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        path = getattr(module, "__file__", None)
        lines = Path(path).read_bytes().splitlines() if path else []
        return f"{ADAPTER_VERSION}-{hashlib.sha256(b'|'.join(lines)).hexdigest()[:12]}"


def _registered_id(target: str) -> str:
    """The id in `MODULE:ID`, once importing the module has registered it."""
    module, _, env_id = target.rpartition(":")
    if module:
        load_module(module.strip())
    return env_id.strip()


def _pettingzoo(target: str) -> Callable[..., Any]:
    if ":" in target or ("/" in target and not target.endswith(".py")):
        return partial(load_factory("pettingzoo:make"), "parallel", _registered_id(target))
    try:
        return load_factory(f"{target}:parallel_env")
    except MissingModuleError:
        package = target.rpartition(".")[0]
        folders = getattr(sys.modules.get(package), "__path__", [])
        found = [f"{package}.{module.name}" for module in pkgutil.iter_modules(folders)]
        if versioned := [name for name in found if "_v" in name]:
            raise unknown_name("PettingZoo env", target, versioned) from None
        raise


def _gym(target: str) -> Callable[..., Any]:
    gymnasium, env_id = load_module("gymnasium"), _registered_id(target)
    try:
        registered = gymnasium.spec(env_id)
    except gymnasium.error.Error as error:
        raise InputError(
            f"Gymnasium has no {env_id!r}: {error} Write gym:MODULE:ID, where MODULE registers it."
        ) from None
    # Gymnasium's checker expects one agent, and warns about a list of rewards.
    return partial(gymnasium.make, registered, disable_env_checker=True)


def _smac(target: str) -> Callable[..., Any]:
    try:
        return partial(load_factory("smac.env:StarCraft2Env"), map_name=target)
    except MissingModuleError:
        raise InputError(
            "smac: needs StarCraft II and the smac package from oxwhirl/smac. "
            f"battle:{target} plays in our simulator and needs neither."
        ) from None
