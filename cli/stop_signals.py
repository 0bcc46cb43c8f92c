"""The ways in which the system asks a program to end, turned into a stop in good order."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from hcci.base.windows import CLOSE_TIMEOUT_S, on_window_close

if TYPE_CHECKING:
    from hcci.rig.experiment import Experiment

STOP_SIGNALS = [
    getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)
]
STOP_TIMEOUT_S = 30.0
"""Seconds after which a further signal kills a program that has not stopped, as one stuck in a driver."""
HAND_BACK_S = 1.0
"""The last seconds before Windows kills the rig, which are kept for handing back and closing the logs."""


@contextmanager
def on_stop_signals(stop: Callable[[str], None]) -> Iterator[list[float]]:
    """Call `stop` with the name of each signal that comes. Gives the times at which one came."""
    received: list[float] = []

    def handle(number: int, frame: object) -> None:
        received.append(time.monotonic())
        stop(signal.Signals(number).name)
        if received[-1] > received[0] + STOP_TIMEOUT_S:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

    # Under nohup, SIGHUP is ignored and must stay so.
    wanted = [n for n in STOP_SIGNALS if n.name != "SIGHUP" or signal.getsignal(n) != signal.SIG_IGN]
    previous_handlers = {number: signal.signal(number, handle) for number in wanted}
    try:
        yield received
    finally:
        for number, handler in previous_handlers.items():
            signal.signal(number, handler)


@contextmanager
def stopping_on_signals(experiment: "Experiment") -> Iterator[list[float]]:
    """A signal, or closing the window, stops the run in good order. Gives the times at which one came."""

    def stop(name: str) -> None:
        experiment.press("stop", f"the rig received {name}")

    def close() -> None:
        received.append(time.monotonic())
        experiment.press("stop", "the window was closed")
        time.sleep(CLOSE_TIMEOUT_S - HAND_BACK_S)
        experiment.loop.hand_back_now("the window was closed, which left too little time to stop")

    with on_stop_signals(stop) as received, on_window_close(close):
        yield received
