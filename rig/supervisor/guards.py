"""Checking a cycle against the guards."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hcci.data.can.assembly import CycleData
from hcci.data.limits import Interval
from hcci.data.wiring import FRAME_LOST, Wiring
from hcci.rig.config.safety import Guard

ACTIONS = ("skip", "recover", "safe_point", "hand_back", "fuel_cut")
"""What a trip may ask for, from the mildest to the hardest. The last three abort the run."""


class GuardState(NamedTuple):
    """What the guards remember from one cycle to the next."""

    windows: tuple[int, ...]
    """For each guard, a bit for each cycle of its window: set if that cycle was out of bounds."""
    lagging: Mapping[tuple[str, str], float]
    """By guard and column, for a position that lags: where it was when it last made progress."""


@dataclass(frozen=True)
class Trip:
    guard: str
    action: str
    """One of `ACTIONS`."""
    reason: str


class Guards:
    def __init__(self, guards: Mapping[str, Guard], wiring: Wiring) -> None:
        self._columns = {name: tuple(wiring.sources(name)) for name in wiring.measurements}
        self._actuators = {name: m.position_of for name, m in wiring.measurements.items() if m.position_of}
        self._guards = [
            (name, guard, guard.interval.low, guard.interval.high) for name, guard in guards.items()
        ]
        self.initial = GuardState((0,) * len(guards), {})

    def check(self, state: GuardState, data: CycleData, new_step: bool) -> tuple[GuardState, list[Trip]]:
        """The next state, and the guards that trip on this cycle, the most severe first."""
        values = data.values
        windows, trips = [], []
        lagging = dict(state.lagging) if data.doubt else {}
        for (name, guard, low, high), window in zip(self._guards, state.windows, strict=True):
            violation = ""
            for column in self._columns[guard.signal]:
                value = values[column]
                if not low <= value <= high:
                    violation = violation or _describe_violation(guard, column, data)
                elif guard.lag_above:
                    actuator = self._actuators[guard.signal]
                    target = values[actuator]
                    lag = abs(value - target)
                    if lag > guard.lag_above:
                        # A slow phaser that follows one large step after another is not a stuck one.
                        earlier = state.lagging.get((name, column), value)
                        progress = abs(earlier - target) - lag
                        if progress <= guard.lag_above:
                            lagging[name, column] = earlier
                            violation = f"{column} is {value:g} and does not follow {actuator} to {target:g}"
            if window and new_step and guard.action == "skip":
                window = 0  # a step is skipped only for its own cycles
            # An uncertain cycle does not interrupt a row of bad ones.
            if violation or (window and not data.doubt):
                window = (window << 1 | bool(violation)) & ((1 << guard.window) - 1)
                if violation and window.bit_count() >= guard.count:
                    trips.append(_trip(name, guard, violation))
            windows.append(window)
        if trips:
            trips.sort(key=lambda trip: -ACTIONS.index(trip.action))
        return GuardState(tuple(windows), lagging), trips

    def first_outside(self, bounds: Mapping[str, tuple[float | None, float | None]], data: CycleData) -> str:
        """The first measurement that is outside a step's own bounds on any cylinder, or an empty string."""
        for name, (low, high) in bounds.items():
            interval = Interval.of(low, high)
            for column in self._columns.get(name, ()):
                if data.values[column] < interval.low or data.values[column] > interval.high:
                    return name
        return ""


def _describe_violation(guard: Guard, column: str, data: CycleData) -> str:
    """For a value outside the guard's interval. Empty if it is NaN and that does not count."""
    value = data.values[column]
    if math.isnan(value):
        return f"{column} is invalid" if guard.invalid and data.doubt != FRAME_LOST else ""
    if guard.above is not None and value > guard.above:
        return f"{column} is {value:g}, above {guard.above:g}"
    return f"{column} is {value:g}, below {guard.below:g}"


def _trip(name: str, guard: Guard, violation: str) -> Trip:
    window = f" ({guard.count} of {guard.window} cycles)" if guard.window > 1 else ""
    action = guard.abort if guard.action == "abort" else guard.action
    return Trip(name, action, f"{name}: {violation}{window}")
