"""The ν-SVR solver, for a Gaussian kernel.

It solves LIBSVM's dual, to LIBSVM's stopping rule. With β = C (a − a*):

    minimize ½ βᵀKβ − yᵀβ    where 0 ≤ a, a* ≤ 1  and  Σa = Σa* = ν n / 2

Rows join in random order and in stages, so that most of the way is made while few gradients have to be
kept. Each round solves a subproblem of the free and the most violating variables by SMO, and then updates
the gradient. Memory is linear in rows, apart from a cache of bounded size for wide tables.
"""

import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from hcci.base.arrays import Floats, Ints, Mask
from hcci.identify.dynamic.svr.kernel_matrix import KernelMatrix, WideKernelMatrix
from hcci.identify.dynamic.svr.kernels import MAX_VARIABLES, embed, smo
from hcci.identify.dynamic.svr.machine import Machine

_SIGN = np.array([[1.0], [-1.0]])  # of a and of a* in β
_FIRST_ROWS = 512
_GROWTH = 2  # of the rows, from one stage to the next
_STAGE_MASS = 500  # the most that a stage adds to Σa
_STAGE_ROUNDS = 20
_MIN_BOUND_VARIABLES = 512  # that a subproblem takes in
_GAP_REDUCTION = 0.1  # by one subproblem
_MIN_WIDE_COLUMNS = 20  # from which matrix products and a cache are faster

_thread_pools = cache(ThreadpoolController)  # finding them takes milliseconds


@dataclass(frozen=True)
class Solution:
    """A fitted machine, and how the solver got there."""

    machine: Machine
    support: Ints
    """Which of the training rows are the machine's support vectors."""
    mse: float
    """On the training rows."""
    steps: int
    converged: bool


class Solver:
    """Fits one table with one C and gamma. Solving for a larger ν starts from the last solution."""

    def __init__(
        self,
        rows: Floats,
        targets: Floats,
        C: float,
        gamma: float,
        tol: float = 1e-3,
        threads: int = 1,
        cache_megabytes: float = 200,
    ) -> None:
        self._rows, self._gamma = rows, gamma
        self._order = np.random.default_rng(0).permutation(len(rows))
        self._median = float(np.median(targets))
        self._targets = targets[self._order] - self._median
        points = embed((rows - rows.mean(axis=0))[self._order], gamma)
        if not np.isfinite(points).all():
            raise ValueError("The rows are too large for this gamma. Scale them.")
        # Rounding errors add up over the support vectors, and grow with the distance from the origin.
        spread = C * math.sqrt(len(rows))
        precise = spread * max(1.0, abs(points).max() / 4) * 5e-8 > tol
        points = points if precise else points.astype(np.float32)
        self._tol = max(tol, 1e-15 * (spread + abs(self._targets).max()))
        self._is_wide = len(points) >= _MIN_WIDE_COLUMNS and (
            spread * np.square(points).sum(axis=0).max() * np.finfo(points.dtype).eps < tol
        )
        kernel = (
            WideKernelMatrix(points, threads, 2**20 * cache_megabytes)
            if self._is_wide
            else KernelMatrix(points, threads)
        )
        hessian = np.empty(min(2 * len(rows), MAX_VARIABLES) ** 2, points.dtype)
        self._dual = _Dual(np.arange(0), np.zeros((2, 0)), np.zeros(0), C, kernel, hessian)

    def solve(self, nu: float, max_steps: int | None = None) -> Solution:
        """The solution for `nu`, or what `max_steps` steps of SMO reach. `nu` may only rise."""
        # The threads of BLAS would compete with our own.
        with _thread_pools().limit(limits=1, user_api="blas") if self._is_wide else nullcontext():
            return self._solve(nu, max_steps)

    def _solve(self, nu: float, max_steps: int | None) -> Solution:
        dual, total = self._dual, len(self._targets)
        if max_steps is None:
            max_steps = max(10**7, 100 * total)
        steps, last = 0, False
        while not last:
            present, mass = len(dual.gradient), dual.alphas[0].sum()
            count = int(min(max(_FIRST_ROWS, present * _GROWTH), present + 2 * _STAGE_MASS / nu, total))
            wanted = nu * count / 2
            last = count == total and wanted <= mass + _STAGE_MASS + 1
            # A stage may use only its share of the steps, so that a capped fit still sees every row.
            allowed = max_steps if last else max_steps * count // (2 * total)
            # The next stage's rows can be placed well enough once the errors are smaller than the tube.
            tube = dual.tube()[1] if present else 0.05 * float(self._targets.std())
            tol = self._tol if last else max(self._tol, 0.7 * tube)
            dual.add_rows(np.arange(present, count), self._targets[present:count])
            steps += dual.add_mass(min(wanted, mass + _STAGE_MASS + 1), tol, allowed - steps)
            steps += dual.decompose(tol, allowed - steps, math.inf if last else _STAGE_ROUNDS)
        weights = np.empty(total)
        weights[self._order] = dual.weights(dual.alphas)
        support = np.flatnonzero(weights)
        intercept, _ = dual.tube()
        machine = Machine(self._rows[support], weights[support], self._gamma, self._median + intercept)
        mse = float(np.mean((dual.gradient + intercept) ** 2))
        return Solution(machine, support, mse, steps, _gap(*dual.directional_derivatives()) < self._tol)


