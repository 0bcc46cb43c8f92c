"""A dynamic model's outputs at rest, with the interface of a steady-state map."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError
from hcci.identify.data_hull import MAX_HULL_INPUTS, DataRegion
from hcci.identify.dynamic.model import DynamicModel


class SteadyState:
    """One run of the model serves all of its outputs at the same settings."""

    def __init__(self, model: DynamicModel) -> None:
        self._model = model
        self.inputs, self.outputs, self.conditions = model.inputs, model.outputs, model.conditions
        self.columns, self.data_options = model.columns, model.data_options
        evidence = model.steady_evidence
        self.points = evidence.points if evidence else np.array([[signal.mean for signal in model.inputs]])
        self.maps = tuple(
            SteadyOutput(self, j, evidence.deviations[j], evidence.nmse[j])
            if evidence
            else SteadyOutput(self, j, model.noise[j], None)
            for j in range(len(model.outputs))
        )
        self._last: tuple[bytes, Floats] = b"", np.empty((0, len(model.outputs)))

    def at(self, x: Floats) -> Floats:
        """The outputs [rows, ny] at the settings `x` [rows, nu]. NaN where the model does not settle."""
        if x.tobytes() != self._last[0]:
            outputs = np.full((len(x), len(self.outputs)), np.nan)
            complete = np.isfinite(x).all(axis=1)
            if complete.any():
                outputs[complete] = self._model.steady_state(x[complete])
            self._last = x.tobytes(), outputs
        return self._last[1]

    def settles(self, x: Floats) -> Mask:
        """Whether the model comes to rest at each row of `x`."""
        return np.asarray(np.isfinite(self.at(x)).all(axis=1))

    def data_region(self, outputs: Collection[str] | None = None) -> DataRegion:
        """The settings around which the model was trained."""
        if len(self.points) <= max(2, min(len(self.inputs), MAX_HULL_INPUTS)):
            raise InputError(
                "This model does not record enough settings to show where its data lies. Fit it again, or "
                "give --whole-range, best with --envelope."
            )
        return DataRegion([self.points])


@dataclass(frozen=True, eq=False)
class SteadyOutput:
    """One output of a `SteadyState`."""

    steady_state: SteadyState
    column: int
    deviation: float
    nmse: float | None

    def __call__(self, x: Floats) -> Floats:
        """Where the model does not settle, the mean stands in. A constraint forbids such settings."""
        values = self.steady_state.at(x)[:, self.column]
        unsettled = np.isnan(values) & np.isfinite(x).all(axis=1)
        return np.where(unsettled, self.steady_state.outputs[self.column].mean, values)

    def with_deviation(self, x: Floats) -> tuple[Floats, Floats]:
        values = self(x)
        return values, np.where(np.isnan(values), np.nan, self.deviation)
