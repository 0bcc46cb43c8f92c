"""Levenberg–Marquardt on the simulation error of one state-space member."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from hcci.base.arrays import Floats, Ints
from hcci.identify.dynamic.neural.jacobian import (
    StackedRecords,
    linearize,
    parameters,
    simulate,
    with_parameters,
)
from hcci.identify.dynamic.neural.noise_model import NoiseModel
from hcci.identify.dynamic.stability import is_stable, with_poles_inside
from hcci.identify.dynamic.state_space import StateSpace

MAX_POLE = 0.995
POLE_SOFTNESS = 0.002
"""The width of the softplus that penalizes a pole beyond `MAX_POLE`."""
MIN_RELATIVE_DECREASE = 1e-4
"""Five steps in a row that each gain less than this share of the cost end the training."""
GOOD_GAIN_RATIO = 0.75
"""A step that gains this share of what the linearization promised needs no correction for curvature."""


@dataclass(frozen=True)
class Prior:
    """A Gaussian prior on a member's first `len(mean)` parameters, which are the ones that get fitted."""

    mean: Floats
    spread: Floats
    groups: Ints
    """The data scales the spreads of each group by one factor. Group 0 keeps its spreads."""

    def cost(self, vector: Floats) -> float:
        return float((((vector - self.mean) / self.spread) ** 2).sum())

    def updated(self, vector: Floats, hessian: Floats) -> "Prior":
        """MacKay's evidence rule: a group's variance is its squared norm over its well-determined weights."""
        cholesky = _cholesky(hessian * np.outer(self.spread, self.spread) + np.eye(len(vector)))
        variances = (lapack.dtrtri(cholesky.T)[0] ** 2).sum(axis=1)
        well_determined = np.bincount(self.groups, np.clip(1 - variances, 0, 1))
        squared_norm = np.bincount(self.groups, ((vector - self.mean) / self.spread) ** 2)
        # Small moves, since the rule holds only near a minimum.
        factor = np.clip(np.sqrt((squared_norm + 1) / (well_determined + 1)), 1 / 1.2, 1.2)
        return replace(self, spread=self.spread * np.where(self.groups, factor[self.groups], 1))


@dataclass(frozen=True)
class TrainingState:
    """Levenberg–Marquardt state: parameters, prior and damping."""

    member: StateSpace
    prior: Prior
    damping: float = 1e-3
    robust: bool = True
    """Whether the noise model may discount outliers, wide scatter and drift."""


@dataclass(frozen=True)
class Trial:
    """A member, with its free run's errors and its cost."""

    member: StateSpace
    errors: Floats
    cost: float


@np.errstate(all="ignore")
def levenberg_marquardt(state: TrainingState, rows: StackedRecords, steps: int) -> TrainingState:
    """Take up to that many steps. The noise model and the prior are estimated anew before each."""
    errors, stalled_steps = _errors(state.member, rows), 0
    for _ in range(steps):
        stepped = _step(state, rows, errors)
        if stepped is None:
            break
        state, errors, decrease = stepped
        stalled_steps = stalled_steps + 1 if decrease < MIN_RELATIVE_DECREASE else 0
        if stalled_steps == 5:
            break
    return state


