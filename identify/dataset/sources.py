"""Run folders, files and tables as one dataset: sampled, screened and pooled."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError
from hcci.base.settings import validate
from hcci.data.run_files import CONFIG
from hcci.data.signals import Signal
from hcci.data.tables.columns import find_name, source_of, take_columns
from hcci.data.tables.metadata import metadata
from hcci.data.tables.reader import Source
from hcci.data.tables.settings import Column, Reading
from hcci.data.tables.unused_options import refuse_unused_options
from hcci.data.wiring import Wiring
from hcci.identify.dataset.data_options import DataOptions, remembered_reading
from hcci.identify.dataset.dataset import Dataset, rows_in_range
from hcci.identify.dataset.pooling import by_operating_point, by_plateau, differing_conditions
from hcci.identify.dataset.row_filters import failing, parse_filters
from hcci.identify.dataset.sampling import Sampling, common_step, find_sampling
from hcci.identify.dataset.settings import DatasetSettings
from hcci.identify.dataset.source_table import SourceTable, as_list, is_folder
from hcci.identify.screening.report import log_findings
from hcci.identify.screening.screen import Finding, Screen
from hcci.identify.screening.sentinels import output_sentinels


@dataclass(frozen=True)
class Sources:
    """All that a fit reads, under the model's names and in the units of the first table."""

    data: Dataset
    test: Dataset | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    conditions: tuple[str, ...]
    units: Mapping[str, str]
    columns: Mapping[str, Column]
    from_runs: bool
    """Whether `data` is all from run folders, in which each row's outputs answer that row's inputs."""
    record_names: Sequence[str]
    """One for each table, or for each of its operating points. `Dataset.record_numbers` index them."""
    findings: Sequence[Finding]
    """The cells that the screening emptied."""
    added_inputs: Mapping[str, tuple[float, float]]
    """The conditions that became inputs since the records differ in them, from and to which level."""
    options: DataOptions

    def signals(self, names: Sequence[str], values: Floats) -> tuple[Signal, ...]:
        """One for each column of `values` [rows, names] that is not all empty."""
        return tuple(
            Signal.of(name, self.units.get(name, ""), column)
            for name, column in zip(names, values.T, strict=True)
            if np.isfinite(column).any()
        )

    @classmethod
    def read(
        cls,
        data: Source | Sequence[Source],
        test: Source | Sequence[Source],
        settings: DatasetSettings,
        reading: Reading | None,
        rows: str | None = None,
    ) -> Self:
        """The logs of a dynamic model. Only the `rows` of `data` decide whether conditions differ."""
        data, test = as_list(data), as_list(test)
        refuse_unused_options(reading, data + test)
        has_files = not all(map(is_folder, data + test))
        tables = [
            SourceTable.open(one, reading, settings.outputs, beside_files=has_files) for one in data + test
        ]
        return cls.of(tables[: len(data)], tables[len(data) :], settings, reading, rows, in_order=True)

    @classmethod
    def of(
        cls,
        data: Sequence[SourceTable],
        test: Sequence[SourceTable],
        settings: DatasetSettings,
        reading: Reading | None,
        rows: str | None,
        *,
        in_order: bool,
    ) -> Self:
        """From open tables: logs if `in_order`, and otherwise steady-state points."""
        if not data:
            raise InputError("There is no data to fit. Give a run folder or a table.")
        inputs, outputs = _signal_names(data[0], settings)
        conditions = tuple(dict.fromkeys(name for source in data for name in source.conditions))
        units: dict[str, str] = {}
        parts = []
        for source in (*data, *test):
            sampling = _sampling(source, outputs, settings, in_order)
            parts.append(_Part.take(source, sampling, inputs + outputs, conditions, settings, units))
        other_conditions = [name for name in conditions if not find_name(name, inputs + outputs, "the model")]

        added = {}
        if settings.add_conditions:
            used, _ = _joined(parts[: len(data)], inputs, outputs, conditions, other_conditions)
            used = used[rows_in_range(used, rows, "--rows") & used.usable]
            levels = pd.DataFrame(used.conditions, columns=list(conditions))[other_conditions]
            added = differing_conditions(levels, used.record_numbers)
            _require_conditions(parts, added)
            inputs += tuple(added)
        findings: list[Finding] = []
        if settings.screen:
            parts, findings = _screened(parts, inputs, outputs, in_order)
        dataset, record_names = _joined(parts, inputs, outputs, conditions, other_conditions)
        is_data = np.arange(len(dataset)) < sum(len(part.values) for part in parts[: len(data)])

        time_bases = [part.sampling.time_base for part in parts]
        sample_time, per_cycle = common_step(time_bases, [source_of(part.values) for part in parts])
        wirings = [run.wiring for source in data if (run := source.run or source.survey)]
        options = DataOptions(
            reading=remembered_reading(reading),
            screen=settings.screen,
            cylinder=max((part.sampling.cylinder for part in parts), key=len),
            sample_time=sample_time,
            per_cycle=per_cycle,
            constraints=tuple(dict.fromkeys(rule for wiring in wirings for rule in wiring.constraints)),
            rates=_slowest_rates(wirings),
        )
        return cls(
            data=dataset[is_data],
            test=dataset[~is_data] if test else None,
            inputs=inputs,
            outputs=outputs,
            conditions=conditions,
            units=units,
            columns={
                name: one for part in parts[::-1] for name, one in metadata(part.values)["columns"].items()
            },
            from_runs=all(source.run for source in data),
            record_names=record_names,
            findings=findings,
            added_inputs=added,
            options=options,
        )


