"""The environment that a run's config names, and how the one in play differs from it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from turncoat.core.env import EnvSpec
from turncoat.envs import make_env, runs_foreign_code
from turncoat.envs.battle import MAP_NAMES
from turncoat.envs.battle.smacv2env import SMACV2_OPTIONS, scenario_name
from turncoat.envs.battle.starcraft2env import changed_options
from turncoat.envs.foraging.env import LBFORAGING_TIME_LIMIT
from turncoat.envs.options import respelled, split_options, with_options
from turncoat.envs.spread import MPE2_SPELLINGS, SpreadOptions
from turncoat.store.importers.configs import CONFIG_FILE, RunConfig
from turncoat.util.errors import InputError
from turncoat.util.progress import tell

MPE_STEPS = 25
# The only modules that a checkpoint can have imported.
PETTINGZOO_TASKS = {
    "multiwalker": "pettingzoo.sisl.multiwalker_v10",
    **{
        task.rpartition("_")[0]: f"mpe2.{task}"
        for task in (
            *("simple_v3", "simple_adversary_v3", "simple_crypto_v3", "simple_push_v3"),
            *("simple_reference_v3", "simple_speaker_listener_v4", "simple_tag_v4"),
            *("simple_spread_v4", "simple_world_comm_v3"),
        )
    },
}
# EPyMARL's wrapper takes these, and passes any other `env_args` on to the environment.
WRAPPER_ARGS = (
    *("key", "map_name", "time_limit", "max_cycles", "pretrained_wrapper"),
    *("seed", "common_reward", "reward_scalarisation"),
)


class RunEnv(NamedTuple):
    label: str  # as the run names it
    name: str  # as `env` does, without `time_limit`; empty if no name opens it
    time_limit: int | None  # the step on which its episodes were cut
    changes: tuple[str, ...]  # the run's settings that `name` leaves out

    @classmethod
    def of(cls, config: RunConfig) -> "RunEnv | None":
        args, limit = config.env_args, config.time_limit
        if key := config.key:
            # The environment's own limit applies beneath EPyMARL's.
            if key.startswith("lbforaging:"):
                limit = min(limit or LBFORAGING_TIME_LIMIT, LBFORAGING_TIME_LIMIT)
            if key.startswith("pz-mpe"):
                own = config.max_cycles or MPE_STEPS
                limit = min(limit or own, own)
            changes = [f"{name}={args[name]}" for name in args if name not in WRAPPER_ARGS]
            return cls(key, _name_for_key(key), limit, tuple(changes))
        if (task := config.scenario) and task.startswith("simple"):
            return cls(task, _name_for_key(f"pz-mpe-{task}"), config.max_cycles or MPE_STEPS, ())
        if config.map_name and isinstance(capabilities := args.get("capability_config"), dict):
            try:
                name = scenario_name(config.map_name, capabilities)
            except (ValueError, TypeError, AttributeError):  # other settings, or malformed ones
                return cls.elsewhere(f"{config.map_name} with a capability_config of its own")
            changes = [f"{key}={args[key]}" for key in changed_options(args, SMACV2_OPTIONS)]
            return cls(f"SMACv2's {name}", f"battle:{name}", None, tuple(changes))
        if config.map_name:
            changes = [f"{name}={args[name]}" for name in changed_options(args)]
            changes += ["env=smaclite"] * (config.env == "smaclite")
            return cls(config.map_name, _name_for_map(config.map_name), None, tuple(changes))
        return None

    @classmethod
    def of_map(cls, map_name: str) -> "RunEnv":
        return cls(map_name, _name_for_map(map_name), None, ())

    @classmethod
    def of_pettingzoo(cls, task: str, options: Mapping[str, Any]) -> "RunEnv":
        module = PETTINGZOO_TASKS.get(re.sub(r"_v\d+$", "", task))
        if module is None:
            return cls.elsewhere(task)
        if "simple_spread" in module and options.keys() <= MPE2_SPELLINGS.keys():
            return cls.with_arguments(task, "spread", respelled(options, MPE2_SPELLINGS))
        return cls.with_arguments(task, f"pettingzoo:{module}", options)

    @classmethod
    def of_vmas(cls, scenario: str, options: Mapping[str, Any]) -> "RunEnv":
        label = f"VMAS's {scenario}"
        is_name = scenario.isidentifier()
        return (
            cls.with_arguments(label, f"vmas:{scenario}", options)
            if is_name
            else cls.elsewhere(label)
        )

    @classmethod
    def elsewhere(cls, label: str) -> "RunEnv":
        return cls(label, "", None, ())

    @classmethod
    def with_arguments(cls, label: str, name: str, options: Mapping[str, Any]) -> "RunEnv":
        """Only numbers, flags and single words go into the name: longer text could name code."""
        plain = {key: value for key, value in options.items() if _is_plain(key, value)}
        changes = tuple(f"{key}={value}" for key, value in options.items() if key not in plain)
        return cls(label, with_options(name, plain), None, changes)

    @property
    def full_name(self) -> str:
        takes_limit = self.time_limit and not self.name.startswith("tag")
        return f"{self.name}?time_limit={self.time_limit}" if takes_limit else self.name

    @property
    def is_safe(self) -> bool:
        """Whether opening it runs only code that turncoat has chosen."""
        family, _, target = self.name.partition("?")[0].partition(":")
        is_listed = family == "pettingzoo" and target in PETTINGZOO_TASKS.values()
        return is_listed or family == "vmas" or not runs_foreign_code(self.name)


def _is_plain(key: object, value: object) -> bool:
    is_word = isinstance(value, str) and value.isidentifier() and key != "others"
    items = value if isinstance(value, list) else [value]
    are_numbers = all(isinstance(item, int | float | None) for item in items)
    return str(key).isidentifier() and (is_word or are_numbers)


def map_of(spec: EnvSpec) -> str | None:
    """SMAC's name for the map, where the environment is one of SMAC's."""
    is_smac = spec.family in ("battle", "smac")
    return spec.name.partition(":")[2].partition("?")[0].strip() if is_smac else None


def common_env(configs: Sequence[RunConfig]) -> RunEnv | None:
    """None unless the configs name one environment."""
    runs = {RunEnv.of(config) for config in configs}
    return runs.pop() if len(runs) == 1 else None


def name_to_open(run: RunEnv, path: Path) -> str:
    played = f"By its run's records, {path} played {run.label}"
    if not run.is_safe:
        # The original MPE needs the old Gym, so no name of ours opens it.
        is_named = run.name and not run.label.startswith("mpe:")
        example = f", as in `env={run.full_name}`" if is_named else ""
        raise InputError(
            f"{played}, which is not one of turncoat's simulators, and a checkpoint may not ask "
            f"for code to run. Name the environment yourself{example}."
        )
    changes = list(run.changes)
    is_ours = not runs_foreign_code(run.name)
    if is_ours and run.time_limit not in (None, make_env(run.full_name).spec.max_steps):
        changes.append(f"a limit of {run.time_limit} steps")
    if changes:
        raise InputError(
            f"{played} with {', '.join(changes)}, which turncoat's simulator lacks. Name an "
            f"environment that has it in `env`, or use `env={run.full_name}` to play without."
        )
    return run.full_name


def mention_differences(configs: Sequence[RunConfig], spec: EnvSpec) -> None:
    """Those that hold whichever of the configs is the run's own."""
    found = [set(_differences(config, spec)) for config in configs]
    for difference in sorted(set.intersection(*found) if found else ()):
        tell(f"Note: by its {CONFIG_FILE}, the run {difference}.")


