"""Points that the others cannot explain."""

from dataclasses import replace

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.gp.likelihood import SEARCH_POINTS
from hcci.identify.gp.regression import Posterior, fit_gp

DEVIATIONS = 4.5  # normal scatter passes this once in 150,000 points
SMALLEST = 0.02  # of the output's range: where there is hardly any scatter, less is the model's own error
LARGEST_SHARE = 0.1
ROUNDS = 4


def find_outliers(x: Floats, y: Floats) -> Floats:
    """For each suspected outlier the value that the other points predict, and NaN for the rest."""
    expected = np.full(len(y), np.nan)
    shuffled = np.random.default_rng(0).permutation(len(y))
    for rows in np.array_split(shuffled, -(-len(y) // SEARCH_POINTS)):
        flagged = rows[:0]
        # A gross outlier spoils the hyperparameters, which hides smaller ones and accuses its neighbors.
        # So all points are judged again, by a process that was tuned without the suspects.
        for _ in range(ROUNDS):
            kept, earlier = np.setdiff1d(rows, flagged), flagged
            process = fit_gp(x[kept], y[kept])
            flagged = np.sort(rows[_peel(replace(process, points=x[rows], values=y[rows]))])
            if np.array_equal(flagged, earlier):
                break
        kept = np.setdiff1d(rows, flagged)
        expected[flagged] = replace(process, points=x[kept], values=y[kept]).mean(x[flagged])
    return expected


def _peel(process: Posterior) -> list[int]:
    """Take out the worst point again and again, so that it does not drag its neighbors along."""
    precisions, centered = process.precisions(), process.values - np.median(process.values)
    left, found = np.arange(len(centered)), list[int]()
    while len(found) < int(LARGEST_SHARE * len(centered)):
        own = precisions.diagonal()[left]
        errors = (precisions @ centered)[left] / own
        surprises = np.abs(errors) * np.sqrt(own)
        deviation = 1.4826 * np.median(surprises)
        surprises[np.abs(errors) < SMALLEST * np.ptp(centered[left])] = 0
        if surprises.max() <= DEVIATIONS * deviation:
            break
        found.append(worst := left[surprises.argmax()])
        precisions -= np.outer(precisions[worst], precisions[worst] / precisions[worst, worst])
        left = left[left != worst]
    return found
