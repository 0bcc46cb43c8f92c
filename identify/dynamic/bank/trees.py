"""Gradient boosting of oblivious trees, in which all nodes of a level ask the same question.

scikit-learn's histogram boosting took several times as long, and has no public access to its trees.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from hcci.base.arrays import Floats, Ints
from hcci.base.jit import kernel

BINS = 64
THRESHOLD_STEP = 2.0**-12
"""Thresholds lie halfway between multiples of this, so that a rounding error seldom changes a side."""
LEAF_RIDGE = 10.0
"""In rows: a leaf with this many moves half as far as its mean residual."""
SPLIT_ROWS = 12_000
SPLIT_FEATURES = 24
"""The most rows from which a tree's splits are chosen, and the features that each level may choose from."""
PATIENCE_TREES = 40


@dataclass(frozen=True)
class Forest:
    """A sum of trees. Bit d of a tree's leaf number is whether feature `features[d]` > `thresholds[d]`."""

    features: Ints
    """[trees, depth]"""
    thresholds: Floats
    """[trees, depth]"""
    leaves: Floats
    """[trees, 2 ** depth]"""

    def __call__(self, features: Floats) -> Floats:
        """The sum [rows] for features [features, rows]."""
        total = np.zeros(features.shape[1])
        _sum_of_trees(self.features, self.thresholds, self.leaves, np.ascontiguousarray(features), total)
        return total

    @property
    def size(self) -> int:
        return 2 * self.thresholds.size + self.leaves.size


