"""The data as every family sees it: unbroken records in scaled units, with the delays taken out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats


@dataclass(frozen=True)
class Record:
    """Consecutive cycles. No input is missing; an output is NaN where it is empty, removed or held out."""

    inputs: Floats
    outputs: Floats

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, rows: slice) -> "Record":
        return Record(self.inputs[rows], self.outputs[rows])

    def aligned(self, delays: Sequence[int]) -> "Record":
        """With each output moved up by its delay, beside the inputs that it answers."""
        outputs = np.full_like(self.outputs, np.nan)
        for j, delay in enumerate(delays):
            outputs[: max(len(self) - delay, 0), j] = self.outputs[delay:, j]
        return Record(self.inputs, outputs)


def lagged_regressors(records: Sequence[Record], order: int) -> tuple[Floats, Floats]:
    """Regressors and their targets y[k], for each row k where all of both are measured.

    The columns are u[k], then u[k-1], y[k-1], and so on back to u[k-order], y[k-order]. No regressor
    reaches across a removed cycle or the start of a record.
    """
    nu, ny = records[0].inputs.shape[1], records[0].outputs.shape[1]
    # A row of NaN after each record keeps windows from spanning two.
    gap = np.full((1, nu + ny), np.nan)
    rows = np.vstack(
        [part for record in records for part in (np.hstack([record.inputs, record.outputs]), gap)]
    )
    gaps_before = np.r_[0, np.cumsum(np.isnan(rows).any(axis=1))]
    now = order + np.flatnonzero(gaps_before[order + 1 :] == gaps_before[: -order - 1])
    past = [rows[now - lag] for lag in range(1, order + 1)]
    return np.hstack([rows[now, :nu], *past]), rows[now, nu:]


def sample_blocks(records: Sequence[Record], rows: int, blocks: int = 16) -> list[Record]:
    """About `rows` measured rows, in contiguous blocks spread evenly over the records."""
    measured = sum(np.isfinite(record.outputs).all(axis=1).sum() for record in records)
    if measured <= rows:
        return list(records)
    length = max(rows // blocks, 50)
    pieces = [record[start : start + length] for record in records for start in range(0, len(record), length)]
    pieces = [piece for piece in pieces if np.isfinite(piece.outputs).any()]
    chosen = np.linspace(0, len(pieces) - 1, max(1, round(len(pieces) * rows / measured)))
    return [pieces[index] for index in chosen.round().astype(int)]