def mention_other_env(run: RunEnv | None, spec: EnvSpec) -> None:
    """For the frameworks whose runs record a task with its arguments."""
    if run is None or not run.name:
        return
    wanted, given = _options_of(run.name), _options_of(spec.name)
    if "time_limit" in wanted:
        given["time_limit"] = spec.max_steps
    if task_of(run.name) != task_of(spec.name) or any(wanted[k] != given.get(k) for k in wanted):
        tell(f"Note: the run played `env={run.name}`, and this is {spec.name}.")
    if run.changes:
        tell(f"Note: the run set {', '.join(run.changes)}, which is not carried over.")


def _options_of(name: str) -> dict[str, Any]:
    """Under our names. Those of Spread are complete."""
    options = respelled(split_options(name)[1], MPE2_SPELLINGS | {"max_steps": "time_limit"})
    return SpreadOptions().model_dump() | options if task_of(name).startswith("spread") else options


def _differences(config: RunConfig, spec: EnvSpec) -> Iterator[str]:
    """Why the run's own figures may differ from those on `spec`."""
    run, task = RunEnv.of(config), task_of(spec.name)
    if run and task_of(run.name) != task:
        mirrored = {task_of(run.name), task} == {"tag", "tag:mpe2"} or (
            run.label.startswith("mpe:") and (task == "spread" or task.startswith("mpe2:"))
        )
        yield (
            f"played {run.label}, and this is {spec.name}"
            + (", whose moves are mirrored" if mirrored else "")
            + ("" if runs_foreign_code(run.name) else f": for that, use `env={run.full_name}`")
        )
    if run and run.changes:
        yield f"set {', '.join(run.changes)}, which is not carried over"
    if run and spec.family == "foraging" and re.search(r"-v[012]$", run.label):
        yield "used an older lbforaging, and this follows its -v3 tasks"
    limit = (run and run.time_limit) or config.time_limit
    # SMAC's or a foreign environment's own limit held in the run too, however high the run's was.
    keeps_limit = runs_foreign_code(spec.name) or spec.family == "battle"
    own_limit = keeps_limit and not re.search("time_limit|max_cycles", spec.name)
    if limit and (limit < spec.max_steps or (limit > spec.max_steps and not own_limit)):
        remedy = f": for that, give `env` the option time_limit={limit}"
        fixed = spec.family in ("tag", "battle")
        yield f"cut episodes at {limit} steps, not {spec.max_steps}{'' if fixed else remedy}"
    prey = config.env_args.get("pretrained_wrapper", "PretrainedTag")
    if spec.family == "tag" and prey != "PretrainedTag":
        yield f"had a prey that turncoat lacks (pretrained_wrapper={prey})"
    if config.key and config.key.startswith("pz-"):
        yield "used EPyMARL's PettingZoo wrapper, which zeroes the last reward, and here it counts"
    taken = "mean" if "reward=mean" in spec.name.casefold() else "sum"
    scalarised = config.common_reward and not (config.map_name and not config.key)
    if scalarised and config.reward_scalarisation not in (None, taken):
        yield (
            f"took the {config.reward_scalarisation} of the agents' rewards, "
            f"and this is their {taken}"
        )
    if config.evaluation_epsilon:
        yield f"explored in its tests (ε = {config.evaluation_epsilon:g}), and this team does not"


