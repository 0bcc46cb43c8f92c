"""Runs of rows that repeat one value."""

import numpy as np

from hcci.base.arrays import Floats, Ints


def holds(values: Floats) -> tuple[Ints, Ints]:
    """The first row and the length of each run of equal values."""
    starts = np.flatnonzero(np.diff(values, prepend=np.nan) != 0)
    return starts, np.diff(starts, append=len(values))


def repeat_lengths(values: Floats) -> Ints:
    """For each row, the length of the run of equal values that it is in."""
    _, lengths = holds(values)
    return np.repeat(lengths, lengths)
