"""The frames in a CAN log. python-can and cantools parse them, once the forms they misread are mended."""

import io
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

import can
from cantools import logreader
from cantools.database import Message

from hcci.base.errors import wrap_read_errors
from hcci.data.tables.mdf import mdf_frames

UNTIMED = "candump without time"
"""The file type whose frames have only an order. Their time stamps count them."""
_UNREADABLE, _REQUESTS = "lines that cannot be read", "transmit requests"

_ASC_EVENT = re.compile(r"\s*(?P<minus>-?)\d+[.,]\d+\s")
_ASC_FRAME = re.compile(
    r"\s*\S+\s+(?:\d+\s+(?P<name>\S+)|CANFD\s+\d+)\s+(?P<direction>Rx|TxRq|Tx)\s", re.IGNORECASE
)
_ASC_PLAIN_FRAME = re.compile(r" *\d+\.\d+ +\d+ +\d\S* +[RT]x ", re.ASCII)
"""The usual line, which needs no mending."""
_ASC_IDENTIFIER = re.compile(r"\bID = (\d+)(x?)")
_CANDUMP_ERROR = re.compile(r" [23]\w{7}#")
_TRC_VERSIONS = ("1.0", "1.1", "1.3", "2.0", "2.1")
_BLF_EMPTY_OBJECT = re.compile(rb"LOBJ.{4}\0{4}", re.DOTALL)
_BLF_HEADER = struct.Struct("<4xH6xL")
_BLF_DIRECTION_AT = {1: 2, 86: 2, 100: 2, 101: 34}
"""By type of a BLF object that is a frame, where its direction lies after its header."""


class _Unsupported(Exception):
    """A form of log that would be misread. The message names it."""


class _Lines(io.StringIO):
    """Lines as the open file that python-can's readers want. They read no further than their next frame."""

    def __init__(self, lines: Iterable[str]) -> None:
        super().__init__()
        self._lines = iter(lines)

    def __iter__(self) -> Iterator[str]:  # type: ignore[override]
        return self._lines


class _CheckedBlfReader(can.BLFReader):
    """python-can reads an object of size 0 for ever, and takes a transmit request for a frame."""

    requests = 0

    def _parse_data(self, data: bytes) -> Iterator[can.Message]:
        if _BLF_EMPTY_OBJECT.search(data):
            raise ValueError("it is damaged: an object has the size 0")
        for frame in super()._parse_data(data):
            start = data.index(b"LOBJ", self._pos)
            header_size, kind = _BLF_HEADER.unpack_from(data, start)
            if kind in _BLF_DIRECTION_AT and data[start + header_size + _BLF_DIRECTION_AT[kind]] & 0xF == 2:
                self.requests += 1
            else:
                yield frame

    @property
    def unread_bytes(self) -> int:
        return len(self._tail.strip(b"\0"))


def _blf_frames(path: Path, left_out: Counter[str]) -> Iterator[can.Message]:
    with _CheckedBlfReader(path) as reader:
        yield from reader
    left_out[_REQUESTS] += reader.requests
    left_out["bytes at the end that are cut off or damaged"] += reader.unread_bytes


def _candump_frames(lines: Iterable[str], left_out: Counter[str]) -> Iterator[can.Message]:
    def mended(line: str) -> str:
        if "_" in line:  # a length code above 8, on a frame of 8 bytes
            line = re.sub(r"(#\w+)_[0-9A-Fa-f]\b", r"\1", line)
        return _CANDUMP_ERROR.sub(" 20000080#", line)  # python-can knows only this class of error frame

    for frame in can.CanutilsLogReader(_Lines(map(mended, lines))):
        if frame.is_remote_frame or len(frame.data) == frame.dlc:
            yield frame
        else:
            left_out[_UNREADABLE] += 1  # it ends in half a byte


def _screen_frames(lines: Iterable[str], left_out: Counter[str]) -> Iterator[can.Message]:
    """What candump prints without -l or -L."""
    parser = logreader.Parser()
    time, frames, advances = 0.0, 0, 0
    for line in filter(str.strip, lines):
        if "ERRORFRAME" in line:
            yield can.Message(time, is_error_frame=True)
            continue
        parsed = parser.parse(re.sub(r" [RT]X [-B] [-E] ", " ", line.rstrip()))  # the columns of -x
        stated = re.search(r"\[(\d+)\]", line)
        if not (parsed and stated and (parsed.is_remote_frame or len(parsed.data) == int(stated[1]))):
            left_out[_UNREADABLE] += 1
            continue
        before, stamp = time, parsed.timestamp
        if stamp is None:
            time += 1
        else:
            time = stamp.total_seconds() if isinstance(stamp, timedelta) else stamp.timestamp()
        frames += 1
        advances += time > before
        kind = parsed.frame_id, parsed.is_extended_frame, parsed.is_remote_frame
        yield can.Message(time, *kind, channel=parsed.channel, data=parsed.data)
    if advances < 0.7 * (frames - 1):
        raise _Unsupported("its time stamps count from frame to frame, as with candump -td; use -ta or -l")


