"""The steady-state model that users hold: a map per output, with names, units and the points behind it."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError, suggest
from hcci.base.json_files import write_document
from hcci.base.pages.notebook import Summarized
from hcci.data.signals import Signal
from hcci.data.tables.settings import Column
from hcci.identify.data_hull import DataRegion
from hcci.identify.dataset.data_options import DataOptions
from hcci.identify.dataset.model_rows import ModelRows
from hcci.identify.dataset.schema import restore_signals, store_signals
from hcci.identify.steady.output_map import OutputMap
from hcci.identify.steady.schema import StoredSteadyModel

if TYPE_CHECKING:
    import plotly.graph_objects as go


@dataclass(frozen=True, eq=False, repr=False)
class SteadyModel(Summarized):
    """Settled outputs as functions of the inputs, in physical units."""

    inputs: tuple[Signal, ...]
    outputs: tuple[Signal, ...]
    maps: tuple[OutputMap, ...]
    points: Floats
    """The inputs [points, inputs] that it was fitted to."""
    conditions: tuple[Signal, ...] = ()
    """The speed and temperatures at which it holds, where the data has them."""
    columns: Mapping[str, Column] = field(default_factory=dict)
    """How the columns of the user's table became its signals."""
    data_options: DataOptions = field(default_factory=DataOptions)
    """How its data was read and screened. New data is treated alike."""

    def predict(self, table: pd.DataFrame, *, details: bool = False) -> pd.DataFrame:
        """Predict the settled outputs.

        Args:
            table: A row for each setting, with a column for each input, in the model's units unless the
                table states others.
            details: Add `<output>_deviation`, the map's own standard error; `<output>_lower` and
                `<output>_upper`, which hold 95% of the measurements; and `outside_training_range`.

        Returns:
            `<output>_predicted` in each output's unit, with the index of `table`. Empty where an input is,
            or where it cannot be a measurement.
        """
        return self.predict_rows(ModelRows.of_points(self, table), details=details)

    def predict_rows(self, rows: ModelRows, *, details: bool = False) -> pd.DataFrame:
        """`predict`, for a table that has been screened."""
        x = rows.inputs
        columns: dict[str, Floats | Mask] = {}
        for signal, output in zip(self.outputs, self.maps, strict=True):
            if not details:
                columns[f"{signal.name}_predicted"] = output(x)
                continue
            predicted, deviation = output.with_deviation(x)
            half_width = 1.96 * np.hypot(deviation, output.reference.noise)
            columns[f"{signal.name}_predicted"] = predicted
            columns[f"{signal.name}_deviation"] = deviation
            columns[f"{signal.name}_lower"] = predicted - half_width
            columns[f"{signal.name}_upper"] = predicted + half_width
        if details:
            columns["outside_training_range"] = (self.data_region().excess(x) > 0) | rows.far_inputs
        return rows.table(columns)

    def data_region(self, outputs: Collection[str] | None = None) -> DataRegion:
        """The settings around which the named `outputs`, by default all, were measured."""
        maps = [
            output
            for signal, output in zip(self.outputs, self.maps, strict=True)
            if outputs is None or signal.name in outputs
        ]
        missing_sets = {output.missing for output in maps} or {()}
        return DataRegion([np.delete(self.points, list(missing), axis=0) for missing in sorted(missing_sets)])

    def plot(self, output: str | None = None) -> "go.Figure":
        """Draw an output's contours over the two inputs that matter most, or its curve over a single input.

        Args:
            output: Its name. By default the first.

        Returns:
            A plotly figure, in which the other inputs are held at a central point of the data.
        """
        from hcci.identify.steady.charts import MapCharts  # plotly is slow to import

        column = self.output_column(output)
        region = self.data_region([self.outputs[column].name])
        charts = MapCharts(self.inputs, self.outputs[column], self.maps[column], self.points, region)
        return (charts.contours() or charts.slices())[0]

    def output_column(self, output: str | None) -> int:
        """The place of the named output among `outputs`, or 0 for None."""
        names = [signal.name for signal in self.outputs]
        if output is not None and output not in names:
            raise InputError(f"The model has no output {output!r}. {suggest(output, names)}")
        return names.index(output or names[0])

    def _overview(self) -> tuple[str, pd.DataFrame]:
        inputs = ", ".join(signal.name for signal in self.inputs)
        rows = {
            signal.name: {"unit": signal.unit, "NMSE": output.nmse, "family": output.family}
            for signal, output in zip(self.outputs, self.maps, strict=True)
        }
        table = pd.DataFrame.from_dict(rows, orient="index").astype({"NMSE": float})
        return f"A steady-state map of {len(self.points):,} points over {inputs}.", table

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as plain JSON.

        Args:
            path: The file, or an existing folder, which gets a `model.json`.
            overwrite: Whether to replace a file that exists.
        """
        stored = StoredSteadyModel(
            inputs=store_signals(self.inputs),
            outputs=store_signals(self.outputs),
            maps=[output_map.store() for output_map in self.maps],
            points=self.points,
            conditions=store_signals(self.conditions),
            columns=dict(self.columns),
            data_options=self.data_options,
        )
        write_document(Path(path), "model", stored.model_dump(), overwrite=overwrite)

    @classmethod
    def restore(cls, stored: StoredSteadyModel) -> Self:
        """The model that `save` stored. `load_model` reads it from a file."""
        inputs, outputs = restore_signals(stored.inputs), restore_signals(stored.outputs)
        maps = tuple(OutputMap.restore(output_map) for output_map in stored.maps)
        conditions = restore_signals(stored.conditions)
        return cls(inputs, outputs, maps, stored.points, conditions, stored.columns, stored.data_options)
