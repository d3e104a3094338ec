"""Gives each agent of an environment its saved actor, fed and squashed as it was in training."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from turncoat.core.env import EnvSpec
from turncoat.core.native import NativeActions
from turncoat.core.team import Team
from turncoat.nets.agent import InputLayout
from turncoat.nets.imported_team import ImportedTeam
from turncoat.nets.layered import Layer, LayeredNet
from turncoat.store.importers.describe import Actor, SavedTeam, build
from turncoat.store.importers.layout_flags import LayoutFlags, layout_question
from turncoat.store.importers.shape_mismatch import require_fit
from turncoat.util.errors import InputError
from turncoat.util.progress import tell

MAX_FRAMES = 32
Member = TypeVar("Member")


class Feed(NamedTuple):
    agent_id: bool
    frames: int = 1


class MisfitError(Exception):
    """Why a checkpoint cannot play an environment."""


def fitted_team(
    file: Path, saved: SavedTeam, spec: EnvSpec, stated: LayoutFlags, device: str
) -> Team:
    _refuse_idle_flags(file, saved, stated)
    listed = [each if isinstance(each, list) else [each] for each in saved.actors.values()]
    plain = {id(actor): build(actor, file, saved.framework) for each in listed for actor in each}

    def fits(spec: EnvSpec) -> tuple[list[Actor], list[Feed], list[list[Layer]]]:
        actors = by_agent(saved.actors, spec)
        nets = [plain[id(actor)] for actor in actors]
        endings = [_ending(saved, net, spec, agent) for agent, net in enumerate(nets)]
        return actors, _feeds(saved, nets, spec, stated), endings

    def mismatch(spec: EnvSpec) -> str | None:
        try:
            fits(spec)
        except MisfitError as error:
            return str(error)
        return None

    require_fit(file, spec, mismatch)
    actors, feeds, endings = fits(spec)
    if len(feeds) > 1:
        meanings = {True: "the agent's id follows its observation", False: "frames are stacked"}
        answers = [(stated | {"agent_id": f.agent_id}, meanings[f.agent_id]) for f in feeds]
        raise layout_question(file, answers)
    [feed] = feeds
    repeats_first = stated.get("repeats_first_frame", False)
    if feed.frames > 1 and "repeats_first_frame" not in stated:
        tell(
            f"Note: {file} takes {feed.frames} observations at once, so it gets the latest "
            f"{feed.frames}, with zeros before the first, as from frame_stack_v1. For "
            "frame_stack_v2, use `layout=repeat-first-frame`."
        )
    built: dict[tuple[int, str], LayeredNet] = {}
    nets = []
    for actor, ending in zip(actors, endings, strict=True):
        layers = [*_opening(plain[id(actor)], feed, repeats_first), *actor.layers, *ending]
        if (key := (id(actor), repr(ending))) not in built:
            built[key] = LayeredNet(layers, actor.weights)
        nets.append(built[key])
    return ImportedTeam(
        nets[:1] if len(built) == 1 else nets,
        spec,
        InputLayout(last_action=False, agent_id=feed.agent_id),
        output=saved.output,
        samples=stated.get("samples", saved.samples),
        device=device,
    )


def by_agent(members: Mapping[str, Member | list[Member]], spec: EnvSpec) -> list[Member]:
    """Matched by name or by role. Where no name is the env's, they go in order."""
    pairs = zip(spec.agent_names, spec.roles, strict=True)
    names = [name if name in members else role for name, role in pairs]
    if len(members) == 1:
        names = [*members] * spec.n_agents
    elif len(members) == spec.n_agents and members.keys().isdisjoint(names):
        names = [*members]
    if not members.keys() >= set(names):
        raise MisfitError(
            f"it has networks for {', '.join(members)}, not {', '.join(spec.agent_names)}"
        )
    chosen = []
    for agent, name in enumerate(names):
        member = members[name]
        if isinstance(member, list) and len(member) != names.count(name):
            raise MisfitError(f"it has networks for {len(member)} agents, not {names.count(name)}")
        chosen.append(member[names[:agent].count(name)] if isinstance(member, list) else member)
    return chosen


def own_obs_size(spec: EnvSpec, agent: int) -> int:
    return spec.native[agent].obs_size if spec.native else spec.obs_size


