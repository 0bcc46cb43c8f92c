"""Stretches of rows that are marked, or that repeat one value."""

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask


def stretches(marked: Mask) -> list[slice]:
    """The runs of consecutive `marked` rows."""
    edges = np.flatnonzero(np.diff(marked, prepend=False, append=False)).tolist()
    return [slice(start, stop) for start, stop in zip(edges[::2], edges[1::2], strict=True)]


def holds(values: Floats) -> tuple[Ints, Ints]:
    """The first row and the length of each run of equal values."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    return starts, np.diff(starts, append=len(values))


def repeat_lengths(values: Floats) -> Ints:
    """For each row, the length of the run of equal values that it is in."""
    _, lengths = holds(values)
    return np.repeat(lengths, lengths)
