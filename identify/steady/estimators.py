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
from hcci.identify.gp.surface import fit_gp_surface
from hcci.identify.steady.network import START_DECAY, Network, genetic_search, levenberg_marquardt
from hcci.identify.steady.settings import BARS, BASES, PROCESSES, RIDGES, SEARCHES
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


class SurfaceRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Scales inputs and output to [−1, 1], and keeps the fitted form, in physical units, as `surface_`."""

    def _fit_scaled(self, u: Floats, v: Floats) -> Surface:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` [points, inputs] and `y` [points], in any units. A constant input has no effect."""
        x, values = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        inputs = [Signal.of("", "", column) for column in x.T]
        output = Signal.of("", "", values)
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
        """The output [rows] at `X` [rows, inputs], in the units of the fit."""
        check_is_fitted(self)
        return self.surface_(validate_data(self, X, dtype=float, reset=False))


class Quadratic(SurfaceRegressor):
    """A full quadratic, by least squares. For n inputs it needs (n + 1)(n + 2) / 2 different points."""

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

    Args:
        warp: Also learn a logarithmic stretch of each input and of the output.
        detail: Add a second process with shorter length scales.
        drift: Take the rows as measured in order, and set aside what changed slowly along them.
    """

    def __init__(self, *, warp: bool = False, detail: bool = False, drift: bool = False) -> None:
        self.warp = warp
        self.detail = detail
        self.drift = drift

    def _fit_scaled(self, u: Floats, v: Floats) -> Surface:
        return fit_gp_surface(u, v, detail=self.detail, drift=self.drift, warped=self.warp)


class NetworkRegressor(SurfaceRegressor):
    """One hidden layer, and a linear output."""

    kinds: ClassVar[tuple[str, ...]]
    default_units: ClassVar[int | None] = None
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
        """Set the structure and the search.

        Args:
            unit: The kind of hidden unit, one of the class's `kinds`. By default the first.
            units: How many. By default the paper's number, or fewer where points are few.
            search: "gradient" (Levenberg–Marquardt), "genetic" (as in the paper), or "hybrid" (both).
            starts: Random starts of the gradient search, of which the best is kept.
            random_state: The seed of the starts, or None for new ones at each fit.
        """
        self.unit = unit
        self.units = units
        self.search = search
        self.starts = starts
        self.random_state = random_state

    def _fit_scaled(self, u: Floats, v: Floats) -> Surface:
        unit = self.unit or self.kinds[0]
        spread = float(v.std()) or 1.0
        for name, choices in ((unit, self.kinds), (self.search, SEARCHES)):
            if name not in choices:
                raise InputError(f"{type(self).__name__} has no {name!r}. {suggest(name, choices)}")
        network = Network(unit, self._size(u), self.one_width, self.linear, u, v / spread)
        rng = np.random.default_rng(self.random_state)
        if self.search == "gradient":
            starts = [network.random_start(rng) for _ in range(self.starts)]
        else:
            starts = [genetic_search(network, rng)]
        if self.search == "genetic":
            return network.surface(starts[0], START_DECAY).times(spread)
        trained = [levenberg_marquardt(network, start) for start in starts]
        _, hidden, decay = min(trained, key=lambda result: result[0])
        return network.surface(hidden, decay).times(spread)

    def _size(self, u: Floats) -> int:
        width = max(int(np.count_nonzero(u.any(axis=0))), 1)
        per_unit = width + 2 if self.one_width or self.kinds == RIDGES else 2 * width + 1
        shared = 1 + width if self.linear else 1
        affordable = (min(_distinct(u), MAX_DEFAULT_PARAMETERS) - shared) // per_unit
        units = self.units or max(min(self.default_units or 2 * width + 1, affordable), 1)
        _require_points(shared + units * per_unit, u)
        return units


class CombinedExponential(NetworkRegressor):
    """A plane plus ten Gaussian peaks, each with a width per input."""

    kinds = ("gaussian",)
    default_units = 10
    linear = True


class RBFNetwork(NetworkRegressor):
    """Twenty radial basis functions, each with one width."""

    kinds = BASES
    default_units = 20
    one_width = True


class MLP(NetworkRegressor):
    """A perceptron with 2n + 1 units for n inputs, of the kind "tanh" or "logistic"."""

    kinds = RIDGES


class BarNetwork(NetworkRegressor):
    """2n + 1 units that each sum a "gaussian_bar" or a "sigmoidal_bar" over the n inputs."""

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
        return GaussianProcess(warp="warp" in family, detail="detail" in family, drift="drift" in family)
    return Quadratic()
