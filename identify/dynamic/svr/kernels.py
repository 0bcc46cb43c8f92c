"""The compiled loops of the SVR: Gaussian sums, and sequential minimal optimization (SMO).

Points come from `embed`, in whose coordinates the Gaussian kernel is 2 ** -|a - b|². They are stored one
row per coordinate, so that the loops over points vectorize. The loops work in the precision of the points.
"""

import math
from typing import Any

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.base.jit import kernel

BLOCK = 512  # points that are handled together: they stay in the first-level cache
MAX_VARIABLES = 4096  # in a subproblem; an index takes the place of a float32's last 12 bits
_INDEX_MASK = MAX_VARIABLES - 1
_OVER_RELAXATION = 1.5  # of each step; any factor under 2 converges, and this one zigzags less than 1 does


def _exp2_polynomial(degree: int) -> Floats:
    """A polynomial for 2 ** -f on [-0.5, 0.5], highest power first. It is exactly 1 at 0."""
    nodes = np.polynomial.chebyshev.chebpts1(degree) / 2
    return np.append(np.polyfit(nodes, np.expm1(-nodes * math.log(2)) / nodes, degree - 1), 1)


# The lowest degrees whose error is that of rounding.
_SINGLE = tuple(_exp2_polynomial(6).astype(np.float32))
_DOUBLE = tuple(_exp2_polynomial(10))


def embed(rows: Floats, gamma: float) -> Floats:
    """Rows as points, with coordinates of zero added up to a multiple of four."""
    points = np.zeros((4 * math.ceil(rows.shape[1] / 4), len(rows)))
    np.multiply(rows.T, math.sqrt(gamma / math.log(2)), out=points[: rows.shape[1]])
    return points


@kernel
def _exp2_negative(power: Any) -> Any:
    """2 ** -power, in a form that vectorizes. It stops short of subnormal numbers, which are slow."""
    if isinstance(power, np.float32):
        single = min(power, np.float32(60))
        whole = np.rint(single)
        series = _SINGLE[0]
        for term in _SINGLE[1:]:
            series = series * (single - whole) + term
        return np.int32(np.float32(series).view(np.int32) - (np.int32(whole) << 23)).view(np.float32)
    double = min(power, 600.0)
    rounded = np.rint(double)
    total = _DOUBLE[0]
    for coefficient in _DOUBLE[1:]:
        total = total * (double - rounded) + coefficient
    return total * np.int64((1023 - np.int32(rounded)) << 52).view(np.float64)


@kernel
def _gaussians(points: Floats, start: int, center: Floats, out: Floats) -> None:
    """The kernel between `center` and as many points, from `start` on, as `out` holds."""
    first, size = np.uint64(start), np.uint64(len(out))  # an unsigned index needs no test for wrapping around
    for i in range(size):
        out[i] = 0
    for k in range(0, len(center), 4):
        a, b, c, d = center[k], center[k + 1], center[k + 2], center[k + 3]
        for i in range(size):
            at = first + i
            p, q, r, s = points[k, at], points[k + 1, at], points[k + 2, at], points[k + 3, at]
            out[i] += (p - a) ** 2 + (q - b) ** 2 + (r - c) ** 2 + (s - d) ** 2
    for i in range(size):
        out[i] = _exp2_negative(out[i])


