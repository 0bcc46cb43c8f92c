"""A linear state-space model by subspace identification: canonical variate analysis of past and future."""

from collections.abc import Sequence

import numpy as np

from hcci.base.errors import InputError
from hcci.identify.dataset.records import Record, lagged_regressors, sample_blocks
from hcci.identify.dynamic.family import Candidate, Fitted, Task
from hcci.identify.dynamic.linear.arx import least_squares, smallest_adequate
from hcci.identify.dynamic.stability import INTEGRATOR_REACH, with_poles_inside
from hcci.identify.dynamic.state_space import StateSpace

HORIZONS = (3, 10)
MAX_STATES = 8
MAX_ROWS = 50_000


def search_subspace(task: Task) -> Candidate:
    """The horizon and the number of states with the best free run."""
    forms = {
        (len(form.start), horizon): form for horizon in HORIZONS for form in realize(task.training, horizon)
    }
    if not forms:
        raise InputError(
            "Too few consecutive rows have every output measured for a subspace model. Give more data."
        )
    states, horizon = smallest_adequate(forms, task)
    facts = {"states": states, "horizon": horizon}
    return Candidate(
        forms[states, horizon], lambda: Fitted(realize(task.records, horizon)[states - 1], facts)
    )


def realize(records: Sequence[Record], horizon: int) -> list[StateSpace]:
    """The models with 1, 2, … states. The states are the past's canonical variates (Larimore, 1990)."""
    nu, ny = records[0].inputs.shape[1], records[0].outputs.shape[1]
    regressors, targets = lagged_regressors(sample_blocks(records, MAX_ROWS), 2 * horizon - 1)
    if len(regressors) < 2 * regressors.shape[1]:
        return []
    # Each window holds its newest row first: the future, whose oldest row is the present, and then the past.
    windows = np.hstack([regressors[:, :nu], targets, regressors[:, nu:]]).reshape(len(targets), -1, nu + ny)
    rows = len(windows)
    past = windows[:, horizon:].reshape(rows, -1)
    next_past = windows[:, horizon - 1 : -1].reshape(rows, -1)
    future_inputs = windows[:, :horizon, :nu].reshape(rows, -1)
    future_outputs = windows[:, :horizon, nu:].reshape(rows, -1)
    both = np.hstack([past, future_outputs])
    explained = least_squares(future_inputs, both)
    unexplained = both - future_inputs @ explained[:, :-1].T
    covariance = np.cov(unexplained, rowvar=False) + 1e-10 * np.eye(both.shape[1])
    split = past.shape[1]
    whiten_past = np.linalg.inv(np.linalg.cholesky(covariance[:split, :split]))
    whiten_future = np.linalg.inv(np.linalg.cholesky(covariance[split:, split:]))
    correlation = whiten_future @ covariance[split:, :split] @ whiten_past.T
    _, _, directions = np.linalg.svd(correlation, full_matrices=False)
    projection = (directions @ whiten_past)[:MAX_STATES].T
    projection /= 2 * (past @ projection).std(axis=0) + 1e-12
    present = windows[:, horizon - 1]
    past_mean = past.mean(axis=0)
    states = (past - past_mean) @ projection
    next_states = (next_past - past_mean) @ projection
    forms = []
    for nx in range(1, projection.shape[1] + 1):
        regressors = np.hstack([states[:, :nx], present[:, :nu]])
        targets = np.hstack([next_states[:, :nx], present[:, nu:]])
        weights = least_squares(regressors, targets)
        residuals = targets - regressors @ weights[:, :-1].T - weights[:, -1]
        kalman_gain = least_squares(residuals[:, nx:], residuals[:, :nx])[:, :-1].copy()
        form = StateSpace(np.empty((1, 0, nx + nu + 1)), weights[None], kalman_gain[None], np.zeros((1, nx)))
        forms.append(with_poles_inside(form, INTEGRATOR_REACH))
    return forms
