"""CAN logs: by the rig's own assembly where the wiring is known, and else signal by signal."""

import logging
import re
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import can
import numpy as np
import pandas as pd
from cantools.database import Message, Signal

from hcci import configs
from hcci.base.errors import InputError
from hcci.base.yaml_loader import read_yaml
from hcci.data.can.assembly import assemble
from hcci.data.can.dbc_file import dbc_path, load_dbc
from hcci.data.can.signal_codec import SignalCodec
from hcci.data.run_files import CONFIG, read_wiring
from hcci.data.tables.channels import Channel, on_cycle_grid
from hcci.data.tables.mdf import mdf_frames
from hcci.data.tables.metadata import with_metadata
from hcci.data.tables.settings import Reading
from hcci.data.tables.size_limits import wrap_read_errors
from hcci.data.wiring import REFERENCE_DBC, Scaling, Wiring

log = logging.getLogger(__name__)

_NOT_A_VALUE = re.compile(r"not.?avail|invalid|error|fault|\bs?na\b|n/a|ung.ltig|fehler", re.IGNORECASE)
_TEXT_READERS = {"candump": can.CanutilsLogReader, "asc": can.ASCReader, "trc": can.TRCReader}
_Sender = tuple[object, int, bool]
"""A bus, an identifier, and whether that is extended."""


class _Frames(NamedTuple):
    """One sender's whole frames: their times in s, and their bytes end to end."""

    message: Message
    timestamps: "array[float]"
    data: bytearray


def _read_frames(path: Path, file_type: str) -> Iterator[can.Message]:
    with wrap_read_errors(path, "a CAN log"):
        if file_type == "mdf":
            yield from mdf_frames(path)
            return
        if file_type == "blf":
            with can.BLFReader(path) as reader:
                yield from reader
            return
        # Frames are ASCII, whatever the comments are.
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            lines = _TEXT_READERS[file_type](file)
            try:
                yield from (frame for frame in lines if frame.is_remote_frame or len(frame.data) <= frame.dlc)
            except (ValueError, IndexError):
                if file.read().strip():
                    raise
                log.info("%s: left out the last line, which is incomplete.", path)
            if getattr(lines, "timestamps_format", "") == "relative":  # python-can does not add them up
                raise InputError(f"{path} has relative time stamps. Export it with absolute ones.")


def _parameter_group(identifier: int) -> int:
    """The J1939 parameter group of an identifier. Below format 240, its low byte is an address."""
    group = identifier >> 8 & 0x3FFFF
    return group if group >> 8 & 0xFF >= 240 else group & 0x3FF00


def _group_by_sender(frames: Iterator[can.Message], messages: Sequence[Message]) -> dict[_Sender, _Frames]:
    """The frames of each sender that the DBC knows."""
    exact = {(message.frame_id, message.is_extended_frame): message for message in messages}
    j1939 = [message for message in messages if message.protocol == "j1939" and message.is_extended_frame]
    groups = {_parameter_group(message.frame_id): message for message in j1939}
    senders: dict[_Sender, _Frames | None] = {}
    for frame in frames:
        if frame.is_error_frame or frame.is_remote_frame:
            continue
        key = frame.channel, frame.arbitration_id, frame.is_extended_id
        if key not in senders:
            message = exact.get(key[1:])
            if message is None and frame.is_extended_id:
                message = groups.get(_parameter_group(frame.arbitration_id))
            senders[key] = _Frames(message, array("d"), bytearray()) if message else None
        sent = senders[key]
        if sent and len(frame.data) >= sent.message.length:
            sent.timestamps.append(frame.timestamp)
            sent.data.extend(frame.data[: sent.message.length])
    return {key: sent for key, sent in senders.items() if sent and sent.timestamps}


def _signal_codec(signal: Signal, length: int) -> SignalCodec:
    """Unlike a measurement of the rig, a signal may be an enumeration, whose named values are valid."""
    states = {
        raw
        for raw, name in (signal.choices or {}).items()
        if _NOT_A_VALUE.search(str(name)) or (signal.unit and raw >= 2 ** (signal.length - 1) - 4 > 0)
    }
    return replace(SignalCodec.bind(signal.name, signal, length, Scaling()), named=frozenset(states))


