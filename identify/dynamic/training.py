"""Levenberg–Marquardt on the simulation error of one state-space member."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from hcci.identify.arrays import Floats, Ints
from hcci.identify.dynamic.records import Record, rms, some_blocks
from hcci.identify.dynamic.sensitivities import Rows, normal_equations, parameters, simulate, with_parameters
from hcci.identify.dynamic.state_space import StateSpace

import os

T = lambda k, d: float(os.environ.get(k, d))

OUTLIER = 3.0
"""Errors beyond this many standard deviations count in proportion, not squared (Huber)."""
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
        posterior = np.linalg.inv(curvature * np.outer(self.spread, self.spread) + np.eye(len(vector)))
        settled = np.bincount(self.groups, np.clip(1 - np.diag(posterior), 0, 1))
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
    """Take up to that many steps. Each output is weighed by its own error, as maximum likelihood asks."""
    vector, idle = parameters(at.member)[: len(at.prior.mean)], 0
    errors = _errors(at.member, rows)
    for _ in range(steps):
        noise = _robust_spread(errors)
        redundancy = _redundancy(errors / noise) * T("MUL", 1)
        weights = np.nan_to_num(_weight(errors / noise) / noise**2 / redundancy)
        curvature, slope = normal_equations(at.member, rows, weights, np.nan_to_num(errors), len(vector))
        if idle == 5 or not np.isfinite(curvature).all():
            break
        prior = at.prior.updated(vector, curvature)
        curvature += np.diag(prior.spread**-2)
        slope -= (vector - prior.mean) / prior.spread**2
        # Marquardt's scaling, with a floor so that parameters which matter little yet do not leap.
        metric = (
            np.diag(curvature)
            + T("FL", 1) * np.median(np.diag(curvature) * prior.spread**2) / prior.spread**2
        )
        before = _huber(errors / noise) / redundancy + prior.cost(vector)
        for damping in at.damping * 4.0 ** np.arange(12):
            moved = vector + np.linalg.solve(curvature + np.diag(damping * metric), slope)
            member = with_parameters(at.member, moved)
            errors = _errors(member, rows)
            if (after := _huber(errors / noise) / redundancy + prior.cost(moved)) < before:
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
    prior = Prior(none, none + T("SK", 1), none.astype(int))
    return descend(Descent(with_parameters(member, none), prior), rows, 15).member


def _errors(member: StateSpace, rows: Rows) -> Floats:
    outputs = simulate(member, rows)
    return rows.targets - np.where(np.isnan(outputs), np.inf, outputs)


def _weight(errors):
    if nu := T("NU", 0):
        return (nu + 1) / (nu + errors**2)
    return OUTLIER / np.maximum(abs(errors), OUTLIER)


def _huber(errors: Floats) -> float:
    if nu := T("NU", 0):
        return float((nu + 1) * np.nansum(np.log1p(errors**2 / nu)))
    held = np.minimum(abs(errors), OUTLIER)
    return float(np.nansum(held * (2 * abs(errors) - held)))


def _robust_spread(errors: Floats) -> Floats:
    spread = rms(errors)
    for _ in range(2):
        spread = rms(np.minimum(abs(errors), OUTLIER * spread))
    # The floor is what derivatives in single precision can resolve.
    return np.fmax(spread, 1e-5)


def _redundancy(errors: Floats) -> float:
    """How many rows tell as much as one independent row would, since a free run's errors drift."""
    held = np.nan_to_num(np.clip(errors, -OUTLIER, OUTLIER))
    sums = np.add.reduceat(held, np.arange(0, len(held), int(T("RED", 20))))
    return float(np.fmax((sums**2).sum() / (held**2).sum(), 1.0))
