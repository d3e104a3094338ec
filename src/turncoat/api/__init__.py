"""One function for each command. Their results show as HTML in a notebook."""

from turncoat.util.records import Record


def _to_html(record: Record) -> str:
    from turncoat.report.notebook import html_for  # loads Jinja2

    return html_for(record)


Record.to_html = _to_html
