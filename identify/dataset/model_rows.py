"""New data as a model's own data was read: the same empty cells, the same sampling, the same screening."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Ints, Mask
from hcci.base.errors import InputError
from hcci.data.signals import Signal, training_ranges
from hcci.data.tables.columns import find_column, map_columns, normalize_name, source_of, take_columns
from hcci.data.tables.metadata import metadata
from hcci.data.tables.reader import load_table
from hcci.data.tables.settings import Column, Reading
from hcci.data.tables.time_base import MAX_RATE_CHANGE, STEP_TOLERANCE, TimeBase, cycle_periods, read_times
from hcci.identify.dataset.data_options import DataOptions
from hcci.identify.dataset.row_filters import parse_filters
from hcci.identify.dataset.sampling import Sampling, find_sampling
from hcci.identify.screening.screen import Finding, Screen

MIN_CYCLE_TIME, MAX_CYCLE_TIME = 0.006, 0.3
"""In s, for 20,000 and 400 rpm. A column `speed` beyond these is something else."""


class Model(Protocol):
    """What both kinds of model know of their data."""

    @property
    def inputs(self) -> Sequence[Signal]: ...
    @property
    def outputs(self) -> Sequence[Signal]: ...
    @property
    def columns(self) -> Mapping[str, Column]: ...
    @property
    def data_options(self) -> DataOptions: ...


@dataclass(frozen=True)
class ModelRows:
    """The rows of a table that a model predicts, in its units. What is no measurement is NaN."""

    rows: Ints
    """Their places in the table."""
    inputs: Floats
    outputs: Floats
    jumps: Mask
    far_inputs: Mask
    """The rows on which the screening emptied an input that lies outside its training range."""
    findings: Sequence[Finding]
    index: "pd.Index[int]"
    """That of the whole table."""

    @classmethod
    def of_log(cls, model: Model, table: pd.DataFrame, step_time: float | None) -> Self:
        """For a dynamic model, whose step lasts `step_time` seconds. A log with another step is refused."""
        options = model.data_options
        table = load_table(table, Reading(missing=options.reading.missing))
        mapped = map_columns(table, _sampling_columns(model.columns), strict=False)
        cylinder = [rule for rule in options.cylinder if find_column(mapped, parse_filters([rule])[0].name)]
        outputs = [signal.name for signal in model.outputs]
        given = metadata(table).get("sample_time")
        if given is None and read_times(mapped) is None:
            given = options.reading.sample_time
        sampling = find_sampling(mapped, outputs, cylinder, given, prefer_time=options.per_cycle is False)
        if options.per_cycle is not None:
            _require_step(mapped, sampling.time_base, step_time, options.per_cycle)
        return cls._screened(model, table, sampling, in_order=True)

    @classmethod
    def of_points(cls, model: Model, table: pd.DataFrame) -> Self:
        """For a steady-state model."""
        table = load_table(table, Reading(missing=model.data_options.reading.missing))
        return cls._screened(model, table, Sampling.of_points(len(table)), in_order=False)

    @classmethod
    def _screened(cls, model: Model, table: pd.DataFrame, sampling: Sampling, *, in_order: bool) -> Self:
        inputs = [signal.name for signal in model.inputs]
        outputs = [signal.name for signal in model.outputs]
        units = {signal.name: signal.unit for signal in (*model.inputs, *model.outputs)}
        values = take_columns(table, inputs, optional=outputs, columns=model.columns, units=units)
        values = values.reset_index(drop=True).iloc[sampling.rows]
        low, high = training_ranges(model.inputs)
        is_outside = ((values[inputs] < low) | (values[inputs] > high)).to_numpy()
        findings: list[Finding] = []
        if model.data_options.screen:
            known = {signal.name: (signal.minimum, signal.mean, signal.maximum) for signal in model.inputs}
            (values,), findings = Screen(inputs, outputs, in_order, known=known, queries=not in_order).apply(
                [values]
            )
        return cls(
            rows=sampling.rows,
            inputs=values[inputs].to_numpy(),
            outputs=values[outputs].to_numpy(),
            jumps=sampling.time_base.jumps,
            far_inputs=np.asarray((is_outside & values[inputs].isna().to_numpy()).any(axis=1)),
            findings=findings,
            index=table.index,
        )

    def table(self, columns: Mapping[str, Floats | Mask]) -> pd.DataFrame:
        """Columns for these rows, spread over all rows of the table. The others are empty, or False."""
        spread = {}
        for name, values in columns.items():
            spread[name] = np.full(len(self.index), False if values.dtype == bool else np.nan)
            spread[name][self.rows] = values
        return pd.DataFrame(spread, index=self.index)


def _sampling_columns(columns: Mapping[str, Column]) -> dict[str, Column]:
    """The part of a mapping that gives a table its counter, time, speed or cylinders, or takes one away."""
    special = {"cycle", "time", "speed", "cyl"}
    return {name: one for name, one in columns.items() if special & {name, normalize_name(one.source)}}


def _require_step(table: pd.DataFrame, time_base: TimeBase, step_time: float | None, per_cycle: bool) -> None:
    if per_cycle and time_base.per_cycle is not False:
        return
    periods = cycle_periods(table)
    period = None if periods is None else float(np.nanmedian(periods))
    if period and not MIN_CYCLE_TIME < period < MAX_CYCLE_TIME:
        period = None
    seconds = (period or time_base.seconds) if time_base.per_cycle else time_base.seconds
    if per_cycle:
        step_time = period or step_time
    # Rows without a counter may be cycles at another speed than the model's.
    tolerance = MAX_RATE_CHANGE if per_cycle else STEP_TOLERANCE
    if seconds and step_time and not 1 / tolerance < seconds / step_time < tolerance:
        step = f"a cycle of {step_time:.3g} s" if per_cycle else f"{step_time:.3g} s"
        raise InputError(
            f"{source_of(table)} has a row every {seconds:.3g} s, but the model's step is {step}. Resample "
            "the log at that step, or fit a model to a log like this one."
        )