def _asc_frames(
    lines: Iterable[str], left_out: Counter[str], by_name: Mapping[str, Message]
) -> Iterator[can.Message]:
    negative = False
    identifier: tuple[int, bool] | None = None
    offered = 0

    def mended() -> Iterator[str]:
        nonlocal negative, identifier, offered
        in_header = True
        for line in filter(str.strip, lines):
            if not in_header and _ASC_PLAIN_FRAME.match(line):
                negative, identifier = False, None
                offered += 1
                yield line
                continue
            if not (event := _ASC_EVENT.match(line)):
                if in_header and re.match(r"\s*base\b.*\brelative", line):  # python-can does not add them up
                    raise _Unsupported("it has relative time stamps, and absolute ones are needed")
                yield line
                continue
            if in_header:
                in_header = False
                yield "\n"  # python-can swallows the line that ends the header
            negative, identifier = bool(event["minus"]), None
            if frame := _ASC_FRAME.match(line):
                if frame["direction"].lower() == "txrq":
                    left_out[_REQUESTS] += 1
                    continue
                offered += 1
                if frame["name"] and (identifier := _symbolic_identifier(frame["name"], line, by_name)):
                    line = f"{line[: frame.start('name')]}0{line[frame.end('name') :]}"
            yield event[0].replace("-", "").replace(",", ".") + line[event.end() :]

    for frame in can.ASCReader(_Lines(mended())):
        if negative:
            frame.timestamp = -frame.timestamp
        if identifier:
            frame.arbitration_id, frame.is_extended_id = identifier
        if frame.is_error_frame:
            yield frame
        elif frame.is_remote_frame or len(frame.data) == (frame.dlc if frame.is_fd else min(frame.dlc, 8)):
            offered -= 1
            yield frame
    left_out[_UNREADABLE] += max(offered, 0)


def _symbolic_identifier(name: str, line: str, by_name: Mapping[str, Message]) -> tuple[int, bool] | None:
    """A frame's identifier and whether it is extended, where an ASC line may have a name in its place."""
    if name[0].isdigit():
        return None
    if stated := _ASC_IDENTIFIER.search(line):
        return int(stated[1]), bool(stated[2])
    if name in by_name:
        return by_name[name].frame_id, by_name[name].is_extended_frame
    if re.fullmatch(r"[0-9A-Fa-f]{1,3}|[0-9A-Fa-f]{1,8}[xX]", name):
        return None
    return 0x1FFFFFFF, False  # no message has it, so the frame is counted as unknown


def _trc_frames(lines: Iterable[str], left_out: Counter[str]) -> Iterator[can.Message]:
    def checked() -> Iterator[str]:
        for line in filter(str.strip, lines):
            if line.startswith(";$FILEVERSION") and line.partition("=")[2].strip() not in _TRC_VERSIONS:
                raise _Unsupported(f"its version is not one of {', '.join(_TRC_VERSIONS)}")
            left_out["lines that are not frames"] += not line.lstrip().startswith(";")
            if " ERROR " not in line:  # version 1.0 has this word in the place of the data
                yield line

    for frame in can.TRCReader(_Lines(checked())):
        left_out["lines that are not frames"] -= 1
        yield frame


def _text_frames(
    path: Path, parse: Callable[[Iterable[str], Counter[str]], Iterator[can.Message]], left_out: Counter[str]
) -> Iterator[can.Message]:
    """The frames of a text file, without a last line that was cut off."""
    number, line = 0, ""
    lengths: set[tuple[int, int]] = set()

    def counted(lines: Iterable[str]) -> Iterator[str]:
        nonlocal number, line
        for line in lines:
            number += 1
            yield line

    # Frames are ASCII, whatever the comments are.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        try:
            for frame in parse(counted(file), left_out):
                shape = frame.arbitration_id, len(frame.data)
                if line.endswith("\n") or not _is_cut(line, shape, lengths):
                    lengths.add(shape)
                    yield frame
                else:
                    left_out[_UNREADABLE] += 1
        except (ValueError, IndexError) as error:
            if file.read().strip("\0 \n"):
                raise ValueError(f"line {number}, {line.strip()[:60]!r}: {error}") from error
            left_out[_UNREADABLE] += 1


def _is_cut(line: str, shape: tuple[int, int], earlier: set[tuple[int, int]]) -> bool:
    """Whether a line without an end stops in half a byte, or has fewer than its identifier ever had."""
    identifier, length = shape
    lengths = [size for other, size in earlier if other == identifier]
    return bool(re.search(r" [0-9A-Fa-f]{2} [0-9A-Fa-f]$", line)) or length < min(lengths, default=0)


def read_frames(
    path: Path, file_type: str, messages: Sequence[Message], left_out: Counter[str]
) -> Iterator[can.Message]:
    """The frames of a log, each once. `messages` give symbolic names their identifiers.

    What is not given as a frame is counted in `left_out`, by its kind.
    """
    if file_type == "mdf":
        frames = mdf_frames(path)
    elif file_type == "blf":
        frames = _blf_frames(path, left_out)
    elif file_type == "asc":
        by_name = {message.name: message for message in messages}
        frames = _text_frames(path, lambda lines, counts: _asc_frames(lines, counts, by_name), left_out)
    else:
        parse = {"candump": _candump_frames, "trc": _trc_frames}.get(file_type, _screen_frames)
        frames = _text_frames(path, parse, left_out)
    last = can.Message(float("nan"))
    with wrap_read_errors(path, "a CAN log"):
        for frame in frames:
            if frame.timestamp == last.timestamp and frame.equals(last, None, check_direction=False):
                left_out["frames that were logged twice"] += 1
                continue
            last = frame
            yield frame
