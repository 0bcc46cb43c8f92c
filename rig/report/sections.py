"""The sections of a run's report, in the order in which they are read."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from hcci.base.pages.page import Section, Table
from hcci.rig.report import campaign_sections, excitation, survey, tracking
from hcci.rig.report.ending import ending_sections
from hcci.rig.report.run_summary import CleanedRun
from hcci.rig.report.timeline import run_timeline

if TYPE_CHECKING:
    from hcci.identify.dynamic.fitting import Identification

MAX_EVENTS = 200
_MILESTONES = (
    "start",
    "campaign",
    "retreat",
    "wait",
    "proven",
    "key",
    "pause",
    "silence",
    "fault",
    "stop",
    "abort",
    "end",
)


def section_builders(
    run: CleanedRun, fitted: "Identification | None", tracking_scores: Mapping[str, Any] | None = None
) -> dict[str, Callable[[], Sequence[Section]]]:
    """The function that draws each part of the report, by subject. A part may fail without the others."""
    if run.tracked:
        return {
            "its ending": lambda: ending_sections(run),
            "the tracking": lambda: tracking.report_sections(tracking_scores),
            "the sequence": lambda: _sequence(run),
            "the course of the run": lambda: [_guards_and_events(run), _setup(run)],
        }
    if run.config.operating_points:
        return {
            "its ending": lambda: ending_sections(run),
            "the operating points": lambda: campaign_sections.overview(run, fitted),
            "the sequence": lambda: _sequence(run),
            "the model": lambda: _model(run, fitted),
            "the envelopes": lambda: campaign_sections.by_point(run),
            "the cleaning": lambda: _cleaning(run),
            "the course of the run": lambda: [_guards_and_events(run), _setup(run)],
        }
    return {
        "its ending": lambda: ending_sections(run),
        "the envelope": lambda: survey.report_sections(run.folder, run.config),
        "the sequence": lambda: _sequence(run),
        "the cleaning": lambda: _cleaning(run),
        "the coverage": lambda: excitation.report_sections(run.folder, run.config),
        "the model": lambda: _model(run, fitted),
        "the course of the run": lambda: [_guards_and_events(run), _setup(run)],
    }


def _model(run: CleanedRun, fitted: "Identification | None") -> list[Section]:
    if fitted is None:
        return []
    from hcci.identify.dynamic.report import sections

    return sections(fitted, run.folder.cycles["cycle"].to_numpy())


def _sequence(run: CleanedRun) -> list[Section]:
    if run.folder.cycles.empty:
        return []
    text = (
        "Dashed lines are limits. The lanes on top mark every misfire, every skip and every cycle that was "
        "left out. Drag to zoom in until each cycle shows, and double-click to see the whole run again."
    )
    return [Section("The sequence", [text, run_timeline(run)])]


def _cleaning(run: CleanedRun) -> list[Section]:
    total = len(run.reasons)
    if not total:
        return []
    rule = run.config.cleaning
    criteria = []
    for name, limits in rule.misfire.items():
        sides = [f"{side} {limit:g}" for side, limit in limits.model_dump(exclude_none=True).items()]
        criteria.append(" or ".join([f"{name} is invalid", *sides]))
    if criteria:
        text = f"A cycle has misfired if, on any cylinder, {', or '.join(criteria)}. "
        text += f"It and the next {rule.after} are "
    else:
        text = "The config defines no misfire. Cycles whose command is uncertain are "
    text += "left out of the fit, never out of the log. cleaning.csv lists each cycle with its reason."
    in_survey = Counter(run.reasons[run.surveying].tolist())
    later = Counter(run.reasons[~run.surveying].tolist())
    rows = [
        (reason or "usable", later[reason], in_survey[reason], f"{count / total:.2%}")
        for reason, count in (later + in_survey).most_common()
    ]
    table = Table(["Reason", "After the survey", "In the survey", "Share of all"], rows)
    return [Section("What was left out, and why", [text, table])]


def _guards_and_events(run: CleanedRun) -> Section:
    trips = Counter(event["guard"] for event in run.events("trip"))
    skips = Counter(event.get("guard") for event in run.events("skip"))
    guards = [(name, guard.describe(), trips[name], skips[name]) for name, guard in run.config.guards.items()]
    events = [(event["cycle"], event["event"], event["reason"]) for event in run.events(*_MILESTONES)]
    hidden = len(events) - MAX_EVENTS
    if hidden > 0:
        events[MAX_EVENTS // 2 : -MAX_EVENTS // 2] = [(None, "…", f"{hidden:,} more in events.jsonl")]
    blocks = [
        Table(["Guard", "Rule", "Trips", "Steps cut short"], guards),
        Table(["Cycle", "Event", "Reason"], events),
    ]
    return Section("Guards and events", blocks)


def _setup(run: CleanedRun) -> Section:
    config, cycles = run.config, run.folder.cycles
    text = f"Recorded by hcci {config.version} with seed {config.seed}"
    if len(cycles):
        began, ended = (datetime.fromtimestamp(time, UTC) for time in cycles["time"].iloc[[0, -1]])
        text += f", from {began:%Y-%m-%d %H:%M:%S} to {ended:%H:%M:%S} UTC"
    rows = []
    for name, unit in config.units.items():
        values = cycles[name]
        actuator = config.actuators.get(name)
        limits = (actuator.min, actuator.max, config.safe_point.get(name)) if actuator else (None,) * 3
        rows.append((name, unit, values.min(), values.mean(), values.max(), values.isna().sum(), *limits))
    header = ["Signal", "Unit", "Lowest", "Mean", "Highest", "Empty"]
    header += ["Lower limit", "Upper limit", "Safe point"]
    return Section("Setup", [f"{text}. config.yaml has every setting.", Table(header, rows)])
