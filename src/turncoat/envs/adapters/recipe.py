"""From a name and its options to a foreign env. Workers are sent the recipe."""

import copy
import hashlib
import importlib.metadata
import inspect
import pkgutil
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from turncoat.envs.adapters.game import Game, takes_seed
from turncoat.envs.adapters.other_apis import rllib_api, turn_based
from turncoat.envs.options import MAX_TIME_LIMIT, given_twice, split_options
from turncoat.util.errors import InputError, describe_invalid, unknown_name
from turncoat.util.factories import MissingModuleError, describe_failure, load_factory, load_module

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
    joint_mask: bool = False
    keep_finished: bool = False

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
    family: str  # "pettingzoo", "gym", "smac", "factory" or "object"
    target: Any  # the text after the family, or else the env, class or function itself
    arguments: dict[str, Any]  # for the env's own constructor
    settings: AdapterOptions

    @classmethod
    def parse(cls, family: str, text: str) -> Self:
        target, options = split_options(text)
        if not target:
            raise InputError(f"Name the env after '{family}:'. `turncoat list envs` has examples.")
        return cls._of(text if family == "factory" else f"{family}:{text}", family, target, options)

    @classmethod
    def of_object(cls, source: Any, options: dict[str, Any]) -> Self:
        while isinstance(source, partial) and not source.args:
            passed = {f"env.{key}": value for key, value in source.keywords.items()}
            source, options = source.func, {**passed, **options}
        shown = "&".join(
            f"{key.removeprefix('env.')}={value}"
            for key, value in options.items()
            if isinstance(value, str | int | float)
        )
        name = f"<{getattr(source, '__name__', type(source).__name__)}>" + (shown and f"?{shown}")
        recipe = cls._of(name, "object", source, options)
        if _is_factory(source):
            return recipe
        if recipe.arguments:
            raise unknown_name("option", next(iter(recipe.arguments)), AdapterOptions.model_fields)
        # A copy of the copy is the same whatever the user does with theirs meanwhile.
        return replace(recipe, target=partial(copy.deepcopy, _copy_of(source, name)))

    @classmethod
    def _of(cls, name: str, family: str, target: Any, options: dict[str, Any]) -> Self:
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
            raise InputError(f"Bad option in {name}: {describe_invalid(error)}.") from None
        return cls(name, family, target, arguments, settings)

    def named_after(self, env: Any) -> Self:
        """For an object: a name that is the same in every process, though it builds nothing."""
        kind, (_, mark, options) = type(_innermost(env)), self.name.partition("?")
        return replace(self, name=f"<{kind.__module__}.{kind.__name__}>{mark}{options}")

    def with_option(self, key: str, value: object) -> str:
        """How the user would give an option."""
        if self.family == "object":
            return f"turncoat.envs.make_env(env, {key}={value})"
        return f"{'&' if '?' in self.name else '?'}{key}={value} after its name"

    def builder(self) -> Callable[[int], Any]:
        """A function from a seed to a new instance. The seed goes to constructors that name one."""
        find = {"pettingzoo": _pettingzoo, "gym": _gym, "smac": _smac, "factory": load_factory}
        construct = self.target if self.family == "object" else find[self.family](self.target)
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


def as_game(env: Any, settings: AdapterOptions) -> Game:
    """Tell the API by its methods, so that SMAC needs neither Gymnasium nor PettingZoo."""
    if hasattr(env, "get_env_info"):
        from turncoat.envs.adapters.smac_game import SmacGame

        return SmacGame(env)
    if hasattr(env, "agent_iter"):
        raise turn_based()
    if hasattr(env, "possible_agents") and callable(getattr(env, "action_space", None)):
        from turncoat.envs.adapters.pettingzoo_game import PettingZooGame

        return PettingZooGame(env)
    if hasattr(env, "get_agent_ids") or isinstance(getattr(env, "action_space", None), Mapping):
        raise rllib_api()
    if getattr(env, "action_space", None) is not None and not callable(env.action_space):
        from turncoat.envs.adapters.gym_game import GymGame

        return GymGame(env, settings.keep_finished)
    raise InputError(
        f"A {type(env).__name__} is not an env. Give a turncoat Env, a PettingZoo parallel env "
        "with `possible_agents`, a Gymnasium env or an env with SMAC's methods."
    )


def version_of(env: Any) -> str:
    """The release of the env's package or, for a user's own file, a hash of its text."""
    module = sys.modules.get(type(_innermost(env)).__module__)
    package = getattr(module, "__name__", "unknown").partition(".")[0]
    try:
        return f"{ADAPTER_VERSION}-{package}-{importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:
        path = getattr(module, "__file__", None)
        lines = Path(path).read_bytes().splitlines() if path else []
        return f"{ADAPTER_VERSION}-{hashlib.sha256(b'|'.join(lines)).hexdigest()[:12]}"


def _innermost(env: Any) -> Any:
    return getattr(env, "unwrapped", env)


def _is_factory(source: Any) -> bool:
    return inspect.isclass(source) or (callable(source) and not hasattr(source, "step"))


def _copy_of(env: Any, name: str) -> Any:
    try:
        return copy.deepcopy(env)
    except Exception as error:
        raise InputError(
            f"Each episode plays its own copy of {name}, and copying it failed with "
            f"{describe_failure(error)}. Pass a function that builds it instead."
        ) from error


def _registered_id(target: str) -> str:
    """The id in `MODULE:ID`, once importing the module has registered it."""
    module, _, env_id = target.rpartition(":")
    if module:
        load_module(module.strip())
    return env_id.strip()


def _pettingzoo(target: str) -> Callable[..., Any]:
    if ":" in target or ("/" in target and not target.endswith(".py")):
        return partial(_from_registry, _registered_id(target))
    try:
        module = load_module(target)
    except MissingModuleError:
        package = target.rpartition(".")[0]
        folders = getattr(sys.modules.get(package), "__path__", [])
        found = [f"{package}.{module.name}" for module in pkgutil.iter_modules(folders)]
        if versioned := [name for name in found if "_v" in name]:
            raise unknown_name("PettingZoo env", target, versioned) from None
        raise
    if hasattr(module, "env") and not hasattr(module, "parallel_env"):
        raise turn_based()
    return load_factory(f"{target}:parallel_env")


def _from_registry(env_id: str, /, **arguments: Any) -> Any:
    pettingzoo = load_module("pettingzoo")
    if env_id in pettingzoo.aec_registry and env_id not in pettingzoo.parallel_registry:
        raise turn_based()
    return pettingzoo.make("parallel", env_id, **arguments)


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
