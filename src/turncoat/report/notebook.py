"""Results as self-contained HTML, for `_repr_html_`."""

from pydantic import BaseModel

from turncoat.analysis.audit_results import Audit
from turncoat.report import audit_tables
from turncoat.report.markup import render
from turncoat.report.record_fields import record_fields


def html_for(record: BaseModel) -> str:
    if isinstance(record, Audit):
        return render("notebook.html", audit=record, levels=audit_tables.levels(record))
    return render("notebook.html", audit=None, fields=record_fields(record))
