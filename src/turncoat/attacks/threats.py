"""Reads a threat from the options that users type."""

import re
from dataclasses import replace
from typing import Any

from turncoat.core.options import ThreatOptions
from turncoat.core.seeds import episode_seeds
from turncoat.core.threat import ALL_ACCESS, Access, Threat
from turncoat.rollout import play_batches
from turncoat.store.subject import Subject
from turncoat.util.errors import InputError, one_of, require_range

LENGTH_EPISODES = 200


def threat_for(usual: Threat, options: ThreatOptions, subject: Subject, seed: int) -> Threat:
    """`usual` with the limits that the user gave."""
    changes: dict[str, Any] = ThreatOptions.within(options).given
    for name in changes.keys() & {"norm", "last_action"}:
        changes[name] = changes[name].strip().lower()
    if options.access is not None:
        changes["access"] = parse_access(options.access)
    if options.start is not None:
        changes["start"] = parse_start(options.start, subject, seed)
    if options.victims is not None:
        is_open = best_of(options.victims, subject)
        drawn = {role.casefold(): role for role in subject.env.drawn_roles}
        role = drawn.get(options.victims.strip().casefold())
        changes["victims"] = None if is_open or role else parse_victims(options.victims, subject)
        changes |= {"draws_victims": None, "role": role}
    threat = replace(usual, **changes)
    threat.require_fit(subject.spec)
    threat.victims_in(subject.spec)
    return threat


def best_of(victims: str | None, subject: Subject) -> int | None:
    """The M of `best:M`."""
    match = re.fullmatch(r"best(?:\s*:\s*([0-9]{1,9}))?", str(victims).strip().lower())
    if not match:
        return None
    size = int(match[1] or 1)
    require_range("The number after `victims=best:`", size, 1, subject.spec.n_agents)
    return size


def parse_victims(victims: str, subject: Subject) -> tuple[int, ...] | None:
    """Agent numbers, or None for any agent. A name that several agents share means them all."""
    text = victims.strip().casefold()
    if text in ("any", "all"):
        return None
    spec = subject.spec
    names = [
        {name.casefold(), role.casefold()}
        for name, role in zip(spec.agent_names, spec.roles, strict=True)
    ]
    found: set[int] = set()
    for word in (word.strip() for word in text.removesuffix(",").split(",")):
        if re.fullmatch(r"-?[0-9]{1,9}(\s+-?[0-9]{1,9})*", word):
            found |= set(map(int, word.split()))
        elif named := {agent for agent, own in enumerate(names) if word in own}:
            found |= named
        else:
            raise InputError(
                f"`victims` takes agent numbers such as 0 or 0,6, names such as "
                f"{subject.spec.agent_names[0]}, 'any', or 'best:2' for the two that do the most "
                f"damage, not {victims!r}."
            )
    return tuple(sorted(found))


def parse_start(start: str, subject: Subject, seed: int) -> tuple[int, int]:
    """The inclusive range of steps from which each episode draws its attack's start."""
    text = start.strip().lower()
    if text == "random":
        seeds = episode_seeds(seed, "episode length", LENGTH_EPISODES)
        steps = sum(batch.lengths.sum() for batch in play_batches(subject.env, subject.team, seeds))
        return 0, max(round(steps / LENGTH_EPISODES / 2) - 1, 0)
    match = re.fullmatch(r"([0-9]{1,9})(?:\s*[-–]\s*([0-9]{1,9}))?", text)
    if not match:
        raise InputError(f"`start` takes a step, a range such as 0-9, or 'random', not {start!r}.")
    first, last = int(match[1]), int(match[2] or match[1])
    if max(first, last) >= subject.spec.max_steps:
        raise InputError(
            f"`start={text}` is too late: the steps of {subject.spec.name} run from 0 to "
            f"{subject.spec.max_steps - 1}."
        )
    return first, last


def parse_access(access: str) -> tuple[Access, ...]:
    """An attacker always sees its victims' observations, and their scores show what they intend."""
    granted = {one_of("access", word, ALL_ACCESS) for word in access.replace(",", " ").split()}
    granted |= {"observation", "intended"} if "scores" in granted else {"observation"}
    return tuple(name for name in ALL_ACCESS if name in granted)
