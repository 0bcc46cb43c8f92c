"""The conditions, such as speed and temperatures, at which an envelope holds."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError, suggest
from hcci.data.limits import Interval
from hcci.identify.data_hull import SlabHull

TEMPERATURE_TOLERANCE = 5.0  # K
RELATIVE_TOLERANCE = 0.02  # 50 rpm at 2500
HULL_SLABS = 100


def usual_tolerance(name: str, unit: str, value: float) -> float:
    """For a condition that no config gives one."""
    if unit in ("°C", "degC", "K") or name.endswith("_temp"):
        return TEMPERATURE_TOLERANCE
    return RELATIVE_TOLERANCE * abs(value) or RELATIVE_TOLERANCE


@dataclass(frozen=True)
class Condition:
    """A measurement that the test cell holds."""

    name: str
    unit: str
    value: float
    """The points' mean; or, if it varies, the first point's value or the chosen one."""
    tolerance: float
    """How far from the measured values the envelope still holds."""
    varies: bool
    """Whether the points differ in it, so that it is an input of the models."""


@dataclass(frozen=True, eq=False)
class OperatingRange:
    """The conditions that an envelope reaches: those between its points', or within tolerance of them."""

    conditions: tuple[Condition, ...]
    measured: Floats
    """[stable points, conditions that vary]."""
    chosen: bool = False
    """Whether `at` has given a value to each condition that varies."""

    @property
    def values(self) -> dict[str, float]:
        return {condition.name: condition.value for condition in self.conditions}

    @property
    def varied(self) -> list[Condition]:
        return [condition for condition in self.conditions if condition.varies]

    @property
    def tolerances(self) -> Floats:
        """Of the conditions that vary."""
        return np.array([one.tolerance for one in self.varied])

    @property
    def measured_here(self) -> Mask:
        """Which stable points were measured within tolerance of `values`."""
        deviations = np.abs(self.measured - [one.value for one in self.varied])
        return np.asarray((deviations <= self.tolerances).all(axis=1))

    @property
    def intervals(self) -> dict[str, Interval]:
        """How far it reaches in each condition alone."""
        return {
            one.name: Interval(measured.low - one.tolerance, measured.high + one.tolerance)
            for one, measured in zip(self.conditions, self._measured_intervals, strict=True)
        }

    @property
    def _measured_intervals(self) -> list[Interval]:
        columns = dict(zip(self.varied, self.measured.T, strict=True))
        values = (columns.get(one, np.array([one.value])) for one in self.conditions)
        return [Interval(float(column.min()), float(column.max())) for column in values]

    def at(self, given: Mapping[str, float]) -> Self:
        """With these values chosen. Raises `InputError` unless it reaches them."""
        self.require_names(given)
        if not self.reaches(given):
            asked = ", ".join(f"{name} {value:g}" for name, value in given.items())
            raise InputError(
                f"the envelope does not reach {asked}. It holds at {self}. Survey the engine there."
            )
        conditions = tuple(
            replace(one, value=float(given.get(one.name, one.value))) if one.varies else one
            for one in self.conditions
        )
        return replace(self, conditions=conditions, chosen=True)

    def require_names(self, given: Collection[str]) -> None:
        """Raise `InputError` for an unknown name, or if a condition that varies has no value."""
        for name in given:
            if name not in self.values:
                raise InputError(f"the envelope has no condition {name!r}. {suggest(name, self.values)}")
        missing = [one.name for one in self.varied if one.name not in given]
        if missing and not self.chosen:
            raise InputError(
                f"the envelope differs with {' and '.join(missing)}, so give the value that you mean. "
                f"It holds at {self}."
            )

    def reaches(self, given: Mapping[str, ArrayLike]) -> Mask:
        """For values, or arrays of them, by name. The other conditions have their own `value`."""
        values = {**self.values, **given}
        reached = np.array(True)
        for name, interval in self.intervals.items():
            reached = reached & interval.contains(np.asarray(values[name], dtype=float))
        if len(self.varied) > 1:
            varied = np.stack(np.broadcast_arrays(*(values[one.name] for one in self.varied)), axis=-1)
            margins = self.margin(varied.reshape(-1, len(self.varied)))
            reached = reached & (margins >= 0).reshape(varied.shape[:-1])
        return reached

    def margin(self, varied: Floats) -> Floats:
        """How far rows of the conditions that vary are inside, counted in their tolerances."""
        return self.hull.slab_margin(varied / self.tolerances)

    @cached_property
    def hull(self) -> SlabHull:
        """Of the conditions that vary, counted in their tolerances."""
        return SlabHull(self.measured / self.tolerances, 1.0, HULL_SLABS)

    def __str__(self) -> str:
        """Such as `speed 2200 to 2800 ± 50, intake_temp 50 ± 5`."""
        parts = []
        for one, measured in zip(self.conditions, self._measured_intervals, strict=True):
            values = f"{measured.low:.4g} to {measured.high:.4g}" if one.varies else f"{one.value:.4g}"
            parts.append(f"{one.name} {values} ± {one.tolerance:.3g}")
        return ", ".join(parts)
