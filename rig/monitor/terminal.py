"""Showing a run on stderr from a thread of its own, so that a blocked terminal holds up nothing else."""

import io
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stderr, suppress
from typing import TextIO

from rich.console import Console
from rich.live import Live

from hcci.rig.monitor.panel import line, panel
from hcci.rig.monitor.status import Note, Status

LINE_SECONDS = 10.0
"""Between plain lines while nothing changes."""
PATIENCE = 1.0
"""Seconds to wait at the end for the last picture to be written."""


class Terminal(io.StringIO):
    """A panel on a terminal, and plain lines elsewhere. As a file, it stands in for stderr."""

    def __init__(self, file: TextIO, keys: str) -> None:
        super().__init__()
        self._file, self._keys = file, keys
        self._status: Status | None = None
        self._written: deque[str] = deque(maxlen=1000)
        self._shown: list[Note] = []
        self._stage: tuple[object, ...] = ()
        self._due = 0.0
        self._telemetry = ""
        self._wanted, self._closing = threading.Event(), False
        self._thread = threading.Thread(target=self._work, name="screen")
        self._thread.start()

    def show(self, status: Status) -> None:
        """Returns at once. A status that a slow terminal has not taken yet is replaced."""
        self._status = status
        self._wanted.set()

    def write(self, text: str) -> int:
        self._written.append(text)
        return len(text)

    def finish(self) -> None:
        self._closing = True
        self._wanted.set()
        self._thread.join(PATIENCE)

    def _work(self) -> None:
        console = Console(file=self._file, markup=False, highlight=False, emoji=False)
        live = Live(console=console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False)
        drawn = self._file.isatty() and not console.is_dumb_terminal
        closing = False
        with suppress(OSError), live if drawn else nullcontext():  # the terminal may hang up
            while not closing:
                self._wanted.wait()
                self._wanted.clear()
                closing, status = self._closing, self._status
                text = "".join(self._written.popleft() for _ in range(len(self._written)))
                if status:
                    text += "".join(f"{news}\n" for news in self._news(status, drawn))
                if drawn and status:
                    live.update(panel(status, *console.size, self._keys), refresh=not text)
                if text and drawn:
                    console.print(text.removesuffix("\n"))
                elif text:
                    self._file.write(text)
                    self._file.flush()

    def _news(self, status: Status, drawn: bool) -> Iterator[str]:
        """The lines that stay on the screen."""
        yield from (str(note) for note in status.milestones if note not in self._shown)
        self._shown = status.milestones
        if drawn:
            return
        if status.telemetry not in (self._telemetry, "", "connecting"):
            self._telemetry = status.telemetry
            yield f"MQTT: {status.telemetry}"
        stage = status.phase, status.over, status.mode == "offline", int(4 * (status.progress or 0))
        if stage != self._stage or time.monotonic() > self._due:
            self._stage, self._due = stage, time.monotonic() + LINE_SECONDS
            yield line(status)


@contextmanager
def open_terminal(keys: str) -> Iterator[Terminal]:
    """Meanwhile, what any thread writes to stderr, such as a CAN driver's warning, is queued for it."""
    screen = Terminal(sys.stderr, keys)
    try:
        with redirect_stderr(screen):
            yield screen
    finally:
        screen.finish()
