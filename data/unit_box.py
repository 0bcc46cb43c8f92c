"""Scaling between signals' own units and the unit box, in which each signal's range is 0 to 1."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hcci.base.arrays import Floats
from hcci.data.limits import Interval


@dataclass(frozen=True, eq=False)
class UnitBox:
    """`low` and `high` have a value for each signal. Points have the signals on their last axis."""

    low: Floats
    high: Floats

    @classmethod
    def of(cls, ranges: Iterable[Interval]) -> Self:
        low, high = np.array([(interval.low, interval.high) for interval in ranges], dtype=float).T
        return cls(low, high)

    @cached_property
    def width(self) -> Floats:
        return self.high - self.low

    def to_unit(self, x: ArrayLike) -> Floats:
        """A signal whose range is a single value is 0 there."""
        return np.asarray((np.asarray(x) - self.low) / self._divisor)

    @cached_property
    def _divisor(self) -> Floats:
        return np.where(self.width > 0, self.width, 1.0)

    def from_unit(self, u: Floats) -> Floats:
        return self.low + u * self.width

    def clip(self, x: Floats) -> Floats:
        """The nearest point of the box, in the signals' own units."""
        return np.clip(x, self.low, self.high)
