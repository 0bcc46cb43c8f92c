"""Levenberg–Marquardt on the simulation error of one state-space member."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import lapack

from hcci.base.arrays import Floats, Ints
from hcci.identify.dataset.records import Record, some_blocks
from hcci.identify.dynamic.neural.jacobian import (
    Rows,
    normal_equations,
    parameters,
    simulate,
    with_parameters,
)
from hcci.identify.dynamic.neural.noise_model import Noise
from hcci.identify.dynamic.state_space import StateSpace

MAX_POLE, SOFTNESS = 0.995, 0.002
CONVERGED = 1e-4
"""Five steps in a row that each gain less than this share of the cost end a descent."""


@dataclass(frozen=True)
class Prior:
    """What is believed of a member's first `len(mean)` parameters, which are the ones that get fitted."""

    mean: Floats
    spread: Floats
    groups: Ints
    """The data scales the spreads of each group by one factor. Group 0 keeps its spreads."""

    def cost(self, vector: Floats) -> float:
        return float((((vector - self.mean) / self.spread) ** 2).sum())

    def updated(self, vector: Floats, curvature: Floats) -> "Prior":
        """MacKay's evidence rule: a group's variance is its size over how many of it the data settles."""
        root = _root(curvature * np.outer(self.spread, self.spread) + np.eye(len(vector)))
        variances = (lapack.dtrtri(root.T)[0] ** 2).sum(axis=1)
        settled = np.bincount(self.groups, np.clip(1 - variances, 0, 1))
        size = np.bincount(self.groups, ((vector - self.mean) / self.spread) ** 2)
        # Small moves, since the rule holds only near a minimum.
        factor = np.clip(np.sqrt((size + 1) / (settled + 1)), 1 / 1.2, 1.2)
        return replace(self, spread=self.spread * np.where(self.groups, factor[self.groups], 1))


@dataclass(frozen=True)
class Descent:
    """A member on its way down, with all that is needed to go on."""

    member: StateSpace
    prior: Prior
    damping: float = 1e-3


@np.errstate(all="ignore")
def descend(at: Descent, rows: Rows, steps: int) -> Descent:
    """Take up to that many steps. The noise model and the prior are estimated anew before each."""
    vector, idle = parameters(at.member)[: len(at.prior.mean)], 0
    errors = _errors(at.member, rows)
    for _ in range(steps):
        noise = Noise.of(errors)
        news = noise.innovations(errors)
        curvature, slope = normal_equations(
            at.member, rows, noise.weights(news), np.nan_to_num(news), noise.gains, len(vector)
        )
        if idle == 5 or not np.isfinite(curvature).all():
            break
        prior = at.prior.updated(vector, curvature)
        excess, leverage = _instability(at.member, len(vector))
        curvature += np.diag(prior.spread**-2) + leverage.T @ leverage
        slope -= (vector - prior.mean) / prior.spread**2 + excess @ leverage
        # Marquardt's scaling, with a floor so that parameters which matter little yet do not leap.
        metric = np.diag(curvature) + np.median(np.diag(curvature) * prior.spread**2) / prior.spread**2
        before = noise.cost(news) + prior.cost(vector) + excess @ excess
        for damping in at.damping * 4.0 ** np.arange(12):
            root = _root(curvature + np.diag(damping * metric))
            moved = vector + lapack.dpotrs(root.T, slope)[0]
            member = with_parameters(at.member, moved)
            errors, (excess, _) = _errors(member, rows), _instability(member, len(vector))
            after = noise.cost(noise.innovations(errors)) + prior.cost(moved) + excess @ excess
            if after < before:
                break
        else:
            break
        idle = idle + 1 if after > (1 - CONVERGED) * before else 0
        at, vector = Descent(member, prior, max(damping / 3, 1e-9)), moved
    return at


def with_observer(member: StateSpace, records: Sequence[Record], warmup: int) -> StateSpace:
    """The member with the initial state and observer gain that serve both of their uses best:
    a free run after a warm-up at any row, and one-step prediction."""
    blocks = some_blocks(records, 6000, blocks=4)
    length = warmup + 50
    stride = max(sum(map(len, blocks)) // 100, 5)
    pieces = [block[start : start + length] for block in blocks for start in range(0, len(block), stride)]
    rows = Rows.of(pieces, warmup, observed=blocks)
    none = np.zeros(member.initial.size + member.observer.size)
    prior = Prior(none, none + 1, none.astype(int))
    return descend(Descent(with_parameters(member, none), prior), rows, 10).member


def _root(matrix: Floats) -> Floats:
    """The Cholesky factor. Sums in single precision can leave a curvature just short of definite."""
    for lift in np.geomspace(1e-7, 1, 7, endpoint=False):
        with suppress(np.linalg.LinAlgError):
            return np.linalg.cholesky(matrix)
        matrix = matrix + lift * np.diag(np.diag(matrix))
    return np.diag(np.sqrt(np.diag(matrix)))


def _errors(member: StateSpace, rows: Rows) -> Floats:
    outputs = simulate(member, rows)
    return rows.targets - np.where(np.isnan(outputs), np.inf, outputs)


def _instability(member: StateSpace, count: int) -> tuple[Floats, Floats]:
    """A penalty on each pole of the linear part that nears the unit circle, and its derivatives.

    The units are bounded, so a member whose linear part is stable cannot diverge, whatever its inputs.
    """
    nx = len(member.start)
    poles, right = np.linalg.eig(member.weights[0, :nx, :nx])
    beyond = (abs(poles) - MAX_POLE) / SOFTNESS
    directions = np.exp(-1j * np.angle(poles))
    slopes = np.zeros((nx, *member.weights.shape[1:]))
    slopes[:, :nx, :nx] = np.einsum("p,pi,jp->pij", directions, np.linalg.pinv(right), right).real
    slopes *= (1 + np.tanh(beyond / 2))[:, None, None] / 2 / SOFTNESS
    leverage = np.hstack([np.zeros((nx, member.size - member.weights.size)), slopes.reshape(nx, -1)])
    return 2 * np.logaddexp(0, beyond), 2 * leverage[:, :count]
