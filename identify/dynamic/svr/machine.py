"""A fitted support-vector machine, and the sum of Gaussians that it is."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.dynamic.svr.kernels import BLOCK, add_exponentials, add_gaussians, embed

_THREAD_WORK = 8_000_000  # coordinates compared; for less, starting a thread costs more than it saves
_CENTER_BLOCK = 192  # their distances to a block of points stay in the second-level cache


@dataclass(frozen=True)
class Machine:
    """The function intercept + Σ weights[i] · exp(−gamma · |x − support[i]|²)."""

    support: Floats
    """[support vectors, columns]"""
    weights: Floats
    gamma: float
    intercept: float

    def predict(self, rows: Floats, threads: int = 1) -> Floats:
        """The function's value at each row."""
        # Taking out an offset before scaling keeps the digits that tell rows apart.
        origin = self.support[0] if len(self.support) else 0.0
        points, centers = embed(rows - origin, self.gamma), embed(self.support - origin, self.gamma)
        return self.intercept + gaussian_sums(points, centers, self.weights, threads)


def gaussian_sums(
    points: Floats, centers: Floats, weights: Floats, threads: int = 1, *, expanded: bool = False
) -> Floats:
    """Each point's weighted sum of kernels. It is the same, to the bit, with any number of threads.

    With `expanded`, |a − b|² is taken as |a|² − 2 a·b + |b|², by matrix products. That is faster for many
    coordinates, but its rounding error grows with |a|².
    """
    count = points.shape[1]
    sums = np.zeros(count)
    parts = max(1, min(threads, points.size * len(weights) // _THREAD_WORK))
    length = BLOCK * max(1, math.ceil(count / (parts * BLOCK)))
    add_part = _add_expanded if expanded else add_gaussians

    def add(start: int) -> None:
        add_part(points, start, min(start + length, count), centers, weights, sums)

    with ThreadPoolExecutor(parts) as pool:
        others = pool.map(add, range(length, count, length))
        add(0)
        list(others)
    return sums


def _add_expanded(
    points: Floats, start: int, stop: int, centers: Floats, weights: Floats, sums: Floats
) -> None:
    center_factors = np.vstack([-2 * centers, squared_norms(centers), np.ones(len(weights), centers.dtype)]).T
    point_factors = np.ones((len(points) + 2, BLOCK), points.dtype)
    for block in range(start, stop, BLOCK):
        end = min(block + BLOCK, stop)
        factors = point_factors[:, : end - block]
        factors[:-2] = points[:, block:end]
        factors[-1] = squared_norms(factors[:-2])
        for first in range(0, len(weights), _CENTER_BLOCK):
            some = slice(first, first + _CENTER_BLOCK)
            add_exponentials(center_factors[some] @ factors, weights[some], sums[block:end])


def squared_norms(points: Floats) -> Floats:
    """|a|² of each point."""
    return np.asarray(np.einsum("ki,ki->i", points, points))
