"""The section on a run that ended early: the signal that ended it, against its limit."""

from typing import Any

import numpy as np
import pandas as pd

from hcci.base.arrays import Mask
from hcci.base.pages.charts import RED, label
from hcci.base.pages.page import Section
from hcci.base.pages.timeline import Series, Strip, Timeline
from hcci.data.limits import Interval
from hcci.rig.config.config import Config
from hcci.rig.config.limits import combustion_limits
from hcci.rig.report.run_summary import CleanedRun
from hcci.rig.report.timeline import signal_strip
from hcci.rig.supervisor.inputs import Cause
from hcci.rig.supervisor.schema import StoredCause

CYCLES_BEFORE, CYCLES_AFTER = 200, 60
_VERBS = {"aborted": "was aborted", "failed": "failed"}


def ending_sections(run: CleanedRun) -> list[Section]:
    """No section if the run ended as planned or has no cycles."""
    outcome, reason = run.folder.ending
    if outcome not in _VERBS or run.folder.cycles.empty:
        return []
    first, last = map(int, run.folder.cycles["cycle"].iloc[[0, -1]])
    cycle, aborts = last, []
    if outcome == "aborted" and run.first_aborts():
        cycle = run.first_aborts()[-1]["cycle"]
        aborts = [event for event in run.events("abort") if event["cycle"] >= cycle]
    cycles = np.arange(max(cycle - CYCLES_BEFORE, first), min(cycle + CYCLES_AFTER, max(last, cycle) + 10))
    table = run.folder.cycles.drop_duplicates("cycle").set_index("cycle").reindex(cycles)

    strips = [strip for abort in aborts for strip in _strips(run, table, _cause(run, abort), cycle)]
    text = "Dashed lines are the limits, and the black line is that cycle."
    if not strips:
        text = "No signal caused that. These were the last cycles, with the combustion's limits dashed."
        strips = _combustion_strips(run.config, table)
    by_title: dict[str, Strip] = {}
    for strip in strips:
        by_title.setdefault(strip.title, strip)
    blocks: list[str | Timeline] = [f"The run {_VERBS[outcome]} in cycle {cycle:,}: {reason}. {text}"]
    if strips := list(by_title.values()):
        marks = [(f"cycle {cycle:,}", cycle)]
        blocks.append(Timeline("The last cycles", "cycle", cycles, strips, marks=marks, strip_pixels=150))
    return [Section("What ended the run", blocks)]


def _cause(run: CleanedRun, abort: dict[str, Any]) -> Cause:
    """A log of format version 1 states none, but has the trip or the fault that gave the abort its reason."""
    if "cause" in abort:
        return StoredCause.model_validate(abort["cause"]).restore()
    for event in run.events("trip", "fault"):
        if event["reason"] == abort["reason"]:
            return Cause("guard", event["guard"]) if event["event"] == "trip" else Cause("link")
    return Cause("combustion")


def _strips(run: CleanedRun, table: pd.DataFrame, cause: Cause, cycle: int) -> list[Strip]:
    config = run.config
    match cause:
        case Cause("guard" | "invalid" | "blind"):
            return _guard_strips(config, table, cause)
        case Cause("condition", name, float(target)):
            tolerance = config.tolerance(name, target)
            return [signal_strip(config, table, name, [Interval(target - tolerance, target + tolerance)])]
        case Cause("silence" | "lost" | "ignored" | "link"):
            return _link_strips(config, table, cause, cycle)
        case Cause("combustion"):
            tripped = [trip["guard"] for trip in run.events("trip") if trip["cycle"] in table.index]
            guards = [_guard_strips(config, table, Cause("guard", name)) for name in dict.fromkeys(tripped)]
            return [strip for strips in (_combustion_strips(config, table), *guards) for strip in strips]
    return []


def _combustion_strips(config: Config, table: pd.DataFrame) -> list[Strip]:
    return [signal_strip(config, table, name, [limit]) for name, limit in combustion_limits(config).items()]


def _guard_strips(config: Config, table: pd.DataFrame, cause: Cause) -> list[Strip]:
    """The guard's signal, and its lag or its invalid cycles if they count."""
    guard = config.guards[cause.name]
    actuator = config.measurements[guard.signal].position_of
    strips = [signal_strip(config, table, actuator or guard.signal, [guard.interval])]
    if actuator and guard.lag_above:
        lags = [
            Series(one, (table[one] - trim - table[actuator]).abs().to_numpy())
            for one, trim in config.position_trims(guard.signal).items()
        ]
        title = label(f"distance of {guard.signal} from its set value", config.units[guard.signal])
        strips.append(Strip(title, lags, [guard.lag_above]))
    if cause.kind != "guard":
        invalid = table[list(config.sources(guard.signal))].isna().any(axis=1) & table["time"].notna()
        limit = config.link.max_lost + 1 if cause.kind == "blind" else guard.count
        title = f"cycles in a row without a valid {guard.signal}"
        strips.append(_count_strip(title, table, invalid.to_numpy(), limit))
    return strips


def _link_strips(config: Config, table: pd.DataFrame, cause: Cause, cycle: int) -> list[Strip]:
    """How long the reports took, how many cycles in a row went wrong, and what was applied."""
    link, cycles = config.link, table.index.to_numpy()
    pauses = table["time"].dropna().diff().reindex(cycles)
    if cause.kind == "silence":
        pauses[cycles == cycle + 1] = link.timeout
    pause_strip = Strip(
        "seconds between reports", [Series("seconds", pauses.to_numpy(), dots=True, width=2)], [link.timeout]
    )
    if cause.kind == "silence":
        return [pause_strip]

    wrong = (table["doubt"] != "").to_numpy()
    if cause.kind == "ignored":
        wrong = wrong | ((cycles >= cycle - link.max_lost) & (cycles <= cycle))
    title = "cycles in a row that were lost, incomplete or not as commanded"
    count_strip = _count_strip(title, table, wrong, link.max_lost)
    if cause.kind == "lost":
        return [count_strip]
    commands = [signal_strip(config, table, name) for name in config.actuators]
    return [count_strip, *commands] if cause.kind == "ignored" else [pause_strip, count_strip, *commands]


def _count_strip(title: str, table: pd.DataFrame, happened: Mask, limit: int) -> Strip:
    """How many cycles in a row something has happened, up to the last cycle that was logged."""
    positions = np.arange(len(happened), dtype=float)
    in_a_row = positions - np.maximum.accumulate(np.where(happened, -1, positions))
    in_a_row[table["time"].bfill().isna()] = np.nan
    return Strip(title, [Series("cycles in a row", in_a_row, RED, width=1.5)], [limit])
