"""What a real-time program must ask of Windows. Elsewhere these do nothing."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

CLOSE_TIMEOUT_S = 5.0
"""Seconds after which Windows kills a program whose console window was closed."""

if sys.platform == "win32":
    import ctypes
    import functools
    import time
    from ctypes import wintypes

    _ES_CONTINUOUS = 0x80000000
    _ES_SYSTEM_REQUIRED = 0x1
    _CTRL_CLOSE_EVENT = 2
    _close_handlers: list[Callable[[], None]] = []

    @contextmanager
    def real_time() -> Iterator[None]:
        """Make waits exact to 1 ms, not 16 ms, and keep the PC from going to sleep."""
        ctypes.windll.winmm.timeBeginPeriod(1)
        previous = ctypes.windll.kernel32.SetThreadExecutionState(_ES_CONTINUOUS | _ES_SYSTEM_REQUIRED)
        try:
            yield
        finally:
            ctypes.windll.kernel32.SetThreadExecutionState(_ES_CONTINUOUS | previous)
            ctypes.windll.winmm.timeEndPeriod(1)

    @contextmanager
    def on_window_close(handler: Callable[[], None]) -> Iterator[None]:
        """Call `handler` on another thread if the console window is closed, and go on for as long as allowed.

        Python's SIGBREAK is of no use here: Windows ends the process before its handler has run.
        """
        _register_console_handler()
        _close_handlers.append(handler)
        try:
            yield
        finally:
            _close_handlers.remove(handler)

    def _on_console_event(event: int) -> bool:
        if event != _CTRL_CLOSE_EVENT or not _close_handlers:
            return False
        for handler in _close_handlers.copy():
            handler()
        time.sleep(CLOSE_TIMEOUT_S)  # the process ends when this returns
        return True

    @functools.cache
    def _register_console_handler() -> object:
        """Once and for good, since removing a handler waits until it has returned."""
        callback = ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)(_on_console_event)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(callback, True)
        return callback

else:

    @contextmanager
    def real_time() -> Iterator[None]:
        yield

    @contextmanager
    def on_window_close(handler: Callable[[], None]) -> Iterator[None]:
        yield
