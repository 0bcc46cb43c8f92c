"""The marginal likelihood of a sum of Matérn 5/2 processes, and the search for its hyperparameters."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import blas, lapack

from hcci.base.arrays import Floats
from hcci.identify.surface.activations import center_factors, row_factors
from hcci.identify.surface.form import warp

SEARCH_POINTS = 1000  # more than these barely move a dozen hyperparameters, and cost their cube

# Normal priors as (mean, deviation, lowest, highest), for inputs and values that span [−1, 1]. They decide
# only what the points leave open. Sizes and noise are relative to the first scale.
_LOG_LENGTH = (0.7, 1.5, -4.0, 7.5)
_LOG_SHORT_LENGTH = (-0.7, 1.5, -4.0, 7.5)
_LOG_SIZE = (-2.5, 2.0, -12.0, 3.0)
_LOG_NOISE = (-3.0, 3.0, -11.5, 3.5)
_INPUT_BEND = (0.0, 0.5, -3.0, 3.0)
_OUTPUT_BEND = (0.0, 0.5, -0.98, 0.98)  # below 1, so that the logarithm is defined for every value
_FIRST_LENGTH, _FIRST_NOISE = 0.7, 0.15  # from longer lengths, fine structure is easily taken for noise
_GAIN = np.array([5**0.5])
_BAND = 48  # rows computed at once and in place, so that they stay in the cache
_STEPS = 40
_LONGEST_STEP = 1.0  # in deviations of the prior
_NEGLIGIBLE = 0.02  # of the log-likelihood


class Evidence:
    """The negative log-likelihood of centered `values` at the best signal variance, as `cost`.

    Each process is given by its size and by its points, measured in its lengths. The `by_` methods give a
    column for each hyperparameter: the cost's derivative, and under it the change in K·weights.
    """

    def __init__(self, scales: Sequence[Floats], sizes: Floats, noise: float, values: Floats) -> None:
        count, self._scales, self._sizes, self._noise = len(values), scales, sizes, noise
        self._shapes, self._slopes = zip(*map(_covariances, scales, sizes), strict=True)
        matrix = self._shapes[0]
        for shape in self._shapes[1:]:
            matrix += shape
        matrix.flat[:: count + 1] += noise**2
        factor, failed = lapack.dpotrf(matrix.T, lower=True, overwrite_a=True)
        self._weights = lapack.dpotrs(factor, values, lower=True)[0]
        self._variance = max(values @ self._weights / count, 1e-24)
        misfit = count / 2 * (1 + np.log(2 * np.pi * self._variance))
        self.cost = np.inf if failed else misfit + np.log(factor.diagonal()).sum()
        # Twice the cost's derivative by each covariance. Only the lower triangle is filled.
        pull = lapack.dpotri(factor, lower=True, overwrite_c=True)[0]
        self._pull = blas.dsyr(-1 / self._variance, self._weights, lower=True, a=pull, overwrite_a=True)

    def by_moves(self, scale: int, moves: Sequence[Floats]) -> list[Floats]:
        """For hyperparameters that each shift one input of a scale's points by a column of `moves`."""
        z, slope, weights = self._scales[scale], self._slopes[scale].T, self._weights[:, None]
        parts = np.hstack([np.ones_like(weights), z, *moves, *(z * move for move in moves)])
        sums = blas.dsymm(-5 / 3, slope, parts * weights, lower=True)
        plain, (of_z, *others) = sums[:, :1], np.hsplit(sums[:, 1:], 1 + 2 * len(moves))
        slope *= self._pull
        pulls = blas.dsymm(5 / 3, slope, parts[:, : 1 + z.shape[1]], lower=True)
        by_point = pulls[:, 1:] - pulls[:, :1] * z
        return [
            np.vstack([(by_point * move).sum(axis=0), move * (z * plain - of_z) - z * of_move + of_both])
            for move, of_move, of_both in zip(moves, others, others[len(moves) :], strict=False)
        ]

    def by_log_size(self, scale: int) -> Floats:
        """Of any scale but the first."""
        shape = self._shapes[scale]
        slope = 2 * np.vdot(self._pull.T, shape) - np.trace(self._pull) * self._sizes[scale] ** 2
        return np.append(slope, blas.dsymv(2.0, shape.T, self._weights, lower=True))

    def by_log_noise(self) -> Floats:
        return np.asarray(self._noise**2 * np.append(np.trace(self._pull), 2 * self._weights))

    def by_values(self, move: Floats) -> Floats:
        move = move - move.mean()
        return np.append(self._weights @ move / self._variance, -(2**0.5) * move)

    def curvature(self, changes: Floats) -> Floats:
        """The average information (Gilmour, Thompson and Cullis, 1995), which stands in for the Hessian."""
        along = self._weights @ changes
        # `_pull` is K⁻¹ less a term along the weights, and fitting the variance takes out a part of that.
        back = np.outer(along, along) * (1 - 1 / len(changes)) / self._variance
        information = changes.T @ blas.dsymm(1.0, self._pull, changes, lower=True) + back
        return np.asarray(information / (2 * self._variance))


