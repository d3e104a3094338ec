"""Keeps a fit within about a gigabyte, whatever the size of the observations."""

import numpy as np

from turncoat.attacks.context import AttackContext
from turncoat.attacks.learned.design import AttackerDesign
from turncoat.learn.settings import QSettings
from turncoat.util.errors import UnsupportedError

ROUND_BYTES = 2**26  # of a round's trajectories; playing and learning each hold a few copies
REPLAY_BYTES = 2**28
MOST_PRODUCTS = 10**7  # in the first layers, for one step: beyond it a fit takes hours or gigabytes
MIXER_WIDTH = 192  # the outputs of all the layers of QMIX that read the state
HIDDEN_COPIES = 12  # of a slot's hidden layer, that an update keeps


def within_memory(settings: QSettings, design: AttackerDesign, context: AttackContext) -> QSettings:
    """Fewer episodes at a time where they are large. It refuses those that are too large."""
    spec = context.spec
    victims, inputs = len(context.threat.victims_in(spec)), design.input_size(spec)
    mixer = MIXER_WIDTH * spec.state_size * (settings.mixer == "qmix")
    too_large = f"A learned attacker cannot be fitted on {spec.name} in reasonable memory and time"
    remedy = "Use `attack=script` or `attack=sweep`, which have no network."
    if victims * inputs * settings.hidden + mixer > MOST_PRODUCTS:
        raise UnsupportedError(
            f"{too_large}: it has {spec.obs_size:,} features for each of {victims} victims, and "
            f"{spec.state_size:,} in its state. {remedy}"
        )
    step_bytes = 4 * (victims * inputs + spec.state_size)
    stored = context.baseline.length * step_bytes
    learnt = stored + context.baseline.length * 4 * victims * HIDDEN_COPIES * settings.hidden
    if learnt > 2 * ROUND_BYTES:
        raise UnsupportedError(f"{too_large}: one episode takes {learnt / 1e6:,.0f} MB. {remedy}")
    limits = {
        "round_episodes": ROUND_BYTES / stored,
        "batch_episodes": 2 * ROUND_BYTES / learnt,
        "replay_episodes": REPLAY_BYTES / stored,
    }
    fitted = {name: int(np.clip(most, 1, getattr(settings, name))) for name, most in limits.items()}
    return settings.model_copy(update=fitted)
