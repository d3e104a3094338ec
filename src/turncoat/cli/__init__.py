"""The `turncoat` command. Each subcommand passes its options to the function of the same name."""

import sys

from turncoat.cli.stopping import tidy_process


def main() -> None:
    with tidy_process():
        from turncoat.cli.commands import make_app

        make_app(sys.argv[1:])(prog_name="turncoat")
