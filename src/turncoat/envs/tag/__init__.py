"""Tag: three predators, who are the team, chase a faster prey around two obstacles."""

from turncoat.envs.tag.env import Tag, has_own_prey, make_tag
from turncoat.envs.tag.prey import prey_file

__all__ = ["Tag", "has_own_prey", "make_tag", "prey_file"]
