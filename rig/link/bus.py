"""Opening the buses of a config, and reading one or two of them on one clock."""

import copy
import logging
import math
import queue
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import can

from hcci.base.errors import InputError, suggest
from hcci.data.can.dbc_binding import CHANNELS
from hcci.rig.config.config import BusSettings, Config

BUS_ERRORS = (can.CanError, OSError)
CLOCK_DRIFT = 1e-3
"""Seconds per second by which an adapter's clock may fall behind ours."""
CLOCK_RESET_S = 60.0
"""A frame that seems older than this many seconds shows that the adapter's clock was reset."""

# python-can's own warnings come from the control loop, where a blocked terminal would stop the heartbeat.
logging.getLogger("can").addHandler(logging.NullHandler())

_EPOCH = time.time() - time.perf_counter()


def now() -> float:
    """Unix time, from a clock that never steps."""
    return _EPOCH + time.perf_counter()


class Clock:
    """Real time. A simulated bus that keeps its engine's time instead is a subclass."""

    def now(self) -> float:
        return now()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)


def open_bus(settings: BusSettings, key: str = "bus") -> can.BusABC:
    """`key` is the section of the config that an error names."""
    if settings.interface not in can.VALID_INTERFACES:
        known = sorted(can.VALID_INTERFACES)
        raise InputError(f"{key}.interface: no {settings.interface!r}. {suggest(settings.interface, known)}")
    arguments = settings.model_dump(exclude={"options"}, exclude_none=True)
    if settings.interface == "socketcand":
        if not settings.port:
            raise InputError(f"{key}.port: socketcand needs the server's port. Add it.")
        # Without TCP_NODELAY a round trip takes 44 ms.
        arguments = {"host": "127.0.0.1", "tcp_tune": True} | arguments
    try:
        return can.Bus(ignore_config=True, **arguments | settings.options)
    except Exception as error:  # each vendor's driver fails in its own way
        server = f" at {arguments.get('host')}:{settings.port}" if settings.port else ""
        raise InputError(
            f"{key}: cannot open {settings.interface} channel {settings.channel}{server} ({error}). "
            f"Check the adapter or server, and the keys under {key}."
        ) from error


@contextmanager
def open_buses(config: Config) -> Iterator[list[can.BusABC]]:
    """The controller's bus, and then the second one if the config has one."""
    with ExitStack() as stack:
        sections = {"bus": config.bus, "second_bus": config.second_bus}
        yield [stack.enter_context(open_bus(settings, key)) for key, settings in sections.items() if settings]


class _Channel:
    """One bus. Its timestamps are shifted to our clock, and keep the adapter's more exact spacing."""

    def __init__(self, bus: can.BusABC, name: str) -> None:
        self._bus, self._name = bus, name
        self._keeps_time = isinstance(bus, Clock)
        self._offset = math.inf
        self._last_arrival = 0.0

    def receive(self, timeout: float) -> can.Message | None:
        frame = self._bus.recv(timeout)
        if frame is None or self._keeps_time:
            return frame
        frame = copy.copy(frame)
        arrival = now()
        stamp = frame.timestamp or arrival
        # The least delay that was ever seen is the offset between the two clocks.
        self._offset += CLOCK_DRIFT * (arrival - self._last_arrival)
        if not 0 <= arrival - stamp - self._offset <= CLOCK_RESET_S:
            self._offset = arrival - stamp
        frame.timestamp = round(stamp + self._offset, 6)
        frame.channel = self._name
        self._last_arrival = arrival
        return frame


class Receiver:
    """Frames from all buses. A single bus is read directly, which saves a thread switch in every answer."""

    def __init__(self, buses: Sequence[can.BusABC]) -> None:
        self._channels = [_Channel(bus, name) for bus, name in zip(buses, CHANNELS, strict=False)]
        self._merged: queue.Queue[can.Message | Exception] = queue.Queue(10_000)
        self._closed = threading.Event()
        threaded = self._channels if len(buses) > 1 else []
        self._readers = [threading.Thread(target=self._read, args=[c], daemon=True) for c in threaded]
        for reader in self._readers:
            reader.start()

    def receive(self, timeout: float) -> can.Message | None:
        if not self._readers:
            return self._channels[0].receive(timeout)
        try:
            item = self._merged.get(timeout=timeout)
        except queue.Empty:
            return None
        if isinstance(item, Exception):
            raise item
        return item

    def close(self) -> None:
        self._closed.set()
        for reader in self._readers:
            reader.join()

    def _read(self, channel: _Channel) -> None:
        while not self._closed.is_set():
            item: can.Message | Exception | None
            try:
                item = channel.receive(0.05)
            except BUS_ERRORS as error:
                item = error
                self._closed.wait(0.05)
            if item is not None and not self._merged.full():
                self._merged.put(item, timeout=1)
