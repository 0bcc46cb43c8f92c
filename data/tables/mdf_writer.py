"""Tables as ASAM MDF 4, for CANape, MDA and asammdf."""

import io
import logging
from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.errors import InputError, import_extra
from hcci.data.tables.columns import columns_of, counter_steps, cycle_counter, find_column, source_of, unit_of
from hcci.data.tables.metadata import metadata
from hcci.data.tables.time_base import cycle_periods, read_times, time_columns

log = logging.getLogger(__name__)

_UNIX_TIMES = 1e8, 1e10
"""Seconds in this range are a date."""


class _TimeBase(NamedTuple):
    seconds: Floats
    origin: str
    """How it was found, in words."""
    column: str | None = None
    """The column that it stands for."""


def _from_time_column(table: pd.DataFrame) -> _TimeBase | None:
    for column in time_columns(table):
        seconds = read_times(table[[column]])
        if table[column].dtype.kind in "MO":  # dates keep their start
            dates = pd.to_datetime(table[column], errors="coerce", utc=True, format="ISO8601")
            seconds = (dates - pd.Timestamp(0, tz=UTC)).dt.total_seconds().interpolate().to_numpy()
        if seconds is not None and (np.diff(seconds) >= 0).all() and seconds[-1] > seconds[0]:
            return _TimeBase(seconds, f"the column {column}", column)
    return None


def _from_speed(table: pd.DataFrame) -> _TimeBase | None:
    """For a table of cycles with the engine's speed, in a stated unit. A lost cycle takes its time too."""
    counter, speed = cycle_counter(table), find_column(table, "speed")
    periods = cycle_periods(table) if speed and unit_of(table, speed) else None
    if counter is None or periods is None:
        return None
    periods = pd.Series(periods).ffill().bfill().to_numpy()
    counts = pd.to_numeric(table[counter], errors="coerce").ffill().fillna(0).to_numpy(float)
    durations = np.maximum(counter_steps(counts), 1) * periods[1:]
    return _TimeBase(np.append(0, np.cumsum(durations)), f"{counter} and {speed}, for a four-stroke engine")


def _time_base(table: pd.DataFrame) -> _TimeBase:
    rows = np.arange(len(table), dtype=float)
    if sample_time := metadata(table).get("sample_time"):
        return _TimeBase(rows * sample_time, f"a sample time of {sample_time:g} s")
    if base := _from_time_column(table):
        return base
    base = _from_speed(table) or _TimeBase(rows, "the rows, one second each")
    log.info("There is no rising time column, so time comes from %s. See --sample-time.", base.origin)
    return base


def _samples(column: "pd.Series[Any]") -> dict[str, Any]:
    """A column as arguments of asammdf's `Signal`. An empty cell is marked invalid."""
    if column.dtype.kind not in "fiub":
        texts = [str(cell).encode() for cell in column.astype(object).where(column.notna(), "")]
        return {"samples": np.array(texts, "S"), "encoding": "utf-8"}
    if column.dtype.kind == "f" or column.hasnans:
        samples = column.to_numpy(float, na_value=np.nan)
        return {"samples": samples, "invalidation_bits": np.isnan(samples) if column.hasnans else None}
    return {"samples": column.to_numpy(np.int64)}


def to_mdf(table: pd.DataFrame) -> bytes:
    """An MDF 4.10 file with one group: a channel for each column, with its unit, over time in seconds."""
    asammdf = import_extra("asammdf", "mdf", "Writing an MDF file")
    if table.empty:
        raise InputError(f"{source_of(table)} has no rows, so there is nothing to write as MDF.")
    base = _time_base(table)
    start = base.seconds[0] // 1 if _UNIX_TIMES[0] < base.seconds[0] < _UNIX_TIMES[1] else 0.0
    times = base.seconds - start
    channels = {str(label): column for label, column in columns_of(table) if label != base.column}
    if not channels:
        raise InputError(f"{source_of(table)} has nothing but time, so there is nothing to write as MDF.")
    master = "time_base" if "time" in channels else "time", 1  # 1 is the standard's code for time
    signals = [
        asammdf.Signal(
            timestamps=times, name=name, unit=unit_of(table, name), master_metadata=master, **_samples(column)
        )
        for name, column in channels.items()
    ]
    content = io.BytesIO()
    with asammdf.MDF(version="4.10") as mdf:
        if start:
            mdf.header.start_time = datetime.fromtimestamp(start, UTC)
        mdf.append(signals, comment="Written by hcci", common_timebase=True)
        mdf.save(content)
        return content.getvalue()
