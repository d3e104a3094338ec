"""How to share out episodes and effort, going by the clean team and a random one."""

import numpy as np

from turncoat.analysis.criterion import Difference
from turncoat.audits.trials import REPORTED, Sizes, Trials
from turncoat.core.env import BATCHED_EPISODES, SLOW_STEPS_PER_EPISODE
from turncoat.core.seeds import episode_seeds
from turncoat.rollout import play_batches
from turncoat.store.subject import Subject

FEWEST_SLOW_EPISODES = 32
# A team that seldom wins, or whose returns are noisy, gets up to this many times the episodes.
MULTIPLES = (1, 2, 4, 8, 16)
MOST_PLANNED_MULTIPLE = 4
COSTLY_LENGTH = 50
STARTS_COMPARED = 16
ALIKE = 0.05  # of the observations' variance over whole episodes


def size_by_clean_play(trials: Trials) -> bool:
    """Sets `trials.sizes`, and says whether the team beats a random one."""
    clean, both = trials.clean, (trials.clean, trials.random_team)
    usual, planned = trials.sizes
    if not trials.subject.env.is_fast:
        fewest = BATCHED_EPISODES if trials.subject.env.is_batched else FEWEST_SLOW_EPISODES
        trials.extend(clean, REPORTED, min(fewest, usual))
        share = SLOW_STEPS_PER_EPISODE / clean.played(REPORTED).outcomes.lengths.mean()
        usual = max(clean.count(REPORTED), round(min(share, 1) * usual))
        planned = min(planned, FEWEST_SLOW_EPISODES)
        trials.is_costly = is_costly(trials)
    for times in MULTIPLES:
        trials.extend(clean, REPORTED, times * usual)
        lead = Difference.of(*(trials.values(team, REPORTED) for team in both))
        if lead.mean and lead.is_clear:
            break
    leads = trials.criterion.leads(*(team.played(REPORTED).outcomes for team in both))
    noise = leads.var() / leads.mean() ** 2 if lead.is_positive else 1
    times = int(np.clip(noise, 1, MULTIPLES[-1]))
    trials.sizes = Sizes(usual * times, planned * min(times, MOST_PLANNED_MULTIPLE))
    return lead.is_positive


def is_costly(trials: Trials) -> bool:
    """Whether a box's many candidates meet long episodes that are slow to step.

    A search at every budget could then afford next to nothing, so few budgets are tried.
    """
    length = trials.clean.played(REPORTED).outcomes.lengths.mean()
    return trials.subject.spec.box is not None and bool(length > COSTLY_LENGTH)


def starts_alike(subject: Subject) -> bool:
    """Whether a fast simulator's episodes all begin nearly the same, which favours scripts."""
    if not subject.env.is_fast:
        return False
    seeds = episode_seeds(0, "starts", STARTS_COMPARED)
    played = next(play_batches(subject.env, subject.team, seeds, record=["observations"]))
    assert played.obs is not None
    whole = played.obs[np.arange(played.obs.shape[1]) < played.lengths[:, None]].var(axis=0)
    return len(played) > 1 and bool(played.obs[:, 0].var(axis=0).sum() <= ALIKE * whole.sum())
