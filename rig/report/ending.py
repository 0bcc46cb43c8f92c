"""The section on a run that ended early: the signal that ended it, against its limit.

The signal is found from the logged reason, which is all that a run of any release says about it.
"""

import re

import numpy as np
import pandas as pd

from hcci.base.arrays import Mask
from hcci.base.pages.charts import RED, label
from hcci.base.pages.page import Section
from hcci.base.pages.timeline import Series, Strip, Timeline
from hcci.data.limits import Interval
from hcci.rig.config.config import Config
from hcci.rig.config.limits import combustion_limits, signal_limits
from hcci.rig.report.run_summary import CleanedRun
from hcci.rig.report.timeline import signal_strip

CYCLES_BEFORE, CYCLES_AFTER = 200, 60
_VERBS = {"aborted": "was aborted", "failed": "failed"}
_BUS_FAULT = re.compile(r"controller|commands|lost|another node|link\.|frames|not seen")
_COMBUSTION_FAULT = re.compile(r"cylinder|burn|recover|the combustion")


def ending_sections(run: CleanedRun) -> list[Section]:
    """No section if the run ended as planned or has no cycles."""
    outcome, reason = run.folder.ending
    if outcome not in ("aborted", "failed") or run.folder.cycles.empty:
        return []
    cycle = int(run.folder.cycles["cycle"].iloc[-1])
    if outcome == "aborted" and run.first_aborts():
        cycle = run.first_aborts()[-1]["cycle"]
    first, last = run.folder.cycles["cycle"].iloc[[0, -1]]
    cycles = np.arange(max(cycle - CYCLES_BEFORE, first), min(cycle + CYCLES_AFTER, max(last, cycle) + 10))
    table = run.folder.cycles.drop_duplicates("cycle").set_index("cycle").reindex(cycles)

    strips = _guard_strips(run.config, table, reason) or _named_strips(run.config, table, reason)
    if not strips and _BUS_FAULT.search(reason):
        strips = _link_strips(run, table, reason, cycle)
    text = "Dashed lines are the limits, and the black line is that cycle."
    if not strips and not _COMBUSTION_FAULT.search(reason):
        text = "No signal caused that. These were the last cycles, with the combustion's limits dashed."
    if not strips or _COMBUSTION_FAULT.search(reason):
        drawn = {series.name for strip in strips for series in strip.series}
        for name, limit in combustion_limits(run.config).items():
            if drawn.isdisjoint(run.config.sources(name)):
                strips.append(signal_strip(run.config, table, name, [limit]))
    blocks: list[str | Timeline] = [f"The run {_VERBS[outcome]} in cycle {cycle:,}: {reason}. {text}"]
    if strips:
        marks = [(f"cycle {cycle:,}", cycle)]
        blocks.append(Timeline("The last cycles", "cycle", cycles, strips, marks=marks, strip_pixels=150))
    return [Section("What ended the run", blocks)]


def _guard_strips(config: Config, table: pd.DataFrame, reason: str) -> list[Strip]:
    """For each guard that the reason names: its signal, and its lag or its invalid cycles if they count."""
    strips = []
    for name, guard in config.guards.items():
        if not re.search(rf"(^|\(|then ){re.escape(name)}(:| is blind)", reason):
            continue
        columns = list(config.sources(guard.signal))
        actuator = config.measurements[guard.signal].position_of
        strips.append(signal_strip(config, table, actuator or guard.signal, [guard.interval]))
        if actuator and guard.lag_above:
            lags = [
                Series(one, (table[one] - trim - table[actuator]).abs().to_numpy())
                for one, trim in config.position_trims(guard.signal).items()
            ]
            title = label(f"distance of {guard.signal} from its set value", config.units[guard.signal])
            strips.append(Strip(title, lags, [guard.lag_above]))
        blind = f"{name} is blind" in reason
        if blind or any(f"{name}: {column} is invalid" in reason for column in columns):
            invalid = table[columns].isna().any(axis=1).to_numpy() & table["time"].notna().to_numpy()
            limit = config.link.max_lost + 1 if blind else guard.count
            strips.append(
                _count_strip(f"cycles in a row without a valid {guard.signal}", table, invalid, limit)
            )
    return strips


def _named_strips(config: Config, table: pd.DataFrame, reason: str) -> list[Strip]:
    """For each measurement that the reason is about, such as a condition that was not reached."""
    strips = []
    for name in config.measurements:
        columns = "|".join(map(re.escape, config.sources(name)))
        if re.search(rf"\b({columns}) (is|has)\b", reason):
            limit = signal_limits(config, name).guards
            if band := re.search(r"not within (\S+) of ([^\s;]+)", reason):
                tolerance, target = map(float, band.groups())
                limit = Interval(target - tolerance, target + tolerance)
            strips.append(signal_strip(config, table, name, [limit]))
    if speed := re.search(r"hold at (\d+) rpm", reason):
        strips.append(signal_strip(config, table, config.link.speed, [Interval.of(float(speed[1]), None)]))
    return strips


def _link_strips(run: CleanedRun, table: pd.DataFrame, reason: str, cycle: int) -> list[Strip]:
    """How long the reports took, how many cycles in a row went wrong, and what was applied."""
    link, cycles = run.config.link, table.index.to_numpy()
    pauses = table["time"].dropna().diff().reindex(cycles)
    if silence := re.search(r"silent for (\S+) s", reason):
        pauses[cycle + 1] = float(silence[1])
    pause_strip = Strip(
        "seconds between reports", [Series("seconds", pauses.to_numpy(), dots=True, width=2)], [link.timeout]
    )
    if silence:
        return [pause_strip]

    wrong = (table["doubt"] != "").to_numpy()
    if ignored := re.search(r"ignored the commands of (\d+) cycles", reason):
        wrong = wrong | ((cycles > cycle - int(ignored[1])) & (cycles <= cycle))
    title = "cycles in a row that were lost, incomplete or not as commanded"
    count_strip = _count_strip(title, table, wrong, link.max_lost)
    if "lost or incomplete" in reason:
        return [count_strip]
    commands = [signal_strip(run.config, table, name) for name in run.config.actuators]
    return [count_strip, *commands] if ignored else [pause_strip, count_strip, *commands]


def _count_strip(title: str, table: pd.DataFrame, happened: Mask, limit: int) -> Strip:
    """How many cycles in a row something has happened, up to the last cycle that was logged."""
    positions = np.arange(len(happened), dtype=float)
    in_a_row = positions - np.maximum.accumulate(np.where(happened, -1, positions))
    in_a_row[table["time"].bfill().isna()] = np.nan
    return Strip(title, [Series("cycles in a row", in_a_row, RED, width=1.5)], [limit])
