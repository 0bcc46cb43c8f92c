"""Splits of the points that keep the repeats of a point together, and the score on held-out points."""

from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.identify.steady.families import Family, FitJob


@dataclass(frozen=True)
class OutputPoints:
    """The measured points of one output."""

    name: str
    x: Floats
    y: Floats
    groups: Ints
    """A number for each row, which the repeats of a point share."""

    def __getitem__(self, chosen: Mask) -> "OutputPoints":
        return OutputPoints(self.name, self.x[chosen], self.y[chosen], self.groups[chosen])

    def job(self, family: Family) -> FitJob:
        """The fit of `family` to these points."""
        return FitJob(family, self.x, self.y)


def group_folds(groups: Ints, folds: int, seed: int) -> Ints:
    """A fold for each row, at random but the same for a whole group."""
    distinct, members = np.unique(groups, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(distinct))[members] % folds


def score(measured: Floats, predicted: Floats) -> dict[str, float]:
    """The RMSE, and Wu's NMSE: that over the deviation of the measured values. NaN if there are too few."""
    both = np.isfinite(measured) & ~np.isnan(predicted)
    measured, predicted = measured[both], predicted[both]
    rmse = float(np.sqrt(np.mean((predicted - measured) ** 2))) if len(measured) else np.nan
    spread = float(measured.std()) if len(measured) else 0.0
    return {"rmse": rmse, "nmse": rmse / spread if spread else np.nan, "points": len(measured)}
