"""Level-based foraging: players on a grid load food that is too heavy for one of them."""

from turncoat.envs.foraging.env import Foraging, Task, make_foraging

__all__ = ["Foraging", "Task", "make_foraging"]