@dataclass
class _Dual:
    """The dual problem over some rows, and where its solution stands."""

    rows: Ints
    """Of the kernel matrix."""
    alphas: Floats
    """[2, rows]: a and a*."""
    gradient: Floats
    """Kβ − y"""
    C: float
    kernel: KernelMatrix
    hessian: Floats
    """Room for a subproblem's kernel matrix."""

    def weights(self, alphas: Floats) -> Floats:
        return np.asarray(self.C * (alphas[0] - alphas[1]))

    def directional_derivatives(self) -> tuple[Floats, Floats]:
        """The objective's slope along each alpha that can rise, and along each that can fall.

        These are LIBSVM's sets I_up and I_low. A free alpha is in both.
        """
        slope = _SIGN * self.gradient
        return np.where(self.alphas < 1, slope, np.inf), np.where(self.alphas > 0, slope, -np.inf)

    def tube(self) -> tuple[float, float]:
        """The intercept and the half-width ε, from the rows that lie on the tube's two edges."""
        edges = []
        for up, down in zip(*self.directional_derivatives(), strict=True):
            free = up == down
            edges.append(up[free].mean() if free.any() else (up.min() + down.max()) / 2)
        upper, lower = edges
        return float(lower - upper) / 2, float(-lower - upper) / 2

    def add_rows(self, rows: Ints, targets: Floats) -> None:
        """Take in more rows, with no weight."""
        self.gradient = np.append(self.gradient, self._gradient_change(self.alphas, rows) - targets)
        self.rows = np.append(self.rows, rows)
        self.alphas = np.hstack([self.alphas, np.zeros((2, len(targets)))])

    def add_mass(self, mass: float, tol: float, max_steps: int) -> int:
        """Raise Σa and Σa* to `mass` where the errors are largest, and let the rest adjust to that."""
        up, down = self.directional_derivatives()
        alphas = self.alphas.copy()
        for alpha, slope in zip(alphas, up, strict=True):
            order = np.argsort(slope)
            space = 1 - alpha[order]
            added = np.maximum(mass - alpha.sum() - (np.cumsum(space) - space), 0)
            alpha[order] = np.where(added >= space, 1, alpha[order] + added)
        if (alphas != self.alphas).sum() > MAX_VARIABLES // 2:  # too many for one subproblem
            self._move_to(alphas)
            return 0
        down = np.where(alphas > 0, _SIGN * self.gradient, down)
        return self._solve_subproblem(alphas, up, down, tol, max_steps)

    def decompose(self, tol: float, max_steps: int, rounds: float = math.inf, *, shrink: bool = True) -> int:
        """Solve subproblems until the gap is under `tol`, within those limits. Returns the SMO steps."""
        steps = 0
        while steps < max_steps and rounds > 0:
            up, down = self.directional_derivatives()
            gap = _gap(up, down)
            if gap < tol:
                break
            active = _near_thresholds(up, down, 0.3 * gap) if shrink else None
            if active is not None and 2 * active.sum() < len(active):
                steps += self._decompose_shrunk(active, max(tol, 0.05 * gap), max_steps - steps)
            else:
                steps += self._solve_subproblem(self.alphas.copy(), up, down, tol, max_steps - steps)
            rounds -= 1
        return steps

    def _decompose_shrunk(self, active: Mask, tol: float, max_steps: int) -> int:
        """Shrinking: work on some rows alone, and then bring the others' gradient up to date."""
        alphas = self.alphas.compress(active, axis=1)
        part = replace(self, rows=self.rows[active], alphas=alphas, gradient=self.gradient[active])
        steps = part.decompose(tol, max_steps, shrink=False)
        self.gradient[active] = part.gradient
        self.gradient[~active] += part._gradient_change(part.alphas - alphas, self.rows[~active])
        self.alphas[:, active] = part.alphas
        return steps

    def _solve_subproblem(self, alphas: Floats, up: Floats, down: Floats, tol: float, max_steps: int) -> int:
        """Solve a subproblem that starts from `alphas`, and move to its solution."""
        thresholds = _thresholds(up, down)
        gap = max(_gap(up, down), tol)
        chosen = _working_set(up, down, thresholds, alphas != self.alphas)
        side, row = np.nonzero(chosen)
        sign = _SIGN[side, 0]
        kernel, rows = self.kernel, self.rows[row]
        points = kernel.points.take(rows, axis=1)
        size = len(row)
        # Measured from the thresholds in units of the gap, the gradient loses nothing that counts in float32.
        gradient = self.gradient[row] + self._gradient_change(alphas - self.alphas, rows)
        gradient = ((gradient - sign * thresholds[side]) / gap).astype(points.dtype)
        width = self.C / gap
        start = sign * alphas[chosen] * width
        values = start.copy()
        target = max(0.9 * tol / gap, 0.002 if chosen.all() else _GAP_REDUCTION)
        hessian = self.hessian[: size * size].reshape(size, size)
        # However few steps are left, each variable gets one, since added mass must be spread out.
        max_steps = min(max(max_steps, size), 100 * size)
        split = int(chosen[0].sum())
        steps = smo(
            points,
            kernel.cache,
            kernel.slots[rows],
            rows,
            gradient,
            values,
            split,
            width,
            target,
            max_steps,
            hessian,
        )
        alphas[chosen] = np.where(values == start, alphas[chosen], abs(values) / width)
        self._move_to(alphas)
        return max(steps, 1)

    def _move_to(self, alphas: Floats) -> None:
        self.gradient += self._gradient_change(alphas - self.alphas, self.rows)
        self.alphas = alphas

    def _gradient_change(self, change: Floats, at: Ints) -> Floats:
        """What a change of the alphas adds to the gradient in some rows."""
        weights = self.weights(change)
        moved = np.flatnonzero(weights != 0)
        return self.kernel.sums(at, self.rows[moved], weights[moved])


