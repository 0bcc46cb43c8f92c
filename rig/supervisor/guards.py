"""Checking a cycle against the guards."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from hcci.data.can.assembly import CycleData
from hcci.data.limits import Interval
from hcci.data.wiring import FRAME_LOST
from hcci.rig.config.combustion import watches_combustion
from hcci.rig.config.config import Config
from hcci.rig.config.safety import Guard

ACTIONS = ("skip", "recover", "safe_point", "hand_back", "fuel_cut")
"""What a trip may ask for, from the mildest to the hardest. The last three abort the run."""


class GuardState(NamedTuple):
    """What the guards remember from one cycle to the next."""

    windows: tuple[int, ...]
    """For each guard, a bit for each cycle of its window: set if that cycle was out of bounds."""
    lagging: Mapping[tuple[str, str], float]
    """By guard and column, for a position that lags: where it was when it last made progress."""
    blind: Mapping[tuple[str, str], int]
    """By guard and column, for a signal that has no value now: for how many cycles in a row."""


@dataclass(frozen=True)
class Trip:
    guard: str
    action: str
    """One of `ACTIONS`."""
    reason: str
    seen: bool
    """A value was out of bounds, and not merely invalid."""


def reading(data: CycleData, column: str, interval: Interval) -> float:
    """A column's value. It is infinite if it is off scale on a side where `interval` has a limit."""
    side = data.off_scale.get(column, 0)
    if side and math.isfinite(interval.high if side > 0 else interval.low):
        return side * math.inf
    return data.values[column]


class Guards:
    def __init__(self, config: Config) -> None:
        self._columns = {name: tuple(config.sources(name)) for name in config.measurements}
        self._actuators = {name: m.position_of for name, m in config.measurements.items() if m.position_of}
        self._trims = {name: config.position_trims(name) for name in self._actuators}
        self._guards = [
            (name, guard, guard.interval.low, guard.interval.high) for name, guard in config.guards.items()
        ]
        self.on_combustion = {name for name, g in config.guards.items() if watches_combustion(g, config)}
        """The names of the guards that watch the combustion."""
        self.initial = GuardState((0,) * len(config.guards), {}, {})

    def check(self, state: GuardState, data: CycleData) -> tuple[GuardState, list[Trip]]:
        """The next state, and the guards that trip on this cycle, the most severe first."""
        values = data.values
        windows, trips, blind = [], [], {}
        lagging = dict(state.lagging) if data.doubt else {}
        for (name, guard, low, high), window in zip(self._guards, state.windows, strict=True):
            violation = invalid = ""
            for column in self._columns[guard.signal]:
                value = values[column]
                if not low <= value <= high:
                    value = reading(data, column, guard.interval)
                    if math.isnan(value):
                        blind[name, column] = state.blind.get((name, column), 0) + 1
                        invalid = invalid or f"{column} is invalid"
                    else:
                        violation = violation or _describe_violation(guard, column, value)
                elif guard.lag_above:
                    actuator = self._actuators[guard.signal]
                    target = values[actuator] + self._trims[guard.signal][column]
                    lag = abs(value - target)
                    if lag > guard.lag_above:
                        # A slow phaser that follows one large step after another is not a stuck one.
                        earlier = state.lagging.get((name, column), value)
                        progress = abs(earlier - target) - lag
                        if progress <= guard.lag_above:
                            lagging[name, column] = earlier
                            violation = f"{column} is {value:g} and does not follow {actuator} to {target:g}"
            seen = bool(violation)
            if not seen and guard.invalid and data.doubt != FRAME_LOST:
                violation = invalid
            # An uncertain cycle does not interrupt a row of bad ones.
            if violation or (window and not (data.doubt or invalid)):
                window = (window << 1 | bool(violation)) & ((1 << guard.window) - 1)
                if violation and window.bit_count() >= guard.count:
                    trips.append(_trip(name, guard, violation, seen=seen))
            windows.append(window)
        if trips:
            trips.sort(key=lambda trip: (-ACTIONS.index(trip.action), not trip.seen))
        return GuardState(tuple(windows), lagging, blind), trips

    def first_outside(self, bounds: Mapping[str, tuple[float | None, float | None]], data: CycleData) -> str:
        """The first measurement that is outside a step's own bounds on any cylinder, or an empty string."""
        for name, (low, high) in bounds.items():
            interval = Interval.of(low, high)
            for column in self._columns.get(name, ()):
                value = reading(data, column, interval)
                if value < interval.low or value > interval.high:
                    return name
        return ""


def _describe_violation(guard: Guard, column: str, value: float) -> str:
    shown = f"{value:g}" if math.isfinite(value) else "off scale"
    if guard.above is not None and value > guard.above:
        return f"{column} is {shown}, above {guard.above:g}"
    return f"{column} is {shown}, below {guard.below:g}"


def _trip(name: str, guard: Guard, violation: str, *, seen: bool) -> Trip:
    window = f" ({guard.count} of {guard.window} cycles)" if guard.window > 1 else ""
    action = guard.abort if guard.action == "abort" else guard.action
    return Trip(name, action, f"{name}: {violation}{window}", seen)
