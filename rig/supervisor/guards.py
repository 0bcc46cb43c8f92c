"""Judging a cycle against the guards."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hcci.data.can.assembly import CycleData
from hcci.data.wiring import FRAME_LOST
from hcci.rig.config.config import Config
from hcci.rig.config.safety import Guard


class Histories(NamedTuple):
    bits: tuple[int, ...]
    """For each guard, a bit for each cycle of its window: set if that cycle was out of bounds."""
    stalled: Mapping[tuple[str, str], float]
    """By guard and column, for a position that lags: where it was when it last made headway."""


_SEVERITY = ("skip", "recover", "safe_point", "hand_back", "fuel_cut")


@dataclass(frozen=True)
class Trip:
    guard: str
    action: str
    """`skip`, `recover`, or the way to abort."""
    reason: str


class Guards:
    def __init__(self, config: Config) -> None:
        self._columns = {name: tuple(config.sources(name)) for name in config.measurements}
        self._guards = [
            (name, guard, self._columns[guard.signal], *_bounds(guard.below, guard.above))
            for name, guard in config.guards.items()
        ]
        self._actuators = {name: str(m.position_of) for name, m in config.measurements.items()}
        self.clear = Histories((0,) * len(self._guards), {})

    def judge(self, histories: Histories, report: CycleData, new_step: bool) -> tuple[Histories, list[Trip]]:
        """The guards that trip on this cycle, the most severe first."""
        values, updated, trips = report.values, [], []
        stalled = dict(histories.stalled) if report.doubt else {}
        for (name, guard, columns, low, high), history in zip(self._guards, histories.bits, strict=True):
            complaint = ""
            for column in columns:
                if not low <= (value := values[column]) <= high:
                    complaint = complaint or _complaint(guard, column, report)
                elif guard.lag_above:
                    actuator = self._actuators[guard.signal]
                    if (lag := abs(value - (wanted := values[actuator]))) > guard.lag_above:
                        # A slow phaser that chases one large step after another is not a stuck one.
                        since = histories.stalled.get((name, column), value)
                        if abs(since - wanted) - lag <= guard.lag_above:
                            stalled[name, column] = since
                            complaint = f"{column} is {value:g} and does not follow {actuator} to {wanted:g}"
            if history and new_step and guard.action == "skip":
                history = 0  # a step answers only for its own cycles
            # A cycle that was not fully heard does not interrupt a row of bad ones.
            if complaint or (history and not report.doubt):
                history = (history << 1 | bool(complaint)) & ((1 << guard.window) - 1)
                if complaint and history.bit_count() >= guard.count:
                    often = f" ({guard.count} of {guard.window} cycles)" if guard.window > 1 else ""
                    action = guard.abort if guard.action == "abort" else guard.action
                    trips.append(Trip(name, action, f"{name}: {complaint}{often}"))
            updated.append(history)
        if trips:
            trips.sort(key=lambda trip: -_SEVERITY.index(trip.action))
        return Histories(tuple(updated), stalled), trips

    def outside(self, bounds: Mapping[str, tuple[float | None, float | None]], report: CycleData) -> str:
        """The first measurement that is outside a step's own bounds on any cylinder, if one is."""
        for name, pair in bounds.items():
            low, high = _bounds(*pair)
            for column in self._columns.get(name, ()):
                if report.values[column] < low or report.values[column] > high:
                    return name
        return ""


def _complaint(guard: Guard, column: str, report: CycleData) -> str:
    """About a value that is not within the guard's bounds."""
    if math.isnan(value := report.values[column]):
        return f"{column} is invalid" if guard.invalid and report.doubt != FRAME_LOST else ""
    if guard.above is not None and value > guard.above:
        return f"{column} is {value:g}, above {guard.above:g}"
    return f"{column} is {value:g}, below {guard.below:g}"


def _bounds(low: float | None, high: float | None) -> tuple[float, float]:
    return -math.inf if low is None else low, math.inf if high is None else high