@dataclass(frozen=True)
class _Part:
    """The sampled rows of one source."""

    source: SourceTable
    sampling: Sampling
    values: pd.DataFrame
    """The signals and the conditions as numbers. The index has the rows' numbers in the source."""
    removed: Mask

    @classmethod
    def take(
        cls,
        source: SourceTable,
        sampling: Sampling,
        signals: Sequence[str],
        conditions: Sequence[str],
        settings: DatasetSettings,
        units: dict[str, str],
    ) -> Self:
        """The units that `units` lacks are added to it, so that later tables are converted to them."""
        table = source.table if len(sampling.rows) == len(source.table) else source.table.iloc[sampling.rows]
        values = take_columns(table, signals, units=units).set_axis(sampling.rows)
        found_units = dict(metadata(values)["units"])
        for name in conditions:
            if name not in signals:
                values[name] = np.nan
                # The user did not ask for this column, so a fault in it must not stop the fit.
                with suppress(InputError):
                    taken = take_columns(table, [name], units=units)
                    logged = taken[name].to_numpy()
                    is_code = output_sentinels(logged, codes_only=True) & settings.screen
                    values[name] = np.where(is_code, np.nan, logged)
                    found_units |= metadata(taken)["units"]
        units |= {name: unit for name, unit in found_units.items() if not units.get(name)}
        removed = source.removed_by_cleaning()[sampling.rows]
        return cls(
            source,
            sampling,
            values,
            removed | failing(table, parse_filters(settings.keep), settings.drop_after),
        )


def _slowest_rates(wirings: Sequence[Wiring]) -> dict[str, float]:
    """By actuator, the rate that every run allows."""
    rates: dict[str, float] = {}
    for wiring in wirings:
        for name, actuator in wiring.actuators.items():
            if actuator.rate:
                rates[name] = min(actuator.rate, rates.get(name, np.inf))
    return rates


def _sampling(
    source: SourceTable,
    outputs: Sequence[str],
    settings: DatasetSettings,
    in_order: bool,
) -> Sampling:
    if not in_order:
        return Sampling.of_points(len(source.table))
    if source.run:
        return Sampling(np.arange(len(source.table)), source.run_time_base())
    return find_sampling(source.table, outputs, settings.keep, metadata(source.table).get("sample_time"))


def _screened(
    parts: Sequence[_Part], inputs: Sequence[str], outputs: Sequence[str], in_order: bool
) -> tuple[list[_Part], list[Finding]]:
    screen = Screen(inputs, outputs, in_order, limits=[part.source.limits for part in parts])
    tables, findings = screen.apply([part.values for part in parts], [part.removed for part in parts])
    log_findings(findings)
    return [replace(part, values=table) for part, table in zip(parts, tables, strict=True)], findings


def _joined(
    parts: Sequence[_Part],
    inputs: Sequence[str],
    outputs: Sequence[str],
    conditions: Sequence[str],
    other_conditions: Sequence[str],
) -> tuple[Dataset, list[str]]:
    """All the rows, and the names of their records."""
    datasets = []
    names: list[str] = []
    for index, part in enumerate(parts):
        values, run = part.values, part.source.run
        if run:
            records, labels = by_operating_point(values[list(conditions)], part.source.operating_points)
        elif part.source.survey and "survey" in part.source.table:
            records, numbers = pd.factorize(part.source.table["survey"], use_na_sentinel=False)
            labels = [f"survey {number}" for number in numbers]
        else:
            records, labels = by_plateau(values[list(other_conditions)])
        datasets.append(
            Dataset(
                inputs=values[list(inputs)].to_numpy(),
                outputs=values[list(outputs)].to_numpy(),
                conditions=values[list(conditions)].to_numpy(),
                removed=part.removed,
                table_starts=np.arange(len(values)) == 0,
                jumps=part.sampling.time_base.jumps,
                numbers=part.sampling.rows,
                record_numbers=len(names) + records,
            )
        )
        source = str(run.path) if run else source_of(values)
        if sum(source_of(other.values) == source_of(values) for other in parts) > 1:
            source += f" {index + 1}"
        names += [f"{source}, {label}" if label else source for label in labels]
    return Dataset.joined(datasets), names


def _require_conditions(parts: Sequence[_Part], differing: Mapping[str, tuple[float, float]]) -> None:
    for name, (low, high) in differing.items():
        for part in parts:
            if part.values[name].isna().all():
                raise InputError(
                    f"The data differ in {name}, from {low:.4g} to {high:.4g}, so one model needs it as an "
                    f"input, but {source_of(part.values)} has no {name}. Add that column, fit each operating "
                    "point alone, or give --no-add-conditions."
                )


def _signal_names(first: SourceTable, settings: DatasetSettings) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The inputs and outputs. A run's config fills in what was not given."""
    inputs, outputs = settings.inputs, settings.outputs
    run = first.run
    if run:
        stored = run.config.get("model", {})
        given = {role: stored[role] for role in ("inputs", "outputs") if role in stored}
        configured = validate(DatasetSettings, given, f"{run.path / CONFIG}: model")
        inputs = inputs or tuple(
            name for name in configured.inputs or run.wiring.actuators if name not in outputs
        )
        outputs = outputs or tuple(name for name in configured.outputs if name not in inputs)
    if not (inputs and outputs):
        listed = ", ".join(map(str, first.table.columns[:20]))
        if first.table.shape[1] > 20:
            listed += ", …"
        raise InputError(
            f"{source_of(first.table)}: say which columns to model, with --inputs a,b and --outputs x,y. "
            f"Its columns are: {listed}."
        )
    return inputs, outputs
