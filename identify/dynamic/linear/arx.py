"""ARX: each output as a weighted sum of recent inputs and outputs, by least squares."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.identify.dataset.records import Record, lagged_regressors
from hcci.identify.dynamic.family import Candidate, Fitted, Task
from hcci.identify.dynamic.stability import INTEGRATOR_REACH, with_poles_inside
from hcci.identify.dynamic.state_space import StateSpace

Size = TypeVar("Size", int, tuple[int, int])

ORDERS = (1, 2, 3, 4, 6, 8, 12)
MIN_IMPROVEMENT = 1.005
"""A larger model must lower the validation error by this factor."""


def search_arx(task: Task) -> Candidate:
    """The order with the best free run."""
    forms = {order: form for order in ORDERS if (form := fit_arx(task.training, order))}
    if not forms:
        raise InputError(
            "Too few consecutive rows have every output measured for an ARX model. Give more data."
        )
    order = smallest_adequate(forms, task)
    return Candidate(
        forms[order], lambda: Fitted(fit_arx(task.records, order) or forms[order], {"order": order})
    )


def smallest_adequate(forms: Mapping[Size, StateSpace], task: Task) -> Size:
    """The smallest size whose validation error no other beats by `MIN_IMPROVEMENT`."""
    losses = {size: task.loss(form) for size, form in forms.items()}
    return min(size for size, loss in losses.items() if loss <= MIN_IMPROVEMENT * min(losses.values()))


def least_squares(regressors: Floats, targets: Floats) -> Floats:
    """Least-squares weights [target, regressor], with the constant term last."""
    means, target_means = regressors.mean(axis=0), targets.mean(axis=0)
    centered = regressors - means
    gram = centered.T @ centered
    # This much ridge only settles what the data leaves open, such as an input that never moved.
    ridge = 1e-10 * len(regressors) * np.eye(len(gram))
    weights = np.linalg.solve(gram + ridge, centered.T @ (targets - target_means)).T
    return np.column_stack([weights, target_means - weights @ means])


def fit_arx(records: Sequence[Record], order: int) -> StateSpace | None:
    """The model in observer canonical form, if there are two rows for each of its weights."""
    regressors, targets = lagged_regressors(records, order)
    if len(regressors) < 2 * (regressors.shape[1] + 1):
        return None
    nu, ny = records[0].inputs.shape[1], targets.shape[1]
    nx = order * ny
    weights = least_squares(regressors, targets)
    by_lag = np.vstack(np.hsplit(weights[:, nu:-1], order))
    observer = by_lag[:, nu:].copy()
    output = np.hstack([np.eye(ny, nx), weights[:, :nu], weights[:, -1:]])
    update = np.hstack([np.eye(nx, k=ny), by_lag[:, :nu], np.zeros((nx, 1))]) + observer @ output
    past = (by_lag @ regressors.mean(axis=0)[nu : 2 * nu + ny]).reshape(order, ny)
    initial = past[::-1].cumsum(axis=0)[::-1].reshape(1, nx)
    form = StateSpace(
        np.empty((1, 0, nx + nu + 1)), np.vstack([update, output])[None], observer[None], initial
    )
    return with_poles_inside(form, INTEGRATOR_REACH)
