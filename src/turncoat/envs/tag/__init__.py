"""Tag: three predators, who are the team, chase a faster prey around two obstacles."""

from turncoat.envs.tag.env import Tag, make_tag

__all__ = ["Tag", "make_tag"]
