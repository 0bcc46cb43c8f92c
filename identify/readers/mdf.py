"""ASAM MDF 3 and 4 measurements, channel by channel."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from hcci.identify.arrays import Floats
from hcci.identify.errors import InputError, import_extra
from hcci.identify.readers.channels import Channel
from hcci.identify.readers.limits import check_shape, damage_named


def _physical(signal: Any) -> Floats | None:
    """A raw signal in its unit, with NaN for invalid samples; or None if it does not hold single numbers."""
    raw = signal.samples
    if raw.ndim != 1 or raw.dtype.kind not in "fiub":
        return None
    values = signal.conversion.convert(raw, as_object=True) if signal.conversion and len(raw) else raw
    if values.dtype.kind not in "fiub":
        # Words among numbers are states such as "not available". Words alone are an enumeration.
        numbers = [np.nan if isinstance(value, bytes | str) else value for value in values.tolist()]
        values = raw if np.isnan(numbers).all() and not signal.unit else np.array(numbers)
    invalid = signal.invalidation_bits
    return np.asarray(values if invalid is None else np.where(invalid, np.nan, values), float)


def _channels(mdf: Any, path: Path) -> Iterator[Channel]:
    sizes = [(group.channel_group.cycles_nr, len(group.channels)) for group in mdf.groups]
    check_shape(1, sum(columns for _, columns in sizes), path)
    check_shape(sum(rows * columns for rows, columns in sizes), 1, path)
    for number, group in enumerate(mdf.groups):
        master = mdf.masters_db.get(number)
        places = [(None, number, index) for index in range(len(group.channels)) if index != master]
        if not (signals := mdf.select(places, raw=True, copy_master=False) if places else []):
            continue
        # Sync types 2 and 3 are angle and distance.
        if master is not None and getattr(group.channels[master], "sync_type", 1) in (2, 3):
            if len(mdf.groups) > 1:
                continue
            raise InputError(f"{path}: its channels are sampled by angle or distance, not by cycle or time.")
        order = np.argsort(signals[0].timestamps, kind="stable")
        times = signals[0].timestamps[order]
        for signal in signals:
            if (values := _physical(signal)) is not None:
                # INCA appends the device: `nmep\XCP:1`.
                yield Channel(signal.name.partition("\\")[0], signal.unit, times, values[order])


def read_mdf(path: Path, *, frames_wanted: bool) -> list[Channel] | None:
    """The channels of a measurement, or None if it has raw CAN frames and those are to be read."""
    asammdf = import_extra("asammdf", "mdf", f"{path}: an MDF file")
    with damage_named(path, "an MDF file"), asammdf.MDF(path) as mdf:
        has_frames = "CAN_DataFrame" in mdf.channels_db
        channels = [] if has_frames and frames_wanted else list(_channels(mdf, path))
        measured = [one for one in channels if not one.name.startswith(("CAN_", "LIN_")) and len(one.times)]
        return None if has_frames and not measured else measured
