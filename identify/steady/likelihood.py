"""The marginal likelihood of a sum of Matérn 5/2 processes, and the search for its hyperparameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack
from scipy.optimize import minimize

from hcci.identify.arrays import Floats
from hcci.identify.steady.surface import bend
from hcci.identify.steady.units import distance_factors

SEARCH_POINTS = 1000  # more than these barely move a dozen hyperparameters, and cost their cube

# Normal priors as (mean, deviation, lowest, highest), for inputs and values that span [−1, 1]. They decide
# only what the points leave open. Sizes and noise are relative to the first scale.
_LOG_LENGTH = (0.7, 1.5, -4.0, 7.5)
_LOG_SHORT_LENGTH = (-0.7, 1.5, -4.0, 7.5)
_LOG_SIZE = (-2.5, 2.0, -12.0, 3.0)
_LOG_NOISE = (-3.0, 3.0, -11.5, 3.5)
_INPUT_BEND = (0.0, 0.5, -3.0, 3.0)
_OUTPUT_BEND = (0.0, 0.5, -0.98, 0.98)  # below 1, so that the logarithm is defined for every value
_NO_BEND = (0.0, 1.0, 0.0, 0.0)
_COST_UNIT = 30.0  # the search's first step is the gradient itself, which would land on the bounds
_GAIN = np.array([5**0.5])
_BAND = 48  # rows computed at once and in place, so that they stay in the cache


@dataclass(frozen=True)
class Evidence:
    """The negative log-likelihood at the best signal variance, and its derivatives."""

    cost: float
    by_point: list[Floats]
    by_log_size: Floats
    by_log_noise: float
    by_value: Floats


def evidence(scales: Sequence[Floats], sizes: Floats, noise: float, values: Floats) -> Evidence:
    """Of centered `values` under a sum of processes, each given by its size and its points in its lengths."""
    count = len(values)
    shapes, slopes = zip(*map(_covariances, scales, sizes), strict=True)
    matrix = sum(shapes[1:], shapes[0])
    matrix.flat[:: count + 1] += noise**2
    factor = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)[0]
    weights = lapack.dpotrs(factor, values, lower=True)[0]
    variance = max(values @ weights / count, 1e-24)
    cost = count / 2 * (1 + np.log(2 * np.pi * variance)) + np.log(factor.diagonal()).sum()
    # Twice the cost's derivative by each covariance. Only the lower triangle is filled.
    pull = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
    pull = blas.dsyr(-1 / variance, weights, lower=True, a=pull, overwrite_a=True)
    trace = np.trace(pull)
    by_log_size = np.array([2 * np.vdot(pull.T, shape) for shape in shapes[1:]]) - trace * sizes[1:] ** 2
    by_point = []
    for points, slope in zip(scales, slopes, strict=True):
        slope *= pull.T
        sums = blas.dsymm(5 / 3, slope.T, np.column_stack([points, np.ones(count)]), lower=True)
        by_point.append(sums[:, :-1] - sums[:, -1:] * points)
    return Evidence(cost, by_point, by_log_size, trace * noise**2, weights / variance)


def _covariances(points: Floats, size: float) -> tuple[Floats, Floats]:
    """The covariances, and −6/5 of their derivatives by the squared distance. Only the upper triangles hold."""
    shapes, slopes = np.zeros((2, len(points), len(points)))
    left, right = distance_factors(points, points, _GAIN)
    for start in range(0, len(points), _BAND):
        band = np.s_[start : start + _BAND, start:]
        r = left[band[0]] @ right[start:].T
        np.sqrt(np.abs(r, out=r), out=r)
        slope = np.subtract(2 * np.log(size), r)
        np.exp(
            np.maximum(slope, -200, out=slope), out=slope
        )  # denormal numbers would stall the factorization
        shape = slope * r
        slope += shape
        shape *= r
        shape *= 1 / 3
        shape += slope
        shapes[band], slopes[band] = shape, slope
    return shapes, slopes


def unbend(values: Floats, output_bend: float) -> Floats:
    """The inverse of `bend`."""
    return np.log1p(output_bend * values) / output_bend if output_bend else values


@dataclass(frozen=True)
class Hyperparameters:
    """Of one or two scales over the inputs, and then of a drift over the order of the points, if any."""

    lengths: list[Floats]
    sizes: Floats
    noise: float
    input_bends: Floats
    output_bend: float


def search(
    u: Floats,
    v: Floats,
    *,
    detail: bool = False,
    drift: bool = False,
    bends: bool = False,
    start: Floats | None = None,
) -> Hyperparameters:
    """The most probable hyperparameters for inputs `u` and values `v`. `start` has lengths and noise."""
    order = np.linspace(-1, 1, len(v))[:, None]
    if len(v) > SEARCH_POINTS:
        rows = np.random.default_rng(0).choice(len(v), SEARCH_POINTS, replace=False)
        u, v, order = u[rows], v[rows], order[rows]
    width = u.shape[1]
    groups = [
        *[[_LOG_LENGTH] * width, *[[_LOG_SHORT_LENGTH] * width] * detail, *[[_LOG_SHORT_LENGTH]] * drift],
        [_LOG_NOISE],
        [_LOG_SIZE] * (detail + drift),
        [_INPUT_BEND if bends else _NO_BEND] * width,
        [_OUTPUT_BEND if bends else _NO_BEND],
    ]
    means, deviations, *bounds = np.array([prior for group in groups for prior in group]).T
    ends = np.cumsum([len(group) for group in groups[:-1]])

    def unpack(flat: Floats) -> Hyperparameters:
        *lengths, noise, sizes, input_bends, output_bend = np.split(flat, ends)
        sizes = np.exp(np.append(0, sizes))
        return Hyperparameters([*map(np.exp, lengths)], sizes, np.exp(noise[0]), input_bends, output_bend[0])

    def cost(flat: Floats) -> tuple[float, Floats]:
        h = unpack(flat)
        bent, t, stretch = bend(u, h.input_bends), unbend(v, h.output_bend), 1 + h.output_bend * v
        columns = [bent] * (1 + detail) + [order] * drift
        scales = [points / lengths for points, lengths in zip(columns, h.lengths, strict=True)]
        found = evidence(scales, h.sizes, h.noise, t - t.mean())
        by_bent = sum(found.by_point[k] / h.lengths[k] for k in range(1 + detail))
        by_t = found.by_value - found.by_value.mean()
        slopes = [
            *(-(by_z * z).sum(axis=0) for by_z, z in zip(found.by_point, scales, strict=True)),
            found.by_log_noise,
            found.by_log_size,
            (by_bent * _bend_slope(u, h.input_bends)).sum(axis=0),
            (v - by_t * _bend_slope(t, h.output_bend)) @ (1 / stretch),
        ]
        surprise = (flat - means) / deviations
        total = found.cost + np.log(stretch).sum() + surprise @ surprise / 2
        return total / _COST_UNIT, (np.hstack(slopes) + surprise / deviations) / _COST_UNIT

    first = means if start is None else np.append(np.log(start), means[len(start) :])
    options = {"gtol": 0.05 / _COST_UNIT, "ftol": 0.0, "maxfun": 100}
    result = minimize(
        cost, first, jac=True, bounds=np.transpose(bounds), options=options, callback=_Settled()
    )
    return unpack(result.x)


class _Settled:
    """Stops a search once two steps together gain a negligible log-likelihood."""

    def __init__(self) -> None:
        self._costs = [np.inf, np.inf]

    def __call__(self, intermediate_result: dict[str, float]) -> None:
        self._costs.append(intermediate_result["fun"])
        if self._costs[-3] - self._costs[-1] < 0.03 / _COST_UNIT:
            raise StopIteration


def _bend_slope(values: Floats, bends: Floats | float) -> Floats:
    """The derivative of `bend` by the bend."""
    bends = np.where(np.abs(bends) < 1e-6, 1e-6, bends)
    return (values * np.exp(bends * values) - bend(values, bends)) / bends