@kernel
def add_gaussians(
    points: Floats, start: int, stop: int, centers: Floats, weights: Floats, sums: Floats
) -> None:
    """Add the weighted kernels of all centers to `sums[start:stop]`, which is float64.

    Centers go in pairs, which halves the loads of points. Sixteen are summed in the points' precision.
    """
    left, right = np.zeros(BLOCK, points.dtype), np.zeros(BLOCK, points.dtype)
    partial = np.zeros(BLOCK, points.dtype)
    for block in range(start, stop, BLOCK):
        first, size = np.uint64(block), np.uint64(min(BLOCK, stop - block))
        for m in range(0, len(weights), 2):
            n = min(m + 1, len(weights) - 1)
            for k in range(0, len(points), 4):
                a, b, c, d = centers[k, m], centers[k + 1, m], centers[k + 2, m], centers[k + 3, m]
                e, f, g, h = centers[k, n], centers[k + 1, n], centers[k + 2, n], centers[k + 3, n]
                for i in range(size):
                    at = first + i
                    p, q, r, s = points[k, at], points[k + 1, at], points[k + 2, at], points[k + 3, at]
                    left[i] += (p - a) ** 2 + (q - b) ** 2 + (r - c) ** 2 + (s - d) ** 2
                    right[i] += (p - e) ** 2 + (q - f) ** 2 + (r - g) ** 2 + (s - h) ** 2
            v, w = points.dtype.type(weights[m]), points.dtype.type(weights[n] * (n - m))
            for i in range(size):
                partial[i] += v * _exp2_negative(left[i]) + w * _exp2_negative(right[i])
                left[i] = right[i] = 0
            if n % 16 == 15 or n == len(weights) - 1:
                for i in range(size):
                    sums[first + i] += partial[i]
                    partial[i] = 0


@kernel
def exponentiate(powers: Floats) -> None:
    """Replace each of `powers` by 2 ** -power."""
    for i in range(len(powers)):
        powers[i] = _exp2_negative(powers[i])


@kernel
def add_rows(matrix: Floats, rows: Ints, start: int, weights: Floats, sums: Floats) -> None:
    """Add `weights` @ `matrix[rows, start:]` to `sums`. Four rows are summed in the matrix's precision."""
    last = len(rows) - 1
    for m in range(0, len(rows), 4):
        a, b = matrix[rows[m], start:], matrix[rows[min(m + 1, last)], start:]
        c, d = matrix[rows[min(m + 2, last)], start:], matrix[rows[min(m + 3, last)], start:]
        four = np.zeros(4, matrix.dtype)
        four[: len(rows) - m] = weights[m : m + 4]
        p, q, r, s = four
        for i in range(len(sums)):
            sums[i] += p * a[i] + q * b[i] + r * c[i] + s * d[i]


@kernel
def narx_recursion(
    support: Floats,
    weights: Floats,
    bounds: Ints,
    scales: Floats,
    widths: Ints,
    intercepts: Floats,
    states: Floats,
    inputs: Floats,
    measured: Floats,
    outputs: Floats,
) -> None:
    """Run `KernelNarx`, whose output j has the support points `bounds[j]:bounds[j + 1]`.

    It embeds the regressor by multiplying with `scales[j]`, and uses the first `widths[j]` coordinates.
    """
    runs, cycles, nu = inputs.shape
    ny, nx = len(intercepts), states.shape[1]
    point, values = np.zeros(len(support)), np.empty(BLOCK)
    for b in range(runs):
        for k in range(cycles):
            for j in range(ny):
                for i in range(nu + nx):
                    point[i] = scales[j, i] * (inputs[b, k, i] if i < nu else states[b, i - nu])
                total = intercepts[j]
                for start in range(bounds[j], bounds[j + 1], BLOCK):
                    block = weights[start : min(start + BLOCK, bounds[j + 1])]
                    _gaussians(support, start, point[: widths[j]], values[: len(block)])
                    for i in range(len(block)):
                        total += block[i] * values[i]
                outputs[b, k, j] = total
            for i in range(nx - 1, nu + ny - 1, -1):
                states[b, i] = states[b, i - nu - ny]
            for i in range(nu):
                states[b, i] = inputs[b, k, i]
            for j in range(ny):
                is_measured = k < measured.shape[1] and not np.isnan(measured[b, k, j])
                states[b, nu + j] = measured[b, k, j] if is_measured else outputs[b, k, j]


@kernel
def _sort_key(value: float, index: int) -> np.int32:
    """An integer that sorts as `value` does and ends in `index`, so that a plain maximum finds both."""
    bits = np.float32(value).view(np.int32)
    return np.int32(((bits ^ ((bits >> 31) & 0x7FFFFFFF)) & ~_INDEX_MASK) | index)


