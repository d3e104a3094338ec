"""Write one of our teams in PyMARL's format."""

from turncoat.api.options import ExportOptions, takes
from turncoat.core.options import Source
from turncoat.store.export import export_pymarl
from turncoat.store.output import output_folder
from turncoat.store.subject import open_subject
from turncoat.util.errors import InputError
from turncoat.util.records import Record


class Exported(Record):
    folder: str
    pymarl_command: str | None  # None where only EPyMARL can run the team
    epymarl_command: str
    epymarl_setup: str | None  # what to register there first


@takes(ExportOptions)
def export(options: ExportOptions) -> Exported:
    """`team` is a zoo name or a folder of ours."""
    with open_subject(Source.within(options)) as subject:
        if subject.folder is None:
            raise InputError(
                f"{subject.name} is not in our format. Give a team that turncoat trained."
            )
        with output_folder(options.out, "export", subject.identity) as folder:
            written = export_pymarl(subject.folder, subject.spec, folder)
    return Exported(
        folder=str(written.folder),
        pymarl_command=written.pymarl_command,
        epymarl_command=written.epymarl_command,
        epymarl_setup=written.epymarl_setup,
    )
