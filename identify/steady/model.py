"""The steady-state model that users hold: a map per output, with names, units and the points behind it."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from hcci.base.arrays import Floats, Mask
from hcci.base.json_files import write_document
from hcci.data.signals import Signal
from hcci.data.tables.columns import take_columns
from hcci.data.tables.settings import Column
from hcci.identify.data_hull import MAX_HULL_INPUTS, DataRegion
from hcci.identify.dynamic.form import stored_array
from hcci.identify.gp.regression import Posterior
from hcci.identify.surface.form import BLOCK_ROWS, Surface


@dataclass(frozen=True, eq=False)
class OutputMap:
    """One output: the sum of its surfaces."""

    family: str
    surfaces: tuple[Surface, ...]
    reference: Posterior
    """Judges how sure the surfaces are, whatever their family. It has no part in the prediction."""
    missing: tuple[int, ...]
    """The model's points at which this output was not measured."""

    @classmethod
    def from_document(cls, body: Mapping[str, Any], points: Floats) -> Self:
        """Rebuild a stored map."""
        inputs = points.shape[1]
        surfaces = tuple(Surface.from_document(surface, inputs) for surface in body["surfaces"])
        reference, missing = Posterior.from_document(body["reference"]), tuple(map(int, body["missing"]))
        if not surfaces or len(reference.lengths) != inputs or not set(missing) < set(range(len(points))):
            raise ValueError("an output's map does not match the inputs")
        measured = np.unique(np.delete(points, list(missing), axis=0), axis=0)
        if len(measured) <= max(2, min(int(np.count_nonzero(np.ptp(measured, axis=0))), MAX_HULL_INPUTS)):
            raise ValueError("an output has too few points")
        return cls(str(body["family"]), surfaces, reference, missing)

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

    def predict(self, table: pd.DataFrame, *, details: bool = False) -> pd.DataFrame:
        """`<output>_predicted` for each row of `table`; empty where an input is.

        `details` adds `<output>_deviation`, the map's own standard error; `<output>_lower` and
        `<output>_upper`, which hold 95% of the measurements; and `outside_training_range`.
        """
        units = {signal.name: signal.unit for signal in self.inputs}
        x = take_columns(table, list(units), columns=self.columns, units=units).to_numpy()
        columns: dict[str, Floats | Mask] = {}
        for signal, output in zip(self.outputs, self.maps, strict=True):
            if not details:
                columns[f"{signal.name}_predicted"] = output(x)
                continue
            predicted, deviation = output.with_deviation(x)
            half = 1.96 * np.hypot(deviation, output.reference.noise)
            parts = {"predicted": predicted, "deviation": deviation}
            parts |= {"lower": predicted - half, "upper": predicted + half}
            columns |= {f"{signal.name}_{part}": values for part, values in parts.items()}
        if details:
            columns["outside_training_range"] = self.data_region().excess(x) > 0
        return pd.DataFrame(columns, index=table.index)

    def data_region(self, outputs: Collection[str] | None = None) -> DataRegion:
        """Where these outputs, or all, were measured."""
        maps = [
            output
            for signal, output in zip(self.outputs, self.maps, strict=True)
            if outputs is None or signal.name in outputs
        ]
        sets = {output.missing for output in maps} or {()}
        return DataRegion([np.delete(self.points, list(missing), axis=0) for missing in sorted(sets)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as plain JSON."""
        write_document(Path(path), "model", {"kind": "steady", **vars(self)})

    @classmethod
    def from_document(cls, body: Mapping[str, Any]) -> Self:
        """Rebuild a saved model. Anything wrong in `body` raises a `ValueError` or a `KeyError`."""
        signals = TypeAdapter(tuple[Signal, ...]).validate_python
        inputs, outputs = signals(body["inputs"]), signals(body["outputs"])
        points = stored_array(body["points"], -1, len(inputs))
        maps = tuple(OutputMap.from_document(one, points) for one in body["maps"])
        if len(maps) != len(outputs) or not maps:
            raise ValueError("there is not one map for each output")
        columns = TypeAdapter(dict[str, Column]).validate_python(body["columns"])
        return cls(inputs, outputs, maps, points, signals(body["conditions"]), columns)
