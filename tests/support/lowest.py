"""Prints the oldest release that pyproject.toml allows of each package, as pip's constraints."""

import tomllib
from pathlib import Path


def lowest_versions():
    text = (Path(__file__).parents[2] / "pyproject.toml").read_text(encoding="utf-8")
    project = tomllib.loads(text)["project"]
    extras = [group for name, group in project["optional-dependencies"].items() if name != "dev"]
    return dict(line.split(">=") for group in [project["dependencies"], *extras] for line in group)


if __name__ == "__main__":
    for name, version in lowest_versions().items():
        print(f"{name}=={version}")
