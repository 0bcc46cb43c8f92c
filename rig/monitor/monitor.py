"""Monitoring a run: the live view, the keys and the telemetry. None of them is on the control path."""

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

REFRESH_S = 0.2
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
    builder = StatusBuilder(config, folder, loop)
    publisher = Publisher(Broker(settings), builder.update("").status) if settings.host else None
    loop.listeners.append(builder.inbox.append)
    try:
        with ExitStack() as stack:
            read_keys = stack.enter_context(keyboard()) if show else None
            hint = "p pause or go on · s skip this step · q stop" if read_keys else ""
            terminal = stack.enter_context(open_terminal(hint)) if show else None

            def refresh() -> None:
                try:
                    update = builder.update(publisher.state if publisher else "")
                except Exception:  # the keys and the run must outlive a fault of the view
                    logging.getLogger(__name__).exception("The view could not be updated.")
                    return
                if publisher:
                    publisher.offer(update)
                if terminal:
                    terminal.show(update.status)

            async def keep_refreshing() -> None:
                while True:
                    await asyncio.sleep(builder.wait_until_idle(REFRESH_S))
                    for character in read_keys().lower() if read_keys else "":
                        if character in KEYS:
                            loop.press(KEYS[character])
                    refresh()

            refreshing = asyncio.create_task(keep_refreshing())
            try:
                yield
            finally:
                refreshing.cancel()
                with suppress(asyncio.CancelledError):
                    await refreshing
                refresh()
    finally:
        loop.listeners.remove(builder.inbox.append)
        if publisher:
            await asyncio.to_thread(publisher.close)
