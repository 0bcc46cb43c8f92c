"""CAN logs: by the rig's own assembly where the wiring is known, and else signal by signal."""

import logging
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

import can
import numpy as np
import pandas as pd
from cantools.database import Message, Signal
from numpy.typing import NDArray

from hcci.base.arrays import Ints
from hcci.base.errors import InputError
from hcci.base.yaml_loader import read_yaml
from hcci.configs import bundled
from hcci.data.can.assembly import assemble
from hcci.data.can.dbc_file import dbc_path, load_dbc
from hcci.data.can.j1939 import is_j1939, parameter_group
from hcci.data.can.signal_codec import SignalCodec
from hcci.data.run_files import CONFIG, read_wiring
from hcci.data.tables.can_frames import UNTIMED, read_frames
from hcci.data.tables.channels import Channel, on_cycle_grid
from hcci.data.tables.metadata import with_metadata
from hcci.data.tables.settings import Reading
from hcci.data.wiring import REFERENCE_DBC, Scaling, Wiring

log = logging.getLogger(__name__)

_BYTE_ORDERS: tuple[Literal["little", "big"], ...] = "little", "big"
_Sender = tuple[object, int, bool]
"""A bus, an identifier, and whether that is extended."""


class _Frames(NamedTuple):
    """One sender's frames: their times in s, their lengths, and their bytes, padded to the DBC's length."""

    message: Message
    timestamps: "array[float]"
    sizes: "array[int]"
    data: bytearray


def _group_by_sender(
    frames: Iterator[can.Message], messages: Sequence[Message], left_out: Counter[str]
) -> dict[_Sender, _Frames]:
    """The frames of each sender that the DBC knows. The others are counted in `left_out`."""
    exact = {(message.frame_id, message.is_extended_frame): message for message in messages}
    groups = {parameter_group(message.frame_id): message for message in filter(is_j1939, messages)}
    senders: dict[_Sender, _Frames | None] = {}
    for frame in frames:
        if frame.is_error_frame or frame.is_remote_frame:
            left_out["error frames" if frame.is_error_frame else "remote frames"] += 1
            continue
        key = frame.channel, frame.arbitration_id, frame.is_extended_id
        if key not in senders:
            message = exact.get(key[1:])
            if message is None and frame.is_extended_id:
                message = groups.get(parameter_group(frame.arbitration_id))
            senders[key] = _Frames(message, array("d"), array("l"), bytearray()) if message else None
        sent = senders[key]
        if not sent:
            left_out["frames that are not in the DBC"] += 1
            continue
        data, length = frame.data, sent.message.length
        sent.timestamps.append(frame.timestamp)
        sent.sizes.append(len(data))
        sent.data.extend(data if len(data) == length else data[:length].ljust(length, b"\0"))
    return {key: sent for key, sent in senders.items() if sent}


def _decode(sent: _Frames, flaws: list[str]) -> Iterator[Channel]:
    """Each signal, from the frames that carry it. Why one cannot be decoded is added to `flaws`."""
    message, length = sent.message, sent.message.length
    order = np.argsort(sent.timestamps, kind="stable")
    times, sizes = np.asarray(sent.timestamps)[order], np.asarray(sent.sizes)[order]
    words = _words(np.frombuffer(sent.data, np.uint8).reshape(len(order), length)[order])
    for signal in message.signals:
        try:
            codec = SignalCodec.bind(signal.name, signal, length, Scaling())
            rows = _rows_on_page(message, signal, words, sizes)
        except InputError as flaw:
            flaws.append(str(flaw))
            continue
        fits = sizes[rows] >= codec.bytes_needed(length)
        if not fits.all():
            flaws.append(f"{np.count_nonzero(~fits):,} frames are too short to carry {signal.name}.")
        # A signal takes far fewer values than it has frames, so each is read once.
        positions, distinct = pd.factorize(np.asarray(codec.bits(words))[rows])
        readings = np.array([codec.read((bits << codec.shift,) * 2) for bits in distinct.tolist()])
        values = np.where(fits, readings[positions], np.nan)
        yield Channel(
            signal.name, signal.unit or "", times if len(rows) == len(times) else times[rows], values
        )


def _words(data: NDArray[np.uint8]) -> Any:
    """The `Words` of frames [frames, bytes], as two arrays."""
    length = data.shape[1]
    if length > 8:  # too long for NumPy's integers
        frames = list(map(bytes, data))
        return [
            np.array([int.from_bytes(frame, order) for frame in frames], object) for order in _BYTE_ORDERS
        ]
    return [np.pad(ordered, ((0, 0), (0, 8 - length))).view("<u8")[:, 0] for ordered in (data, data[:, ::-1])]


def _rows_on_page(message: Message, signal: Signal, words: Any, sizes: Ints) -> Ints:
    """The frames whose multiplexers select a signal."""
    selected = np.ones(len(sizes), bool)
    for _ in message.signals:  # multiplexers that select each other in a circle must not hang this
        if not (signal.multiplexer_signal and (numbers := signal.multiplexer_ids)):
            break
        signal = message.get_signal_by_name(signal.multiplexer_signal)
        multiplexer = SignalCodec.bind(signal.name, signal, message.length)
        selected &= sizes >= multiplexer.bytes_needed(message.length)
        selected &= np.isin(multiplexer.bits(words), numbers)
    return np.flatnonzero(selected)


