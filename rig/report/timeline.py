"""A run over its cycles: combustion against its limits, set values beside positions, and every incident."""

import itertools
from collections.abc import Iterable

import numpy as np
import pandas as pd

from hcci.base.pages.charts import BLUE, GRAY, GREEN, ORANGE, PURPLE, RED, SKY, label
from hcci.base.pages.timeline import Lane, Series, Strip, Timeline
from hcci.data.limits import Interval
from hcci.data.run_files import target_column
from hcci.rig.config.config import Config
from hcci.rig.config.limits import combustion_limits
from hcci.rig.report.run_summary import CleanedRun

CYLINDER_COLORS = BLUE, SKY, PURPLE, GRAY
CLOSE_UP_CYCLES = 400


def run_timeline(run: CleanedRun) -> Timeline:
    """A strip for each signal that is commanded, tracked or guarded, under lanes for the incidents."""
    config, table = run.config, run.folder.cycles
    cycles = table["cycle"].to_numpy()
    limits = combustion_limits(config)
    positions = [name for name, measurement in config.measurements.items() if measurement.position_of]
    guarded = [guard.signal for guard in config.guards.values() if guard.signal not in positions]
    signals = dict.fromkeys([*run.tracked, *limits, *config.actuators, *config.conditions, *guarded])
    strips = [
        signal_strip(config, table, name, [limits.get(name, Interval())]) for name in signals if name in table
    ]
    lanes = [
        Lane("left out", cycles[~run.usable], GRAY),
        Lane("skips", np.array([event["cycle"] for event in run.events("skip")], int), ORANGE),
        Lane("misfires", cycles[run.misfired], RED),
    ]
    survey_rows = np.flatnonzero(np.diff(run.surveying, prepend=False, append=False)).reshape(-1, 2)
    return Timeline(
        "The whole run",
        "cycle",
        cycles,
        strips,
        lanes,
        marks=[("abort", event["cycle"]) for event in run.first_aborts()],
        bands=[("survey", int(cycles[first]), int(cycles[end - 1])) for first, end in survey_rows],
        views=_close_ups(run),
        strip_pixels=105,
    )


def signal_strip(config: Config, table: pd.DataFrame, name: str, limits: Iterable[Interval] = ()) -> Strip:
    """An actuator with its measured position, or a measurement on each cylinder with its target."""
    title = label(name, config.units[name])
    if name in config.actuators:
        series = [Series(name, table[name].to_numpy(), GREEN, held=True)]
        for position, measurement in config.measurements.items():
            if measurement.position_of == name:
                series += [Series(one, table[one].to_numpy(), PURPLE) for one in config.sources(position)]
        if len(series) > 1:
            title += ": set in green, measured in purple"
    else:
        columns = list(config.sources(name)) if name in config.measurements else [name]
        colors = itertools.cycle(CYLINDER_COLORS)
        series = [Series(column, table[column].to_numpy(), next(colors)) for column in columns]
    if target_column(name) in table:
        series.append(Series("target", table[target_column(name)].to_numpy(), ORANGE, held=True, width=1.5))
        title += ", with its target in orange"
    return Strip(title, series, [end for limit in limits for end in limit.ends if end is not None])


def _close_ups(run: CleanedRun) -> dict[str, tuple[int, int]]:
    cycles = run.folder.cycles["cycle"].to_numpy()
    if len(cycles) <= CLOSE_UP_CYCLES:
        return {}
    after_survey = cycles[~run.surveying] if not run.surveying.all() else cycles
    firsts = {"The middle": after_survey[len(after_survey) // 2]}
    if len(misfires := cycles[run.misfired]):
        following = np.searchsorted(misfires, misfires + CLOSE_UP_CYCLES // 2) - np.arange(len(misfires))
        firsts["The first misfire"] = misfires[0] - CLOSE_UP_CYCLES // 2
        firsts["The most misfires"] = misfires[following.argmax()] - CLOSE_UP_CYCLES // 4
    firsts["The end"] = cycles[-1] + 1 - CLOSE_UP_CYCLES
    return {name: (int(first), int(first) + CLOSE_UP_CYCLES) for name, first in firsts.items()}
