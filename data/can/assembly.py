"""Frames in, cycles out. There is no clock or bus here, so a raw log gives the same rows as the run did."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple

import can

from hcci.data.can.cycle_counter import CycleCounter
from hcci.data.can.dbc_binding import IN_CONTROL, DbcBinding
from hcci.data.can.message_codec import DamagedFrame, MessageCodec
from hcci.data.can.pairing import Pairing, Tag
from hcci.data.can.signal_codec import Words
from hcci.data.wiring import FRAME_LOST, Wiring

if TYPE_CHECKING:
    import pandas as pd

WARY = 10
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

    @property
    def step(self) -> int:
        """The step that was in force, or 0 for none."""
        return self.tag[1] if self.tag else 0


class Assembler:
    """Gathers the frames of each cycle, and gives out the cycles in order."""

    def __init__(self, layout: DbcBinding, *, first_cycle: int = 0) -> None:
        self._layout = layout
        self.problems: Counter[str] = Counter()
        """How often each kind of fault of the link has been seen."""
        wiring = layout.wiring
        self._commands = set(layout.commands.values())
        self._max_ages, cyclic = layout.max_ages, layout.cyclic
        self._cyclic = list(cyclic)
        self._speed, self._actuators = wiring.link.speed, list(wiring.actuators)
        self._echoed = all(actuator.echo for actuator in wiring.actuators.values())
        self._means = {n: list(wiring.sources(n)) for n in wiring.measurements if n not in wiring.sources(n)}
        self._blank = dict.fromkeys(wiring.units, math.nan)
        self._delay = layout.delay
        self._all_counted = all(bound.counted for bound in cyclic.values())
        self.numbering = CycleCounter(layout)
        self._pairing = Pairing(layout)

        self._open: dict[int, dict[str, float]] = {}
        self._doubts: dict[int, str] = {}
        self._held: dict[str, tuple[float, int]] = {}
        """The last value of each slow signal, and the cycle in which it came."""
        self._alive: dict[tuple[MessageCodec, str], int] = {}
        self._seen: set[str] = set()
        self._in_control: bool | None = None
        self._last = -1
        self._wary_until = -1
        self._first_cycle = first_cycle
        self._shift: int | None = None
        """From the numbering's cycles to the log's, once the first whole cycle has come."""

    @property
    def missing(self) -> list[str]:
        """The signals that have not been received yet."""
        return [column for column in (*self._cyclic, *self._max_ages) if column not in self._seen]

    def receive(self, frame: can.Message) -> list[CycleData]:
        """Take any frame that was on the bus. Returns the cycles that it closes."""
        if frame.is_error_frame:
            self.problems["error frame"] += 1
            self._pairing.distrust(self._last, self._last + self._layout.wiring.link.latency + 2)
        message = self._layout.find(frame)
        return self.take(message, frame) if message else []

    def take(self, message: MessageCodec, frame: can.Message, tag: Tag | None = None) -> list[CycleData]:
        """The same for a frame that is known to be `message`. The rig gives its own with their `tag`."""
        try:
            values, words = message.decode(frame)
        except DamagedFrame as damage:
            self.problems[str(damage)] += 1
            return []
        numbering, time = self.numbering, frame.timestamp
        if message in self._commands:
            self._pairing.add(values, self._last, numbering.position(time) - self._last - self._delay, tag)
            return []
        if not values or (message.alive and not self._is_alive(message, next(iter(values)), words)):
            return []
        if self._shift is None:
            self._seen.update(values)
        if (speed := values.get(self._speed, 0)) > 0:
            numbering.period = 120 / speed  # a four-stroke cycle is two turns
        if self._max_ages:
            for column in self._max_ages.keys() & values:
                self._held[column] = values.pop(column), numbering.newest
        in_control = values.pop(IN_CONTROL, None)
        cycle, doubt = numbering.place(message, values, words, time) if values else (None, "")
        if in_control is not None and (cycle is None or cycle >= numbering.newest):
            self._in_control = in_control == 1
        return [] if cycle is None else self._gather(cycle, values, doubt, time)

    def _is_alive(self, message: MessageCodec, page: str, words: Words) -> bool:
        assert message.alive
        count, wrap = message.alive.bits(words), message.alive.modulus
        ahead = (count - self._alive.get((message, page), count - 1)) % wrap
        self._alive[message, page] = count
        if ahead == 0 or (ahead > wrap // 2 and not message.cycle):
            self.problems["late frame" if ahead else "repeated frame"] += 1
            return False
        return True

    def _gather(self, cycle: int, values: dict[str, float], doubt: str, time: float) -> list[CycleData]:
        if cycle <= self._last:
            if self._shift is not None:
                self.problems["repeated frame" if cycle == self._last else "late frame"] += 1
            return []
        gathered = self._open.setdefault(cycle, {})
        if not self._all_counted and any(gathered.get(c, v) != v and v == v for c, v in values.items()):
            doubt = "two frames for one cycle"
        gathered.update(values)
        if doubt:
            self._doubts[cycle] = doubt
        # A cycle that lacks a frame is given out when a later one is whole, or when that frame is overdue.
        whole = len(gathered) == len(self._cyclic)
        if len(self._open) == 1 and not whole and cycle == self.numbering.newest:
            return []
        closed = cycle if whole else self.numbering.newest - math.ceil(self._delay) - 2
        reports = [self._close(number, time) for number in sorted(self._open) if number <= closed]
        return [report for report in reports if report]

    def _close(self, cycle: int, time: float) -> CycleData | None:
        values, doubt = self._open.pop(cycle), self._doubts.pop(cycle, "")
        lost, self._last = cycle - self._last - 1, cycle
        if len(values) < len(self._cyclic):
            doubt = FRAME_LOST
        if self._shift is None:
            if doubt or self.missing:
                return None
            self._shift, lost = self._first_cycle - cycle, 0
        if lost:
            self.problems["lost cycle"] += lost
        if not self._all_counted:
            if lost or doubt:
                self._wary_until = cycle + WARY
            if cycle < self._wary_until:
                doubt = doubt or "after a gap"

        tag, obeyed, unpaired = self._pairing.complete(cycle, values)
        if self._in_control is False and not self._echoed:
            unpaired = "not in control"
        if not (doubt or unpaired) and math.isnan(sum([values[name] for name in self._actuators])):
            unpaired = "invalid echo"
        if doubt := doubt or unpaired:
            values |= dict.fromkeys(self._actuators, math.nan)
            if doubt != "not in control":
                self.problems[doubt] += 1
        for column, (value, since) in self._held.items():
            values[column] = value if cycle - since <= self._max_ages[column] else math.nan
        values = self._blank | values
        for name, columns in self._means.items():
            values[name] = round(sum(values[column] for column in columns) / len(columns), 9)
        return CycleData(cycle + self._shift, time, values, doubt, tag, obeyed, self._in_control)


def assemble(frames: Iterable[can.Message], wiring: Wiring) -> "pd.DataFrame":
    """The cycles in a CAN log: `cycle`, `time`, every actuator and measurement, and `doubt`."""
    import pandas as pd

    assembler = Assembler(DbcBinding(wiring))
    rows = (
        (report.cycle, report.time, *report.values.values(), report.doubt)
        for frame in frames
        for report in assembler.receive(frame)
    )
    return pd.DataFrame(rows, columns=["cycle", "time", *wiring.units, "doubt"])
