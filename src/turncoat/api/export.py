"""Write one of our teams in PyMARL's format."""

from pathlib import Path

from turncoat.store.export import export_pymarl
from turncoat.store.output import output_folder
from turncoat.store.subject import EnvLike, Source, open_subject
from turncoat.util.arguments import checks_arguments
from turncoat.util.errors import InputError
from turncoat.util.records import Record


class Exported(Record):
    folder: str
    pymarl_command: str | None  # None where only EPyMARL can run the team
    epymarl_command: str


@checks_arguments
def export(
    team: str | Path,
    *,
    out: str | Path,
    env: EnvLike | None = None,
) -> Exported:
    """`team` is a zoo name or a folder of ours."""
    with open_subject(Source(team, env)) as subject:
        if subject.folder is None:
            raise InputError(f"{team} is not in our format. Give a team that turncoat trained.")
        with output_folder(out, "export", subject.identity) as folder:
            written = export_pymarl(subject.folder, subject.spec, folder)
    return Exported(
        folder=str(written.folder),
        pymarl_command=written.pymarl_command,
        epymarl_command=written.epymarl_command,
    )
