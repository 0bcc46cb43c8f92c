"""The screening itself: what cannot be a measurement is emptied, and each such finding is recorded."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.data.cycles import stretches
from hcci.data.limits import Interval
from hcci.data.tables.columns import source_of
from hcci.identify.runs.cleaning import LIMIT_SLACK
from hcci.identify.screening.frozen import frozen_input, frozen_output
from hcci.identify.screening.sentinels import input_sentinels, output_sentinels
from hcci.identify.screening.unlogged_steps import unlogged_steps

Kind = Literal["sentinel", "outside_limits", "frozen", "ended"]

MIN_ENDED_ROWS = 30
"""A channel has ended if at least its last so many rows are empty. A shifted column lacks fewer."""


@dataclass(frozen=True)
class Finding:
    """The cells of one signal in one table that are no measurements, for one reason."""

    source: str
    signal: str
    kind: Kind
    cells: int
    rows: list[tuple[int, int]]
    """The first and last row of each stretch, counted from 0."""
    value: float
    """That of the first cell."""


@dataclass(frozen=True)
class Screen:
    """What is known of the signals, and of the kind of table.

    Attributes:
        in_order: Whether the rows are a log, and not steady-state points.
        limits: For each table, the limits of the actuators that a rig commanded. These cannot be frozen.
        known: By input, values that it is known to take, such as the ends of a model's training range.
        codes_only: Take an output's far values for failures of the engine, unless they are usual codes.
        queries: The rows are settings that a user asks a map about, so far ones are meant too.
    """

    inputs: Sequence[str]
    outputs: Sequence[str]
    in_order: bool = True
    limits: Sequence[Mapping[str, Interval]] = ()
    known: Mapping[str, Sequence[float]] = field(default_factory=dict)
    codes_only: bool = False
    queries: bool = False

    def apply(
        self, tables: Sequence[pd.DataFrame], left_out: Sequence[Mask] = ()
    ) -> tuple[list[pd.DataFrame], list[Finding]]:
        """The tables of numbers with those cells emptied, and the findings.

        A signal's range is judged over all the tables, so that what is usual in one is no fault in another.
        A table's index gives the findings' rows. Outputs on rows that are `left_out` anyway are no finding.
        """
        names = [*self.inputs, *self.outputs]
        logged = [table[names].to_numpy(float) for table in tables]
        pooled = np.vstack(logged)
        if not len(pooled):
            return list(tables), []
        ends = np.cumsum([len(table) for table in tables])[:-1]
        sentinels = np.split(self._sentinels(pooled), ends)
        screened, findings = [], []
        for index, (table, values) in enumerate(zip(tables, logged, strict=True)):
            limits = self.limits[index] if self.limits else {}
            faults: dict[Kind, Mask] = {"sentinel": sentinels[index]}
            kept = np.where(sentinels[index], np.nan, values)
            faults["outside_limits"] = self._outside_limits(kept, limits)
            kept[faults["outside_limits"]] = np.nan
            faults["frozen"] = self._frozen(kept, limits)
            kept[faults["frozen"]] = np.nan
            if self.in_order:
                faults["ended"] = _ended(values)
            for kind, cells in faults.items():
                if left_out:
                    cells[left_out[index], len(self.inputs) :] = False
                findings += _findings(table[names], kind, cells)
            screened.append(table.copy(deep=False))
            screened[-1][names] = kept
        return screened, findings

    def _sentinels(self, values: Floats) -> Mask:
        found = np.zeros(values.shape, bool)
        nu = len(self.inputs)
        for column in range(nu, values.shape[1]):
            found[:, column] = output_sentinels(values[:, column], codes_only=self.codes_only)
        outputs = np.where(found, np.nan, values)[:, nu:]
        for column, name in enumerate(self.inputs):
            known = np.array(self.known.get(name, ()), float)
            found[:, column] = input_sentinels(
                values[:, column], outputs, in_order=self.in_order, known=known, codes_only=self.queries
            )
        return found

    def _outside_limits(self, values: Floats, limits: Mapping[str, Interval]) -> Mask:
        found = np.zeros(values.shape, bool)
        for column, name in enumerate(self.inputs):
            if name in limits:
                limit, levels = limits[name], values[:, column]
                slack = LIMIT_SLACK * limit.width
                found[:, column] = (levels < limit.low - slack) | (levels > limit.high + slack)
        return found

    def _frozen(self, values: Floats, commanded: Collection[str]) -> Mask:
        found = np.zeros(values.shape, bool)
        nu = len(self.inputs)
        for column in range(nu, values.shape[1]):
            found[:, column] = frozen_output(values[:, column], values[:, :nu], in_order=self.in_order)
        outputs = np.where(found, np.nan, values)[:, nu:]
        for column, name in enumerate(self.inputs):
            if self.in_order and name not in commanded:
                found[:, column] = frozen_input(values[:, column])
                found[:, column] |= unlogged_steps(values[:, :nu], column, outputs)
        return found


def _findings(table: pd.DataFrame, kind: Kind, cells: Mask) -> list[Finding]:
    findings = []
    for column in np.flatnonzero(cells.any(axis=0)).tolist():
        found = cells[:, column]
        rows = [(int(table.index[part.start]), int(table.index[part.stop - 1])) for part in stretches(found)]
        value = float(table.to_numpy()[found.argmax(), column])
        findings.append(Finding(source_of(table), table.columns[column], kind, int(found.sum()), rows, value))
    return findings


def _ended(values: Floats) -> Mask:
    """The empty cells after a signal's last value, where another signal goes on."""
    after_last = ~np.logical_or.accumulate(np.isfinite(values)[::-1])[::-1]
    after_last &= ~after_last.all(axis=1, keepdims=True)
    return np.asarray(after_last & ~after_last[:1] & (after_last.sum(axis=0) >= MIN_ENDED_ROWS))