def task_of(env_name: str) -> str:
    """One spelling for a task, whichever simulator or package plays it."""
    family, _, target = (part.strip() for part in env_name.partition("?")[0].partition(":"))
    if family == "gym":
        return _name_for_key(target).casefold()
    if family == "smac":
        return _name_for_map(target).casefold()
    if mpe := re.search(r"mpe2?[./](simple\w*)[_-]v\d+$", target):
        return {"simple_tag": "tag:mpe2", "simple_spread": "spread"}.get(mpe[1], f"mpe2:{mpe[1]}")
    return env_name.partition("?")[0].casefold()


def _name_for_map(map_name: str) -> str:
    """Built-in maps only, since `battle:` would take anything else as a file."""
    ours = [f"battle:{name}" for name in MAP_NAMES if name.casefold() == map_name.casefold()]
    return ours[0] if ours else f"smac:{map_name}"


def _name_for_key(key: str) -> str:
    if task := re.fullmatch(r"(?:[\w.]+:)?(Foraging-[\w-]+)-v\d", key):
        with suppress(InputError):  # such as a task with penalties
            return make_env(f"foraging:{task[1]}").spec.name
    if key.endswith(("SimpleTag-v0", "turncoat-tag-v0")):
        return "tag"
    if re.search(r"(pz-mpe2?-simple[-_]tag[-_]v\d|turncoat-tag-mpe2-v0)$", key):
        return "tag:mpe2"
    if wrapped := re.fullmatch(r"pz-(\w+)-([\w-]+)[-_](v\d+)", key):
        library, game, version = wrapped[1], wrapped[2].replace("-", "_"), wrapped[3]
        if library.startswith("mpe"):
            return RunEnv.of_pettingzoo(game, {}).name or f"pettingzoo:mpe2.{game}_{version}"
        return f"pettingzoo:pettingzoo.{library}.{game}_{version}"
    return f"gym:{key}"
