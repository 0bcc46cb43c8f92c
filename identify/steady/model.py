"""The steady-state model that users hold: a map per output, with names, units and the points behind it."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from pydantic import TypeAdapter

from hcci.identify.arrays import Floats
from hcci.identify.documents import write_document
from hcci.identify.dynamic.form import stored_array
from hcci.identify.dynamic.signals import Signal
from hcci.identify.steady.process import Process
from hcci.identify.steady.surface import Surface


@dataclass(frozen=True, eq=False)
class OutputMap:
    """One output: the sum of its surfaces."""

    family: str
    surfaces: tuple[Surface, ...]
    reference: Process
    """Judges how sure the surfaces are, whatever their family. It has no part in the prediction."""
    missing: tuple[int, ...]
    """The model's points at which this output was not measured."""

    @classmethod
    def from_document(cls, body: Mapping[str, Any], inputs: int, points: int) -> Self:
        """Rebuild a stored map."""
        surfaces = tuple(Surface.from_document(surface, inputs) for surface in body["surfaces"])
        reference, missing = Process.from_document(body["reference"]), tuple(map(int, body["missing"]))
        if not surfaces or len(reference.lengths) != inputs or not set(missing) < set(range(points)):
            raise ValueError("an output's map does not match the inputs")
        return cls(str(body["family"]), surfaces, reference, missing)

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(sum(surface(x) for surface in self.surfaces))

    def with_deviation(self, x: Floats) -> tuple[Floats, Floats]:
        """The prediction, and the root mean square of its error if the engine is drawn from `reference`."""
        predicted, (expected, deviation) = self(x), self.reference.predict(x)
        return predicted, np.hypot(deviation, predicted - expected)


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

    def predict(self, table: pd.DataFrame, *, deviations: bool = False) -> pd.DataFrame:
        """`<output>_predicted` for each row, and `<output>_deviation` if asked. Empty where an input is."""
        x = table[[signal.name for signal in self.inputs]].to_numpy(float)
        x = np.where(np.isfinite(x), x, np.nan)
        columns = {}
        for signal, output in zip(self.outputs, self.maps, strict=True):
            if deviations:
                columns[f"{signal.name}_predicted"], columns[f"{signal.name}_deviation"] = (
                    output.with_deviation(x)
                )
            else:
                columns[f"{signal.name}_predicted"] = output(x)
        return pd.DataFrame(columns, index=table.index)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as plain JSON."""
        write_document(Path(path), "model", {"kind": "steady", **vars(self)})

    @classmethod
    def from_document(cls, body: Mapping[str, Any]) -> Self:
        """Rebuild a saved model. Anything wrong in `body` raises a `ValueError` or a `KeyError`."""
        signals = TypeAdapter(tuple[Signal, ...]).validate_python
        inputs, outputs = signals(body["inputs"]), signals(body["outputs"])
        points = stored_array(body["points"], -1, len(inputs))
        maps = tuple(OutputMap.from_document(one, len(inputs), len(points)) for one in body["maps"])
        if len(maps) != len(outputs) or not maps:
            raise ValueError("there is not one map for each output")
        return cls(inputs, outputs, maps, points, signals(body["conditions"]))
