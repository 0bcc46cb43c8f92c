"""Arithmetic on engine cycles: how long one takes, and how many have passed since a bad one."""

import math
from collections.abc import Iterable

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.data.signals import Signal


def cycle_period(speed: float) -> float:
    """Seconds for one cycle of a four-stroke engine, which is two turns, at `speed` in rpm."""
    return 120 / speed


def mean_cycle_period(signals: Iterable[Signal]) -> float | None:
    """Seconds for a cycle at the mean of the signal `speed`. Without a unit, it is not taken for rpm."""
    for signal in signals:
        if signal.name == "speed" and signal.unit.lower() in ("rpm", "1/min", "u/min") and signal.mean > 0:
            return float(f"{cycle_period(signal.mean):.3g}")
    return None


def cycles_since(bad: Mask, number: Ints | Floats | None = None, last_bad: float = -math.inf) -> Floats:
    """For each row, the cycles since the latest bad row: 0 on a bad row, and infinite before the first.

    `number` is each row's cycle number, by default its position. `last_bad` is the number of the latest bad
    cycle before these rows. So `cycles_since(bad) <= n` marks each bad row and the `n` that follow it.
    """
    if number is None:
        number = np.arange(len(bad))
    return np.asarray(number - np.maximum.accumulate(np.where(bad, number, last_bad)))


def stretches(present: Mask, breaks: Mask | None = None) -> list[slice]:
    """The runs of consecutive `present` rows. A new one also starts at each row that `breaks` marks."""
    joined = present[1:] & present[:-1]
    if breaks is not None:
        joined &= ~breaks[1:]
    starts = np.flatnonzero(present & ~np.r_[False, joined])
    ends = np.flatnonzero(present & ~np.r_[joined, False]) + 1
    return [slice(start, end) for start, end in zip(starts.tolist(), ends.tolist(), strict=True)]
