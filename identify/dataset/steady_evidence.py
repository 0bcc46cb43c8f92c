"""Where a dynamic model's data lies, and how well it is met there: what `optimize` needs of its fit."""

from typing import Self

import numpy as np
from pydantic import NonNegativeFloat

from hcci.base.arrays import Floats
from hcci.base.schema import Array, Schema
from hcci.identify.data_hull import ranges
from hcci.identify.dataset.dataset import Dataset

MAX_POINTS = 200
MAX_CANDIDATES = 5000
AVERAGED_ROWS = 10
"""Errors are averaged over this many rows, which takes out most of the scatter from cycle to cycle."""


class SteadyEvidence(Schema):
    """The key `steady_evidence` of a dynamic model's model.json."""

    points: Array
    """Training inputs [points, nu], spread over all that the data has."""
    deviations: tuple[NonNegativeFloat, ...]
    """Each output's free-run RMSE, without the scatter."""
    nmse: tuple[NonNegativeFloat, ...]
    """That over the output's own standard deviation."""

    @classmethod
    def of(cls, training: Dataset, errors: Floats) -> Self | None:
        """From the free run's `errors` [T, ny] on the training rows; None if that run diverged."""
        averaged_errors = _block_means(errors)
        deviations = np.sqrt(np.nanmean(averaged_errors**2, axis=0))
        spreads = np.nanstd(training.kept_outputs(), axis=0)
        if not np.isfinite(deviations).all():
            return None
        points = _farthest_points(training.inputs[training.usable])
        return cls(points=points, deviations=deviations.tolist(), nmse=(deviations / spreads).tolist())

    def check(self, inputs: int, outputs: int) -> None:
        self.require_shapes(points=(-1, inputs))
        if not len(self.deviations) == len(self.nmse) == outputs:
            raise ValueError("expected a deviation and an NMSE for each output")


def _block_means(errors: Floats) -> Floats:
    starts = np.arange(0, len(errors), AVERAGED_ROWS)
    scored = ~np.isnan(errors)
    counts = np.add.reduceat(scored.astype(int), starts)
    sums = np.add.reduceat(np.where(scored, errors, 0), starts)
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)


def _farthest_points(inputs: Floats) -> Floats:
    """Each next point is the one that is farthest from all before it."""
    candidates = inputs[:: 1 + len(inputs) // MAX_CANDIDATES]
    unit = candidates / ranges(candidates)
    distances = np.full(len(unit), np.inf)
    chosen: list[int] = []
    while len(chosen) < MAX_POINTS and distances.max() > 0:
        chosen.append(int(distances.argmax()))
        distances = np.minimum(distances, np.square(unit - unit[chosen[-1]]).sum(axis=1))
    return candidates[chosen]
