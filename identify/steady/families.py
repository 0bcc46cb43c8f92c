"""The steady-state families, as plain data that fits itself.

Worker processes import this module, so it keeps clear of pandas and scikit-learn, which are slow to import.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.data.signals import Signal, scaled
from hcci.identify.gp.surface import fit_gp_surface
from hcci.identify.steady.network import ITERATIONS, START_DECAY, Network, genetic_search, levenberg_marquardt
from hcci.identify.surface.activations import ACTIVATIONS
from hcci.identify.surface.form import Surface

MAX_DEFAULT_PARAMETERS = 400  # a network's cost grows with their square


class TooFewPoints(InputError):
    """A family has more parameters than there are different points to set them."""


def _require_points(parameters: int, u: Floats) -> None:
    distinct = _distinct(u)
    if parameters > distinct:
        raise TooFewPoints(
            f"{parameters} parameters, but only {distinct} different points in {len(u)} samples"
        )


def _distinct(u: Floats) -> int:
    return len(np.unique(u, axis=0))


@dataclass(frozen=True, eq=False)
class FamilyFit:
    surface: Surface
    theta: Floats | None = None
    """A Gaussian process's hyperparameters, from which a fit to similar points can start."""


class Family(ABC):
    @abstractmethod
    def _fit_scaled(self, u: Floats, v: Floats) -> FamilyFit:
        """To inputs `u` and values `v` that span [−1, 1]."""

    def fit(self, x: Floats, y: Floats) -> FamilyFit:
        """To `x` [points, inputs] and `y` [points], in any units, which the surface keeps."""
        inputs = [Signal.of("", "", column) for column in x.T]
        output = Signal.of("", "", y)
        fit = self._fit_scaled(scaled(x, inputs), scaled(y, [output]))
        half = (output.maximum - output.minimum) / 2
        surface = replace(
            fit.surface,
            input_centers=np.array([signal.center for signal in inputs]),
            input_gains=np.array([signal.gain for signal in inputs]),
            offset=output.center + half * fit.surface.offset,
            scale=half * fit.surface.scale,
        )
        return replace(fit, surface=surface)


class QuadraticFamily(Family):
    def _fit_scaled(self, u: Floats, v: Floats) -> FamilyFit:
        width, moving = u.shape[1], int(np.count_nonzero(u.any(axis=0)))
        _require_points((moving + 1) * (moving + 2) // 2, u)
        rows, columns = np.triu_indices(width)
        terms = np.hstack([u, u[:, rows] * u[:, columns]])
        # Centered, the square of an input with two levels is zero, and so gets no weight.
        weights = np.linalg.lstsq(terms - terms.mean(axis=0), v, rcond=1e-10)[0]
        quadratic = np.zeros((width, width))
        quadratic[rows, columns] = weights[width:]
        constant = float(np.mean(v - terms @ weights))
        flat = Surface.flat(width)
        return FamilyFit(replace(flat, constant=constant, linear=weights[:width], quadratic=quadratic))


@dataclass(frozen=True, eq=False)
class ProcessFamily(Family):
    """The options are those of `GaussianProcess` and of `fit_hyperparameters`."""

    warp: bool
    detail: bool
    drift: bool
    start: Floats | None = None
    rough: bool = False

    def _fit_scaled(self, u: Floats, v: Floats) -> FamilyFit:
        surface, theta = fit_gp_surface(
            u, v, detail=self.detail, drift=self.drift, warped=self.warp, start=self.start, rough=self.rough
        )
        return FamilyFit(surface, theta)


@dataclass(frozen=True)
class NetworkFamily(Family):
    """One hidden layer, and a linear output. The options are those of `NetworkRegressor`."""

    unit: str
    default_units: int | None = None
    """None for twice the inputs and one."""
    one_width: bool = False
    linear: bool = False
    units: int | None = None
    search: str = "gradient"
    starts: int = 4
    random_state: int | None = 0
    iterations: int = ITERATIONS

    def _fit_scaled(self, u: Floats, v: Floats) -> FamilyFit:
        spread = float(v.std()) or 1.0
        network = Network(self.unit, self._size(u), self.one_width, self.linear, u, v / spread)
        rng = np.random.default_rng(self.random_state)
        if self.search == "gradient":
            starts = [network.random_start(rng) for _ in range(self.starts)]
        else:
            starts = [genetic_search(network, rng)]
        if self.search == "genetic":
            return FamilyFit(network.surface(starts[0], START_DECAY).times(spread))
        trained = [levenberg_marquardt(network, start, self.iterations) for start in starts]
        _, hidden, decay = min(trained, key=lambda result: result[0])
        return FamilyFit(network.surface(hidden, decay).times(spread))

    def _size(self, u: Floats) -> int:
        width = max(int(np.count_nonzero(u.any(axis=0))), 1)
        per_unit = width + 2 if self.one_width or ACTIVATIONS[self.unit].shape == "ridge" else 2 * width + 1
        shared = 1 + width if self.linear else 1
        affordable = (min(_distinct(u), MAX_DEFAULT_PARAMETERS) - shared) // per_unit
        units = self.units or max(min(self.default_units or 2 * width + 1, affordable), 1)
        _require_points(shared + units * per_unit, u)
        return units


def named_family(name: str, **network: Any) -> Family:
    """The family for a name in `FAMILIES`. The options in `network` go to networks only."""
    if name == "quadratic":
        return QuadraticFamily()
    if name.startswith("gp"):
        return ProcessFamily(warp="warp" in name, detail="detail" in name, drift="drift" in name)
    if name == "exponential":
        return NetworkFamily("gaussian", default_units=10, linear=True, **network)
    if name.startswith("rbf_"):
        return NetworkFamily(name.removeprefix("rbf_"), default_units=20, one_width=True, **network)
    return NetworkFamily(name.removeprefix("mlp_"), **network)


@dataclass(frozen=True, eq=False)
class FitJob:
    """One fit, as a job that can be sent to another machine."""

    family: Family
    x: Floats
    y: Floats

    def run(self) -> FamilyFit | TooFewPoints:
        try:
            return self.family.fit(self.x, self.y)
        except TooFewPoints as error:
            return error
