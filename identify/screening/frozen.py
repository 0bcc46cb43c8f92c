"""Sensors that are frozen at one reading, told from set values that are held and sensors that are coarse."""

from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.identify.screening.holds import holds

NEIGHBORS = 25
"""The readings on each side of a hold that show how the signal moves there."""
MIN_POINTS = 6
MIN_CYCLES = 12
CHANCE = 1e-9
"""A hold is frozen if noise would repeat a reading that often with less than this probability."""
MIN_REVERSALS = 0.2
"""The share of a noisy signal's steps that undo the direction of the last. White noise has two thirds."""
MIN_NOISE = 0.003
"""A signal whose usual step is a smaller share of its range is quiet."""
RARE_REPEATS = 0.1
MIN_QUIET_READINGS = 40
"""The shortest hold that counts in a quiet or a coarse sensor."""
MAX_JITTER = 0.05
"""A measured input's usual step, as a share of its range. An excitation's steps are larger."""
SATURATION = 0.002
"""A sensor within this share of its range from either end may be saturated."""


@dataclass(frozen=True)
class _Hold:
    """A long run of one reading, and how the signal moves around it."""

    rows: Ints
    usual_length: float
    """The rows that a reading lasts nearby: more than 1 where the log is faster than the sensor."""
    repeats: float
    """The share of the readings nearby that last longer than that."""
    steps: Floats
    """The changes between the readings nearby, as shares of the signal's range."""

    @property
    def reversals(self) -> float:
        return float((self.steps[1:] * self.steps[:-1] < 0).mean())

    @property
    def usual_step(self) -> float:
        return float(np.median(abs(self.steps)))

    @property
    def is_improbable(self) -> bool:
        """Whether the noise nearby could not have left the reading as it is for so long."""
        readings = len(self.rows) / self.usual_length
        resolution = abs(self.steps).min()
        if self.usual_step < MIN_NOISE and (self.repeats > RARE_REPEATS or readings < MIN_QUIET_READINGS):
            return False  # A quiet sensor, such as a filtered thermocouple, does come to rest.
        repeat_chance = max(resolution / self.usual_step, self.repeats)
        if resolution < 0.4 * self.usual_step:
            return bool(self.reversals >= MIN_REVERSALS and repeat_chance ** (readings - 1) < CHANCE)
        # A coarse sensor at rest flickers between two readings. Noise often skips one.
        skips = (abs(self.steps) > 1.5 * resolution).mean()
        return bool(self.reversals >= 0.5 and skips >= 0.15 and readings >= MIN_QUIET_READINGS)


def frozen_output(values: Floats, inputs: Floats, *, in_order: bool) -> Mask:
    """The rows on which a noisy measurement [T] repeats a reading for longer than its noise allows."""
    frozen = np.zeros(len(values), bool)
    for hold in _improbable_holds(values, MIN_CYCLES if in_order else MIN_POINTS):
        first, last = hold.rows[0], hold.rows[-1]
        # A simulation has no noise: its output moves while the inputs do, and then stands still.
        inputs_rest = not np.diff(inputs[first : last + 1], axis=0).any()
        around = np.vstack([inputs[max(first - NEIGHBORS, 0) : first], inputs[last : last + NEIGHBORS]])
        inputs_moved = np.diff(around, axis=0).any(axis=1).mean() * hold.usual_length > 0.3
        if not (inputs_rest and (inputs_moved or not in_order)):
            frozen[hold.rows[1:]] = True
    return frozen


def frozen_input(values: Floats) -> Mask:
    """The rows on which a measured input [T], which jitters elsewhere, stands still."""
    frozen = np.zeros(len(values), bool)
    _, lengths = holds(values)
    # A set value that a controller corrects is often left as it is for some rows. A measured one is not.
    is_measured = (lengths > 3 * np.median(lengths)).mean() < 0.01 if len(values) else False
    for hold in _improbable_holds(values, MIN_CYCLES) if is_measured else ():
        if hold.reversals > 0.55 and hold.usual_step < MAX_JITTER and hold.repeats <= 2 * RARE_REPEATS:
            frozen[hold.rows[1:]] = True
    return frozen


def _improbable_holds(values: Floats, min_rows: int) -> list[_Hold]:
    rows = np.flatnonzero(np.isfinite(values))
    starts, lengths = holds(values[rows])
    if len(starts) < NEIGHBORS // 2:
        return []
    is_long = lengths >= max(min_rows, MIN_POINTS * np.median(lengths))
    if is_long.sum() >= 10 and lengths[is_long].sum() > len(rows) / 2:
        return []  # Standing still is what this signal usually does.
    readings = values[rows[starts]]
    span = np.ptp(readings)
    found = []
    for index in np.flatnonzero(is_long & ~saturated(readings)):
        nearby = slice(max(index - NEIGHBORS, 0), index + NEIGHBORS + 1)
        held = rows[starts[index] :][: lengths[index]]
        usual_length = float(np.median(lengths[nearby]))
        repeats = float((lengths[nearby] > 1.5 * usual_length).mean())
        hold = _Hold(held, usual_length, repeats, np.diff(readings[nearby]) / span)
        if hold.is_improbable:
            found.append(hold)
    return found


def saturated(readings: Floats) -> Mask:
    """The readings at either end of their range."""
    low, high = readings.min(), readings.max()
    return np.asarray(np.minimum(readings - low, high - readings) <= SATURATION * (high - low))
