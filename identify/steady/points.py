"""Tables and surveys as steady-state points, for training and for the test."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Mask
from hcci.base.errors import InputError
from hcci.data.run_files import POINTS, is_run_folder
from hcci.data.signals import Signal
from hcci.data.tables.columns import find_column, source_of
from hcci.data.tables.metadata import metadata, with_metadata
from hcci.data.tables.reader import Source, load_table
from hcci.data.tables.settings import Reading
from hcci.data.tables.unused_options import refuse_unused_options
from hcci.identify.data_hull import repeat_groups
from hcci.identify.dataset.dataset import Dataset, rows_in_range, split
from hcci.identify.dataset.leaks import refuse_shared_rows
from hcci.identify.dataset.settings import DatasetSettings
from hcci.identify.dataset.source_table import SourceTable, as_list, is_folder
from hcci.identify.dataset.sources import Sources
from hcci.identify.runs.folder import RunFolder
from hcci.identify.steady.settings import MAX_POINTS, MapSettings

MIN_POINTS = 5


@dataclass(frozen=True)
class MapPoints:
    """The rows that have every input and an output, under the model's names."""

    training: Dataset
    test: Dataset | None
    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]
    conditions: tuple[Signal, ...]
    sources: Sources
    counts: dict[str, int]
    """What became of the rows."""

    @classmethod
    def read(
        cls,
        data: Source | Sequence[Source],
        test: Source | Sequence[Source],
        settings: MapSettings,
        reading: Reading | None,
    ) -> Self:
        if reading and reading.sample_time:
            raise InputError("--sample-time has no effect on steady-state points. Leave it out.")
        refuse_unused_options(reading, [_points_file(source) for source in as_list(data) + as_list(test)])
        tables = _tables(data, reading, settings.outputs)
        test_tables = _tables(test, reading, settings.outputs)
        keep = settings.keep
        # A survey marks the points from which it turned back before they had settled.
        has_unstable = any(_unstable(table).any() for table in (*tables, *test_tables))
        if has_unstable and "stable" not in settings.inputs + settings.outputs:
            tables = [table.assign(stable=1 - _unstable(table)) for table in tables]
            test_tables = [table.assign(stable=1 - _unstable(table)) for table in test_tables]
            keep += ("stable=1",)
        shared = settings.model_dump(include={"inputs", "outputs", "screen", "add_conditions"})
        sources = Sources.of(
            [
                SourceTable(table, None, _survey_run(_points_file(source)))
                for table, source in zip(tables, as_list(data), strict=True)
            ],
            [SourceTable(table, None) for table in test_tables],
            DatasetSettings(**shared, keep=keep),
            reading,
            settings.rows,
            in_order=False,
        )
        if test_tables or settings.test_rows:
            parts = list(split(sources.data, sources.test, settings.rows, settings.test_rows))
        else:
            parts = [sources.data[rows_in_range(sources.data, settings.rows, "--rows")]]
        training = parts[0][parts[0].usable]
        testing = parts[1][parts[1].usable] if len(parts) > 1 else None
        _check_counts(source_of(tables[0]), training, sources.outputs)
        if testing is not None and not len(testing):
            raise InputError("No test row has every input and an output. Change --test or --test-rows.")
        if test_tables and testing is not None:
            refuse_shared_rows(training, testing, in_order=False)
        outputs = sources.signals(sources.outputs, training.outputs)
        for signal in outputs:
            if not signal.gain:
                raise InputError(
                    f"The output {signal.name!r} is constant ({signal.mean:g}), so there is nothing to map. "
                    "Leave it out of --outputs, or check the column."
                )
        conditions = sources.signals(sources.conditions, training.conditions)
        counts = Dataset.joined(parts).counts()
        del counts["gaps"], counts["records"]
        return cls(
            training=training,
            test=testing,
            inputs=sources.signals(sources.inputs, training.inputs),
            outputs=outputs,
            conditions=tuple(
                each for each in conditions if each.name not in sources.inputs + sources.outputs
            ),
            sources=sources,
            counts=counts | {"training": len(training), "test": len(testing) if testing else 0},
        )


def _tables(
    sources: Source | Sequence[Source], reading: Reading | None, outputs: Sequence[str]
) -> list[pd.DataFrame]:
    tables = []
    for source in map(_points_file, as_list(sources)):
        if isinstance(source, pd.DataFrame):
            tables.append(load_table(source, reading))
            continue
        path = Path(source)
        table = load_table(path, reading, outputs)
        if run := _survey_run(path):
            with_metadata(table, units=run.wiring.units | metadata(table).get("units", {}))
        tables.append(table)
    return tables


def _points_file(source: Source) -> Source:
    """A survey's folder stands for its table of points."""
    if isinstance(source, pd.DataFrame) or not is_folder(source):
        return source
    if not (Path(source) / POINTS).is_file():
        raise InputError(f"{source}: no {POINTS} here. Give a survey's folder, or a table of points.")
    return Path(source) / POINTS


def _survey_run(source: Source) -> RunFolder | None:
    """The run whose survey wrote this table of points, if it still lies in that run's folder."""
    if isinstance(source, pd.DataFrame) or Path(source).name != POINTS:
        return None
    folder = Path(source).parent
    return RunFolder(folder) if is_run_folder(folder) else None


def _unstable(table: pd.DataFrame) -> Mask:
    """The rows with a 0 in a column `stable` of ones and zeros."""
    column = find_column(table, "stable")
    if column is None or not table[column].dropna().isin([0, 1]).all():
        return np.zeros(len(table), bool)
    return table[column].isin([0]).to_numpy()


def _check_counts(source: str, training: Dataset, outputs: Sequence[str]) -> None:
    if len(training) > MAX_POINTS:
        raise InputError(
            f"{source}: {len(training):,} rows, but a map takes at most {MAX_POINTS:,}. Give one averaged "
            "row for each steady-state point, or choose some with --rows. For a log of cycles, use hcci fit."
        )
    for name, values in zip(outputs, training.outputs.T, strict=True):
        x = training.inputs[np.isfinite(values)]
        moving = np.count_nonzero(np.ptp(x, axis=0)) if len(x) else 0
        if len(x) >= MIN_POINTS and not moving:
            raise InputError(
                f"{source}: every input is constant in the rows that have {name!r}. Give one that moves."
            )
        count = repeat_groups(x).max() + 1 if len(x) else 0
        needed = max(MIN_POINTS, moving + 2)
        if count < needed:
            raise InputError(
                f"{source}: too few points. {name!r} has {count} different ones in {len(x)} rows, and needs "
                f"at least {needed}. A row counts if it has every input and is not left out or kept for the "
                "test. Measure more points, or give fewer inputs."
            )
