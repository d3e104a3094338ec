"""Set two finished audits side by side."""

from pathlib import Path

from pydantic import Field

from turncoat.analysis.audit_results import Audit, read_audit
from turncoat.api.options import CompareOptions, takes
from turncoat.report.page import write_comparison
from turncoat.store.output import output_folder
from turncoat.store.weights import checksum
from turncoat.util.arguments import user_path
from turncoat.util.records import Record


class ComparedAudit(Record):
    label: str
    verdict: str
    hits_to_break: int | None
    largest_budget_tried: int
    win_rate: float | None
    return_mean: float

    @classmethod
    def of(cls, label: str, audit: Audit) -> "ComparedAudit":
        return cls(
            label=label,
            verdict=" ".join(audit.verdict),
            hits_to_break=audit.hits_to_break,
            largest_budget_tried=audit.largest_budget_tried,
            win_rate=audit.clean.win_rate,
            return_mean=audit.clean.return_mean,
        )


class Comparison(Record):
    first: ComparedAudit
    second: ComparedAudit
    report: str
    audits: list[tuple[str, Audit]] = Field([], exclude=True, repr=False)  # whole, with labels


@takes(CompareOptions)
def compare(options: CompareOptions) -> Comparison:
    """Write `report.html` in `out`, from two audits' folders or their `results.json`."""
    first, second = options.first, options.second
    audits = read_audit(user_path(first)), read_audit(user_path(second))
    job = {"audits": [checksum(audit.model_dump_json().encode()) for audit in audits]}
    with output_folder(options.out, "compare", job) as folder:
        return compare_into(folder, audits, (str(first), str(second)))


def compare_into(
    folder: Path, audits: tuple[Audit, Audit], labels: tuple[str, str], verdict: str = ""
) -> Comparison:
    write_comparison(*audits, labels, folder, verdict)
    first, second = map(ComparedAudit.of, labels, audits)
    whole = list(zip(labels, audits, strict=True))
    return Comparison(first=first, second=second, report=str(folder / "report.html"), audits=whole)