def _channels(senders: dict[_Sender, _Frames], flaws: list[str]) -> list[Channel]:
    """A signal goes by its own name, with its message and its sender added where that is not unique."""
    sender_counts = Counter(sent.message.name for sent in senders.values())
    messages = {sent.message.name: sent.message for sent in senders.values()}
    shared = Counter(signal.name for message in messages.values() for signal in message.signals)
    channels = []
    for (bus, identifier, _), sent in senders.items():
        sender = f" {identifier:X} on {bus}" if sender_counts[sent.message.name] > 1 else ""
        for channel in _decode(sent, flaws):
            prefix = f"{sent.message.name}." if shared[channel.name] > 1 else ""
            channels.append(replace(channel, name=prefix + channel.name + sender))
    return channels


def _given_wiring(path: Path, reading: Reading) -> Wiring | None:
    """The wiring that was named, or that of the run in whose folder the log is."""
    config = reading.wiring
    if config is None and path.name.startswith("frames") and path.with_name(CONFIG).is_file():
        config = path.parent
    if config is None:
        return None
    config = config / CONFIG if config.is_dir() else config
    wiring = read_wiring(config)
    dbc, encoding = tuple(map(str, reading.dbc)) or wiring.link.dbc, reading.encoding or wiring.link.encoding
    link = wiring.link.model_copy(update={"dbc": dbc, "encoding": encoding})
    return wiring.model_copy(update={"link": link})


def _reference_wiring(dbc: Sequence[Path], received: set[str]) -> Wiring | None:
    """The bundled wiring, for a log that has the reference DBC's messages."""
    reference = dbc_path(REFERENCE_DBC).read_bytes().split()
    if len(dbc) != 1 or dbc_path(str(dbc[0])).read_bytes().split() != reference:
        return None
    config = bundled("simulated.yaml")
    cylinders = max(sum(name.startswith("Combustion") for name in received), 1)
    return Wiring.from_config(read_yaml(config) | {"cylinders": cylinders}, str(config))


def _note_left_out(path: Path, left_out: Counter[str]) -> None:
    if counts := [f"{kind}: {count:,}" for kind, count in left_out.items() if count]:
        log.info("%s: left out %s.", path, "; ".join(counts))


def _assemble_cycles(path: Path, file_type: str, wiring: Wiring) -> pd.DataFrame:
    left_out: Counter[str] = Counter()
    messages = load_dbc(wiring.link.dbc, wiring.link.encoding).messages if file_type == "asc" else []
    table = assemble(read_frames(path, file_type, messages, left_out), wiring)
    _note_left_out(path, left_out)
    units = {name: unit for name, unit in wiring.units.items() if unit}
    return with_metadata(table, source=str(path), units={"time": "s", **units})


def read_can_log(path: Path, file_type: str, reading: Reading, wanted: Sequence[str]) -> pd.DataFrame:
    """The cycles in a log of this `file_type`, as `file_format` names it."""
    if wiring := _given_wiring(path, reading):
        if file_type == UNTIMED:
            raise InputError(f"{path} has no time stamps, which pairing needs. Log with candump -l or -ta.")
        table = _assemble_cycles(path, file_type, wiring)
        if table.empty:
            raise InputError(
                f"{path}: no whole cycle of this wiring is in the log. Check --wiring and --dbc."
            )
        return table
    if not reading.dbc:
        raise InputError(f"{path} holds raw CAN frames. Give the DBC file that describes them with --dbc.")
    dbc = load_dbc(map(str, reading.dbc), reading.encoding)
    left_out: Counter[str] = Counter()
    senders = _group_by_sender(read_frames(path, file_type, dbc.messages, left_out), dbc.messages, left_out)
    received = {sent.message.name for sent in senders.values()}
    unused = {message.name for message in dbc.messages} - received
    flaws = [flaw for name, flaw in dbc.flaws.items() if name not in unused]
    if not senders:
        names = ", ".join(map(str, reading.dbc))
        raise InputError(" ".join([f"{path}: none of its frames is in {names}. Check --dbc.", *flaws[:3]]))
    if any((np.diff(sent.timestamps) < -1).any() for sent in senders.values()):
        raise InputError(
            f"{path}: its time stamps go back, as if two logs were joined. Give each on its own."
        )
    wiring = None if reading.grid or file_type == UNTIMED else _reference_wiring(reading.dbc, received)
    if wiring:
        table = _assemble_cycles(path, file_type, wiring)
        if not table.empty:
            return table
    _note_left_out(path, left_out)
    return _signal_table(path, senders, flaws, file_type != UNTIMED, reading.grid, wanted)


def _signal_table(
    path: Path,
    senders: dict[_Sender, _Frames],
    dbc_flaws: list[str],
    timed: bool,
    grid: str | None,
    wanted: Sequence[str],
) -> pd.DataFrame:
    flaws: list[str] = []
    channels = _channels(senders, flaws)
    if hint := " ".join([*flaws, *dbc_flaws][:10]):
        log.info("%s: %s", path, hint)
    blank = [channel.name for channel in channels if len(channel.values) and np.isnan(channel.values).all()]
    if blank:
        log.info("%s: never valid, by the ranges in the DBC: %s.", path, ", ".join(blank[:20]))
    table = on_cycle_grid(channels, grid, wanted, str(path))
    if not timed:
        log.info("%s has no time stamps, so lost cycles show only in a counter.", path)
        made_up = {"time", "cycle"} - {channel.name for channel in channels}
        table = table.drop(columns=list(made_up), errors="ignore")
    return with_metadata(table, hint=hint) if hint else table
