"""Attending a run: the live view, the keys and the telemetry. None of them is on the control path."""

import asyncio
import logging
from collections.abc import AsyncIterator, Mapping
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

from hcci.rig.config.config import Config
from hcci.rig.loop.cycle_loop import CycleLoop
from hcci.rig.monitor.broker import Broker
from hcci.rig.monitor.keyboard import keyboard
from hcci.rig.monitor.publisher import Publisher
from hcci.rig.monitor.status_builder import StatusBuilder
from hcci.rig.monitor.terminal import open_terminal
from hcci.rig.supervisor.inputs import KeyName

REFRESH = 0.2
"""Seconds."""
KEYS: Mapping[str, KeyName] = {"p": "pause", "s": "skip", "q": "stop"}


@asynccontextmanager
async def monitor(
    config: Config, folder: Path, loop: CycleLoop, *, show: bool = False
) -> AsyncIterator[None]:
    """Publish a run if its config names a broker and, if `show`, draw it on stderr and take keys."""
    settings = config.telemetry
    if not (show or settings.host):
        yield
        return
    follower = StatusBuilder(config, folder, loop)
    publisher = Publisher(Broker(settings), follower.news("").status) if settings.host else None
    loop.listeners.append(follower.heard.append)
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
                            loop.press(KEYS[character])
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
        loop.listeners.remove(follower.heard.append)
        if publisher:
            await asyncio.to_thread(publisher.close)
