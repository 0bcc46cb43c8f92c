"""The ν-SVR solver, for a Gaussian kernel.

It solves LIBSVM's dual, to LIBSVM's stopping rule. With β = C (a − a*):

    minimize ½ βᵀKβ − yᵀβ    where 0 ≤ a, a* ≤ 1  and  Σa = Σa* = ν n / 2

Rows join in random order and in stages, so that most of the way is made while few gradients have to be
kept. Each round solves a subproblem of the free and the most violating variables by SMO, and then updates
the gradient from kernel values that it computes anew. So memory is linear in rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.identify.dynamic.svr.kernels import MOST_VARIABLES, embed, smo
from hcci.identify.dynamic.svr.machine import Machine, gaussian_sums

_SIGN = np.array([[1.0], [-1.0]])  # of a and of a* in β
_FIRST_ROWS = 512
_GROWTH = 2  # of the rows, from one stage to the next
_STAGE_MASS = 500  # the most that a stage adds to Σa
_STAGE_ROUNDS = 20
_NEWCOMERS = 512  # the least number of variables at a bound that a subproblem takes in
_REDUCTION = 0.1  # of the gap, by one subproblem


@dataclass(frozen=True)
class Solution:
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
        self, rows: Floats, targets: Floats, C: float, gamma: float, tol: float = 1e-3, threads: int = 1
    ) -> None:
        self._rows, self._gamma = rows, gamma
        self._order = np.random.default_rng(0).permutation(len(rows))
        self._level = float(np.median(targets))
        self._targets = targets[self._order] - self._level
        points = embed((rows - rows.mean(axis=0))[self._order], gamma)
        if not np.isfinite(points).all():
            raise ValueError("The rows are too large for this gamma. Scale them.")
        # Rounding errors add up over the support vectors, and grow with the distance from the origin.
        spread = C * math.sqrt(len(rows))
        precise = spread * max(1.0, abs(points).max() / 4) * 5e-8 > tol
        self._points = points if precise else points.astype(np.float32)
        self._tol = max(tol, 1e-15 * (spread + abs(self._targets).max()))
        self._room = np.empty(min(2 * len(rows), MOST_VARIABLES) ** 2, self._points.dtype)
        self._dual = _Dual(self._points[:, :0], np.zeros((2, 0)), np.zeros(0), C, threads, self._room)

    def solve(self, nu: float, most_steps: int | None = None) -> Solution:
        """The solution for `nu`, or what `most_steps` steps of SMO reach. `nu` may only rise."""
        dual, total = self._dual, len(self._targets)
        most = max(10**7, 100 * total) if most_steps is None else most_steps
        steps, last = 0, False
        while not last:
            present, mass = len(dual.gradient), dual.shares[0].sum()
            count = int(min(max(_FIRST_ROWS, present * _GROWTH), present + 2 * _STAGE_MASS / nu, total))
            wanted = nu * count / 2
            last = count == total and wanted <= mass + _STAGE_MASS + 1
            # A stage may use only its share of the steps, so that a capped fit still sees every row.
            allowed = most if last else most * count // (2 * total)
            # The next stage's rows can be placed well enough once the errors are smaller than the tube.
            tube = dual.tube()[1] if present else 0.05 * float(self._targets.std())
            tol = self._tol if last else max(self._tol, 0.7 * tube)
            dual.add_rows(self._points[:, present:count], self._targets[present:count])
            steps += dual.add_mass(min(wanted, mass + _STAGE_MASS + 1), tol, allowed - steps)
            steps += dual.descend(tol, allowed - steps, math.inf if last else _STAGE_ROUNDS)
        weights = np.empty(total)
        weights[self._order] = dual.weights(dual.shares)
        support = np.flatnonzero(weights)
        intercept, _ = dual.tube()
        machine = Machine(self._rows[support], weights[support], self._gamma, self._level + intercept)
        mse = float(np.mean((dual.gradient + intercept) ** 2))
        return Solution(machine, support, mse, steps, _gap(*dual.slopes()) < self._tol)


@dataclass
class _Dual:
    """The dual problem over some rows, and where its solution stands."""

    points: Floats
    shares: Floats
    """[2, rows]: a and a*."""
    gradient: Floats
    """Kβ − y"""
    C: float
    threads: int
    room: Floats
    """For a subproblem's kernel matrix."""

    def weights(self, shares: Floats) -> Floats:
        return np.asarray(self.C * (shares[0] - shares[1]))

    def slopes(self) -> tuple[Floats, Floats]:
        """The objective's slope along each share that can rise, and along each that can fall."""
        slope = _SIGN * self.gradient
        return np.where(self.shares < 1, slope, np.inf), np.where(self.shares > 0, slope, -np.inf)

    def tube(self) -> tuple[float, float]:
        """The intercept and the half-width ε, from the rows that lie on the tube's two walls."""
        upper, lower = (
            rise[free].mean() if (free := rise == fall).any() else (rise.min() + fall.max()) / 2
            for rise, fall in zip(*self.slopes(), strict=True)
        )
        return float(lower - upper) / 2, float(-lower - upper) / 2

    def add_rows(self, points: Floats, targets: Floats) -> None:
        """Take in more rows, with no weight."""
        self.gradient = np.append(self.gradient, self._effect(self.shares, points.copy()) - targets)
        self.points = np.hstack([self.points, points])
        self.shares = np.hstack([self.shares, np.zeros((2, len(targets)))])

    def add_mass(self, mass: float, tol: float, most: int) -> int:
        """Raise Σa and Σa* to `mass` where the errors are largest, and let the rest adjust to that."""
        rise, fall = self.slopes()
        shares = self.shares.copy()
        for share, slope in zip(shares, rise, strict=True):
            order = np.argsort(slope)
            space = 1 - share[order]
            added = np.maximum(mass - share.sum() - (np.cumsum(space) - space), 0)
            share[order] = np.where(added >= space, 1, share[order] + added)
        if (shares != self.shares).sum() > MOST_VARIABLES // 2:  # too many for one subproblem
            self._move(shares)
            return 0
        return self._round(shares, rise, np.where(shares > 0, _SIGN * self.gradient, fall), tol, most)

    def descend(self, tol: float, most: int, rounds: float = math.inf, *, shrink: bool = True) -> int:
        """Improve until the gap is under `tol`, for at most that many steps and rounds. Returns the steps."""
        steps = 0
        while steps < most and rounds > 0:
            rise, fall = self.slopes()
            if (gap := _gap(rise, fall)) < tol:
                break
            near = _near_walls(rise, fall, 0.3 * gap) if shrink else None
            if near is not None and 2 * near.sum() < len(near):
                steps += self._descend_on(near, max(tol, 0.05 * gap), most - steps)
            else:
                steps += self._round(self.shares.copy(), rise, fall, tol, most - steps)
            rounds -= 1
        return steps

    def _descend_on(self, near: Mask, tol: float, most: int) -> int:
        """Shrinking: work on some rows alone, and then bring the others' gradient up to date."""
        shares = self.shares.compress(near, axis=1)
        points = self.points.compress(near, axis=1)
        part = _Dual(points, shares, self.gradient[near], self.C, self.threads, self.room)
        steps = part.descend(tol, most, shrink=False)
        self.gradient[near] = part.gradient
        self.gradient[~near] += part._effect(part.shares - shares, self.points.compress(~near, axis=1))
        self.shares[:, near] = part.shares
        return steps

    def _round(self, shares: Floats, rise: Floats, fall: Floats, tol: float, most: int) -> int:
        """Solve a subproblem that starts from `shares`, and move to its solution."""
        walls, gap = _walls(rise, fall), max(_gap(rise, fall), tol)
        chosen = _working_set(rise, fall, walls, shares != self.shares)
        side, row = np.nonzero(chosen)
        sign, points, size = _SIGN[side, 0], self.points.take(row, axis=1), len(row)
        # Measured from the walls in units of the gap, the gradient loses nothing that counts in float32.
        gradient = (
            self.gradient[row] + self._effect(shares - self.shares, points) - sign * walls[side]
        ) / gap
        width = self.C / gap
        start = sign * shares[chosen] * width
        values = start.copy()
        target = max(0.9 * tol / gap, 0.002 if chosen.all() else _REDUCTION)
        room = self.room[: size * size].reshape(size, size)
        # However few steps are left, each variable gets one, since added mass must be spread out.
        most = min(max(most, size), 100 * size)
        steps = smo(
            points, gradient.astype(points.dtype), values, int(chosen[0].sum()), width, target, most, room
        )
        shares[chosen] = np.where(values == start, shares[chosen], abs(values) / width)
        self._move(shares)
        return max(steps, 1)

    def _move(self, shares: Floats) -> None:
        self.gradient += self._effect(shares - self.shares, self.points)
        self.shares = shares

    def _effect(self, change: Floats, points: Floats) -> Floats:
        """What a change of the shares adds to the gradient at some points."""
        weights = self.weights(change)
        moved = np.flatnonzero(weights != 0)
        return gaussian_sums(points, self.points.take(moved, axis=1), weights[moved], self.threads)


