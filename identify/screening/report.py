"""What the screening found, for a verdict, a summary and a report."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from hcci.identify.screening.screen import Finding

if TYPE_CHECKING:
    from hcci.base.pages.page import Section

log = logging.getLogger(__name__)

MAX_FINDINGS_IN_VERDICT = 6
MAX_STRETCHES_IN_VERDICT = 4
MAX_STRETCHES_IN_REPORT = 200
_REASONS = {
    "sentinel": "is {value:g}, far outside its range,",
    "outside_limits": "is {value:g}, outside its limits,",
    "frozen": "is frozen",
    "ended": "has ended and is empty",
}
_KINDS = {
    "sentinel": "far outside its range",
    "outside_limits": "outside its limits",
    "frozen": "frozen at one reading",
    "ended": "the channel ended",
}


def describe(finding: Finding) -> str:
    """Such as "evc is 65535, far outside its range, on row 700"."""
    reason = _REASONS[finding.kind].format(value=finding.value)
    rows = _rows(finding, MAX_STRETCHES_IN_VERDICT)
    return f"{finding.signal} {reason} on {'row' if finding.cells == 1 else 'rows'} {rows}"


def screening_verdict(findings: Sequence[Finding]) -> list[str]:
    """One line that counts the cells and names the first; no line if nothing was found."""
    if not findings:
        return []
    several_sources = len({finding.source for finding in findings}) > 1
    parts = [
        describe(finding) + (f" of {finding.source}" if several_sources else "")
        for finding in findings[:MAX_FINDINGS_IN_VERDICT]
    ]
    if len(findings) > len(parts):
        parts.append(f"and {len(findings) - len(parts)} more findings")
    cells = sum(finding.cells for finding in findings)
    subject = f"{cells:,} values cannot be measurements, and were"
    if cells == 1:
        subject = "One value cannot be a measurement, and was"
    return [f"{subject} treated as missing: {'; '.join(parts)}. Rows count from 0; see --no-screen."]


def log_findings(findings: Sequence[Finding]) -> None:
    """A warning for each, since a fit may end in an error, or give a model and no verdict."""
    for finding in findings[:MAX_FINDINGS_IN_VERDICT]:
        log.warning("%s: %s (from 0), and counts as missing there.", finding.source, describe(finding))


def screening_summary(findings: Sequence[Finding]) -> list[dict[str, Any]]:
    """Plain data for `summary.json`."""
    return [asdict(finding) for finding in findings]


def screening_sections(findings: Sequence[Finding]) -> "list[Section]":
    """A table of the findings; no section if there is none."""
    from hcci.base.pages.page import Section, Table  # plotly is slow to import

    rows = [
        (one.source, one.signal, _KINDS[one.kind], one.value, one.cells, _rows(one, MAX_STRETCHES_IN_REPORT))
        for one in findings
    ]
    table = Table(("Data", "Signal", "Finding", "First value", "Cells", "Rows, from 0"), rows)
    text = "These cells were treated as missing. If they are real, give --no-screen."
    return [Section("Values that cannot be measurements", [text, table])] if findings else []


def _rows(finding: Finding, limit: int) -> str:
    listed = [str(first) if first == last else f"{first} to {last}" for first, last in finding.rows[:limit]]
    more = len(finding.rows) - len(listed)
    return ", ".join(listed) + (f" and in {more:,} more places" if more else "")
