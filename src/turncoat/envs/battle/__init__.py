"""A simulator of the battles of SMAC and SMACv2. docs/battle.md describes it."""

import hashlib
import os
from functools import cache
from pathlib import Path

from turncoat.envs.battle.blueprint import Blueprint, build_blueprint, scenario_blueprint
from turncoat.envs.battle.engine import VERSION
from turncoat.envs.battle.env import Battle
from turncoat.envs.battle.maps import BUILT_IN_MAPS, parse_map, read_map_file
from turncoat.envs.battle.scenarios import SCENARIOS
from turncoat.util.arguments import user_path
from turncoat.util.errors import look_up

__all__ = ["MAP_NAMES", "SCENARIOS", "Battle", "make_battle"]

MAP_NAMES = (*BUILT_IN_MAPS, *SCENARIOS)


def make_battle(name: str) -> Battle:
    """From a SMAC map's or SMACv2 scenario's name, in any letter case, or a map file's path."""
    path = Path(name.strip())
    if path.suffix or len(path.parts) > 1:
        path = Path(os.path.realpath(user_path(path)))
        battle_map = read_map_file(path)
        # Of the parsed map, so that comments, spacing and letter case do not count.
        digest = hashlib.sha256(battle_map.model_dump_json().encode()).hexdigest()
        return Battle(f"battle:{path}", f"{VERSION}+{digest[:12]}", build_blueprint(battle_map))
    canonical = look_up("battle map", name, {known: known for known in MAP_NAMES})
    return Battle(f"battle:{canonical}", VERSION, _built_in_blueprint(canonical))


@cache
def _built_in_blueprint(name: str) -> Blueprint:
    if name in SCENARIOS:
        return scenario_blueprint(SCENARIOS[name])
    return build_blueprint(parse_map(BUILT_IN_MAPS[name], name))
