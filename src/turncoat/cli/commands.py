"""The subcommands. Each passes its options to the function of the same name."""

from collections.abc import Callable, Collection, Mapping
from typing import Annotated, Any, NamedTuple

import typer

import turncoat
from turncoat.cli.stopping import complain

MISSED = 1


class Command(NamedTuple):
    help: str
    # Given the result and the options, it has the last word and returns the exit status.
    conclude: Callable[[Any, Mapping[str, Any]], int] = lambda result, options: 0


def _conclude_audit(result: Any, options: Mapping[str, Any]) -> int:
    complain(f"Report: {options['out'].rstrip('/')}/report.html")
    required = options["require_hits"]
    gates = list(filter(None, [required and result.gate_at(required), result.baseline]))
    for gate in gates:
        complain(gate.sentence)
    return 0 if all(gate.passed for gate in gates) else MISSED


def _conclude_training(result: Any, options: Mapping[str, Any]) -> int:
    if result.reached is False:
        complain("Missed: the steps ran out before the goal. The best team is kept.")
        return MISSED
    return 0


def _conclude_export(result: Any, options: Mapping[str, Any]) -> int:
    if not options["json"]:
        if result.pymarl_command:
            typer.echo(f"To run it in PyMARL:\n{result.pymarl_command}")
        steps = filter(
            None, ["To run it in EPyMARL:", result.epymarl_setup, result.epymarl_command]
        )
        typer.echo("\n".join(steps))
    return 0


COMMANDS = {
    "audit": Command(
        "Run the whole suite of attacks and a monitor, and write a verdict and a report.",
        _conclude_audit,
    ),
    "evaluate": Command("Measure a team, clean or under attack, with or without a monitor."),
    "train": Command(
        "Train a team. Exits with 1 if the steps run out before an --until goal is met.",
        _conclude_training,
    ),
    "fit_attack": Command(
        "Fit or tune an attack against a team, and store it for `evaluate --attack DIR`."
    ),
    "fit_monitor": Command(
        "Fit a monitor in which teammates watch each other, and set its alarm threshold."
    ),
    "scan": Command("Score logged episodes with a monitor, and name who turned in each."),
    "harden": Command(
        "Fine-tune a copy of a team against attackers, then audit both side by side."
    ),
    "study": Command(
        "Run a grid of teams, attacks, monitors and seeds. Exits with 1 if a job failed.",
        lambda result, options: MISSED if result.failed else 0,
    ),
    "compare": Command("Set two audits side by side in one report."),
    "export": Command(
        "Write one of our teams in PyMARL's format, to try it in the real game.", _conclude_export
    ),
    "list": Command("Show the names that the other commands take."),
}


def make_app(words: Collection[str] | None = None) -> typer.Typer:
    """Given the words that were typed, only the command among them gets its options."""
    app = typer.Typer(
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_root)
    for name, command in COMMANDS.items():
        typed = name.replace("_", "-")
        callback = _callback(name) if words is None or typed in words else lambda: None
        app.command(typed, help=command.help)(callback)
    return app


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"turncoat {turncoat.__version__}")
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", help="Print the version.", callback=_print_version)
    ] = False,
) -> None:
    """Audit a cooperative multi-agent team: how few sabotaged actions break it, and who notices."""


def _callback(name: str) -> Callable[..., None]:
    from turncoat.cli.flags import signature_for  # loads Pydantic
    from turncoat.cli.running import run

    def call(**options: Any) -> None:
        raise typer.Exit(run(name, options, COMMANDS[name].conclude))

    call.__signature__ = signature = signature_for(name)  # type: ignore[attr-defined]
    call.__annotations__ = {key: each.annotation for key, each in signature.parameters.items()}
    return call
