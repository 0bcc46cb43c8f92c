"""A fitted support-vector machine, and the sum of Gaussians that it is."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.dynamic.svr.kernels import BLOCK, add_gaussians, embed

_THREAD_WORK = 8_000_000  # coordinates compared; for less, starting a thread costs more than it saves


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


def gaussian_sums(points: Floats, centers: Floats, weights: Floats, threads: int = 1) -> Floats:
    """Each point's weighted sum of kernels. It is the same, to the bit, with any number of threads."""
    count = points.shape[1]
    sums = np.zeros(count)
    parts = max(1, min(threads, points.size * len(weights) // _THREAD_WORK))
    length = BLOCK * max(1, math.ceil(count / (parts * BLOCK)))

    def add(start: int) -> None:
        add_gaussians(points, start, min(start + length, count), centers, weights, sums)

    with ThreadPoolExecutor(parts) as pool:
        others = pool.map(add, range(length, count, length))
        add(0)
        list(others)
    return sums
