"""ASAM MDF 3 and 4 measurements, channel by channel."""

import gc
import heapq
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError, import_extra, wrap_read_errors
from hcci.data.named_states import unavailable_codes
from hcci.data.tables.channels import Channel
from hcci.data.tables.mdf_links import check_block_lists
from hcci.data.tables.size_limits import check_shape

if TYPE_CHECKING:
    from can import Message

_CHUNK_FRAMES = 100_000


def _with_named_states(signal: Any) -> Floats:
    """The numbers of a signal whose conversion gives words for some of its values, or for all."""
    distinct, positions = np.unique(signal.samples, return_inverse=True)
    converted = signal.conversion.convert(distinct, as_object=True).tolist()
    words = [word.decode(errors="replace") if isinstance(word, bytes) else word for word in converted]
    states = {raw: word for raw, word in zip(distinct.tolist(), words, strict=True) if isinstance(word, str)}
    scaling = signal.conversion.referenced_blocks.get("default_addr")
    scaled = hasattr(scaling, "convert")
    numbers = np.array(scaling.convert(distinct) if scaled else distinct, float)
    bits, signed = signal.bit_count, distinct.dtype.kind == "i"
    named = {raw: word for raw, word in states.items() if word}
    missing = unavailable_codes(named, bits=bits, signed=signed, unit=signal.unit, scaled=scaled)
    for index, raw in enumerate(distinct.tolist()):
        if raw in missing:
            numbers[index] = np.nan
        elif raw not in states:
            numbers[index] = words[index]
    return numbers[positions]


def _physical(signal: Any) -> Floats | None:
    """A raw signal in its unit, with NaN for invalid samples; or None if it does not hold single numbers."""
    raw = signal.samples
    if raw.ndim != 1 or raw.dtype.kind not in "fiub":
        return None
    values = signal.conversion.convert(raw, as_object=True) if signal.conversion and len(raw) else raw
    if values.dtype.kind not in "fiub":
        values = _with_named_states(signal)
    invalid = signal.invalidation_bits
    return np.asarray(values if invalid is None else np.where(invalid, np.nan, values), float)


def _channels(mdf: Any, path: Path) -> Iterator[Channel]:
    sizes = [(group.channel_group.cycles_nr, len(group.channels)) for group in mdf.groups]
    check_shape(1, sum(columns for _, columns in sizes), path)
    check_shape(sum(rows * columns for rows, columns in sizes), 1, path)
    for number, group in enumerate(mdf.groups):
        master = mdf.masters_db.get(number)
        selection = [(None, number, index) for index in range(len(group.channels)) if index != master]
        signals = mdf.select(selection, raw=True, copy_master=False) if selection else []
        if not signals:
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


def _load(asammdf: Any, path: Path) -> Any:
    """A damaged file leaves a half-built object, whose destructor fails. Keep that off the user's screen."""
    check_block_lists(path)
    hook = sys.unraisablehook
    try:
        try:
            return asammdf.MDF(path)
        except Exception as error:
            cause = str(error) or type(error).__name__
            sys.unraisablehook = lambda _: None
        gc.collect()
        raise ValueError(cause)
    finally:
        sys.unraisablehook = hook


@contextmanager
def _open_mdf(path: Path) -> Iterator[Any]:
    asammdf = import_extra("asammdf", "mdf", f"{path}: an MDF file")
    with wrap_read_errors(path, "an MDF file"), _load(asammdf, path) as mdf:
        yield mdf


def read_mdf(path: Path, *, frames_wanted: bool) -> list[Channel] | None:
    """The channels of a measurement, or None if it has raw CAN frames and those are to be read."""
    with _open_mdf(path) as mdf:
        has_frames = "CAN_DataFrame" in mdf.channels_db
        channels = [] if has_frames and frames_wanted else list(_channels(mdf, path))
    sampled = [channel for channel in channels if len(channel.times)]
    measured = [channel for channel in sampled if not channel.name.startswith(("CAN_", "LIN_"))]
    return None if has_frames and not measured else measured


def _group_frames(mdf: Any, name: str, group: int) -> Iterator["Message"]:
    from can import Message
    from can.util import CAN_FD_DLC

    start = mdf.header.start_time.timestamp()
    for offset in range(0, mdf.groups[group].channel_group.cycles_nr, _CHUNK_FRAMES):
        signal = mdf.get(name, group, raw=True, record_offset=offset, record_count=_CHUNK_FRAMES)
        if not len(signal):  # a damaged file may claim billions of frames
            return
        times = (signal.timestamps + start).tolist()
        if name == "CAN_ErrorFrame":
            yield from (Message(time, is_error_frame=True) for time in times)
            continue
        fields = {field.rpartition(".")[2]: signal.samples[field] for field in signal.samples.dtype.names}
        # Without a field of its own, the flag of an extended identifier is the identifier's top bit.
        identifiers = fields["ID"].astype(np.uint32)
        extended = fields.get("IDE", identifiers >> 31) > 0
        buses = fields.get("BusChannel", np.ones(len(times), int))
        lengths = fields["DataLength"] if "DataLength" in fields else np.take(CAN_FD_DLC, fields["DLC"])
        columns = identifiers & 0x1FFFFFFF, extended, buses, lengths
        rows = zip(times, fields["DataBytes"], *(column.tolist() for column in columns), strict=True)
        for time, data, identifier, is_extended, bus, length in rows:
            yield Message(time, identifier, is_extended, channel=bus, data=data.tobytes()[:length])


def mdf_frames(path: Path) -> Iterator["Message"]:
    """The CAN frames of a bus log, in order. python-can's reader takes ten times as long."""
    with _open_mdf(path) as mdf:
        names = "CAN_DataFrame", "CAN_ErrorFrame"
        groups = [(name, group) for name in names for group, _ in mdf.channels_db.get(name, ())]
        yield from heapq.merge(*(_group_frames(mdf, *group) for group in groups), key=attrgetter("timestamp"))