def own_action_size(spec: EnvSpec, agent: int) -> int:
    """Its actions, or their dimensions, without the padding."""
    if not spec.native:
        return spec.action_space.encoded_size
    actions = spec.native[agent].actions
    return actions.count if isinstance(actions, NativeActions) else actions.dims


def _refuse_idle_flags(file: Path, saved: SavedTeam, stated: LayoutFlags) -> None:
    if stated.get("output", saved.output) != saved.output:
        raise InputError(f"{file} gives {saved.output}: drop {stated['output']} from `layout`.")
    if stated.get("samples") and saved.output != "logits":
        taken = "its mean action" if saved.output == "actions" else "its best Q-value"
        raise InputError(f"{file} is played by {taken}: drop sample from `layout`.")


def _feeds(
    saved: SavedTeam, nets: Sequence[LayeredNet], spec: EnvSpec, stated: LayoutFlags
) -> list[Feed]:
    def suits(feed: Feed, net: LayeredNet, agent: int) -> bool:
        if feed.agent_id:
            is_whole = net.late_inputs in (0, spec.n_agents)
            return is_whole and net.input_size == spec.obs_size + spec.n_agents
        sizes = spec.obs_size * feed.frames, own_obs_size(spec, agent) * feed.frames
        return net.input_size in sizes

    are_vectors = all(native.observes_vector for native in spec.native or ())
    stacks = range(2, MAX_FRAMES + 1) if saved.may_stack_frames and are_vectors else ()
    feeds = [
        feed
        for feed in (*map(Feed, saved.agent_id), *(Feed(False, frames) for frames in stacks))
        if stated.get("agent_id", feed.agent_id) == feed.agent_id
        and not stated.get("last_action")
        and all(suits(feed, net, agent) for agent, net in enumerate(nets))
    ]
    if not feeds:
        taken = " and ".join(dict.fromkeys(str(net.input_size) for net in nets))
        beside = ", with or without" if saved.agent_id[1:] else ", with" * saved.agent_id[0]
        raise MisfitError(
            f"its {taken} inputs are not an observation of {spec.obs_size}"
            + (beside and f"{beside} {spec.n_agents} for the id")
            + " as `layout` has it" * bool(stated.keys() & {"agent_id", "last_action"})
        )
    return feeds


def _opening(net: LayeredNet, feed: Feed, repeats_first: bool) -> list[Layer]:
    """An agent that was trained on its own observation never sees the padding."""
    size = net.input_size // feed.frames
    stack = Layer("frames", arguments=(size, feed.frames, repeats_first))
    return [Layer("columns", arguments=(size,))] * (not feed.agent_id) + [stack] * (feed.frames > 1)


def _ending(saved: SavedTeam, net: LayeredNet, spec: EnvSpec, agent: int) -> list[Layer]:
    """What turns the network's outputs into this agent's scores or action."""
    if (saved.output == "actions") != bool(spec.box):
        kinds = ("discrete", "continuous") if spec.box else ("continuous", "discrete")
        raise MisfitError("its actions are {}, not {}".format(*kinds))
    own, outputs = own_action_size(spec, agent), net.output_size // saved.outputs_per_dim
    if not spec.box:
        actions = spec.native[agent].actions if spec.native else None
        if isinstance(actions, NativeActions) and len(actions.sizes) > 1:
            if outputs == sum(actions.sizes) and saved.output == "logits" and not actions.is_binary:
                return [Layer("joint", arguments=(actions.columns.tolist(),))]
            raise MisfitError(
                f"its {outputs} outputs are not the logits of {actions.sizes} choices"
            )
        if outputs != own and not (saved.masks_padding and outputs == spec.n_actions):
            raise MisfitError(f"it has {outputs} actions, not {own}")
        return []
    if net.output_size != own * saved.outputs_per_dim:
        raise MisfitError(f"its actions have {outputs} dimensions, not {own}")
    centre, reach = (
        spec.box.centre[agent, :own].tolist(),
        (spec.box.width[agent, :own] / 2).tolist(),
    )
    layers = [Layer("columns", arguments=(own,))]
    if saved.squash == "centred-tanh":
        layers.append(Layer("affine", arguments=([1.0] * own, centre)))
    if saved.squash:
        layers += [Layer("tanh"), Layer("affine", arguments=(reach, centre))]
    return layers
