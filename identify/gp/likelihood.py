"""The marginal likelihood of a sum of Matérn 5/2 processes, with its derivatives.

Equation numbers are those of Rasmussen and Williams, Gaussian Processes for Machine Learning (2006).
"""

from collections.abc import Sequence

import numpy as np
from scipy.linalg import blas, lapack

from hcci.base.arrays import Floats
from hcci.identify.surface.activations import center_factors, row_factors

_SQRT_5 = np.array([5**0.5])
BAND_ROWS = 48  # computed at once and in place, so that they stay in the cache
_MIN_EXPONENT = -200  # denormal numbers would stall the factorization


class MarginalLikelihood:
    """The negative log marginal likelihood (2.30) of centered `values` at the best signal variance: `cost`.

    Each process is given by its points, measured in its length scales, and by its amplitude. The `by_`
    methods give a column for each hyperparameter: the cost's derivative (5.9), and under it ∂K·alpha, from
    which `average_information` is computed.
    """

    def __init__(self, points: Sequence[Floats], amplitudes: Floats, noise: float, values: Floats) -> None:
        count = len(values)
        self._points = points
        self._amplitudes = amplitudes
        self._noise = noise
        self._kernels, self._kernel_slopes = zip(*map(_matern_with_slopes, points, amplitudes), strict=True)
        covariance = self._kernels[0]  # summed and factorized in place
        for kernel in self._kernels[1:]:
            covariance += kernel
        covariance.flat[:: count + 1] += noise**2
        cholesky, failed = lapack.dpotrf(covariance.T, lower=True, overwrite_a=True)
        self._alpha = lapack.dpotrs(cholesky, values, lower=True)[0]
        self._variance = max(values @ self._alpha / count, 1e-24)
        data_fit = count / 2 * (1 + np.log(2 * np.pi * self._variance))
        self.cost = np.inf if failed else data_fit + np.log(cholesky.diagonal()).sum()
        # W = K⁻¹ − alpha·alphaᵀ / variance is twice the cost's derivative by K. Only the lower half is set.
        inverse = lapack.dpotri(cholesky, lower=True, overwrite_c=True)[0]
        self._w = blas.dsyr(-1 / self._variance, self._alpha, lower=True, a=inverse, overwrite_a=True)

    def by_shifts(self, process: int, shifts: Sequence[Floats]) -> list[Floats]:
        """For hyperparameters that each move one input of a process's points by a column of a shift.

        Call it once for each process, since it overwrites that kernel's slopes.
        """
        z, slopes = self._points[process], self._kernel_slopes[process].T
        alpha = self._alpha[:, None]
        # ∂K[i, j] is slopes[i, j]·(z[i] − z[j])·(shift[i] − shift[j]). Multiplied out, it is never stored.
        factors = np.hstack([np.ones_like(alpha), z, *shifts, *(z * shift for shift in shifts)])
        sums = blas.dsymm(-5 / 3, slopes, factors * alpha, lower=True)
        of_one = sums[:, :1]
        of_z, *of_others = np.hsplit(sums[:, 1:], 1 + 2 * len(shifts))
        slopes *= self._w
        weighted = blas.dsymm(5 / 3, slopes, factors[:, : 1 + z.shape[1]], lower=True)
        cost_by_z = weighted[:, 1:] - weighted[:, :1] * z
        columns = []
        for k, shift in enumerate(shifts):
            of_shift, of_product = of_others[k], of_others[len(shifts) + k]
            change = shift * (z * of_one - of_z) - z * of_shift + of_product
            columns.append(np.vstack([(cost_by_z * shift).sum(axis=0), change]))
        return columns

    def by_log_amplitude(self, process: int) -> Floats:
        """For any process but the first, whose amplitude is 1."""
        kernel = self._kernels[process]
        derivative = 2 * np.vdot(self._w.T, kernel) - np.trace(self._w) * self._amplitudes[process] ** 2
        return np.append(derivative, blas.dsymv(2.0, kernel.T, self._alpha, lower=True))

    def by_log_noise(self) -> Floats:
        return np.asarray(self._noise**2 * np.append(np.trace(self._w), 2 * self._alpha))

    def by_values(self, shift: Floats) -> Floats:
        """For a hyperparameter that moves the values by `shift`."""
        shift = shift - shift.mean()
        return np.append(self._alpha @ shift / self._variance, -(2**0.5) * shift)

    def average_information(self, changes: Floats) -> Floats:
        """Stands in for the Hessian (Gilmour, Thompson and Cullis, 1995). `changes` are the ∂K·alpha."""
        along_alpha = self._alpha @ changes
        # W is K⁻¹ less a term along alpha, and fitting the variance takes out only a part of that.
        correction = np.outer(along_alpha, along_alpha) * (1 - 1 / len(changes)) / self._variance
        information = changes.T @ blas.dsymm(1.0, self._w, changes, lower=True) + correction
        return np.asarray(information / (2 * self._variance))


def _matern_with_slopes(points: Floats, amplitude: float) -> tuple[Floats, Floats]:
    """The upper triangles of the covariances (4.17), and of −6/5 of their slopes by the squared distance.

    With r = √5·distance, they are amplitude²·exp(−r) times (1 + r + r²/3), and times (1 + r).
    """
    kernels, slopes = np.zeros((2, len(points), len(points)))
    left, right = row_factors(points), center_factors(points, _SQRT_5)
    for start in range(0, len(points), BAND_ROWS):
        rows = slice(start, start + BAND_ROWS)
        r = left[rows] @ right[start:].T
        np.sqrt(np.abs(r, out=r), out=r)
        slope = np.subtract(2 * np.log(amplitude), r)
        np.exp(np.maximum(slope, _MIN_EXPONENT, out=slope), out=slope)
        kernel = slope * r
        slope += kernel
        kernel *= r
        kernel *= 1 / 3
        kernel += slope
        kernels[rows, start:] = kernel
        slopes[rows, start:] = slope
    return kernels, slopes
