"""Prediction intervals that follow the operating point: normalized conformal prediction, level by level."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.cycles import stretches
from hcci.identify.dynamic.bank.features import Bank
from hcci.identify.dynamic.bank.trees import Binned, Forest, boost
from hcci.identify.dynamic.metrics import DIVERGED

TAIL, TAIL_BLOCKS = 0.025, 12
MOTION = Bank(1, lags=(0,), time_constants=(4, 40))
"""Its two bands say how fast a signal has been moving. Stored models rest on these numbers."""
MOTION_FEATURES = 5
MAX_ROWS, MAX_TREES, ROWS_PER_TREE = 50_000, 60, 200
MIN_LEVEL_ROWS = 200
TRUSTED_VALIDATION_ROWS = 200
"""With this many at a level, its own validation errors count as much as those of all levels."""


@dataclass(frozen=True)
class Scatter:
    """One output's errors, in scaled units: a size that trees predict, times quantiles for the level."""

    log_size: Forest
    levels: Floats
    """[knots]: rising predictions."""
    quantiles: Floats
    """[2, knots]: the interval's ends at those, as multiples of the size."""

    def offsets(self, inputs: Floats, predicted: Floats) -> Floats:
        """[2, T]: what to add to a free run [T] on inputs [T, nu] for the ends of its 95% interval."""
        size = np.exp(self.log_size(_features(inputs, predicted)))
        return np.asarray(size * np.array([np.interp(predicted, self.levels, end) for end in self.quantiles]))


def fit_scatter(inputs: Floats, predicted: Floats, errors: Floats, held_out: Floats) -> Scatter:
    """The shape comes from the final model's errors, and the width from errors on rows that were not fitted.

    Args:
        inputs: The scaled training inputs [T, nu].
        predicted: The final model's free run [T].
        errors: Its errors [T], NaN where unscored.
        held_out: The errors [T] on the validation rows before it was retrained on them, and NaN elsewhere.
    """
    scored = np.flatnonzero(np.isfinite(errors))
    features = _features(inputs, predicted)
    # Trees that had seen the validation rows would make the errors there look foreseeable.
    sample = np.random.default_rng(0).permutation(scored[np.isnan(held_out[scored])])[:MAX_ROWS]
    targets = np.log(abs(errors[sample]) + 0.3 * abs(errors[sample]).mean() + 1e-12)
    trees = int(np.clip(len(sample) / ROWS_PER_TREE, 1, MAX_TREES))
    unvalidated = np.full(len(sample), np.nan)
    forest = boost(
        Binned.of(features[:, sample]), targets, unvalidated, trees=trees, depth=3, rate=0.15, seed=0
    )

    size = np.exp(forest(features))
    fitted, unseen = errors / size, held_out / size
    optimism = max(_half_width(unseen) / (_half_width(fitted) + 1e-300), 1)
    order = scored[np.argsort(predicted[scored], kind="stable")]
    levels, quantiles = [], []
    for start, stop in pairwise(_level_bounds(predicted[order])):
        rows = np.sort(order[start:stop])
        ends = optimism * _ends(fitted[rows])
        own = unseen[rows][np.isfinite(unseen[rows])]
        if len(own):
            ends += len(own) / (len(own) + TRUSTED_VALIDATION_ROWS) * (_ends(own) - ends)
        levels.append(np.median(predicted[rows]))
        quantiles.append([min(ends[0], 0), max(ends[1], 0)])
    return Scatter(forest, np.array(levels), np.array(quantiles).T)


def _ends(errors: Floats) -> Floats:
    """The interval's ends for errors in their logged order. Each tail is cut by its standard error.

    That matters where misses come in bursts, as with drift: a few stretches then say little of the next.
    """
    blocks = np.array_split(errors, min(len(errors), TAIL_BLOCKS))
    low, high = np.quantile(errors, [TAIL, 1 - TAIL])
    misses = np.array([[np.mean(block < low), np.mean(block > high)] for block in blocks])
    tails = np.maximum(TAIL - misses.std(axis=0) / np.sqrt(len(blocks)), TAIL / 3)
    return np.asarray(np.quantile(errors, [tails[0], 1 - tails[1]]))


def _half_width(errors: Floats) -> float:
    sizes = abs(errors[np.isfinite(errors)])
    return float(np.quantile(sizes, 0.95, method="higher")) if len(sizes) else 0.0


def _level_bounds(rising: Floats) -> list[int]:
    """Cuts at each fifth of the rows and each fifth of the range, as far as enough rows lie between them."""
    by_range = np.searchsorted(rising, np.linspace(rising[0], rising[-1], 6))
    bounds = [0]
    for cut in np.union1d(by_range, np.linspace(0, len(rising), 6).astype(int)).tolist():
        if bounds[-1] + MIN_LEVEL_ROWS <= cut <= len(rising) - MIN_LEVEL_ROWS:
            bounds.append(cut)
    return [*bounds, len(rising)]


def _features(inputs: Floats, predicted: Floats) -> Floats:
    """[MOTION_FEATURES + nu, T]: the prediction, its motion, that of all inputs, and the inputs."""
    features = np.zeros((MOTION_FEATURES + inputs.shape[1], len(predicted)))
    for rows in stretches(abs(predicted) < DIVERGED):
        features[0, rows] = predicted[rows]
        features[1:3, rows] = _motion(predicted[rows])
        features[3:5, rows] = sum(_motion(column) for column in inputs[rows].T) / inputs.shape[1]
        features[5:, rows] = inputs[rows].T
    return features


def _motion(values: Floats) -> Floats:
    return np.abs(MOTION.advance(np.zeros((1, MOTION.states)), values[None, :, None])[-2:])
