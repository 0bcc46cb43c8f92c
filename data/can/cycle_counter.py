"""Which engine cycle a frame belongs to: by its counter if it has one, and else by its time."""

import math
from collections.abc import Mapping

from hcci.data.can.dbc_binding import LONG_COUNTER, DbcBinding
from hcci.data.can.message_codec import MessageCodec
from hcci.data.can.signal_codec import Words

MAX_PERIOD_ERROR = 0.02
"""By what share the true length of a cycle may exceed the one that the reported speed gives."""
MAX_LATENESS = 0.35
"""How many cycles late a frame may be, if only its time says which cycle it belongs to."""
MAX_COUNTER_LEAD = 5
"""Cycles by which a counter may run ahead of the clock before that counts as a restart."""
SETTLING_CYCLES = 8
"""For how many cycles at the start a sender's own counter is matched to the controller's by time."""


class CycleCounter:
    """Numbers cycles from 0, across counter wraps and lost frames."""

    def __init__(self, binding: DbcBinding) -> None:
        cyclic = binding.cyclic
        messages = set(cyclic.values())
        shared = [message.cycle.modulus for message in messages if message.cycle and message.counted]
        self._modulus = math.gcd(*shared)
        self._short_counter = self._modulus < LONG_COUNTER
        settings = {column: message.settings for column, message in cyclic.items()}
        self._clock_column = min(cyclic, key=lambda name: (settings[name].own_counter, settings[name].delay))
        """The column whose frames keep time, if no counter does."""
        self._timed = binding.timed
        self._max_lead = MAX_COUNTER_LEAD if binding.timed else binding.wiring.link.max_lost
        self._frames_per_cycle = len(messages)
        self._offsets: dict[MessageCodec | None, int] = {}
        self._count: int | None = None
        """The shared counter's value in the newest cycle."""
        self._last_counts: dict[str, int] = {}
        """The counter's last value in each kind of frame, by its first column."""
        self._frames_behind = 0
        self._due = math.nan
        """When the newest cycle's first results were due, in seconds."""
        self.newest = -1
        self.period = math.nan
        """Seconds per cycle."""
        self.restarts = 0

    def position(self, time: float) -> float:
        """A time in cycles: k is when the controller's first results of cycle k are due."""
        return self.newest + (time - self._due) / self.period  # NaN before the first cycle and speed

    def place(
        self, message: MessageCodec, values: Mapping[str, float], words: Words, time: float
    ) -> tuple[int | None, str]:
        """A frame's cycle, and why it is in doubt, if it is.

        The cycle is None while it cannot be known, and for a report that a timer has sent again.
        """
        delay = message.settings.delay
        count = 0
        if message.cycle:
            count, column = message.cycle.bits(words), next(iter(values))
            if count == self._last_counts.get(column):
                return None, ""
            self._last_counts[column] = count
        if message.counted:
            if count == self._count and not self._short_counter:
                return self.newest, ""
            lag = 0 if math.isnan(self.period) else delay * self.period
            return self._by_shared_counter(count, time - lag)
        if math.isnan(self.period):
            return None, ""
        keeps_time = not self._modulus and self._clock_column in values
        if self.newest < 0:
            if not keeps_time:
                return None, ""
            self._advance(0, time)
        position = self.position(time) - (0 if keeps_time else delay)
        cycle = round(position)
        if keeps_time:
            self._advance(cycle, time)
            return cycle, "late frame" if position - cycle > MAX_LATENESS else ""
        if not message.cycle:
            return cycle, ""
        if message not in self._offsets or self.newest < SETTLING_CYCLES:
            self._offsets[message] = count - cycle
        counted = _unwrap(count - self._offsets[message], message.cycle.modulus, cycle)
        return counted, "" if counted == cycle else "counters out of step"

    def _by_shared_counter(self, count: int, time: float) -> tuple[int, str]:
        offset = self._offsets.setdefault(None, count)
        elapsed = (
            0 if self.newest < 0 or math.isnan(self.period) else round(self.position(time)) - self.newest
        )
        # A short counter can wrap unseen while frames are lost, so the clock says which turn it is on.
        cycle = _unwrap(count - offset, self._modulus, self.newest + (elapsed if self._short_counter else 0))
        if cycle > self.newest:
            self._frames_behind = 0
        elif cycle < self.newest:
            self._frames_behind += 1
        doubt = ""
        jumped_ahead = cycle - self.newest > max(elapsed, 0) + self._max_lead
        if jumped_ahead or self._frames_behind > 4 * self._frames_per_cycle:
            self.restarts += 1
            self._frames_behind = 0
            cycle = self.newest + max(elapsed if self._timed else 0, 2)
            doubt = "controller restart"
            self._offsets[None] = count - cycle
        if cycle > self.newest:
            self._count = count
        self._advance(cycle, time)
        return cycle, doubt

    def _advance(self, cycle: int, time: float) -> None:
        """Follow the earliest arrivals: a frame can come late, but never early."""
        if cycle > self.newest:
            expected = self._due + (cycle - self.newest) * self.period * (1 + MAX_PERIOD_ERROR)
            self._due = expected if expected < time else time  # also while `expected` is NaN
            self.newest = cycle


def _unwrap(count: int, modulus: int, cycle: int) -> int:
    """The number nearest to `cycle` that equals `count` but for whole wraps."""
    return cycle + (count - cycle + modulus // 2) % modulus - modulus // 2
