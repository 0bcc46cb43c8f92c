"""Attending a run: the live view, the keys and the telemetry. None of them is on the control path."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping, Sequence
from concurrent import futures
from contextlib import ExitStack, asynccontextmanager, suppress
from typing import Literal

import can

from hcci.rig.experiment import Experiment
from hcci.rig.monitor.broker import Broker
from hcci.rig.monitor.keyboard import keyboard
from hcci.rig.monitor.publisher import Publisher
from hcci.rig.monitor.status_builder import StatusBuilder
from hcci.rig.monitor.terminal import open_terminal

REFRESH = 0.2
"""Seconds."""
KEYS: Mapping[str, Literal["pause", "skip", "stop"]] = {"p": "pause", "s": "skip", "q": "stop"}


def record_blocking(experiment: Experiment, buses: Sequence[can.BusABC], *, show: bool = False) -> None:
    """Record an armed run under `monitor`, and return when it has ended. Ctrl-C stops it in good order."""

    async def record() -> None:
        async with monitor(experiment, show=show):
            await experiment.record(buses, armed=True)

    # On a thread, since a notebook's own event loop is running in this one.
    with futures.ThreadPoolExecutor(1) as executor:
        recording = executor.submit(asyncio.run, record())
        try:
            while not recording.done():
                futures.wait([recording], REFRESH)  # on Windows, no signal interrupts an endless wait
        except BaseException:
            experiment.press("stop", "the run was interrupted")
            raise
    recording.result()


@asynccontextmanager
async def monitor(experiment: Experiment, *, show: bool = False) -> AsyncIterator[None]:
    """Publish a run if its config names a broker and, if `show`, draw it on stderr and take keys."""
    settings = experiment.config.telemetry
    if not (show or settings.host):
        yield
        return
    follower = StatusBuilder(experiment)
    publisher = Publisher(Broker(settings), follower.news("").status) if settings.host else None
    experiment.control.listeners.append(follower.heard.append)
    try:
        with ExitStack() as stack:
            typed = stack.enter_context(keyboard()) if show else None
            hint = "p pause or go on · s skip this step · q stop" if typed else ""
            screen = stack.enter_context(open_terminal(hint)) if show else None

            def tell() -> None:
                try:
                    news = follower.news(publisher.state if publisher else "")
                except Exception:  # the keys and the run must outlive a fault of the view
                    logging.getLogger(__name__).exception("The view could not be updated.")
                    return
                if publisher:
                    publisher.offer(news)
                if screen:
                    screen.show(news.status)

            async def follow() -> None:
                while True:
                    await asyncio.sleep(follower.until_lull(REFRESH))
                    for character in typed().lower() if typed else "":
                        if character in KEYS:
                            experiment.press(KEYS[character])
                    tell()

            following = asyncio.create_task(follow())
            try:
                yield
            finally:
                following.cancel()
                with suppress(asyncio.CancelledError):
                    await following
                tell()
    finally:
        experiment.control.listeners.remove(follower.heard.append)
        if publisher:
            await asyncio.to_thread(publisher.close)
