"""The steady-state model that users hold: a map per output, with names, units and the points behind it."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.base.json_files import write_document
from hcci.data.signals import Signal
from hcci.data.tables.settings import Column
from hcci.identify.data_hull import DataRegion
from hcci.identify.dataset.data_options import DataOptions
from hcci.identify.dataset.model_rows import ModelRows
from hcci.identify.dataset.schema import restore_signals, store_signals
from hcci.identify.gp.regression import Posterior
from hcci.identify.gp.schema import StoredPosterior
from hcci.identify.steady.schema import StoredOutputMap, StoredSteadyModel, StoredSurface
from hcci.identify.surface.form import BLOCK_ROWS, Surface


@dataclass(frozen=True, eq=False)
class OutputMap:
    """One output: the sum of its surfaces."""

    family: str
    surfaces: tuple[Surface, ...]
    reference: Posterior
    """Gives the surfaces' uncertainty, whatever their family. It has no part in the prediction."""
    missing: tuple[int, ...]
    """The model's points at which this output was not measured."""
    nmse: float | None = None
    """Its score on points that it has not seen, if there is one."""

    def store(self) -> StoredOutputMap:
        surfaces = [StoredSurface.of(surface) for surface in self.surfaces]
        reference = StoredPosterior.of(self.reference)
        return StoredOutputMap(
            family=self.family, surfaces=surfaces, reference=reference, missing=self.missing, nmse=self.nmse
        )

    @classmethod
    def restore(cls, stored: StoredOutputMap) -> Self:
        surfaces = tuple(surface.restore() for surface in stored.surfaces)
        return cls(stored.family, surfaces, stored.reference.restore(), stored.missing, stored.nmse)

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(sum(surface(x) for surface in self.surfaces))

    def with_deviation(self, x: Floats) -> tuple[Floats, Floats]:
        """The prediction, and the root mean square of its error if the engine is drawn from `reference`."""
        predicted, deviations = self(x), np.empty(len(x))
        for start in range(0, len(x), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            expected, deviation = self.reference.predict(x[rows])
            deviations[rows] = np.hypot(deviation, predicted[rows] - expected)
        return predicted, deviations


@dataclass(frozen=True, eq=False)
class SteadyModel:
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
