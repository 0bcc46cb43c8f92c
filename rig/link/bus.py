"""Reading one or two buses on one clock."""

import copy
import math
import queue
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import can

from hcci.data.can.dbc_binding import CHANNELS

BUS_ERRORS = (can.CanError, OSError)
CLOCK_DRIFT = 1e-3
"""Seconds per second by which an adapter's clock may fall behind ours."""
MAX_DRIVER_DELAY_S = 0.005
"""How much longer than the quickest one a frame may take through an adapter and its driver."""
POLL_S = 0.001
"""How often a bus is asked while its frames seem old, to learn when they really come."""
FRAMES_TO_SHOW_A_STEP = 3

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


def clock_of(bus: can.BusABC) -> Clock:
    return bus if isinstance(bus, Clock) else Clock()


class AdapterClock:
    """Shifts an adapter's timestamps to our clock, and keeps their more exact spacing.

    Its clock may drift and wrap. SocketCAN's is the wall clock, which NTP may step either way.
    """

    def __init__(self) -> None:
        self.lagging = False
        """Whether the last frame seemed old: it had waited for us, or the adapter's clock was set back."""
        self._offset = math.inf
        self._last_stamp = self._last_arrival = 0.0
        self._shortfalls: list[float] = []

    def shift(self, stamp: float, arrival: float, empty_at: float | None) -> float:
        """Our time of a frame with the adapter's `stamp`, which we read at `arrival`. All are in seconds.

        `empty_at` is when the driver last had no frame for us, if that was after the frame before.
        """
        if stamp < self._last_stamp - MAX_DRIVER_DELAY_S:
            self._offset = math.inf
        # The least delay that was ever seen is the offset between the two clocks.
        self._offset = min(self._offset + CLOCK_DRIFT * (arrival - self._last_arrival), arrival - stamp)
        if empty_at is not None:
            # A frame that has waited for us cannot have a stamp from before the driver was last empty.
            shortfall = empty_at - (stamp + self._offset)
            self._shortfalls = [*self._shortfalls, shortfall] if shortfall > 0 else []
            if len(self._shortfalls) == FRAMES_TO_SHOW_A_STEP:
                self._offset += min(self._shortfalls)
                self._shortfalls = []
        self._last_stamp, self._last_arrival = stamp, arrival
        self.lagging = bool(self._shortfalls) or arrival - stamp - self._offset > MAX_DRIVER_DELAY_S
        return round(stamp + self._offset, 6)


class _Channel:
    """One bus, whose frames get our time and its name."""

    def __init__(self, bus: can.BusABC, name: str) -> None:
        self._bus, self._name = bus, name
        self._keeps_time = isinstance(bus, Clock)
        self._clock = AdapterClock()
        self._empty_at: float | None = None
        self._frames: deque[can.Message] = deque(maxlen=1000)
        if hasattr(bus, "handle_canfd_event"):
            bus.handle_canfd_event = self._on_vector_event

    def receive(self, timeout: float) -> can.Message | None:
        if self._keeps_time:
            return self._bus.recv(timeout)
        deadline = now() + timeout
        while not self._frames:
            asked = now()
            left = max(deadline - asked, 0)
            frame = self._bus.recv(min(left, POLL_S) if self._clock.lagging else left)
            if frame is not None:
                self._append(copy.copy(frame))
            else:
                self._empty_at = asked
                if now() >= deadline:
                    break
        return self._frames.popleft() if self._frames else None

    def _append(self, frame: can.Message) -> None:
        if frame.timestamp:
            frame.timestamp = self._clock.shift(frame.timestamp, now(), self._empty_at)
            self._empty_at = None
        else:
            frame.timestamp = round(now(), 6)
        frame.channel = self._name
        self._frames.append(frame)

    def _on_vector_event(self, event: Any) -> None:
        """In CAN FD, python-can gives a Vector adapter's error frames only to this hook."""
        from can.interfaces.vector.xldefine import XL_CANFD_RX_EventTags as Tags

        if event.tag in (Tags.XL_CAN_EV_TAG_RX_ERROR, Tags.XL_CAN_EV_TAG_TX_ERROR):
            self._append(can.Message(is_error_frame=True))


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
