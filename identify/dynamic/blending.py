"""Which forms make up an output, and with what weights, from their errors on the validation rows."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from hcci.base.arrays import Floats

DOUBLING_GAIN = 1.003
"""A blend that costs twice as much a step must lower the validation error by this factor."""
SHRINKAGE = 0.1
"""Pulls the weights together, as a share of the best squared error. Near-equal weights travel better."""
ROWS_FOR_A_BLEND = 300


def blend_weights(errors: Floats, costs: Sequence[float]) -> Floats:
    """The weights [forms], which sum to 1, for errors [rows, forms] that are NaN where a row is unscored."""
    errors = errors[~np.isnan(errors).any(axis=1)]
    if not len(errors):
        return np.asarray(np.eye(len(costs))[np.argmin(costs)])
    # One spike that no form foresees would make them all tie, so such rows count less.
    unexplained = abs(errors).min(axis=1)
    limit = max(np.quantile(unexplained, 0.995), 1e-12)
    errors = errors * (limit / np.maximum(unexplained, limit))[:, None]
    moments = errors.T @ errors / len(errors)
    ridge = SHRINKAGE * moments.diagonal().min() + 1e-24
    blends: list[Floats] = []
    for size in range(1, len(costs) + 1 if len(errors) >= ROWS_FOR_A_BLEND else 2):
        for chosen in map(list, combinations(range(len(costs)), size)):
            weights = np.zeros(len(costs))
            block = moments[np.ix_(chosen, chosen)] + ridge * np.eye(size)
            weights[chosen] = np.linalg.lstsq(block, np.ones(size))[0]
            if (weights[chosen] > 0).all():
                blends.append(weights / weights.sum())
    losses = np.sqrt([weights @ moments @ weights for weights in blends])
    doublings = np.log2((np.array(blends) > 0) @ costs)
    return blends[np.argmin((losses + 1e-12) * DOUBLING_GAIN**doublings)]
