"""Levenberg–Marquardt on the simulation error of one state-space member."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from hcci.base.arrays import Floats, Ints
from hcci.identify.dynamic.neural.jacobian import (
    StackedRecords,
    normal_equations,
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


@np.errstate(all="ignore")
def levenberg_marquardt(state: TrainingState, rows: StackedRecords, steps: int) -> TrainingState:
    """Take up to that many steps. The noise model and the prior are estimated anew before each."""
    vector = parameters(state.member)[: len(state.prior.mean)]
    observer_only = len(vector) < state.member.size
    stalled_steps = 0
    errors = _errors(state.member, rows)
    for _ in range(steps):
        noise = NoiseModel.of(errors, robust=state.robust)
        innovations = noise.innovations(errors)
        weights, residuals = noise.weights(innovations), np.nan_to_num(innovations)
        # `gradient` is that of the log posterior, so a step goes along it.
        hessian, gradient = normal_equations(state.member, rows, weights, residuals, noise.gains, len(vector))
        if stalled_steps == 5 or not np.isfinite(hessian).all():
            break
        prior = state.prior.updated(vector, hessian)
        penalty, penalty_jacobian = _stability_penalty(state.member, len(vector))
        hessian += np.diag(prior.spread**-2) + penalty_jacobian.T @ penalty_jacobian
        gradient -= (vector - prior.mean) / prior.spread**2 + penalty @ penalty_jacobian
        # Marquardt's scaling, with a floor so that parameters which matter little yet do not leap.
        metric = np.diag(hessian) + np.median(np.diag(hessian) * prior.spread**2) / prior.spread**2
        cost = noise.cost(innovations) + prior.cost(vector) + penalty @ penalty
        for damping in state.damping * 4.0 ** np.arange(12):
            cholesky = _cholesky(hessian + np.diag(damping * metric))
            member = with_parameters(state.member, vector + lapack.dpotrs(cholesky.T, gradient)[0])
            if not observer_only:
                member = with_poles_inside(member)
            elif not is_stable(member):
                continue
            trial = parameters(member)[: len(vector)]
            errors = _errors(member, rows)
            penalty, _ = _stability_penalty(member, len(vector))
            trial_cost = noise.cost(noise.innovations(errors)) + prior.cost(trial) + penalty @ penalty
            if trial_cost < cost:
                break
        else:
            break
        stalled_steps = stalled_steps + 1 if trial_cost > (1 - MIN_RELATIVE_DECREASE) * cost else 0
        state = replace(state, member=member, prior=prior, damping=max(damping / 3, 1e-9))
        vector = trial
    return state


def _cholesky(matrix: Floats) -> Floats:
    """The Cholesky factor. Sums in single precision can leave a Hessian just short of definite."""
    for jitter in np.geomspace(1e-7, 1, 7, endpoint=False):
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(matrix)
        matrix = matrix + jitter * np.diag(np.diag(matrix))
    return np.diag(np.sqrt(np.diag(matrix)))


def _errors(member: StateSpace, rows: StackedRecords) -> Floats:
    outputs = simulate(member, rows)
    return rows.targets - np.where(np.isnan(outputs), np.inf, outputs)


def _stability_penalty(member: StateSpace, count: int) -> tuple[Floats, Floats]:
    """A penalty on each pole of the linear part that nears the unit circle, and its derivatives.

    The units are bounded, so a member whose linear part is stable cannot diverge, whatever its inputs.
    """
    nx = len(member.start)
    poles, eigenvectors = np.linalg.eig(member.weights[0, :nx, :nx])
    excess = (abs(poles) - MAX_POLE) / POLE_SOFTNESS
    directions = np.exp(-1j * np.angle(poles))
    derivatives = np.zeros((nx, *member.weights.shape[1:]))
    left_eigenvectors = np.linalg.pinv(eigenvectors)
    derivatives[:, :nx, :nx] = np.einsum("p,pi,jp->pij", directions, left_eigenvectors, eigenvectors).real
    derivatives *= (1 + np.tanh(excess / 2))[:, None, None] / 2 / POLE_SOFTNESS
    jacobian = np.hstack([np.zeros((nx, member.size - member.weights.size)), derivatives.reshape(nx, -1)])
    return 2 * np.logaddexp(0, excess), 2 * jacobian[:, :count]
