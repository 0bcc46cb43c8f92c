"""Points that the others cannot explain."""

from dataclasses import replace

import numpy as np

from hcci.identify.arrays import Floats
from hcci.identify.steady.likelihood import SEARCH_POINTS
from hcci.identify.steady.process import Process, fit_process

DEVIATIONS = 4.5  # normal scatter passes this once in 150,000 points
SMALLEST = 0.02  # of the output's range: where there is hardly any scatter, less is the model's own error
LARGEST_SHARE = 0.1


def suspects(x: Floats, y: Floats) -> Floats:
    """For each suspected outlier the value that the other points predict, and NaN for the rest."""
    expected = np.full(len(y), np.nan)
    shuffled = np.random.default_rng(0).permutation(len(y))
    for rows in np.array_split(shuffled, -(-len(y) // SEARCH_POINTS)):
        kept, most = rows, int(LARGEST_SHARE * len(rows))
        # A gross outlier spoils the hyperparameters and hides smaller ones, so look again without it.
        for _ in range(3):
            process = fit_process(x[kept], y[kept])
            found = _peel(process, most - (len(rows) - len(kept)))
            kept = np.delete(kept, found)
            if not found:
                break
        flagged = np.setdiff1d(rows, kept)
        expected[flagged] = replace(process, points=x[kept], values=y[kept]).mean(x[flagged])
    return expected


def _peel(process: Process, most: int) -> list[int]:
    """Take out the worst point again and again, so that it does not drag its neighbors along."""
    precisions, centered = process.precisions(), process.values - process.values.mean()
    left, found = np.arange(len(centered)), list[int]()
    while len(found) < most:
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
