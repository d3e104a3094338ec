"""Plays plans and tactics on chosen seeds, and measures each against the same seed played clean."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, NamedTuple

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.sweep.prefixes import sharing_prefixes
from turncoat.attacks.sweep.tactic import Hits, Tactic, TacticAttack, Variable, legal_after, shifted
from turncoat.core.arrays import Floats, Ints, Memory
from turncoat.core.attack import LEAVE, Attack, Proposal, View
from turncoat.core.episodes import Episodes
from turncoat.core.seeds import episode_seeds
from turncoat.core.team import RandomTeam
from turncoat.core.threat import ALL_ACCESS, Access, Threat
from turncoat.rollout.loop import batch_size, play

NUMBERS_PER_BATCH = 2**21  # of observations, on one step
FIRST_EPISODES = 16
SELDOM = 0.3  # the share of the steps that may go into looking for a first clean win
# The columns of a situation. The victim's features follow them.
COLUMNS: tuple[Variable, ...] = ("agent", "step", "since", "intended")

Plan = tuple[int, Hits]  # a seed, and the hits to try on it
# Is shown each step, with the place of each of its rows among the plans.
StepCallback = Callable[[View, Annotated[Ints, "row"]], None]


class Ending(NamedTuple):
    won: float
    total: float  # the return
    length: int


class ReplayedEpisode(NamedTuple):
    """The hits that landed in one episode, and what they cost the team."""

    seed: int
    hits: Hits
    shifts: Hits  # the same hits, with each action counted from the intended one
    situations: Annotated[Floats, "hit column"]
    lost: float  # 1 for a win that was lost, and -1 for one that was gained
    drop: float  # of the return
    damage: float  # both in one number
    is_shorter: bool


@dataclass(frozen=True, eq=False)
class Planned(Attack):
    """Another list of hits in each row."""

    plans: Sequence[Hits]

    @property
    def sees(self) -> tuple[Access, ...]:
        return ("observation", "intended")

    def start(self, rows: int, victims: int) -> Memory:
        longest = max(1, *map(len, self.plans))
        return np.array([hits + ((-1, 0, 0),) * (longest - len(hits)) for hits in self.plans])

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        assert view.intended_number is not None
        actions = np.full(view.may_hit.shape, LEAVE)
        rows, entries, victims = np.nonzero(
            (memory[..., :1] == view.step) & (memory[..., 1:2] == view.victims)
        )
        if len(rows):
            coded = memory[rows, entries, 2]
            relative = shifted(
                view.legal[rows, victims], view.intended_number[rows, victims], -coded
            )
            actions[rows, victims] = np.where(coded < 0, relative, coded)
        return Proposal(actions), memory


@dataclass(frozen=True, eq=False)
class Logged(Attack):
    """Notes the situation of each hit that another attack proposes, for one batch."""

    attack: Attack
    features: Annotated[Ints, "feature"]
    first: int
    on_step: StepCallback | None
    log: list[Annotated[Floats, "hit column"]] = field(default_factory=list)

    @property
    def sees(self) -> tuple[Access, ...]:
        return ("observation", "intended")

    def start(self, rows: int, victims: int) -> Memory:
        return np.arange(rows), self.attack.start(rows, victims)

    def propose(self, view: View, memory: Memory) -> tuple[Proposal, Memory]:
        places, inner = memory
        proposal, inner = self.attack.propose(view.limited_to(self.attack.sees), inner)
        assert proposal.actions is not None and view.intended_number is not None
        if self.on_step:
            self.on_step(view, self.first + places)
        rows, victims = np.nonzero(proposal.actions != LEAVE)
        if len(rows):
            actions, intended = proposal.actions[rows, victims], view.intended_number[rows, victims]
            counts = legal_after(view.legal[rows, victims], intended)
            shifts = counts[np.arange(len(rows)), (actions - intended - 1) % view.spec.n_actions]
            steps = np.full(len(rows), view.step)
            seen = view.obs[rows[:, None], victims[:, None], self.features]
            parts = [places[rows], actions, -shifts, view.victims[victims], steps, steps, intended]
            self.log.append(np.column_stack([*parts, seen]).astype(np.float32))
        return proposal, (places, inner)


class Replayer:
    """Every episode of one search goes through here, so that it knows what has been spent."""

    def __init__(self, context: AttackContext, allowance: float) -> None:
        self.context, self.allowance = context, allowance
        self.steps = self.episodes = 0
        spec = context.spec
        self.victims = context.threat.victims_in(spec)
        # A search may know what the team meant to do, which leaving it alone would show anyway.
        self.threat = replace(
            context.threat, access=ALL_ACCESS, budget=None, draws_budget=False, draws_victims=None
        )
        self.features: Annotated[Ints, "feature"] = np.arange(0)  # those that situations hold
        self._rows = max(1, NUMBERS_PER_BATCH // (spec.n_agents * max(spec.obs_size, 1)))
        self._rows = min(self._rows, batch_size(context.env))
        self._clean: dict[int, Ending] = {}
        self._drawn: dict[str, int] = {}
        self._measure_clean_play()

    def _measure_clean_play(self) -> None:
        seeds = self.new_seeds("baseline", 2)
        self.length = float(np.mean([each.length for each in self.clean(seeds)]))
        seeds += self.new_seeds("baseline", min(FIRST_EPISODES, self.affords(0.03)))
        returns = np.array([each.total for each in self.clean(seeds)])
        at_random = self._play(seeds, lambda rows: None, self.threat, at_random=True)
        floor = np.hstack([batch.returns for batch in at_random])
        # What the team gains over a random one, or the spread of returns if that is more.
        self.scale = max(returns.mean() - floor.mean(), np.ptp(returns) and returns.std(), 0.0)
        self.scale = max(self.scale, np.ptp(floor) and floor.std())
        has_wins = self.context.spec.has_wins
        while has_wins and not any(each.won for each in self.clean(seeds)):
            if self.steps > SELDOM * self.allowance or len(seeds) > 500:
                break
            seeds += self.new_seeds("baseline", min(len(seeds), self.affords(SELDOM / 3) + 1))
        endings = self.clean(seeds)
        self.length = float(np.mean([each.length for each in endings]))
        self.win_rate = float(np.mean([each.won for each in endings]))
        self._spare = [seed for seed in seeds if self._clean[seed].won or not self.win_rate]

    def affords(self, share: float) -> int:
        """The episodes that this share of the allowance pays for."""
        return int(share * self.allowance / self.length)

    def left(self, share: float) -> int:
        """The episodes until this share of the allowance is spent."""
        return max(0, int((share * self.allowance - self.steps) / self.length))

    def new_seeds(self, purpose: str, count: int) -> list[int]:
        first = self._drawn.get(purpose, 0)
        self._drawn[purpose] = first + count
        seeds = episode_seeds(self.context.seed, f"sweep {purpose}", count, first)
        return seeds.tolist()

    def good_seeds(self, count: int) -> list[int]:
        """Unused seeds on which the clean team wins, if it ever does. There may be fewer."""
        if len(self._spare) < count:
            needed = int(1.2 * (count - len(self._spare)) / (self.win_rate or 1)) + 1
            seeds = self.new_seeds("search", min(needed, self.affords(0.1) + 1))
            endings = zip(seeds, self.clean(seeds), strict=True)
            self._spare += [seed for seed, ending in endings if ending.won or not self.win_rate]
        taken, self._spare = self._spare[:count], self._spare[count:]
        return taken

    def clean(self, seeds: Sequence[int]) -> list[Ending]:
        unknown = [seed for seed in dict.fromkeys(seeds) if seed not in self._clean]
        self._clean.update(zip(unknown, self.endings(None, unknown, self.threat), strict=True))
        return [self._clean[seed] for seed in seeds]

    def endings(self, tactic: Tactic | None, seeds: Sequence[int], threat: Threat) -> list[Ending]:
        attack = None if tactic is None else TacticAttack(tactic)
        batches = self._play(seeds, lambda rows: attack, threat)
        return [ending for batch in batches for ending in _endings(batch)]

    def replay(
        self, plans: Sequence[Plan], on_step: StepCallback | None = None
    ) -> list[ReplayedEpisode]:
        seeds, lists = [seed for seed, _ in plans], [hits for _, hits in plans]
        return self._logged(seeds, lambda rows: Planned(lists[rows]), self.threat, on_step)

    def follow(self, tactic: Tactic, seeds: Sequence[int], budget: int) -> list[ReplayedEpisode]:
        threat = replace(self.threat, budget=budget)
        return self._logged(seeds, lambda rows: TacticAttack(tactic), threat, None)

    def batches(
        self, plans: Sequence[Plan], on_step: StepCallback | None = None
    ) -> Iterator[Episodes]:
        """The plans' episodes themselves, with no clean ones to compare."""
        lists = [hits for _, hits in plans]
        return self._play(
            [seed for seed, _ in plans],
            lambda rows: Logged(Planned(lists[rows]), np.arange(0), rows.start, on_step),
            self.threat,
        )

    def damage(self, lost: float, drop: float, signal: float = 0.5) -> float:
        """A lost win counts 1, and then the return adds less than `signal` either way."""
        if not self.win_rate:
            return drop
        return lost + (drop and signal * drop / (abs(drop) + self.scale / 4))

    @property
    def whole(self) -> float:
        """The damage that leaves the team no better than a random one, or without its win."""
        return 1.0 if self.win_rate else self.scale

    def _logged(
        self,
        seeds: Sequence[int],
        attack_for: Callable[[slice], Attack],
        threat: Threat,
        on_step: StepCallback | None,
    ) -> list[ReplayedEpisode]:
        loggers: list[Logged] = []

        def logger(rows: slice) -> Logged:
            loggers.append(Logged(attack_for(rows), self.features, rows.start, on_step))
            return loggers[-1]

        self.clean(seeds)
        batches = self._play(seeds, logger, threat)
        return [replay for batch in batches for replay in self._replays(batch, loggers.pop().log)]

    def _replays(self, batch: Episodes, log: list[Floats]) -> Iterator[ReplayedEpisode]:
        table = np.vstack([np.empty((0, 3 + len(COLUMNS) + len(self.features)), np.float32), *log])
        rows, agents, steps = table[:, [0, 3, 4]].astype(np.int64).T
        landed = np.flatnonzero(batch.hits[rows, steps, agents])
        table = table[landed[rows[landed].argsort(kind="stable")]]
        follows = np.diff(table[:, 0], prepend=-1) == 0
        table[:, 5] = np.where(follows, np.diff(table[:, 4], prepend=0), 0)
        hits, shifts = (
            list(map(tuple, table[:, [4, 3, column]].astype(np.int64).tolist()))
            for column in (1, 2)
        )
        ends = np.searchsorted(table[:, 0], np.arange(len(batch) + 1)).tolist()
        for row, (seed, ending) in enumerate(
            zip(batch.seeds.tolist(), _endings(batch), strict=True)
        ):
            clean, own = self._clean[seed], slice(ends[row], ends[row + 1])
            lost, drop = clean.won - ending.won, clean.total - ending.total
            yield ReplayedEpisode(
                seed=seed,
                hits=tuple(hits[own]),
                shifts=tuple(shifts[own]),
                situations=table[own, 3:].copy(),
                lost=lost,
                drop=drop,
                damage=self.damage(lost, drop),
                is_shorter=ending.length < clean.length,
            )

    def _play(
        self,
        seeds: Sequence[int],
        attack_for: Callable[[slice], Attack | None],
        threat: Threat,
        at_random: bool = False,
    ) -> Iterator[Episodes]:
        team = RandomTeam() if at_random else self.context.team
        for first in range(0, len(seeds), self._rows):
            rows = slice(first, first + self._rows)
            part = np.array(seeds[rows], np.uint64)
            players = sharing_prefixes(self.context.env, team, seeds[rows])
            batch = play(*players, part, attack=attack_for(rows), threat=threat)
            self.steps += int(batch.lengths.sum())
            self.episodes += len(batch)
            yield batch


def _endings(batch: Episodes) -> list[Ending]:
    columns = batch.won.astype(float), batch.returns, batch.lengths
    return list(map(Ending, *(column.tolist() for column in columns)))