@kernel
def _argmin(gradient: Floats, barrier: Floats) -> int:
    """Where the gradient is lowest, of the places with a barrier of zero."""
    best = np.int32(-(2**31))
    for k in range(len(gradient)):
        best = max(best, _sort_key(-gradient[k] - barrier[k], k))
    return int(best & _INDEX_MASK)


@kernel
def _best_partner(gradient: Floats, barrier: Floats, row: Floats, i: int) -> tuple[int, float]:
    """The partner with which `i` gains most (Fan, Chen and Lin, 2005), and the steepest slope of any pair."""
    best = steepest = np.int32(0)
    lowest, one, min_curvature = gradient[i], np.float32(1), np.float32(1e-7)
    for k in range(len(gradient)):
        slope = np.float32(gradient[k] - lowest - barrier[k])
        gain = np.float32(slope * abs(slope) / (np.float32(one - row[k]) + min_curvature))
        best = max(best, np.int32((gain.view(np.int32) & ~_INDEX_MASK) | k))
        steepest = max(steepest, np.float32(slope).view(np.int32))
    return int(best & _INDEX_MASK), float(np.int32(steepest).view(np.float32))


@kernel
def _kernel_row(points: Floats, i: int, cache: Floats, slots: Ints, columns: Ints, out: Floats) -> None:
    """The kernel between point `i` and all points: `cache[slots[i], columns]`, unless that slot is −1."""
    if slots[i] < 0:
        _gaussians(points, 0, points[:, i], out)
        return
    row = cache[slots[i]]
    for k in range(len(out)):
        out[k] = min(row[np.uint64(columns[k])], 1)
    out[i] = 1


@kernel
def smo(
    points: Floats,
    cache: Floats,
    slots: Ints,
    columns: Ints,
    gradient: Floats,
    values: Floats,
    split: int,
    width: float,
    tol: float,
    max_steps: int,
    hessian: Floats,
) -> int:
    """Minimize a quadratic with the points' kernel matrix as Hessian, in place. Returns the steps taken.

    The values before `split` lie in [0, width] and the others in [-width, 0]. Each side keeps its sum.
    Gradients are ranked by 11 bits, so shift each side's to be near zero at its free variables.
    `hessian` takes the kernel matrix, whose rows come from `_kernel_row` when first needed.
    """
    size = len(values)
    has_row = np.zeros(size, np.bool_)
    up_barrier, down_barrier = np.zeros(size, gradient.dtype), np.zeros(size, gradient.dtype)
    for k in range(size):
        upper = width if k < split else 0.0
        up_barrier[k] = np.inf if values[k] >= upper else 0
        down_barrier[k] = np.inf if values[k] <= upper - width else 0
    steps = converged_sides = 0
    start, stop, upper = split, size, 0.0
    while converged_sides < 2 and steps < max_steps:
        start, stop, upper = (0, split, width) if start else (split, size, 0.0)
        i = start + _argmin(gradient[start:stop], up_barrier[start:stop])
        if not has_row[i]:
            _kernel_row(points, i, cache, slots, columns, hessian[i])
            has_row[i] = True
        j, steepest = _best_partner(
            gradient[start:stop], down_barrier[start:stop], hessian[i, start:stop], i - start
        )
        j += start
        if steepest < tol or up_barrier[i]:
            converged_sides += 1
            continue
        if not has_row[j]:
            _kernel_row(points, j, cache, slots, columns, hessian[j])
            has_row[j] = True
        max_increase, max_decrease = upper - values[i], values[j] - (upper - width)
        exact = (gradient[j] - gradient[i]) / max(2 - 2 * hessian[i, j], 1e-14)
        step = min(_OVER_RELAXATION * exact, max_increase, max_decrease)
        values[i] = upper if step == max_increase else values[i] + step
        values[j] = upper - width if step == max_decrease else values[j] - step
        up_barrier[i], down_barrier[i] = np.inf if step == max_increase else 0, 0
        up_barrier[j], down_barrier[j] = 0, np.inf if step == max_decrease else 0
        rounded = gradient.dtype.type(step)
        for k in range(size):
            gradient[k] += rounded * (hessian[i, k] - hessian[j, k])
        steps += 1
        converged_sides = 0
    return steps
