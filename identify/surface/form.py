"""The one fitted form of all steady-state families: a polynomial plus weighted sums of units."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.surface.activations import ACTIVATIONS, activations, center_factors, squared_distances

MAX_EXPONENT = 15.0  # keeps a warp finite for inputs far outside the data
BLOCK_VALUES = 32_000  # activations computed at once, so that they stay in the cache


def warp(values: Floats, bends: Floats | float) -> Floats:
    """(exp(b·v) − 1) / b for a bend b: the identity at b = 0, else the inverse of a shifted logarithm."""
    if not np.count_nonzero(bends):
        return values
    straight = np.equal(bends, 0)
    exponents = np.minimum(bends * values, MAX_EXPONENT)
    return np.where(straight, values, np.expm1(exponents) / np.where(straight, 1, bends))


def unwarp(values: Floats, bend: float) -> Floats:
    """The inverse of `warp`."""
    return np.log1p(bend * values) / bend if bend else values


def warp_derivative(values: Floats, bends: Floats | float) -> Floats:
    """The derivative of `warp` by the bend."""
    bends = np.where(np.abs(bends) < 1e-6, 1e-6, bends)
    return (values * np.exp(bends * values) - warp(values, bends)) / bends


@dataclass(frozen=True, eq=False)
class Layer:
    """A weighted sum of units of one kind."""

    unit: str
    centers: Floats
    """[units, inputs]"""
    gains: Floats
    """[units, inputs], or [1, inputs] where all units share them."""
    weights: Floats

    @cached_property
    def _factors(self) -> Floats:
        return center_factors(self.centers, self.gains)

    def __call__(self, u: Floats) -> Floats:
        unit = ACTIVATIONS[self.unit]
        if unit.shape == "radial":
            return unit.function(squared_distances(u, self._factors)) @ self.weights
        return activations(unit, u, self.centers, self.gains) @ self.weights


@dataclass(frozen=True, eq=False)
class Surface:
    """An output as a function of the inputs x, both in physical units.

    u = warp((x − input_centers) · input_gains, input_bends)
    t = constant + linear · u + uᵀ quadratic u + the layers at u
    y = offset + scale · warp(t, output_bend)
    """

    input_centers: Floats
    input_gains: Floats
    input_bends: Floats
    constant: float
    linear: Floats
    quadratic: Floats
    layers: tuple[Layer, ...]
    output_bend: float
    offset: float
    scale: float

    @classmethod
    def flat(cls, inputs: int) -> Self:
        """Zero everywhere, with no scaling: fits replace the parts that they use."""
        zeros = np.zeros(inputs)
        return cls(zeros, zeros + 1, zeros, 0.0, zeros, np.zeros((inputs, inputs)), (), 0.0, 0.0, 1.0)

    def times(self, share: float) -> Self:
        """Its part in an average of surfaces."""
        return replace(self, offset=share * self.offset, scale=share * self.scale)

    def __call__(self, x: Floats) -> Floats:
        u = warp((x - self.input_centers) * self.input_gains, self.input_bends)
        t = self.constant + ((self.linear + u @ self.quadratic) * u).sum(axis=1)
        for layer in self.layers:
            block = max(BLOCK_VALUES // len(layer.weights), 8)
            for start in range(0, len(u), block):
                rows = slice(start, start + block)
                t[rows] += layer(u[rows])
        return self.offset + self.scale * warp(t, self.output_bend)
