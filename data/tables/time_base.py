"""A table's time column, and what it says of the step from row to row."""

import re
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError
from hcci.data.cycles import cycle_period
from hcci.data.tables.columns import name_and_unit, normalize_name, source_of, take_columns, unit_of
from hcci.data.tables.units import conversion

GAP = 1.6
"""A step of this many usual ones has lost a row, unless a short step beside it makes up for it."""
MAX_GAP_SHARE = 0.05
MAX_DRIFT = 0.12
"""How far ten steps may differ from the usual ten. Late time stamps do not add up, but uneven samples do."""
STEP_TOLERANCE = 1.1
"""Steps within this ratio are the same."""
MAX_RATE_CHANGE = 1.5

_TIME_NAME = re.compile(r"(?:time|timestamps?|datetime|elapsedtime|zeit)(s|sec|ms|us)?")
_FIX = "If the rows are evenly spaced all the same, give --sample-time; if they are cycles, a column `cycle`."


@dataclass(frozen=True)
class TimeBase:
    """How the rows of a log follow each other."""

    jumps: Mask
    """The rows that do not follow the row before them."""
    seconds: float | None
    """The mean time from row to row, where it is known."""
    per_cycle: bool | None
    """Whether a row is an engine cycle, and not a sample in time. None where nothing tells."""


def time_columns(table: pd.DataFrame) -> dict[str, str]:
    """The columns that are named for time, each with its unit. One without a unit is in seconds."""
    units = {}
    for label in table.columns:
        name = name_and_unit(str(label))[0]
        match = _TIME_NAME.fullmatch(normalize_name(name))
        if match or name == "t":
            units[label] = unit_of(table, label) or (match and match[1]) or "s"
    return units


def read_times(table: pd.DataFrame) -> Floats | None:
    """The table's time column in seconds, if it has one that moves."""
    for label, unit in time_columns(table).items():
        cells = table[label]
        # The user did not ask for this column, so one that holds no times is passed over.
        with suppress(InputError):
            if cells.dtype.kind in "mM":
                times = ((cells - cells.min()) / pd.Timedelta(seconds=1)).to_numpy(float, na_value=np.nan)
            else:
                scale, _ = conversion(unit, "s", label)
                times = take_columns(table, [label])[label].to_numpy() * scale
            if np.isfinite(times).mean() > 0.5 and np.nanmax(times) > np.nanmin(times):
                return pd.Series(times).interpolate(limit_area="inside").to_numpy()
    return None


def cycle_periods(table: pd.DataFrame) -> Floats | None:
    """Each row's seconds per cycle, if the table has a `speed`. Without a unit, that is taken for rpm."""
    with suppress(InputError):
        speed = take_columns(table, ["speed"], units={"speed": "rpm"})["speed"].to_numpy()
        if (speed > 0).any():
            return np.asarray(cycle_period(1.0) / np.where(speed > 0, speed, np.nan))
    return None


def time_base_of(table: pd.DataFrame, times: Floats) -> TimeBase:
    """What `times` [rows] say of a table without a cycle counter. Reversed or uneven time is refused."""
    steps = np.diff(times)
    source = source_of(table)
    backward = np.flatnonzero(steps < 0)
    if len(backward) > max(0.02 * len(steps), min(3, len(steps) / 2)):
        how = "runs backward" if len(backward) > 0.9 * len(steps) else "is out of order"
        raise InputError(
            f"{source}: time {how}, as on row {backward[0] + 1} (from 0). Sort the rows by time."
        )
    if (steps == 0).mean() > 0.3:
        return _from_coarse_stamps(steps)

    periods = cycle_periods(table)
    if periods is not None and np.nanmedian(abs(steps / periods[1:] - 1)) < 0.05:
        gaps = _gaps(steps, periods[1:])
        return TimeBase(np.r_[False, gaps], float(np.nanmean(steps[~gaps])), per_cycle=True)

    usual = _rolling_median(pd.Series(steps).rolling(2, min_periods=1).mean().to_numpy())
    gaps = _gaps(steps, usual)
    drift = pd.Series(np.where(gaps, 1, steps / usual)).rolling(10).mean().sub(1).abs().quantile(0.9)
    if gaps.sum() > max(MAX_GAP_SHARE * len(steps), 3) or drift > MAX_DRIFT:
        shortest, longest = np.nanquantile(steps, [0.02, 0.98])
        raise InputError(
            f"{source}: time is uneven, with steps from {shortest:.3g} to {longest:.3g} s. Resample the "
            f"log at one rate. {_FIX}"
        )
    fastest, slowest = pd.Series(usual).rolling(min(50, len(usual))).mean().quantile([0.02, 0.98])
    if slowest > MAX_RATE_CHANGE * fastest:
        raise InputError(
            f"{source}: the time step changes along the log, from {fastest:.3g} to {slowest:.3g} s. "
            f"Split it where the rate changes. {_FIX}"
        )
    # No logger's rate wanders, but an engine's speed does.
    wanders = bool(slowest > STEP_TOLERANCE * fastest)
    return TimeBase(np.r_[False, gaps], float(np.nanmean(steps[~gaps])), per_cycle=wanders)


def _rolling_median(steps: Floats) -> Floats:
    return pd.Series(steps).rolling(41, center=True, min_periods=1).median().clip(1e-12).to_numpy()


def _gaps(steps: Floats, usual: Floats) -> Mask:
    ratios = steps / usual
    beside = np.fmin(np.r_[1, ratios[:-1]], np.r_[ratios[1:], 1])
    return np.asarray(((ratios > GAP) & (ratios + beside > 1 + GAP)) | (steps < 0))


def _from_coarse_stamps(steps: Floats) -> TimeBase:
    """For a clock that ticks more slowly than the rows come, such as one in whole seconds."""
    gaps = (steps > GAP * np.median(steps[steps > 0])) | (steps < 0)
    return TimeBase(np.r_[False, gaps], float(np.nanmean(steps[~gaps])), per_cycle=False)
