"""Writing a run folder as the run goes, so that a crash loses at most the line that was being written."""

import os
import shutil
import threading
import time
from collections import deque
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from tempfile import TemporaryFile

import can
import yaml

from hcci.base.json_files import to_json
from hcci.base.output import write_text
from hcci.data.can.assembly import CycleData
from hcci.data.can.dbc_binding import CHANNELS
from hcci.data.can.dbc_file import dbc_path
from hcci.data.run_files import CONFIG, CYCLES, EVENTS, whole_lines
from hcci.data.wiring import REFERENCE_DBC
from hcci.rig.config.config import Config
from hcci.rig.link.bus import now
from hcci.rig.supervisor.state import Event

DISK_TIMEOUT_S = 10.0
"""Seconds for which cycles may wait for the disk."""
RESERVE_BYTES = 2**18
"""Bytes of disk that are held back, so that a run which fills it can still log its way to the end."""
SYNC_INTERVAL_S = 1.0
"""The most data, in seconds, that a power cut can lose."""


def start_folder(folder: Path, config: Config, targets: Sequence[str] = ()) -> None:
    """Make a run folder with the resolved config and the DBC files, so that it can be read anywhere.

    `targets` are the further columns of a closed-loop run.
    """
    folder.mkdir(parents=True, exist_ok=True)
    plain = config.model_dump(mode="json", by_alias=True)
    plain["version"] = metadata.version("hcci")
    plain["link"]["dbc"] = []
    for number, name in enumerate(config.link.dbc, 1):
        source = dbc_path(name)
        copied = source.name if number == 1 else f"{number}-{source.name}"
        shutil.copyfile(source, folder / copied)
        plain["link"]["dbc"].append(name if name == REFERENCE_DBC else copied)
    write_text(folder / CONFIG, yaml.safe_dump(plain, sort_keys=False, allow_unicode=True))
    columns = ["cycle", "time", "phase", "step", *config.units, *targets, "doubt"]
    write_text(folder / CYCLES, ",".join(columns) + "\n")


def append_note(folder: Path, note: Event) -> None:
    """Add an event to a run that is over."""
    with suppress(OSError), closing(LogFile(folder / EVENTS)) as log:  # a full disk has ended it already
        log.unwritten += f"{to_json(note | {'source': 'rig'})}\n".encode()
        log.write()


class LogFile:
    """An append-only file. What the disk refuses is kept, and offered again with the next lines."""

    def __init__(self, path: Path) -> None:
        if path.exists():
            os.truncate(path, len(whole_lines(path)))
        self.file = path.open("ab", buffering=0)
        self.unwritten = bytearray()

    def write(self) -> None:
        while self.unwritten:
            del self.unwritten[: self.file.write(self.unwritten)]

    def close(self) -> None:
        self.file.close()


class Recorder:
    """The cycle loop only appends to `events`, `rows` and `frames`. A thread formats and writes them."""

    def __init__(self, folder: Path, record: int, *, lock_step: bool, restamp: bool) -> None:
        """`record` counts from 1, and goes up each time that the run is resumed.

        With `restamp`, rows and frames get the wall-clock time in place of a simulated engine's.
        """
        self._restamp = restamp
        self.events: deque[Event] = deque()
        self.rows: deque[tuple[CycleData, str, int]] = deque()
        self.frames: deque[can.Message] = deque()
        self._error = ""
        # Events come first: a replay must find the inputs of every row that reached the disk.
        frames = "frames.log" if record == 1 else f"frames-{record}.log"
        self._files = [LogFile(folder / name) for name in (EVENTS, CYCLES, frames)]
        self._reserve = ExitStack()
        with suppress(OSError):
            placeholder = self._reserve.enter_context(TemporaryFile(buffering=0, dir=folder))  # noqa: SIM115
            placeholder.write(os.urandom(RESERVE_BYTES))
        self._synced = time.monotonic()
        self._waited_s = 0.0
        self._flush_requested = threading.Event()
        self._closing = False
        self._writer = None if lock_step else threading.Thread(target=self._write_until_closed, daemon=True)
        if self._writer:
            self._writer.start()

    def failure(self, passed_s: float) -> str:
        """Why the run can no longer be recorded, if it cannot. `passed_s` went by since the last call."""
        if self._writer:
            self._waited_s += passed_s
        if self._waited_s > DISK_TIMEOUT_S:
            return f"the disk is too slow: it has kept cycles waiting for {DISK_TIMEOUT_S:g} s"
        return self._error

    def flush(self) -> None:
        """Start writing what is queued. Only a lock-step run, whose engine can wait, blocks until then."""
        if self._writer:
            self._flush_requested.set()
        else:
            self._write()

    def close(self) -> None:
        self._closing = True
        self._flush_requested.set()
        if self._writer:
            self._writer.join()
        self._reserve.close()
        self._write()
        for log in self._files:
            log.close()

    def _write_until_closed(self) -> None:
        while self._flush_requested.wait() and not self._closing:
            self._flush_requested.clear()
            self._write()
            self._waited_s = 0.0

    def _write(self) -> None:
        events, cycles, frames = self._files
        stamp = f"{now():.6f}" if self._restamp else ""
        for _ in range(len(self.rows)):
            cycles.unwritten += _csv_line(*self.rows.popleft(), stamp).encode()
        for _ in range(len(self.events)):
            events.unwritten += f"{to_json(self.events.popleft())}\n".encode()
        for _ in range(len(self.frames)):
            frames.unwritten += _candump_line(self.frames.popleft(), stamp).encode()
        sync = self._closing or (self._writer and time.monotonic() > self._synced + SYNC_INTERVAL_S)
        try:
            for log in self._files:
                log.write()
                if sync:
                    os.fsync(log.file.fileno())
                    self._synced = time.monotonic()
        except OSError as error:
            self._reserve.close()
            self._error = f"the disk refuses {Path(log.file.name).name}: {error.strerror}"


def _csv_line(data: CycleData, phase: str, step: int, stamp: str) -> str:
    # The shortest text that reads back exactly, as `str` gives it, in a third of the time.
    cells = to_json(list(data.values.values()))[1:-1].replace("null", "")
    return f"{data.cycle},{stamp or format(data.time, '.6f')},{phase},{step},{cells},{data.doubt}\n"


@cache
def _hexadecimal(identifier: int, extended: bool) -> str:
    return f"{identifier:08X}" if extended else f"{identifier:03X}"


def _candump_line(frame: can.Message, stamp: str) -> str:
    """Not python-can's writer, which would move a buffered frame's timestamp past our last command."""
    channel = CHANNELS[1] if frame.channel == CHANNELS[1] else CHANNELS[0]
    if frame.is_error_frame:
        body = "20000080#"  # CAN_ERR_FLAG | CAN_ERR_BUSERROR in linux/can.h
    else:
        identifier = _hexadecimal(frame.arbitration_id, frame.is_extended_id)
        flags = f"#{frame.bitrate_switch + 2 * frame.error_state_indicator}" if frame.is_fd else ""
        body = f"{identifier}#{flags}{frame.data.hex().upper()} {'R' if frame.is_rx else 'T'}"
    return f"({stamp or format(frame.timestamp, '.6f')}) {channel} {body}\n"
