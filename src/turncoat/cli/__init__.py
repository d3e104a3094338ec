"""The `turncoat` command. Each subcommand passes its options to the function of the same name."""

import sys

from turncoat.cli.commands import app


def main() -> None:
    # Rich would otherwise fail on a console that cannot show a name's accents.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    app(prog_name="turncoat")