def _gap(rise: Floats, fall: Floats) -> float:
    """The largest violation of optimality: by how much it pays to move share from one row to another."""
    return float((fall.max(axis=1) - rise.min(axis=1)).max())


def _walls(rise: Floats, fall: Floats) -> Floats:
    """For each side, the slope at which rows are about to become support vectors or cease to be."""
    return np.asarray((fall.max(axis=1) + rise.min(axis=1)) / 2)


def _near_walls(rise: Floats, fall: Floats, margin: float) -> Mask:
    """The rows that are not settled by that margin on their side of both walls."""
    walls = _walls(rise, fall)[:, None]
    return np.asarray(((rise < walls + margin) | (fall > walls - margin)).any(axis=0))


def _working_set(rise: Floats, fall: Floats, walls: Floats, required: Mask) -> Mask:
    """The `required` variables, the free ones, and on each side those that pay most to raise and to lower."""
    if rise.shape[1] <= _FIRST_ROWS:
        return np.ones_like(required)
    chosen = required.copy()
    free = np.flatnonzero((rise == fall) & ~required)
    newcomers = min(max(_NEWCOMERS, len(free) // 2), 2 * _NEWCOMERS)
    if len(free) > (space := max(MOST_VARIABLES - newcomers - int(required.sum()), 0)):
        free = free[np.argsort(-abs(rise.flat[free] - walls[free // rise.shape[1]]))[:space]]
    chosen.flat[free] = True
    for costs in (rise, -fall):
        for taken, cost in zip(chosen, costs, strict=True):
            left = np.flatnonzero(~taken & (cost < np.inf))
            cheapest = np.argpartition(cost[left], min(newcomers // 4, len(left) - 1))[: newcomers // 4]
            taken[left[cheapest]] = True
    return chosen
