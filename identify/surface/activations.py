"""The hidden units of every steady-state family. Equation numbers are those of Wu (2014)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from hcci.base.arrays import Floats

TINY = 1e-300  # keeps the thin plate's logarithm finite at its center


@dataclass(frozen=True)
class Activation:
    """A function f of the offsets z = (input − center) · gain.

    A radial unit gives f(Σ z²), a ridge unit f(Σ z), and a bar unit Σ f(z²).
    """

    shape: Literal["radial", "ridge", "bar"]
    function: Callable[[Floats], Floats]
    derivative: Callable[[Floats, Floats], Floats]
    """The derivative of f, from its argument and its value."""


def matern(squares: Floats) -> Floats:
    """The Matérn 5/2 correlation at these squared distances: (1 + r + r²/3)·exp(−r), in place for speed."""
    r = np.sqrt(5 * squares)
    correlations = r / 3
    correlations += 1
    correlations *= r
    correlations += 1
    correlations *= np.exp(np.negative(r, out=r), out=r)
    return correlations


def _gaussian(squares: Floats) -> Floats:
    return np.asarray(np.exp(-0.5 * squares))


def _logistic(sums: Floats) -> Floats:
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * sums))


ACTIVATIONS = {
    # Equations 7 to 12.
    "gaussian": Activation("radial", _gaussian, lambda s, f: -0.5 * f),
    "thin_plate": Activation(
        "radial", lambda s: s * np.log(s + TINY) / 2, lambda s, f: (1 + np.log(s + TINY)) / 2
    ),
    "multiquadric": Activation("radial", lambda s: np.sqrt(s + 1), lambda s, f: 0.5 / f),
    "inverse_multiquadric": Activation(
        "radial", lambda s: 1 / np.sqrt(s + 1), lambda s, f: -0.5 * f / (s + 1)
    ),
    "pseudo_cubic": Activation("radial", lambda s: s * np.sqrt(s), lambda s, f: 1.5 * np.sqrt(s)),
    "logarithmic": Activation("radial", np.log1p, lambda s, f: 1 / (s + 1)),
    # Equations 15 and 16.
    "logistic": Activation("ridge", _logistic, lambda s, f: f * (1 - f)),
    "tanh": Activation("ridge", np.tanh, lambda s, f: 1 - f * f),
    # Equations 17 and 18. As printed, the sigmoid's exponent is squared, which makes it a dip and not a step.
    "gaussian_bar": Activation("bar", _gaussian, lambda s, f: -0.5 * f),
    "sigmoidal_bar": Activation("bar", lambda s: 1 / (1 + _gaussian(s)), lambda s, f: 0.5 * f * (1 - f)),
    "matern": Activation(
        "radial", matern, lambda s, f: -5 / 6 * (1 + np.sqrt(5 * s)) * np.exp(-np.sqrt(5 * s))
    ),
}


def row_factors(x: Floats) -> Floats:
    """A row for each of `x`, whose dot product with one of `center_factors` is Σ z²."""
    return np.concatenate([x * x, x, np.ones((len(x), 1))], axis=1)


def center_factors(centers: Floats, gains: Floats) -> Floats:
    """The other half of `row_factors`. Rounding in their product is small only for inputs near zero."""
    width, squares = centers.shape[1], gains * gains
    factors = np.empty((len(centers), 2 * width + 1))
    factors[:, :width] = squares
    factors[:, width:-1] = -2 * squares * centers
    factors[:, -1] = np.einsum("ij,ij->i", squares * centers, centers)
    return factors


def squared_distances(x: Floats, factors: Floats) -> Floats:
    """Σ z² between every row of `x` and every center, from the `center_factors`."""
    distances: Floats = row_factors(x) @ factors.T
    return np.abs(distances, out=distances)


def arguments(unit: Activation, x: Floats, centers: Floats, gains: Floats) -> Floats:
    """What f is applied to: [rows, units], or [inputs, rows, units] for bars."""
    if unit.shape == "radial":
        return squared_distances(x, center_factors(centers, gains))
    if unit.shape == "ridge":
        return np.asarray(x @ gains.T - (centers * gains).sum(axis=1))
    return np.square((x.T[:, :, None] - centers.T[:, None]) * gains.T[:, None])


def activations(unit: Activation, x: Floats, centers: Floats, gains: Floats) -> Floats:
    """Each unit's output [rows, units] at each row of `x`."""
    values = unit.function(arguments(unit, x, centers, gains))
    return np.asarray(values.sum(axis=0)) if unit.shape == "bar" else values
