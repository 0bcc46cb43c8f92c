"""The kernel matrix of the training points, which the solver reads by rows and never holds whole."""

from collections.abc import Iterator

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.identify.dynamic.svr.kernels import BLOCK, add_rows, exponentiate
from hcci.identify.dynamic.svr.machine import gaussian_sums, in_parts

_CENTER_BLOCK = 192  # their distances to a block of points stay in the second-level cache
_MIN_CACHED_SHARE = 0.05  # of all rows; a smaller cache would fill up before the support vectors are known
_READ_WORK = 4  # reading a cached value takes as long as comparing this many coordinates


class KernelMatrix:
    """For few coordinates, with which a value is computed about as fast as it is read."""

    def __init__(self, points: Floats, threads: int) -> None:
        self.points = points
        self._threads = threads
        self.cache = np.empty((0, points.shape[1]), points.dtype)
        self.slots = np.full(points.shape[1], -1)
        """For each point, which row of `cache` is its own, or −1."""

    def sums(self, at: Ints, centers: Ints, weights: Floats) -> Floats:
        """`weights` times the rows `centers`, in the columns `at`."""
        points = self.points
        return gaussian_sums(points.take(at, axis=1), points.take(centers, axis=1), weights, self._threads)


class WideKernelMatrix(KernelMatrix):
    """For many coordinates. It keeps rows, and takes |a − b|² as |a|² − 2 a·b + |b|², by matrix products.

    The rounding error of that grows with |a|².
    """

    def __init__(self, points: Floats, threads: int, cache_bytes: float) -> None:
        super().__init__(points, threads)
        count = points.shape[1]
        norms, ones = np.square(points).sum(axis=0), np.ones(count, points.dtype)
        self._left = np.vstack([-2 * points, norms, ones]).T.copy()
        self._right = np.vstack([points, ones, norms]).T.copy()
        capacity = int(min(cache_bytes / (count * points.itemsize), count))
        if capacity >= _MIN_CACHED_SHARE * count:
            self.cache = np.empty((capacity, count), points.dtype)

    def sums(self, at: Ints, centers: Ints, weights: Floats) -> Floats:
        self._store(centers[self.slots[centers] < 0])
        cached = self.slots[centers] >= 0
        sums = self._cached_sums(at, self.slots[centers[cached]], weights[cached])
        if not cached.all():
            sums += self._computed_sums(at, centers[~cached], weights[~cached])
        return sums

    def _store(self, centers: Ints) -> None:
        """Compute and keep their rows, as far as there is room."""
        used = self.slots.max() + 1
        centers = centers[: len(self.cache) - used]
        self.slots[centers] = used + np.arange(len(centers))
        left, new_rows = self._left[centers], self.cache[used : used + len(centers)]

        def store(start: int, stop: int) -> None:
            for rows, columns, block in _blocks(left, self._right, start, stop):
                new_rows[rows, columns] = block

        if len(centers):
            in_parts(store, len(self._right), left.size, self._threads)

    def _cached_sums(self, at: Ints, slots: Ints, weights: Floats) -> Floats:
        sums = np.zeros(at.max(initial=0) + 1)

        def add(start: int, stop: int) -> None:
            add_rows(self.cache, slots, start, weights, sums[start:stop])

        in_parts(add, len(sums), _READ_WORK * len(slots), self._threads)
        return sums[at]

    def _computed_sums(self, at: Ints, centers: Ints, weights: Floats) -> Floats:
        left, right, sums = self._left[centers], self._right[at], np.zeros(len(at))

        def add(start: int, stop: int) -> None:
            for rows, columns, block in _blocks(left, right, start, stop):
                add_rows(block, np.arange(len(block)), 0, weights[rows], sums[columns])

        in_parts(add, len(at), left.size, self._threads)
        return sums


def _blocks(left: Floats, right: Floats, start: int, stop: int) -> Iterator[tuple[slice, slice, Floats]]:
    """The rows, columns and values of each block of 2 ** -(`left` @ `right`.T), in the columns start:stop."""
    for first_column in range(start, stop, BLOCK):
        columns = slice(first_column, min(first_column + BLOCK, stop))
        for first_row in range(0, len(left), _CENTER_BLOCK):
            rows = slice(first_row, first_row + _CENTER_BLOCK)
            block = left[rows] @ right[columns].T
            exponentiate(block.reshape(-1))
            yield rows, columns, block
