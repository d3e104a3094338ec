"""Helpers that several tests share."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
TOYS = Path(__file__).with_name("foreign_envs.py")
