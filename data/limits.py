"""The interval in which a signal must stay: the one type for every limit, bound and range."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, overload

if TYPE_CHECKING:
    from hcci.base.arrays import Floats, Mask


@dataclass(frozen=True)
class Interval:
    """From `low` to `high`, both included, in the signal's unit. A side without a limit is infinite."""

    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of(cls, low: float | None, high: float | None) -> "Interval":
        """From two limits as a config gives them, where None is no limit."""
        return cls(-math.inf if low is None else low, math.inf if high is None else high)

    @property
    def ends(self) -> tuple[float | None, float | None]:
        """The reverse of `of`."""
        return None if self.low == -math.inf else self.low, None if self.high == math.inf else self.high

    @property
    def width(self) -> float:
        return self.high - self.low

    def __and__(self, other: "Interval") -> "Interval":
        """The tighter limit on each side. Its width is negative if the two do not overlap."""
        return Interval(max(self.low, other.low), min(self.high, other.high))

    @overload
    def contains(self, value: float) -> bool: ...
    @overload
    def contains(self, value: "Floats") -> "Mask": ...
    def contains(self, value: "float | Floats") -> "bool | Mask":
        """NaN is in no interval."""
        return (self.low <= value) & (value <= self.high)

    def clip(self, value: float) -> float:
        return min(max(value, self.low), self.high)
