"""The steady-state families as scikit-learn estimators."""

from typing import ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from hcci.base.arrays import Floats
from hcci.base.errors import InputError, suggest
from hcci.identify.steady.families import Family, ProcessFamily, QuadraticFamily, named_family
from hcci.identify.steady.settings import BARS, BASES, RIDGES, SEARCHES


class SurfaceRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Scales inputs and output to [−1, 1], and keeps the fitted form, in physical units, as `surface_`."""

    def _family(self) -> Family:
        raise NotImplementedError

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit to `X` [points, inputs] and `y` [points], in any units. A constant input has no effect."""
        x, values = validate_data(self, X, y, dtype=float, y_numeric=True, ensure_min_samples=2)
        self.surface_ = self._family().fit(x, values).surface
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """The output [rows] at `X` [rows, inputs], in the units of the fit."""
        check_is_fitted(self)
        return self.surface_(validate_data(self, X, dtype=float, reset=False))


class Quadratic(SurfaceRegressor):
    """A full quadratic, by least squares. For n inputs it needs (n + 1)(n + 2) / 2 different points."""

    def _family(self) -> Family:
        return QuadraticFamily()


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

    def _family(self) -> Family:
        return ProcessFamily(self.warp, self.detail, self.drift)


class NetworkRegressor(SurfaceRegressor):
    """One hidden layer, and a linear output."""

    kinds: ClassVar[tuple[str, ...]]
    family_name: ClassVar[str] = "{}"
    """Its name in `FAMILIES`, with a place for the kind of unit."""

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

    def _family(self) -> Family:
        unit = self.unit or self.kinds[0]
        for name, choices in ((unit, self.kinds), (self.search, SEARCHES)):
            if name not in choices:
                raise InputError(f"{type(self).__name__} has no {name!r}. {suggest(name, choices)}")
        options = {key: value for key, value in self.get_params().items() if key != "unit"}
        return named_family(self.family_name.format(unit), **options)


class CombinedExponential(NetworkRegressor):
    """A plane plus ten Gaussian peaks, each with a width per input."""

    kinds = ("gaussian",)
    family_name = "exponential"


class RBFNetwork(NetworkRegressor):
    """Twenty radial basis functions, each with one width."""

    kinds = BASES
    family_name = "rbf_{}"


class MLP(NetworkRegressor):
    """A perceptron with 2n + 1 units for n inputs, of the kind "tanh" or "logistic"."""

    kinds = RIDGES
    family_name = "mlp_{}"


class BarNetwork(NetworkRegressor):
    """2n + 1 units that each sum a "gaussian_bar" or a "sigmoidal_bar" over the n inputs."""

    kinds = BARS
