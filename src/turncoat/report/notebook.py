"""Results as self-contained HTML, for `_repr_html_`. It has no script and styles only itself."""

from pydantic import BaseModel

from turncoat.analysis.audit_results import Audit
from turncoat.report import audit_tables
from turncoat.report.leading import leading
from turncoat.report.markup import render
from turncoat.report.record_fields import record_fields


def html_for(record: BaseModel) -> str:
    if not isinstance(record, Audit):
        kind, first = type(record).__name__, leading(record)
        fields = [] if first else record_fields(record)
        return render("notebook.html", audit=None, kind=kind, leading=first, fields=fields)
    from turncoat.report.damage_charts import by_attack  # loads Matplotlib

    chart, levels = by_attack(record, [record]), audit_tables.levels(record)
    return render("notebook.html", audit=record, chart=chart, levels=levels)
