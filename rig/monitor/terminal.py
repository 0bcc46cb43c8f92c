"""Showing a run on stderr from a thread of its own, so that a blocked terminal holds up nothing else."""

import io
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from typing import TextIO

from rich.console import Console
from rich.live import Live

from hcci.base.progress import LineTimer
from hcci.rig.monitor.panel import status_line, status_panel
from hcci.rig.monitor.status import OFFLINE, Note, Status

CLOSE_TIMEOUT_S = 1.0
"""Seconds to wait at the end for the last panel to be written."""


class Terminal(io.StringIO):
    """A panel on a terminal, and plain lines elsewhere. As a file, it stands in for stderr."""

    def __init__(self, file: TextIO, keys: str) -> None:
        super().__init__()
        self._file = file
        self._keys = keys
        self._status: Status | None = None
        self._pending_text: deque[str] = deque(maxlen=1000)
        self._shown_milestones: list[Note] = []
        self._stage: tuple[object, ...] = ()
        self._line_timer = LineTimer()
        self._telemetry = ""
        self._wakeup = threading.Event()
        self._closing = False
        self._thread = threading.Thread(target=self._work, name="terminal")
        self._thread.start()

    def show(self, status: Status) -> None:
        """Returns at once. A status that a slow terminal has not taken yet is replaced."""
        self._status = status
        self._wakeup.set()

    def write(self, text: str) -> int:
        self._pending_text.append(text)
        return len(text)

    def finish(self) -> None:
        self._closing = True
        self._wakeup.set()
        self._thread.join(CLOSE_TIMEOUT_S)

    def _work(self) -> None:
        console = Console(file=self._file, markup=False, highlight=False, emoji=False)
        live = Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
        interactive = self._file.isatty() and not console.is_dumb_terminal
        if console.legacy_windows and not os.isatty(1):  # there, rich moves the cursor through stdout
            interactive = False
        closing = False
        with suppress(OSError), live if interactive else nullcontext():  # the terminal may hang up
            while not closing:
                self._wakeup.wait()
                self._wakeup.clear()
                closing, status = self._closing, self._status
                text = "".join(self._pending_text.popleft() for _ in range(len(self._pending_text)))
                if status:
                    text += "".join(f"{line}\n" for line in self._new_lines(status, interactive))
                if interactive and status:
                    live.update(status_panel(status, *console.size, self._keys), refresh=not text)
                if text and interactive:
                    console.print(text.removesuffix("\n"))
                elif text:
                    self._file.write(text)
                    self._file.flush()

    def _new_lines(self, status: Status, interactive: bool) -> Iterator[str]:
        """The lines that stay on the screen."""
        yield from (str(note) for note in status.milestones if note not in self._shown_milestones)
        self._shown_milestones = status.milestones
        if interactive:
            return
        if status.telemetry not in (self._telemetry, "", "connecting"):
            self._telemetry = status.telemetry
            yield f"MQTT: {status.telemetry}"
        stage = status.phase, status.over, status.mode == OFFLINE
        if self._line_timer.due() or stage != self._stage:
            self._stage = stage
            yield status_line(status)


@contextmanager
def open_terminal(keys: str) -> Iterator[Terminal]:
    """Meanwhile, what any thread writes to stderr, such as a CAN driver's warning, is queued for it."""
    terminal = Terminal(sys.stderr, keys)
    try:
        with redirect_stderr(terminal):
            yield terminal
    finally:
        terminal.finish()
