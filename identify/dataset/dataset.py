"""Logged cycles in physical units, and their split into training and test rows."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.base.errors import InputError
from hcci.data.signals import Signal, scaled
from hcci.identify.dataset.records import Record, stretches

TEST_SHARE = 0.2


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
    """Each row's place in its own table."""

    @classmethod
    def joined(cls, logs: Sequence[Self]) -> Self:
        return cls(*(np.concatenate([getattr(log, field.name) for log in logs]) for field in fields(cls)))

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, chosen: Mask) -> Self:
        part = type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))
        return replace(
            part, table_starts=part.table_starts | (np.diff(np.flatnonzero(chosen), prepend=-2) > 1)
        )

    @property
    def driven(self) -> Mask:
        """The rows that have every input."""
        return np.asarray(np.isfinite(self.inputs).all(axis=1))

    @property
    def usable(self) -> Mask:
        """The rows that have every input and an output that may be fitted or scored."""
        return np.asarray(self.driven & ~self.removed & np.isfinite(self.outputs).any(axis=1))

    def spans(self) -> list[slice]:
        """The rows of each unbroken record."""
        return stretches(self.driven, self.table_starts | self.jumps)

    def kept_outputs(self) -> Floats:
        return np.where(self.usable[:, None], self.outputs, np.nan)

    def records(self, inputs: Sequence[Signal], outputs: Sequence[Signal]) -> list[Record]:
        """The unbroken records, scaled as these signals."""
        whole = Record(scaled(self.inputs, inputs), scaled(self.kept_outputs(), outputs))
        return [whole[rows] for rows in self.spans()]

    def counts(self) -> dict[str, int]:
        """What became of the rows."""
        broken = ~self.table_starts[1:] & self.driven[:-1] & (self.jumps[1:] | ~self.driven[1:])
        return {
            "total": len(self),
            "usable": int(self.usable.sum()),
            "left_out": int((self.driven & self.removed).sum()),
            "empty_outputs": int((self.driven & ~self.removed & np.isnan(self.outputs).any(axis=1)).sum()),
            "empty_inputs": int((~self.driven).sum()),
            "gaps": int(broken.sum()),
            "records": len(self.spans()),
        }


def split(
    data: Dataset, test: Dataset | None, rows: str | None, test_rows: str | None
) -> tuple[Dataset, Dataset]:
    """The training and test rows, which never overlap. Unless told, the last fifth is for the test."""
    chosen = _within(data, rows, "--rows")
    if test is not None:
        return data[chosen], test[_within(test, test_rows, "--test-rows")]
    if test_rows is None:
        seen = np.cumsum(chosen & data.usable)
        tested = chosen & (seen > (1 - TEST_SHARE) * seen.max(initial=0))
    else:
        tested = _within(data, test_rows, "--test-rows")
    return data[chosen & ~tested], data[tested]


def _within(log: Dataset, rows: str | None, option: str) -> Mask:
    if rows is None:
        return np.ones(len(log), bool)
    if not (ends := re.fullmatch(r"\s*(\d{0,15})\s*:\s*(\d{0,15})\s*", rows)):
        raise InputError(
            f"{option} {rows!r}: give A:B, such as 200:20000. Rows count from 0, and B is left out."
        )
    count = int(log.numbers.max(initial=-1)) + 1
    chosen = (log.numbers >= int(ends[1] or 0)) & (log.numbers < int(ends[2] or count))
    if not chosen.any():
        raise InputError(f"{option} {rows} holds no row. Give a range within 0:{count}.")
    return np.asarray(chosen)