def _step(
    state: TrainingState, rows: StackedRecords, errors: Floats
) -> tuple[TrainingState, Floats, float] | None:
    """The next state, its errors and the relative decrease of the cost. None if no step lowers the cost."""
    count = len(state.prior.mean)
    vector = parameters(state.member)[:count]
    noise = NoiseModel.of(errors, robust=state.robust)
    innovations = noise.innovations(errors)
    weights = noise.weights(innovations)
    # `gradient` is that of the log posterior, so a step goes along it.
    jacobian, gradient = linearize(
        state.member, rows, weights, np.nan_to_num(innovations), noise.gains, count
    )
    hessian = (jacobian.T @ jacobian).astype(float)
    if not np.isfinite(hessian).all():
        return None
    prior = state.prior.updated(vector, hessian)
    penalty, penalty_jacobian = _stability_penalty(state.member, count)
    hessian += np.diag(prior.spread**-2) + penalty_jacobian.T @ penalty_jacobian
    gradient -= (vector - prior.mean) / prior.spread**2 + penalty @ penalty_jacobian
    cost = noise.cost(innovations) + prior.cost(vector) + float(penalty @ penalty)

    def trial(step: Floats) -> Trial:
        member = with_parameters(state.member, vector + step)
        if count == member.size:
            member = with_poles_inside(member)
        elif not is_stable(member):
            return Trial(member, errors, np.inf)
        own_errors = _errors(member, rows)
        own_cost = noise.cost(noise.innovations(own_errors)) + prior.cost(parameters(member)[:count])
        own_penalty = _pole_penalty(abs(np.linalg.eigvals(_transition(member))))
        return Trial(member, own_errors, own_cost + float(np.sum(own_penalty**2)))

    # Marquardt's scaling, with a floor so that parameters which matter little yet do not leap.
    metric = np.diag(hessian) + np.median(np.diag(hessian) * prior.spread**2) / prior.spread**2
    for damping in state.damping * 4.0 ** np.arange(12):
        cholesky = _cholesky(hessian + np.diag(damping * metric))
        step = lapack.dpotrs(cholesky.T, gradient)[0]
        best = trial(step)
        promised = step @ (gradient + damping * metric * step)
        if cost - GOOD_GAIN_RATIO * promised < best.cost < np.inf:
            # Geodesic acceleration (Transtrum and Sethna, 2012) takes out the errors' curvature.
            change = rows.sketch(np.sqrt(weights) * (noise.innovations(best.errors) - innovations))
            curvature = change.astype(np.float32) + jacobian @ step.astype(np.float32)
            correction = lapack.dpotrs(cholesky.T, curvature @ jacobian)[0]
            if correction**2 @ metric < step**2 @ metric:
                best = min(best, trial(step + correction), key=lambda one: one.cost)
        if best.cost < cost:
            state = replace(state, member=best.member, prior=prior, damping=max(damping / 3, 1e-9))
            return state, best.errors, 1 - best.cost / cost
    return None


def _cholesky(matrix: Floats) -> Floats:
    """The Cholesky factor. Sums in single precision can leave a Hessian just short of definite."""
    for jitter in 10.0 ** np.arange(-7, 0):
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(matrix)
        matrix = matrix + jitter * np.diag(np.diag(matrix))
    return np.diag(np.sqrt(np.diag(matrix)))


def _errors(member: StateSpace, rows: StackedRecords) -> Floats:
    outputs = simulate(member, rows)
    return rows.targets - np.where(np.isnan(outputs), np.inf, outputs)


def _transition(member: StateSpace) -> Floats:
    nx = len(member.start)
    return member.weights[0, :nx, :nx]


def _pole_penalty(radii: Floats) -> Floats:
    """It rises as a pole nears the unit circle.

    The units are bounded, so a member whose linear part is stable cannot diverge, whatever its inputs.
    """
    return np.asarray(2 * np.logaddexp(0, (radii - MAX_POLE) / POLE_SOFTNESS))


def _stability_penalty(member: StateSpace, count: int) -> tuple[Floats, Floats]:
    """The penalty on each pole of the linear part, and its derivatives by the first `count` parameters."""
    nx = len(member.start)
    poles, eigenvectors = np.linalg.eig(_transition(member))
    penalty = _pole_penalty(abs(poles))
    slopes = -2 * np.expm1(-penalty / 2) / POLE_SOFTNESS
    directions = slopes * np.exp(-1j * np.angle(poles))
    derivatives = np.zeros((nx, *member.weights.shape[1:]))
    left_eigenvectors = np.linalg.pinv(eigenvectors)
    derivatives[:, :nx, :nx] = np.einsum("p,pi,jp->pij", directions, left_eigenvectors, eigenvectors).real
    jacobian = np.hstack([np.zeros((nx, member.size - member.weights.size)), derivatives.reshape(nx, -1)])
    return penalty, jacobian[:, :count]