def _gap(up: Floats, down: Floats) -> float:
    """The largest violation of optimality: by how much it pays to move alpha from one row to another."""
    return float((down.max(axis=1) - up.min(axis=1)).max())


def _thresholds(up: Floats, down: Floats) -> Floats:
    """For each side, the slope at which rows are about to become support vectors or cease to be."""
    return np.asarray((down.max(axis=1) + up.min(axis=1)) / 2)


def _near_thresholds(up: Floats, down: Floats, margin: float) -> Mask:
    """The rows that are not settled by that margin on their side of both thresholds."""
    thresholds = _thresholds(up, down)[:, None]
    return np.asarray(((up < thresholds + margin) | (down > thresholds - margin)).any(axis=0))


def _working_set(up: Floats, down: Floats, thresholds: Floats, required: Mask) -> Mask:
    """The `required` variables, the free ones, and on each side those that pay most to raise and to lower."""
    if up.shape[1] <= _FIRST_ROWS:
        return np.ones_like(required)
    chosen = required.copy()
    free = np.flatnonzero((up == down) & ~required)
    bound_variables = min(max(_MIN_BOUND_VARIABLES, len(free) // 2), 2 * _MIN_BOUND_VARIABLES)
    space = max(MAX_VARIABLES - bound_variables - int(required.sum()), 0)
    if len(free) > space:
        free = free[np.argsort(-abs(up.flat[free] - thresholds[free // up.shape[1]]))[:space]]
    chosen.flat[free] = True
    count = bound_variables // 4
    for costs in (up, -down):
        for taken, cost in zip(chosen, costs, strict=True):
            remaining = np.flatnonzero(~taken & (cost < np.inf))
            cheapest = np.argpartition(cost[remaining], min(count, len(remaining) - 1))[:count]
            taken[remaining[cheapest]] = True
    return chosen
