"""The hidden units of every steady-state family. Equation numbers are those of Wu (2014)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hcci.identify.arrays import Floats

TINY = 1e-300  # keeps the thin plate's logarithm finite at its center


@dataclass(frozen=True)
class Unit:
    """A function f of the offsets z = (input − center) · gain.

    A radial unit gives f(Σ z²), a ridge unit f(Σ z), and a bar unit Σ f(z²).
    """

    shape: Literal["radial", "ridge", "bar"]
    function: Callable[[Floats], Floats]
    slope: Callable[[Floats, Floats], Floats]
    """The derivative of f, from its argument and its value."""


def matern(squares: Floats) -> Floats:
    """The Matérn 5/2 correlation at these squared distances."""
    r = np.sqrt(5 * squares)
    return (1 + r * (1 + r / 3)) * np.exp(-r)


def _gaussian(squares: Floats) -> Floats:
    return np.exp(-0.5 * squares)


def _logistic(sums: Floats) -> Floats:
    return 0.5 + 0.5 * np.tanh(0.5 * sums)


UNITS = {
    # Equations 7 to 12.
    "gaussian": Unit("radial", _gaussian, lambda s, f: -0.5 * f),
    "thin_plate": Unit("radial", lambda s: s * np.log(s + TINY) / 2, lambda s, f: (1 + np.log(s + TINY)) / 2),
    "multiquadric": Unit("radial", lambda s: np.sqrt(s + 1), lambda s, f: 0.5 / f),
    "inverse_multiquadric": Unit("radial", lambda s: 1 / np.sqrt(s + 1), lambda s, f: -0.5 * f / (s + 1)),
    "pseudo_cubic": Unit("radial", lambda s: s * np.sqrt(s), lambda s, f: 1.5 * np.sqrt(s)),
    "logarithmic": Unit("radial", np.log1p, lambda s, f: 1 / (s + 1)),
    # Equations 15 and 16.
    "logistic": Unit("ridge", _logistic, lambda s, f: f * (1 - f)),
    "tanh": Unit("ridge", np.tanh, lambda s, f: 1 - f * f),
    # Equations 17 and 18. As printed, the sigmoid's exponent is squared, which makes it a dip and not a step.
    "gaussian_bar": Unit("bar", _gaussian, lambda s, f: -0.5 * f),
    "sigmoidal_bar": Unit("bar", lambda s: 1 / (1 + _gaussian(s)), lambda s, f: 0.5 * f * (1 - f)),
    "matern": Unit("radial", matern, lambda s, f: -5 / 6 * (1 + np.sqrt(5 * s)) * np.exp(-np.sqrt(5 * s))),
}


def distance_factors(x: Floats, centers: Floats, gains: Floats) -> tuple[Floats, Floats]:
    """A row for each of `x` and each of `centers`, whose dot products are the sums Σ z²."""
    width, squares = x.shape[1], gains * gains
    left, right = np.ones((len(x), 2 * width + 1)), np.empty((len(centers), 2 * width + 1))
    left[:, :width], left[:, width:-1] = x * x, x
    right[:, :width], right[:, width:-1] = squares, -2 * squares * centers
    right[:, -1] = np.einsum("ij,ij->i", squares * centers, centers)
    return left, right


def squared_distances(x: Floats, centers: Floats, gains: Floats) -> Floats:
    """Σ z² between every row of `x` and every center. Rounding is small only for inputs near zero."""
    left, right = distance_factors(x, centers, gains)
    distances: Floats = left @ right.T
    return np.abs(distances, out=distances)


def arguments(unit: Unit, x: Floats, centers: Floats, gains: Floats) -> Floats:
    """What f is applied to: [rows, units], or [inputs, rows, units] for bars."""
    if unit.shape == "radial":
        return squared_distances(x, centers, gains)
    if unit.shape == "ridge":
        return np.asarray(x @ gains.T - (centers * gains).sum(axis=1))
    return np.square((x.T[:, :, None] - centers.T[:, None]) * gains.T[:, None])


def activations(unit: Unit, x: Floats, centers: Floats, gains: Floats) -> Floats:
    """Each unit's answer [rows, units] to each row of `x`."""
    values = unit.function(arguments(unit, x, centers, gains))
    return np.asarray(values.sum(axis=0)) if unit.shape == "bar" else values
