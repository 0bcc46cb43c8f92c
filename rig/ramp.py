"""Ramps: all actuators move along one straight line, and arrive together."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from hcci.base.arrays import Floats
from hcci.data.wiring import Actuator


def ramp_rates(actuators: Iterable[Actuator]) -> list[float]:
    """Each one's largest change in a cycle of a ramp."""
    return [min(actuator.ramp, actuator.rate or math.inf) for actuator in actuators]


def ramp_cycles(start: Iterable[float], end: Iterable[float], rates: Iterable[float]) -> float:
    """The cycles that the slowest actuator needs, not rounded. `rates` are the largest changes per cycle."""
    return max(abs(last - first) / rate for first, last, rate in zip(start, end, rates, strict=True))


def ramp_once(start: Sequence[float], end: Sequence[float], rates: Sequence[float]) -> tuple[float, ...]:
    """The levels after one cycle of the fastest ramp that `rates` allow."""
    cycles = ramp_cycles(start, end, rates)
    if cycles <= 1:
        return tuple(end)
    return tuple(first + (last - first) / cycles for first, last in zip(start, end, strict=True))


def ramp_path(start: ArrayLike, end: ArrayLike, cycles: int) -> Floats:
    """The levels in each cycle of a ramp, shape (cycles, actuators). The last row is `end`."""
    return np.linspace(np.asarray(start, float), np.asarray(end, float), cycles + 1)[1:]


def ramp_through(corners: Iterable[Sequence[float]], rates: Sequence[float]) -> Floats:
    """The fastest ramps that `rates` allow from each corner to the next, shape (cycles, actuators)."""
    return np.vstack([ramp_path(a, b, math.ceil(ramp_cycles(a, b, rates))) for a, b in pairwise(corners)])