def _covariances(points: Floats, size: float) -> tuple[Floats, Floats]:
    """The covariances, and −6/5 of their derivatives by the squared distance. In the upper triangles."""
    shapes, slopes = np.zeros((2, len(points), len(points)))
    left, right = row_factors(points), center_factors(points, _GAIN)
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


def unwarp(values: Floats, output_bend: float) -> Floats:
    """The inverse of `warp`."""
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
) -> Hyperparameters:
    """The most probable hyperparameters for inputs `u` and values `v`."""
    order = np.linspace(-1, 1, len(v))[:, None]
    if len(v) > SEARCH_POINTS:
        rows = np.random.default_rng(0).choice(len(v), SEARCH_POINTS, replace=False)
        u, v, order = u[rows], v[rows], order[rows]
    width = u.shape[1]
    groups = [
        *[[_LOG_LENGTH] * width, *[[_LOG_SHORT_LENGTH] * width] * detail, *[[_LOG_SHORT_LENGTH]] * drift],
        [_LOG_NOISE],
        [_LOG_SIZE] * (detail + drift),
        ([_INPUT_BEND] * width + [_OUTPUT_BEND]) * bends,
    ]
    means, deviations, lowest, highest = np.array([prior for group in groups for prior in group]).T
    ends = np.cumsum([len(group) for group in groups[:-1]])

    def unpack(surprises: Floats) -> Hyperparameters:
        *lengths, noise, sizes, bent = np.split(means + deviations * surprises, ends)
        bent, sizes = bent if bends else np.zeros(width + 1), np.exp(np.append(0, sizes))
        return Hyperparameters([*map(np.exp, lengths)], sizes, np.exp(noise[0]), bent[:-1], bent[-1])

    def expansion(surprises: Floats) -> tuple[float, Floats, Floats]:
        h = unpack(surprises)
        bent, t, stretch = warp(u, h.input_bends), unwarp(v, h.output_bend), 1 + h.output_bend * v
        columns = [bent] * (1 + detail) + [order] * drift
        scales = [points / lengths for points, lengths in zip(columns, h.lengths, strict=True)]
        found = Evidence(scales, h.sizes, h.noise, t - t.mean())
        by_moves = [
            found.by_moves(
                k, [-z, _bend_slope(u, h.input_bends) / h.lengths[k]] if bends and k <= detail else [-z]
            )
            for k, z in enumerate(scales)
        ]
        blocks = [*(one[0] for one in by_moves), found.by_log_noise()]
        blocks += map(found.by_log_size, range(1, len(scales)))
        if bends:
            blocks.append(np.sum([one[1] for one in by_moves[: 1 + detail]], axis=0))
            blocks.append(found.by_values(-_bend_slope(t, h.output_bend) / stretch))
            blocks[-1][0] += (v / stretch).sum()
        slopes = np.column_stack(blocks) * deviations
        cost = found.cost + np.log(stretch).sum() + surprises @ surprises / 2
        return cost, slopes[0] + surprises, found.curvature(slopes[1:]) + np.eye(len(means))

    first = means.copy()
    if not (detail or drift):
        first[: width + 1] = np.log([_FIRST_LENGTH] * width + [_FIRST_NOISE])
    return unpack(_newton(expansion, *(np.array([first, lowest, highest]) - means) / deviations))


def _newton(
    expansion: Callable[[Floats], tuple[float, Floats, Floats]],
    first: Floats,
    lowest: Floats,
    highest: Floats,
) -> Floats:
    """Damped Newton steps within bounds. SciPy's quasi-Newton methods need three times the evaluations."""
    point, damping = first.clip(lowest, highest), 0.0
    cost, slope, curvature = expansion(point)
    for _ in range(_STEPS):
        free = np.where(slope > 0, point > lowest, point < highest)
        values, vectors = np.linalg.eigh(curvature * np.outer(free, free))
        pulls, values = -(slope * free) @ vectors, np.maximum(values, 1.0)
        while np.abs(step := vectors @ (pulls / (values + damping))).max() > _LONGEST_STEP:
            damping = 1.5 * damping + 0.5
        if -slope @ step / 2 < _NEGLIGIBLE:
            break
        trial = (point + step).clip(lowest, highest)
        if (expanded := expansion(trial))[0] < cost:
            moved, turned = trial - point, expanded[1] - slope
            point, (cost, slope, curvature), damping = trial, expanded, damping / 10
            # A BFGS update mends the stand-in along the last step, where it is most often wrong.
            if moved @ turned > 0.1 * moved @ (expected := curvature @ moved):
                curvature += np.outer(turned, turned) / (moved @ turned)
                curvature -= np.outer(expected, expected) / (moved @ expected)
        else:
            damping = 2 * damping + (step @ curvature @ step) / (step @ step)
    return point


def _bend_slope(values: Floats, bends: Floats | float) -> Floats:
    """The derivative of `warp` by the bend."""
    bends = np.where(np.abs(bends) < 1e-6, 1e-6, bends)
    return (values * np.exp(bends * values) - warp(values, bends)) / bends
