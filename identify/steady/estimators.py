"""The steady-state families as scikit-learn estimators."""

from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hcci.base.arrays import Floats
from hcci.base.errors import InputError, suggest
from hcci.data.signals import Signal, scaled
from hcci.identify.gp.surface import fit_kriging
from hcci.identify.steady.network import FIRST_DECAY, Network, descend, evolve
from hcci.identify.steady.settings import BARS, BASES, PROCESSES, RIDGES, SEARCHES
from hcci.identify.surface.form import Surface

MOST_PARAMETERS = 400  # of a network of default size, whose cost grows with their square


class TooFewPoints(InputError):
    """A family has more parameters than there are different points to set them."""


def _require_points(parameters: int, u: Floats) -> None:
    if parameters > (distinct := _distinct(u)):
        raise TooFewPoints(
            f"{parameters} parameters, but only {distinct} different points in {len(u)} samples"
        )


def _distinct(u: Floats) -> int:
    return len(np.unique(u, axis=0))


class SurfaceRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Scales inputs and output to [−1, 1], and keeps the fitted form, in physical units, as `surface_`."""

    def _fit_scaled(self, u: Floats, v: Floats) -> Surface:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to inputs [points, inputs] and one output. An input that never moved has no effect."""
        x, values = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        inputs, output = [Signal.of("", "", column) for column in x.T], Signal.of("", "", values)
        surface = self._fit_scaled(scaled(x, inputs), scaled(values, [output]))
        half = (output.maximum - output.minimum) / 2
        self.surface_ = replace(
            surface,
            input_centers=np.array([signal.center for signal in inputs]),
            input_gains=np.array([signal.gain for signal in inputs]),
            offset=output.center + half * surface.offset,
            scale=half * surface.scale,
        )
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The output at each row of `X`."""
        check_is_fitted(self)
        return self.surface_(validate_data(self, X, dtype=float, reset=False))


class Quadratic(SurfaceRegressor):
    """A full quadratic, by least squares."""

    def _fit_scaled(self, u: Floats, v: Floats) -> Surface:
        width, moving = u.shape[1], int(np.count_nonzero(u.any(axis=0)))
        _require_points((moving + 1) * (moving + 2) // 2, u)
        rows, columns = np.triu_indices(width)
        terms = np.hstack([u, u[:, rows] * u[:, columns]])
        # Centered, the square of an input with two levels is zero, and so gets no weight.
        weights = np.linalg.lstsq(terms - terms.mean(axis=0), v, rcond=1e-10)[0]
        quadratic = np.zeros((width, width))
        quadratic[rows, columns] = weights[width:]
        constant = float(np.mean(v - terms @ weights))
        return replace(Surface.flat(width), constant=constant, linear=weights[:width], quadratic=quadratic)


class GaussianProcess(SurfaceRegressor):
    """A Matérn 5/2 process with a length scale per input.

    `warp` also learns a logarithmic stretch of each input and of the output. `detail` adds a second process
    with shorter lengths. `drift` takes the rows as measured in order, and sets aside what changed slowly.
    """

    def __init__(self, *, warp: bool = False, detail: bool = False, drift: bool = False) -> None:
        self.warp = warp
        self.detail = detail
        self.drift = drift

    def _fit_scaled(self, u: Floats, v: Floats) -> Surface:
        return fit_kriging(u, v, detail=self.detail, drift=self.drift, bends=self.warp)


class NetworkRegressor(SurfaceRegressor):
    """One hidden layer of `units` units of the kind `unit`; by default fewer where points are few.

    `search` is "gradient" (the best of some `starts`), "genetic" (as in the paper), or "hybrid" (both).
    """

    kinds: ClassVar[tuple[str, ...]]
    usual_units: ClassVar[int | None] = None
    """None for twice the inputs and one."""
    one_width: ClassVar[bool] = False
    linear: ClassVar[bool] = False

    def __init__(
        self,
        unit: str | None = None,
        *,
        units: int | None = None,
        search: str = "gradient",
        starts: int = 4,
        random_state: int | None = 0,
    ) -> None:
        self.unit = unit
        self.units = units
        self.search = search
        self.starts = starts
        self.random_state = random_state

    def _fit_scaled(self, u: Floats, v: Floats) -> Surface:
        unit, spread = self.unit or self.kinds[0], float(v.std()) or 1.0
        for name, choices in ((unit, self.kinds), (self.search, SEARCHES)):
            if name not in choices:
                raise InputError(f"{type(self).__name__} has no {name!r}. {suggest(name, choices)}")
        network = Network(unit, self._size(u), self.one_width, self.linear, u, v / spread)
        rng = np.random.default_rng(self.random_state)
        if self.search == "gradient":
            starts = [network.random_genes(rng) for _ in range(self.starts)]
        else:
            starts = [evolve(network, rng)]
        genes, decay = starts[0], FIRST_DECAY
        if self.search != "genetic":
            _, genes, decay = min((descend(network, start) for start in starts), key=lambda end: end[0])
        return network.surface(genes, decay).times(spread)

    def _size(self, u: Floats) -> int:
        width = max(int(np.count_nonzero(u.any(axis=0))), 1)
        each = width + 2 if self.one_width or self.kinds == RIDGES else 2 * width + 1
        shared = 1 + width * self.linear
        affordable = (min(_distinct(u), MOST_PARAMETERS) - shared) // each
        units = self.units or max(min(self.usual_units or 2 * width + 1, affordable), 1)
        _require_points(shared + units * each, u)
        return units


class CombinedExponential(NetworkRegressor):
    """A plane plus ten Gaussian peaks, each with a width per input."""

    kinds, usual_units, linear = ("gaussian",), 10, True


class RBFNetwork(NetworkRegressor):
    """Twenty radial basis functions, each with one width."""

    kinds, usual_units, one_width = BASES, 20, True


class MLP(NetworkRegressor):
    """A perceptron with tanh or logistic units."""

    kinds = RIDGES


class BarNetwork(NetworkRegressor):
    """Units that sum a Gaussian or a sigmoidal bar over the inputs."""

    kinds = BARS


def estimator(family: str, **network: object) -> SurfaceRegressor:
    """The estimator for a name in `FAMILIES`. The options in `network` go to networks only."""
    networks: dict[str, NetworkRegressor] = {
        "exponential": CombinedExponential(),
        **{f"rbf_{basis}": RBFNetwork(basis) for basis in BASES},
        **{f"mlp_{unit}": MLP(unit) for unit in RIDGES},
        **{unit: BarNetwork(unit) for unit in BARS},
    }
    if family in networks:
        networks[family].set_params(**network)
        return networks[family]
    if family in PROCESSES:
        return GaussianProcess(**dict.fromkeys(family.split("_")[1:], True))
    return {"quadratic": Quadratic()}[family]
