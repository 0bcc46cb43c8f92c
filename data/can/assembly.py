"""Frames in, cycles out. There is no clock or bus here, so a raw log gives the same rows as the run did."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, NamedTuple

import can

from hcci.data.can.cycle_counter import CycleCounter
from hcci.data.can.dbc_binding import IN_CONTROL, DbcBinding
from hcci.data.can.j1939 import Senders
from hcci.data.can.message_codec import DamagedFrame, MessageCodec
from hcci.data.can.pairing import Pairing, Tag
from hcci.data.can.signal_codec import Words
from hcci.data.cycles import cycle_period
from hcci.data.wiring import FRAME_LOST, Wiring

if TYPE_CHECKING:
    import pandas as pd

DOUBTFUL_CYCLES_AFTER_GAP = 10
"""For how many cycles after a gap frames without a counter are in doubt: they may be late, not lost."""


class CycleData(NamedTuple):
    """One cycle: the command that was in force in it, beside its measurements."""

    cycle: int
    time: float
    values: Mapping[str, float]
    """By column. NaN is invalid, and so is every actuator if there is a doubt."""
    doubt: str = ""
    """Why the pairing of command and measurements is uncertain, if it is."""
    tag: Tag | None = None
    obeyed: bool = True
    """Whether the controller echoes what was commanded."""
    in_control: bool | None = None
    off_scale: Mapping[str, int] = MappingProxyType({})
    """The measured columns that are NaN because they were above (1) or below (-1) their valid range."""
    missed: bool = False
    """The echo shows that the command which was due in this cycle has not acted."""

    @property
    def step(self) -> int:
        """The step that was in force, or 0 for none."""
        return self.tag[1] if self.tag else 0


class Assembler:
    """Gathers the frames of each cycle, and gives out the cycles in order."""

    def __init__(self, binding: DbcBinding, *, first_cycle: int = 0) -> None:
        self._binding = binding
        self.problems: Counter[str] = Counter()
        """How often each kind of fault of the link has been seen."""
        wiring = binding.wiring
        self._commands = set(binding.commands.values())
        self._max_ages = binding.max_ages
        self._cyclic = list(binding.cyclic)
        self._speed = wiring.link.speed
        self._actuators = list(wiring.actuators)
        self._echoed = binding.echoed
        sources = {name: list(wiring.sources(name)) for name in wiring.measurements}
        self._cylinder_columns = {name: columns for name, columns in sources.items() if len(columns) > 1}
        self._blank = dict.fromkeys(wiring.units, math.nan)
        self._delay = binding.delay
        self._all_counted = all(message.counted for message in binding.cyclic.values())
        self.counter = CycleCounter(binding)
        self.senders = Senders()
        self._pairing = Pairing(binding)

        self._open_cycles: dict[int, dict[str, float]] = {}
        self._doubts: dict[int, str] = {}
        self._slow_values: dict[str, tuple[float, int]] = {}
        """The last value of each slow signal, and the cycle in which it came."""
        self._alive: dict[tuple[MessageCodec, str], int] = {}
        self._received: set[str] = set()
        self._in_control: bool | None = None
        self._last_closed = -1
        self._closed_values: Mapping[str, float] = {}
        self._doubtful_until = -1
        self._first_cycle = first_cycle
        self._cycle_offset: int | None = None
        """From the counter's cycles to the log's, once the first whole cycle has come."""

    @property
    def missing(self) -> list[str]:
        """The signals that have not been received yet."""
        return [column for column in (*self._cyclic, *self._max_ages) if column not in self._received]

    def receive(self, frame: can.Message) -> list[CycleData]:
        """Take any frame that was on the bus. Returns the cycles that it closes."""
        if frame.is_error_frame:
            self.distrust_commands("error frame")
        message = self._binding.find(frame)
        return self.take(message, frame) if message else []

    def distrust_commands(self, problem: str) -> None:
        """Count a `problem` of the bus, because of which the last commands may be late or lost."""
        self.problems[problem] += 1
        latency = self._binding.wiring.link.latency
        self._pairing.distrust(self._last_closed, self._last_closed + latency + 2)

    def lateness(self, time: float) -> float:
        """By how many cycles a `time` in seconds is after the last whole report was due."""
        return self.counter.position(time) - self._last_closed - self._delay

    def take(self, message: MessageCodec, frame: can.Message, tag: Tag | None = None) -> list[CycleData]:
        """The same for a frame that is known to be `message`. The rig gives its own with their `tag`."""
        if message.is_j1939 and not self.senders.accepts(message.message, frame.arbitration_id):
            return []
        try:
            values, words = message.decode(frame)
        except DamagedFrame as damage:
            self.problems[str(damage)] += 1
            return []
        counter, time = self.counter, frame.timestamp
        if message in self._commands:
            if message.message.name not in self._binding.set_point_messages:
                backlog = max(len(self._open_cycles) - math.ceil(self._delay), 0)
                self._pairing.add(values, self._last_closed, self.lateness(time), tag, backlog)
            return []
        if not values or (message.alive and not self._is_alive(message, next(iter(values)), words)):
            return []
        if self._cycle_offset is None:
            self._received.update(values)
        speed = values.get(self._speed, 0)
        if 0 < speed < math.inf:
            counter.period = cycle_period(speed)
        if self._max_ages:
            for column in self._max_ages.keys() & values:
                self._slow_values[column] = values.pop(column), counter.newest
        in_control = values.pop(IN_CONTROL, None)
        cycle, doubt = counter.place(message, values, words, time) if values else (None, "")
        if in_control is not None and (cycle is None or cycle >= counter.newest):
            self._in_control = in_control == 1
        return [] if cycle is None else self._gather(cycle, values, doubt, time)

    def _is_alive(self, message: MessageCodec, page: str, words: Words) -> bool:
        assert message.alive
        count, modulus = message.alive.bits(words), message.alive.modulus
        ahead = (count - self._alive.get((message, page), count - 1)) % modulus
        self._alive[message, page] = count
        if ahead == 0 or (ahead > modulus // 2 and not message.cycle):
            self.problems["late frame" if ahead else "repeated frame"] += 1
            return False
        return True

    def _gather(self, cycle: int, values: dict[str, float], doubt: str, time: float) -> list[CycleData]:
        if cycle <= self._last_closed:
            if self._cycle_offset is not None:
                self.problems["repeated frame" if cycle == self._last_closed else "late frame"] += 1
            if not self._all_counted and _contradicts(values, self._closed_values):
                # It may be the next cycle's, with a timestamp from a clock that was set back.
                self._doubtful_until = self._last_closed + DOUBTFUL_CYCLES_AFTER_GAP
            return []
        gathered = self._open_cycles.setdefault(cycle, {})
        if not self._all_counted and _contradicts(values, gathered):
            doubt = "two frames for one cycle"
        gathered.update(values)
        if doubt:
            self._doubts[cycle] = doubt
        # A cycle that lacks a frame is given out when a later one is whole, or when that frame is overdue.
        whole = len(gathered) == len(self._cyclic)
        if len(self._open_cycles) == 1 and not whole and cycle == self.counter.newest:
            return []
        closed = cycle if whole else self.counter.newest - math.ceil(self._delay) - 2
        rows = []
        for number in sorted(self._open_cycles):
            if number <= closed and (row := self._close(number, time)):
                rows.append(row)
        return rows

    def _close(self, cycle: int, time: float) -> CycleData | None:
        values, doubt = self._open_cycles.pop(cycle), self._doubts.pop(cycle, "")
        lost = cycle - self._last_closed - 1
        self._last_closed, self._closed_values = cycle, values
        if len(values) < len(self._cyclic):
            doubt = FRAME_LOST
        if self._cycle_offset is None:
            if doubt or self.missing:
                return None
            self._cycle_offset = self._first_cycle - cycle
            lost = 0
        if lost:
            self.problems["lost cycle"] += lost
        if not self._all_counted:
            if lost or doubt:
                self._doubtful_until = cycle + DOUBTFUL_CYCLES_AFTER_GAP
            if cycle < self._doubtful_until:
                doubt = doubt or "after a gap"

        missed = self._pairing.missed(cycle, values)
        tag, obeyed, unpaired = self._pairing.complete(cycle, values)
        if self._in_control is False and not self._echoed:
            unpaired = "not in control"
        if not (doubt or unpaired) and not math.isfinite(sum([values[name] for name in self._actuators])):
            unpaired = "invalid echo"
        doubt = doubt or unpaired
        if doubt:
            values |= dict.fromkeys(self._actuators, math.nan)
            if doubt != "not in control":
                self.problems[doubt] += 1
        for column, (value, since) in self._slow_values.items():
            values[column] = value if cycle - since <= self._max_ages[column] else math.nan
        values = self._blank | values
        off_scale = _blank_off_scale(values)
        for name, columns in self._cylinder_columns.items():
            values[name] = round(sum(values[column] for column in columns) / len(columns), 9)
        cycle += self._cycle_offset
        return CycleData(cycle, time, values, doubt, tag, obeyed, self._in_control, off_scale, missed)


def _blank_off_scale(values: dict[str, float]) -> dict[str, int]:
    """Make the infinite values NaN. Returns the sign that each had."""
    if math.isfinite(sum(values.values())):
        return {}
    off_scale = {column: 1 if value > 0 else -1 for column, value in values.items() if math.isinf(value)}
    values |= dict.fromkeys(off_scale, math.nan)
    return off_scale


def _contradicts(new: Mapping[str, float], old: Mapping[str, float]) -> bool:
    return any(old.get(column, value) != value and not math.isnan(value) for column, value in new.items())


def assemble(frames: Iterable[can.Message], wiring: Wiring) -> "pd.DataFrame":
    """The cycles in a CAN log: `cycle`, `time`, every actuator and measurement, and `doubt`."""
    import pandas as pd

    assembler = Assembler(DbcBinding(wiring))
    rows = (
        (row.cycle, row.time, *row.values.values(), row.doubt)
        for frame in frames
        for row in assembler.receive(frame)
    )
    return pd.DataFrame(rows, columns=["cycle", "time", *wiring.units, "doubt"])
