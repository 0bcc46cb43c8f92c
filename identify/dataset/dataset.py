"""Logged cycles in physical units, and their split into training and test rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.base.errors import InputError
from hcci.data.cycles import stretches
from hcci.data.signals import Signal, scaled
from hcci.identify.dataset.records import Record

TEST_SHARE = 0.2
MIN_RECORD_ROWS = 150
"""A shorter record's last fifth would be mostly warm-up, so such records are split as one."""


@dataclass(frozen=True)
class Dataset:
    """The rows of one or more tables, end to end. An empty cell is NaN."""

    inputs: Floats
    outputs: Floats
    conditions: Floats
    """The speed and temperatures, as far as they were logged."""
    removed: Mask
    """Rows whose outputs are neither fitted nor scored. A free run goes on through them."""
    table_starts: Mask
    jumps: Mask
    """Rows that do not follow the cycle before them."""
    numbers: Ints
    """Each row's number in its own table."""
    record_numbers: Ints
    """Each row's table, or its operating point where a table has several."""

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, chosen: Mask) -> Self:
        part = type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))
        follows_a_cut = np.diff(np.flatnonzero(chosen), prepend=-2) > 1
        return replace(part, table_starts=part.table_starts | follows_a_cut)

    @property
    def has_inputs(self) -> Mask:
        """The rows that have every input."""
        return np.asarray(np.isfinite(self.inputs).all(axis=1))

    @property
    def usable(self) -> Mask:
        """The rows that have every input and an output that may be fitted or scored."""
        return np.asarray(self.has_inputs & ~self.removed & np.isfinite(self.outputs).any(axis=1))

    def spans(self) -> list[slice]:
        """The rows of each unbroken record."""
        return stretches(self.has_inputs, self.table_starts | self.jumps)

    def kept_outputs(self) -> Floats:
        """The outputs, with NaN on the rows that are not usable."""
        return np.where(self.usable[:, None], self.outputs, np.nan)

    def records(self, inputs: Sequence[Signal], outputs: Sequence[Signal]) -> list[Record]:
        """The unbroken records, scaled as these signals."""
        whole = Record(scaled(self.inputs, inputs), scaled(self.kept_outputs(), outputs))
        return [whole[rows] for rows in self.spans()]

    def counts(self) -> dict[str, int]:
        """How many rows are usable, and how many are not, for each reason."""
        gap_starts = ~self.table_starts[1:] & self.has_inputs[:-1] & (self.jumps[1:] | ~self.has_inputs[1:])
        return {
            "total": len(self),
            "usable": int(self.usable.sum()),
            "left_out": int((self.has_inputs & self.removed).sum()),
            "empty_outputs": int(
                (self.has_inputs & ~self.removed & np.isnan(self.outputs).any(axis=1)).sum()
            ),
            "empty_inputs": int((~self.has_inputs).sum()),
            "gaps": int(gap_starts.sum()),
            "records": len(self.spans()),
        }


def split(
    data: Dataset, test: Dataset | None, rows: str | None, test_rows: str | None
) -> tuple[Dataset, Dataset]:
    """The training and test rows, which never overlap. By default each record's last fifth is the test."""
    chosen = rows_in_range(data, rows, "--rows")
    if test is not None:
        return data[chosen], test[rows_in_range(test, test_rows, "--test-rows")]
    if test_rows is None:
        tested = chosen & _last_of_each_record(data.record_numbers, chosen & data.usable)
    else:
        tested = rows_in_range(data, test_rows, "--test-rows")
    return data[chosen & ~tested], data[tested]


def _last_of_each_record(records: Ints, usable: Mask) -> Mask:
    sizes = np.bincount(records, usable)
    groups = np.where(sizes[records] >= MIN_RECORD_ROWS, records, -1)
    last = np.zeros(len(records), bool)
    for group in np.unique(groups):
        rows = groups == group
        usable_so_far = np.cumsum(usable[rows])
        last[rows] = usable_so_far > (1 - TEST_SHARE) * usable_so_far[-1]
    return last


def rows_in_range(data: Dataset, rows: str | None, option: str) -> Mask:
    """The rows that `rows`, such as "200:20000", names in each table. An error names `option`."""
    if rows is None:
        return np.ones(len(data), bool)
    match = re.fullmatch(r"\s*(\d{0,15})\s*:\s*(\d{0,15})\s*", rows)
    if not match:
        raise InputError(
            f"{option} {rows!r}: give A:B, such as 200:20000. Rows count from 0, and B is left out."
        )
    count = int(data.numbers.max(initial=-1)) + 1
    chosen = (data.numbers >= int(match[1] or 0)) & (data.numbers < int(match[2] or count))
    if not chosen.any():
        raise InputError(f"{option} {rows} holds no row. Give a range within 0:{count}.")
    return np.asarray(chosen)
