"""A run by operating point, in its summary and its report. A run without `operating_points` has one."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from hcci.base.errors import InputError
from hcci.data.run_files import ENVELOPE
from hcci.data.wiring import SURVEY, TRANSIT
from hcci.rig.config.operating_points import describe_conditions, point_conditions, point_title
from hcci.rig.report.run_summary import CleanedRun

if TYPE_CHECKING:
    from hcci.identify.envelope.envelope import Envelope

STATUS_WORDS = {"begun": "interrupted on the way", "reached": "interrupted"}


@dataclass(frozen=True)
class PointRecord:
    """The part of a run from setting out for one operating point until setting out for the next."""

    title: str
    asked: Mapping[str, float]
    status: str
    reason: str
    run: CleanedRun

    @property
    def measured(self) -> dict[str, float]:
        """The conditions' means during its steps. Empty if it was never reached."""
        cycles = self.run.folder.cycles
        there = cycles[(cycles["phase"] != TRANSIT) & (cycles["step"] > 0)]
        return {
            str(name): float(mean) for name, mean in there[self.run.config.conditions].mean().dropna().items()
        }

    def envelope(self) -> "Envelope | None":
        """The run's envelope at this point, if it reaches it."""
        from hcci.identify.envelope.envelope import Envelope

        if not (self.measured and (self.run.folder.path / ENVELOPE).is_file()):
            return None
        envelope = Envelope.load(self.run.folder.path)
        known = {**self.measured, **self.asked}
        try:
            return envelope.at({name: known[name] for name in envelope.conditions if name in known})
        except InputError:
            return None

    def summary(self) -> dict[str, Any]:
        """Its entry of `operating_points` in summary.json."""
        phases = self.run.folder.cycles["phase"]
        return {
            "asked": dict(self.asked),
            "measured": self.measured,
            "status": self.status,
            "reason": self.reason,
            "transit_cycles": int((phases == TRANSIT).sum()),
            "survey_cycles": int((phases == SURVEY).sum()),
            "excite_cycles": int((phases == "excite").sum()),
            "survey_misfires": int(self.run.misfired[self.run.surveying].sum()),
            "misfires": int(self.run.misfired.sum()),
        }


def point_records(run: CleanedRun) -> list[PointRecord]:
    """One for each of the config's operating points, begun or not."""
    points = run.config.operating_points
    if not points:
        outcome, reason = run.folder.ending
        status = "completed" if outcome in ("completed", "converged") else STATUS_WORDS["reached"]
        return [PointRecord("the only point", {}, status, reason, run)]
    notes = run.events("campaign")
    last_notes = {note["number"]: note for note in notes}
    first_cycles = {note["number"]: note["cycle"] for note in reversed(notes)} | {1: -np.inf}
    records = []
    for number, asked in enumerate(point_conditions(points), 1):
        note = last_notes.get(number, {"status": "not begun"})
        ended = note["status"] in ("completed", "passed over")
        status = STATUS_WORDS.get(note["status"], note["status"])
        part = _between(run, first_cycles.get(number, np.inf), first_cycles.get(number + 1, np.inf))
        records.append(
            PointRecord(point_title(points, number), asked, status, note["detail"] if ended else "", part)
        )
    return records


def _between(run: CleanedRun, after: float, last: float) -> CleanedRun:
    folder = copy(run.folder)
    rows = run.folder.cycles["cycle"].between(after, last, inclusive="right").to_numpy()
    folder.cycles = run.folder.cycles[rows]
    folder.events = [event for event in run.folder.events if after < event["cycle"] <= last]
    return replace(run, folder=folder, reasons=run.reasons[rows], misfired=run.misfired[rows])


def summarize_points(run: CleanedRun) -> list[dict[str, Any]]:
    """The `operating_points` entry of summary.json. A campaign's coverage is measured at each point."""
    from hcci.rig.planners.excitation.coverage import summarize_coverage

    entries = []
    for record in point_records(run):
        entries.append(record.summary())
        if run.config.operating_points and (envelope := record.envelope()):
            coverage = summarize_coverage(record.run.folder, run.config)
            entries[-1] |= {"envelope_share": envelope.share, "excitation": coverage}
    return entries


def describe_points(entries: Sequence[Mapping[str, Any]]) -> list[str]:
    """A line for each point of a campaign."""
    lines = []
    for entry in entries:
        if not entry["asked"]:
            continue
        line = f"At {describe_conditions(entry['asked'])}: {entry['status']}"
        if entry["status"] == "passed over":
            line += f", as {entry['reason'].rstrip('.')}"
        elif entry.get("excitation"):
            line += f"; its steps covered {entry['excitation']['coverage']:.0%} of the envelope"
        lines.append(f"{line}.")
    return lines
