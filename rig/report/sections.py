"""The sections of a run's report, in the order in which they are read."""

from collections import Counter
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING

import numpy as np

from hcci.base.pages.page import Section, Table
from hcci.rig.report.run_summary import RunSummary
from hcci.rig.report.timeline import timeline

if TYPE_CHECKING:
    from hcci.identify.dynamic.fitting import Identification

CLOSE_UP = 400
"""Cycles."""
MOST_EVENTS = 200
_MILESTONES = ("start", "wait", "proven", "key", "pause", "silence", "fault", "stop", "abort", "end")


def parts(found: RunSummary, fitted: "Identification | None") -> dict[str, Callable[[], Sequence[Section]]]:
    """What draws each part of the report, by its subject."""
    return {
        "the envelope": lambda: _survey(found),
        "the sequence": lambda: _sequence(found),
        "the cleaning": lambda: _cleaning(found),
        "the coverage": lambda: _excitation(found),
        "the model": lambda: _model(fitted),
        "the course of the run": lambda: [_course(found), _setup(found)],
    }


def _survey(found: RunSummary) -> list[Section]:
    from hcci.rig.report.survey import report_sections

    return report_sections(found.run, found.config)


def _excitation(found: RunSummary) -> list[Section]:
    from hcci.rig.report.excitation import report_sections

    return report_sections(found.run, found.config)


def _model(fitted: "Identification | None") -> list[Section]:
    if fitted is None:
        return []
    from hcci.identify.dynamic.report import sections

    return sections(fitted)


def _sequence(found: RunSummary) -> list[Section]:
    if not (total := len(found.reasons)):
        return []
    blocks = [
        "Dashed lines are limits. The three lanes on top mark every misfire, every skip and every cycle that "
        "was left out. The signals of a long run are thinned to the highest and lowest value of each "
        "stretch. Drag to zoom.",
        timeline(found, "The whole run", slice(None)),
    ]
    if total > 3 * CLOSE_UP:
        later = np.flatnonzero(found.misfired & ~found.surveying)
        if found.run.ending[0] in ("aborted", "failed"):
            title, first = "The last cycles", total - CLOSE_UP
        elif len(later):
            title, first = "Around the first misfire of the sequence", later[0] - CLOSE_UP // 2
        else:
            title, first = "A close-up", (found.surveying.sum() % total + total) // 2
        first = min(max(first, 0), total - CLOSE_UP)
        blocks.append(timeline(found, title, slice(first, first + CLOSE_UP)))
    return [Section("The sequence", blocks)]


def _cleaning(found: RunSummary) -> list[Section]:
    if not (total := len(found.reasons)):
        return []
    rule = found.config.cleaning
    signs = [
        " or ".join(
            [f"{name} is invalid", *(f"{side} {limit:g}" for side, limit in bounds if limit is not None)]
        )
        for name, bounds in rule.misfire.items()
    ]
    text = (
        f"A cycle has misfired if, on any cylinder, {', or '.join(signs)}. It and the next {rule.after} are "
        if signs
        else "The config defines no misfire. Cycles whose command is uncertain are "
    )
    text += "left out of the fit, never out of the log. cleaning.csv lists each cycle with its reason."
    survey, later = (Counter(found.reasons[rows].tolist()) for rows in (found.surveying, ~found.surveying))
    rows = [
        (reason or "usable", later[reason], survey[reason], f"{count / total:.2%}")
        for reason, count in (later + survey).most_common()
    ]
    table = Table(["Reason", "After the survey", "In the survey", "Share of all"], rows)
    return [Section("What was left out, and why", [text, table])]


def _course(found: RunSummary) -> Section:
    trips = Counter(event["guard"] for event in found.events("trip"))
    skips = Counter(event.get("guard") for event in found.events("skip"))
    guards = [
        (name, guard.describe(), trips[name], skips[name]) for name, guard in found.config.guards.items()
    ]
    events = [(event["cycle"], event["event"], event["reason"]) for event in found.events(*_MILESTONES)]
    if (hidden := len(events) - MOST_EVENTS) > 0:
        events[MOST_EVENTS // 2 : -MOST_EVENTS // 2] = [(None, "…", f"{hidden:,} more in events.jsonl")]
    blocks = [
        Table(["Guard", "Rule", "Trips", "Steps cut short"], guards),
        Table(["Cycle", "Event", "Reason"], events),
    ]
    return Section("Guards and events", blocks)


def _setup(found: RunSummary) -> Section:
    config, cycles = found.config, found.run.cycles
    text = f"Recorded by hcci {config.version} with seed {config.seed}"
    if len(cycles):
        began, ended = (datetime.fromtimestamp(time, UTC) for time in cycles["time"].iloc[[0, -1]])
        text += f", from {began:%Y-%m-%d %H:%M:%S} to {ended:%H:%M:%S} UTC"
    rows = []
    for name, unit in config.units.items():
        values, actuator = cycles[name], config.actuators.get(name)
        limits = (actuator.min, actuator.max, config.safe_point.get(name)) if actuator else (None,) * 3
        rows.append((name, unit, values.min(), values.mean(), values.max(), values.isna().sum(), *limits))
    header = [
        "Signal",
        "Unit",
        "Lowest",
        "Mean",
        "Highest",
        "Empty",
        "Lower limit",
        "Upper limit",
        "Safe point",
    ]
    return Section("Setup", [f"{text}. config.yaml has every setting.", Table(header, rows)])
