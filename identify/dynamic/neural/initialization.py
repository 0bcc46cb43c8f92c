"""Where the training of a neural state-space member begins: a stable linear system under random units."""

from collections.abc import Sequence

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.identify.dynamic.diagnostics import range_crossings
from hcci.identify.dynamic.neural.jacobian import StackedRecords, parameters, simulate
from hcci.identify.dynamic.neural.levenberg_marquardt import MAX_POLE, Prior, TrainingState
from hcci.identify.dynamic.state_space import StateSpace

TRUSTED_CROSSINGS, MIN_TRUST = 20, 0.1
"""An input that crosses its range less often gets smaller weights, unless the data insists. A drifting
temperature would otherwise stand in for the time, and ruin the model once it drifts on."""
WEAK_NONLINEARITY = 0.3
"""Scales the units of a start from a linear model. They then act as low polynomials, which extrapolate."""


def random_start(
    linear: StateSpace | None,
    poles: Sequence[float],
    units: int,
    rows: StackedRecords,
    random: np.random.Generator,
) -> TrainingState:
    """The states of `linear`, one more for each pole that filters a random mix of the inputs, and the
    least-squares outputs from those states and from random units."""
    nu, ny = rows.inputs.shape[1], rows.targets.shape[1]
    linear_states = 0 if linear is None else len(linear.start)
    nx = linear_states + len(poles)
    width = nx + nu + 1
    weights = np.zeros((nx + ny, width + units))
    if linear is not None:
        transition, drive = np.hsplit(linear.weights[0, :linear_states], [linear_states])
        weights[:linear_states, :linear_states] = transition * min(
            1, MAX_POLE / abs(np.linalg.eigvals(transition)).max()
        )
        weights[:linear_states, nx:width] = drive
    # Outliers squeeze the bulk of an input into a corner of [-1, 1], so the weights' scales follow that bulk.
    center = np.median(rows.inputs, axis=0)
    crossings = np.array([range_crossings(levels) for levels in rows.inputs.T])
    trust = np.clip(crossings / TRUSTED_CROSSINGS, MIN_TRUST, 1)
    spread = np.maximum(2 * rows.inputs.std(axis=0), 0.02) / trust
    for state, pole in enumerate(poles, linear_states):
        mix = (1 - pole) * random.normal(size=nu) / np.sqrt(nu) / spread
        weights[state, state] = pole
        weights[state, nx:width] = np.r_[mix, -mix @ center]
    scales = np.r_[np.ones(nx), 1 / spread, 1]
    hidden = random.normal(size=(units, width)) * 2 / np.sqrt(width) * scales
    hidden[:, -1] = 0.5 * random.normal(size=units) - hidden[:, nx:-1] @ center
    if linear is not None:
        hidden *= WEAK_NONLINEARITY
    weights[nx:] = _readout(hidden, weights[:nx], rows)
    member = StateSpace(hidden[None], weights[None], np.zeros((1, nx, ny)), np.zeros((1, nx)))
    return TrainingState(member, _prior(member, scales))


def _readout(hidden: Floats, update: Floats, rows: StackedRecords) -> Floats:
    """The output weights, by ridge regression on the simulated states, inputs and units."""
    nx, count = update.shape
    probe = StateSpace(
        hidden[None], np.vstack([update, np.eye(count)])[None], np.zeros((1, nx, count)), np.zeros((1, nx))
    )
    unmeasured = np.full((len(rows.inputs), count), np.nan)
    features = simulate(probe, StackedRecords(rows.inputs, unmeasured, unmeasured, rows.starts))
    readout = []
    for targets in rows.targets.T:
        regressors = features[np.isfinite(targets)]
        ridge = 1e-3 * (len(regressors) + 1) * np.eye(count)
        readout.append(
            np.linalg.solve(regressors.T @ regressors + ridge, regressors.T @ targets[np.isfinite(targets)])
        )
    return np.array(readout)


def _prior(member: StateSpace, scales: Floats) -> Prior:
    """Weights shrink toward the starting poles with nothing driving them. Slow states take small ones."""
    _, nx, ny = member.observer.shape
    _, units, width = member.hidden.shape

    def vector(
        hidden: Floats | Ints | float, weights: Floats | Ints, observer: float, initial: float
    ) -> Floats:
        like = member.hidden, member.weights, member.observer, member.initial
        parts = zip((hidden, weights, observer, initial), like, strict=True)
        return parameters(StateSpace(*(np.broadcast_to(new, old.shape) for new, old in parts)))

    poles = np.zeros((nx + ny, width + units))
    poles[:nx, :nx] = member.weights[0, :nx, :nx]
    rates = np.r_[np.clip(np.linalg.norm(poles[:nx, :nx] - np.eye(nx), axis=1), 1 - MAX_POLE, 1), np.ones(ny)]
    # Each result has three groups: its weights on states, on inputs and on units. The units' own weights
    # have a group for each state and input. Constant terms are in none.
    kinds = np.repeat([1, 2, 0, 3], [nx, width - nx - 1, 1, units])
    groups = (kinds + 3 * np.arange(nx + ny)[:, None]) * (kinds > 0)
    return Prior(
        mean=vector(0, poles, 0, 0),
        spread=vector(0.5 * scales, 0.3 * np.outer(rates, np.r_[scales, np.ones(units)]), 0.1, 0.5),
        groups=vector(groups.max() + 1 + np.arange(width), groups, 0, 0).astype(int),
    )
