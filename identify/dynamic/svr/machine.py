"""A fitted support-vector machine, and the sum of Gaussians that it is."""

import math
from collections.abc import Callable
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
    """Each point's weighted sum of kernels."""
    sums = np.zeros(points.shape[1])

    def add(start: int, stop: int) -> None:
        add_gaussians(points, start, stop, centers, weights, sums)

    in_parts(add, len(sums), centers.size, threads)
    return sums


def in_parts(job: Callable[[int, int], None], count: int, work_per_point: int, threads: int) -> None:
    """Call `job(start, stop)` over `count` points, in whole blocks, so that threads do not change a bit."""
    parts = min(threads, count * work_per_point // _THREAD_WORK)
    if parts <= 1:
        job(0, count)
        return
    length = BLOCK * math.ceil(count / (parts * BLOCK))
    with ThreadPoolExecutor(parts) as pool:
        others = [
            pool.submit(job, start, min(start + length, count)) for start in range(length, count, length)
        ]
        job(0, min(length, count))
        for other in others:
            other.result()