def _decode(message: Message, timestamps: Sequence[float], data: bytes) -> Iterator[Channel]:
    order, length = np.argsort(timestamps, kind="stable"), message.length
    times = np.asarray(timestamps)[order]
    frames = (data[at : at + length] for at in (order * length).tolist())
    words = [(int.from_bytes(frame, "little"), int.from_bytes(frame, "big")) for frame in frames]
    for signal in message.signals:
        rows, page = list(range(len(words))), signal
        while page.multiplexer_signal and (numbers := page.multiplexer_ids):
            page = message.get_signal_by_name(page.multiplexer_signal)
            multiplexer = SignalCodec.bind(page.name, page, length)
            rows = [row for row in rows if multiplexer.bits(words[row]) in numbers]
        codec = _signal_codec(signal, length)
        values = np.array([codec.read(words[row]) for row in rows], float)
        yield Channel(signal.name, signal.unit or "", times if page is signal else times[rows], values)


def _channels(senders: dict[_Sender, _Frames]) -> list[Channel]:
    """A signal goes by its own name, with its message and its sender added where that is not unique."""
    sent = Counter(message.name for message, _, _ in senders.values())
    messages = {message.name: message for message, _, _ in senders.values()}
    shared = Counter(signal.name for message in messages.values() for signal in message.signals)
    channels = []
    for (bus, identifier, _), (message, timestamps, data) in senders.items():
        sender = f" {identifier:X} on {bus}" if sent[message.name] > 1 else ""
        for channel in _decode(message, timestamps, bytes(data)):
            prefix = f"{message.name}." if shared[channel.name] > 1 else ""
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
    link = wiring.link.model_copy(update={"dbc": tuple(map(str, reading.dbc)) or wiring.link.dbc})
    return wiring.model_copy(update={"link": link})


def _reference_wiring(dbc: Sequence[Path], received: set[str]) -> Wiring | None:
    """The bundled wiring, for a log that has the reference DBC's messages."""
    reference = dbc_path(REFERENCE_DBC).read_bytes().split()
    if len(dbc) != 1 or dbc_path(str(dbc[0])).read_bytes().split() != reference:
        return None
    config = Path(configs.__file__).with_name("simulated.yaml")
    cylinders = max(sum(name.startswith("Combustion") for name in received), 1)
    return Wiring.from_config(read_yaml(config) | {"cylinders": cylinders}, str(config))


def _assemble_cycles(path: Path, file_type: str, wiring: Wiring) -> pd.DataFrame:
    table = assemble(_read_frames(path, file_type), wiring)
    units = {name: unit for name, unit in wiring.units.items() if unit}
    return with_metadata(table, source=str(path), units={"time": "s", **units})


def read_can_log(path: Path, file_type: str, reading: Reading, wanted: Sequence[str]) -> pd.DataFrame:
    """The cycles in a log of this `file_type`: candump, asc, trc, blf or mdf."""
    if wiring := _given_wiring(path, reading):
        table = _assemble_cycles(path, file_type, wiring)
        if table.empty:
            raise InputError(
                f"{path}: no whole cycle of this wiring is in the log. Check --wiring and --dbc."
            )
        return table
    if not reading.dbc:
        raise InputError(f"{path} holds raw CAN frames. Give the DBC file that describes them with --dbc.")
    senders = _group_by_sender(_read_frames(path, file_type), load_dbc(map(str, reading.dbc)).messages)
    if not senders:
        raise InputError(f"{path}: none of its frames is in {', '.join(map(str, reading.dbc))}. Check --dbc.")
    if any((np.diff(timestamps) < -1).any() for _, timestamps, _ in senders.values()):
        raise InputError(
            f"{path}: its time stamps go back, as if two logs were joined. Give each on its own."
        )
    received = {message.name for message, _, _ in senders.values()}
    wiring = None if reading.grid else _reference_wiring(reading.dbc, received)
    if wiring:
        table = _assemble_cycles(path, file_type, wiring)
        if not table.empty:
            return table
    channels = _channels(senders)
    blank = [channel.name for channel in channels if len(channel.values) and np.isnan(channel.values).all()]
    if blank:
        log.info("%s: never valid, by the ranges in the DBC: %s.", path, ", ".join(blank[:20]))
    return on_cycle_grid(channels, reading.grid, wanted, str(path))