@dataclass(frozen=True)
class Binned:
    """Features as the number of thresholds that each value exceeds."""

    thresholds: Floats
    """[features, BINS - 1]"""
    bins: NDArray[np.uint8]
    """[features, rows]"""

    @classmethod
    def of(cls, features: Floats) -> Self:
        """Two thirds of the thresholds are quantiles. The rest are evenly spaced, to resolve rare spikes."""
        sample = np.sort(features[:, :: features.shape[1] // 10_000 + 1], axis=1)
        even = BINS // 3
        ranks = np.linspace(0, sample.shape[1] - 1, BINS - even + 1)[1:-1].astype(int)
        spaced = np.linspace(features.min(axis=1), features.max(axis=1), even + 2, axis=1)[:, 1:-1]
        thresholds = np.sort(np.hstack([sample[:, ranks], spaced]).astype(float), axis=1)
        steps = np.floor(thresholds / THRESHOLD_STEP + 0.5)
        bins = np.empty(features.shape, np.uint8)
        for row, (edges, values) in enumerate(zip(steps, features, strict=True)):
            # A table over the grid of thresholds is much quicker than a search for each value.
            table = np.searchsorted(edges, np.arange(edges[0], edges[-1] + 2))
            places = np.ceil(values / THRESHOLD_STEP - 0.5) - edges[0]
            bins[row] = table.take(places.astype(int), mode="clip")
        return cls((steps + 0.5) * THRESHOLD_STEP, bins)


def boost(
    binned: Binned, targets: Floats, held_out: Floats, *, trees: int, depth: int, rate: float, seed: int
) -> Forest:
    """Fit trees to the squared error, each to what the ones before it left.

    Args:
        binned: The features, with the rows in random order.
        targets: [rows], NaN where a row is not to be fitted.
        held_out: [rows], NaN but on validation rows. If there are any, they decide where to stop.
        trees: The most trees.
        depth: The levels of each.
        rate: The share of each tree's correction that is taken.
        seed: Seeds the rows and features that each tree sees.
    """
    random = np.random.default_rng(seed)
    fitted, validated = np.flatnonzero(~np.isnan(targets)), np.flatnonzero(~np.isnan(held_out))
    bins = binned.bins.take(np.concatenate([fitted, validated]), axis=1)
    count, mean = len(fitted), targets[fitted].mean()
    residuals = np.r_[targets[fitted], held_out[validated]] - mean
    window = min(SPLIT_ROWS, count // 2 + 1)
    features, splits = np.zeros((2, trees, depth), int)
    leaves = np.zeros((trees, 2**depth))
    losses = []
    for tree in range(trees):
        offered = random.integers(len(bins), size=(depth, SPLIT_FEATURES))
        start = int(random.integers(count - window + 1))
        _choose_splits(bins, residuals, start, start + window, offered, features[tree], splits[tree])
        _fit_leaves(bins, residuals, count, features[tree], splits[tree], rate, leaves[tree])
        losses.append(residuals[count:] @ residuals[count:] if len(validated) else -tree)
        if tree - np.argmin(losses) > PATIENCE_TREES:
            break
    kept = slice(np.argmin(losses) + 1)
    leaves[0] += mean
    # Six decimals of a scaled output are plenty, and keep model.json short.
    return Forest(features[kept], binned.thresholds[features, splits][kept], leaves[kept].round(6))


@kernel
def _choose_splits(
    bins: NDArray[np.uint8],
    residuals: Floats,
    start: int,
    stop: int,
    offered: Ints,
    features: Ints,
    splits: Ints,
) -> None:
    """For each level, the split that most reduces the squared residuals of rows `start` to `stop`."""
    values = residuals[start:stop].astype(np.float32)
    leaf = np.zeros(stop - start, np.uint8)
    for level in range(len(features)):
        nodes, best = 1 << level, np.float32(-1)
        for feature in offered[level]:
            column = bins[feature, start:stop]
            sums, counts = np.zeros((BINS, nodes), np.float32), np.zeros((BINS, nodes), np.float32)
            for k in range(len(values)):
                sums[column[k], leaf[k]] += values[k]
                counts[column[k], leaf[k]] += np.float32(1)
            for split in range(1, BINS):
                for n in range(nodes):
                    sums[split, n] += sums[split - 1, n]
                    counts[split, n] += counts[split - 1, n]
            for split in range(BINS - 1):
                gain, ridge = np.float32(0), np.float32(LEAF_RIDGE)
                for n in range(nodes):
                    above = sums[BINS - 1, n] - sums[split, n]
                    gain += sums[split, n] * sums[split, n] / (counts[split, n] + ridge)
                    gain += above * above / (counts[BINS - 1, n] - counts[split, n] + ridge)
                if gain > best:
                    best, features[level], splits[level] = gain, feature, split
        column, split = bins[features[level], start:stop], splits[level]
        for k in range(len(values)):
            leaf[k] |= (column[k] > split) << level


@kernel
def _fit_leaves(
    bins: NDArray[np.uint8],
    residuals: Floats,
    count: int,
    features: Ints,
    splits: Ints,
    rate: float,
    leaves: Floats,
) -> None:
    """Set `leaves` from the first `count` residuals, and take the tree off all of them."""
    leaf = np.zeros(len(residuals), np.uint8)
    for level in range(len(features)):
        column, split, bit = bins[features[level]], np.uint8(splits[level]), np.uint8(1 << level)
        for k in range(len(leaf)):
            leaf[k] |= bit if column[k] > split else np.uint8(0)
    counts = np.zeros(len(leaves))
    for k in range(count):
        leaves[leaf[k]] += residuals[k]
        counts[leaf[k]] += 1
    for n in range(len(leaves)):
        leaves[n] *= rate / (counts[n] + LEAF_RIDGE)
    for k in range(len(leaf)):
        residuals[k] -= leaves[leaf[k]]


@kernel
def _sum_of_trees(features: Ints, thresholds: Floats, leaves: Floats, values: Floats, total: Floats) -> None:
    leaf = np.empty(len(total), np.uint64)
    for tree in range(len(leaves)):
        for k in range(len(total)):
            leaf[k] = 0
        for level in range(features.shape[1]):
            feature, threshold, bit = features[tree, level], thresholds[tree, level], np.uint64(1 << level)
            for k in range(len(total)):
                leaf[k] |= bit if values[feature, k] > threshold else np.uint64(0)
        for k in range(len(total)):
            total[k] += leaves[tree, leaf[k]]
