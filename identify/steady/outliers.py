"""Points that the others cannot explain."""

import math
from dataclasses import replace

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.gp.hyperparameters import MAX_SEARCH_POINTS
from hcci.identify.gp.regression import Posterior, fit_gp

OUTLIER_SIGMAS = 4.5  # normal scatter passes this once in 150,000 points
MIN_ERROR = 0.02  # of the output's range: where there is hardly any scatter, less is the model's own error
MAX_OUTLIER_SHARE = 0.1
MAX_ROUNDS = 4
SIGMA_PER_MAD = 1.4826  # of a normal distribution


def find_outliers(x: Floats, y: Floats) -> Floats:
    """For each suspected outlier the value that the other points predict, and NaN for the rest.

    A NaN in `y` is a point at which this output was not measured.
    """
    expected = np.full(len(y), np.nan)
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(y)))
    for rows in np.array_split(shuffled, math.ceil(len(shuffled) / MAX_SEARCH_POINTS)):
        flagged = rows[:0]
        # A gross outlier spoils the hyperparameters, which hides smaller ones and flags its neighbors.
        # So all points are judged again, by a process that was tuned without the flagged ones.
        for _ in range(MAX_ROUNDS):
            earlier = flagged
            kept = np.setdiff1d(rows, flagged)
            process = fit_gp(x[kept], y[kept])
            flagged = np.sort(rows[_eliminate_outliers(replace(process, points=x[rows], values=y[rows]))])
            if np.array_equal(flagged, earlier):
                break
        kept = np.setdiff1d(rows, flagged)
        expected[flagged] = replace(process, points=x[kept], values=y[kept]).mean(x[flagged])
    return expected


def _eliminate_outliers(process: Posterior) -> list[int]:
    """Take out the worst point again and again, so that it does not make its neighbors look wrong."""
    precisions = process.precisions()
    centered = process.values - np.median(process.values)
    left = np.arange(len(centered))
    outliers: list[int] = []
    while len(outliers) < int(MAX_OUTLIER_SHARE * len(centered)):
        # Leave-one-out errors: Rasmussen and Williams (2006), equation 5.12.
        diagonal = precisions.diagonal()[left]
        errors = (precisions @ centered)[left] / diagonal
        standardized = np.abs(errors) * np.sqrt(diagonal)
        sigma = SIGMA_PER_MAD * np.median(standardized)
        standardized[np.abs(errors) < MIN_ERROR * np.ptp(centered[left])] = 0
        if standardized.max() <= OUTLIER_SIGMAS * sigma:
            break
        worst = left[standardized.argmax()]
        outliers.append(worst)
        precisions -= np.outer(precisions[worst], precisions[worst] / precisions[worst, worst])
        left = left[left != worst]
    return outliers
