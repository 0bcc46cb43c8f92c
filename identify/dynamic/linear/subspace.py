"""A linear state-space model by subspace identification: canonical variate analysis of past and future."""

from collections.abc import Sequence

import numpy as np

from hcci.base.errors import InputError
from hcci.identify.dataset.records import Record, lagged, some_blocks
from hcci.identify.dynamic.family import Candidate, Fitted, Task
from hcci.identify.dynamic.linear.arx import WORTHWHILE, regress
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
    losses = {size: task.loss(form) for size, form in forms.items()}
    states, horizon = min(size for size, loss in losses.items() if loss <= WORTHWHILE * min(losses.values()))
    facts = {"states": states, "horizon": horizon}
    return Candidate(
        forms[states, horizon], lambda: Fitted(realize(task.records, horizon)[states - 1], facts)
    )


def realize(records: Sequence[Record], horizon: int) -> list[StateSpace]:
    """The models with 1, 2, … states. A state is a mix of the past that tells most about the future."""
    nu, ny = records[0].inputs.shape[1], records[0].outputs.shape[1]
    regressors, targets = lagged(some_blocks(records, MAX_ROWS), 2 * horizon - 1)
    if len(regressors) < 2 * regressors.shape[1]:
        return []
    # Each window holds its newest row first: the future, whose oldest row is the present, and then the past.
    windows = np.hstack([regressors[:, :nu], targets, regressors[:, nu:]]).reshape(len(targets), -1, nu + ny)
    past, next_past = (
        windows[:, now : now + horizon].reshape(len(windows), -1) for now in (horizon, horizon - 1)
    )
    coming, future = (part.reshape(len(windows), -1) for part in np.split(windows[:, :horizon], [nu], axis=2))
    both = np.hstack([past, future])
    explained = regress(coming, both)
    covariance = np.cov(both - coming @ explained[:, :-1].T, rowvar=False) + 1e-10 * np.eye(both.shape[1])
    split = past.shape[1]
    white_past = np.linalg.inv(np.linalg.cholesky(covariance[:split, :split]))
    white_future = np.linalg.inv(np.linalg.cholesky(covariance[split:, split:]))
    directions = np.linalg.svd(white_future @ covariance[split:, :split] @ white_past.T, full_matrices=False)[
        2
    ]
    mix = (directions @ white_past)[:MAX_STATES].T
    mix /= 2 * (past @ mix).std(axis=0) + 1e-12
    middle, present = past.mean(axis=0), windows[:, horizon - 1]
    states, next_states = (past - middle) @ mix, (next_past - middle) @ mix
    forms = []
    for nx in range(1, mix.shape[1] + 1):
        causes, effects = (
            np.hstack([states[:, :nx], present[:, :nu]]),
            np.hstack([next_states[:, :nx], present[:, nu:]]),
        )
        weights = regress(causes, effects)
        left = effects - causes @ weights[:, :-1].T - weights[:, -1]
        kalman_gain = regress(left[:, nx:], left[:, :nx])[:, :-1].copy()
        forms.append(
            StateSpace(np.empty((1, 0, nx + nu + 1)), weights[None], kalman_gain[None], np.zeros((1, nx)))
        )
    return forms
