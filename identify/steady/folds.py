"""Splits of the points that keep the repeats of a point together, and the score on held-out points."""

import numpy as np
from scipy.spatial import KDTree

from hcci.base.arrays import Floats, Ints

REPEAT_DISTANCE = 0.01  # of each input's range: a test bed never returns to exactly the same values


def repeats(x: Floats) -> Ints:
    """A number for each row, counting from 0, which the repeats of a point share."""
    scaled = x / np.where(np.ptp(x, axis=0) > 0, np.ptp(x, axis=0), 1.0)
    tree, groups, count = KDTree(scaled), np.full(len(x), -1), 0
    for row in range(len(x)):
        if groups[row] < 0:
            near = np.array(tree.query_ball_point(scaled[row], REPEAT_DISTANCE, p=np.inf))
            groups[near[groups[near] < 0]] = count
            count += 1
    return groups


def group_folds(groups: Ints, folds: int, seed: int) -> Ints:
    """A fold for each row, at random but the same for a whole group."""
    names, members = np.unique(groups, return_inverse=True)
    return np.random.default_rng(seed).permutation(len(names))[members] % folds


def score(measured: Floats, predicted: Floats) -> dict[str, float]:
    """The RMSE, and Wu's NMSE: that over the deviation of the measured values. NaN if there are too few."""
    both = np.isfinite(measured) & ~np.isnan(predicted)
    measured, predicted = measured[both], predicted[both]
    rmse = float(np.sqrt(np.mean((predicted - measured) ** 2))) if len(measured) else np.nan
    spread = float(measured.std()) if len(measured) else 0.0
    return {"rmse": rmse, "nmse": rmse / spread if spread else np.nan, "points": len(measured)}
