"""The model.json of a steady-state model. `Surface` gives the formula that its arrays belong to."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from hcci.base.arrays import Floats
from hcci.base.schema import Array, Schema
from hcci.data.tables.settings import Column
from hcci.identify.data_hull import MAX_HULL_INPUTS
from hcci.identify.dataset.data_options import DataOptions
from hcci.identify.dataset.schema import StoredSignal
from hcci.identify.gp.schema import StoredPosterior
from hcci.identify.surface.activations import ACTIVATIONS
from hcci.identify.surface.form import Layer, Surface


class StoredLayer(Schema):
    unit: str
    centers: Array
    gains: Array
    weights: Array

    def check(self, inputs: int) -> None:
        count = self.weights.size
        self.require_shapes(centers=(count, inputs), gains=(-1, inputs), weights=(count,))
        if self.unit not in ACTIVATIONS or count == 0 or len(self.gains) not in (1, count):
            raise ValueError("a layer has an unknown unit or the wrong number of gains")

    @classmethod
    def of(cls, layer: Layer) -> Self:
        return cls(unit=layer.unit, centers=layer.centers, gains=layer.gains, weights=layer.weights)

    def restore(self) -> Layer:
        return Layer(self.unit, self.centers, self.gains, self.weights)


class StoredSurface(Schema):
    input_centers: Array
    input_gains: Array
    input_bends: Array
    constant: float
    linear: Array
    quadratic: Array
    layers: list[StoredLayer]
    output_bend: float
    offset: float
    scale: float

    def check(self, inputs: int) -> None:
        vector = (inputs,)
        self.require_shapes(input_centers=vector, input_gains=vector, input_bends=vector)
        self.require_shapes(linear=vector, quadratic=(inputs, inputs))
        for layer in self.layers:
            layer.check(inputs)

    @classmethod
    def of(cls, surface: Surface) -> Self:
        return cls(
            input_centers=surface.input_centers,
            input_gains=surface.input_gains,
            input_bends=surface.input_bends,
            constant=surface.constant,
            linear=surface.linear,
            quadratic=surface.quadratic,
            layers=[StoredLayer.of(layer) for layer in surface.layers],
            output_bend=surface.output_bend,
            offset=surface.offset,
            scale=surface.scale,
        )

    def restore(self) -> Surface:
        return Surface(
            input_centers=self.input_centers,
            input_gains=self.input_gains,
            input_bends=self.input_bends,
            constant=self.constant,
            linear=self.linear,
            quadratic=self.quadratic,
            layers=tuple(layer.restore() for layer in self.layers),
            output_bend=self.output_bend,
            offset=self.offset,
            scale=self.scale,
        )


class StoredOutputMap(Schema):
    family: str
    surfaces: list[StoredSurface] = Field(min_length=1)
    reference: StoredPosterior
    missing: tuple[int, ...]
    nmse: float | None = None
    later_keys = ("nmse",)

    def check(self, points: Floats) -> None:
        count, inputs = points.shape
        for surface in self.surfaces:
            surface.check(inputs)
        self.reference.require_shapes(lengths=(inputs,))
        if not set(self.missing) < set(range(count)):
            raise ValueError("missing must name some of the points, and not all")
        measured = np.unique(np.delete(points, list(self.missing), axis=0), axis=0)
        varied_inputs = int(np.count_nonzero(np.ptp(measured, axis=0)))
        if len(measured) <= max(2, min(varied_inputs, MAX_HULL_INPUTS)):
            raise ValueError("an output has too few points for a convex hull")


class StoredSteadyModel(Schema):
    kind: Literal["steady"] = "steady"
    inputs: list[StoredSignal]
    outputs: list[StoredSignal] = Field(min_length=1)
    maps: list[StoredOutputMap]
    points: Array
    conditions: list[StoredSignal]
    columns: dict[str, Column]
    data_options: DataOptions = Field(default_factory=DataOptions)
    later_keys = ("data_options",)

    @model_validator(mode="after")
    def _fits_the_signals(self) -> Self:
        self.require_shapes(points=(-1, len(self.inputs)))
        if len(self.maps) != len(self.outputs):
            raise ValueError("expected one map for each output")
        for output_map in self.maps:
            output_map.check(self.points)
        return self
