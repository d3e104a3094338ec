"""Audit a team: run the suite, and write the results, the episodes and the report."""

import shutil
import time

from turncoat.analysis.audit_results import REPLAYS_FILE, RESULTS_FILE, Audit
from turncoat.api.options import takes
from turncoat.audits.findings import EPISODE_COLUMNS
from turncoat.audits.options import AuditOptions
from turncoat.audits.plan import AuditPlan
from turncoat.audits.run import JOBS_FOLDER, run_audit
from turncoat.core.options import Source
from turncoat.report.page import write_report
from turncoat.report.tables import csv_text
from turncoat.store.output import output_folder
from turncoat.store.subject import open_subject
from turncoat.util.files import write_atomically
from turncoat.util.progress import tell


@takes(AuditOptions)
def audit(options: AuditOptions) -> Audit:
    """Audit a team into the folder `out`. The same call resumes a stopped audit.

    `require_hits` makes sure that every smaller budget is covered, for `Audit.holds_against`.
    By default the work is spread over the cores, up to 8.
    """
    started, device = time.monotonic(), "cpu" if options.ray else options.device
    with open_subject(Source.within(options, workers=1, device=device)) as subject:
        identity, plan = subject.identity, AuditPlan.of(options, subject)
        with output_folder(options.out, "audit", identity | plan.claim) as folder:
            stored = folder / RESULTS_FILE
            if stored.is_file() and (earlier := Audit.read(stored)).is_complete:
                tell(f"{folder} already holds this audit, so it is not run again.")
                return earlier
            result, replays, episodes = run_audit(subject, plan, options, folder, started)
            write_atomically(folder / "episodes.csv", csv_text(EPISODE_COLUMNS, episodes))
            write_atomically(folder / REPLAYS_FILE, replays.model_dump_json())
            write_report(result, replays, folder)
            result.write(stored)  # last, since it marks the audit as finished
            if result.is_complete:
                shutil.rmtree(folder / JOBS_FOLDER)
            return result
