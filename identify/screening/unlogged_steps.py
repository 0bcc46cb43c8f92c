"""A set value whose log stood still while the actuator went on stepping, as only the outputs can show."""

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Mask
from hcci.identify.screening.frozen import saturated
from hcci.identify.screening.holds import holds

MIN_HOLDS = 20
"""An input with fewer has no usual length of a hold."""
MIN_ROWS = 24
MAX_SMOOTHING_ROWS = 15
MAX_FITTED_ROWS = 5000
MAX_INTERACTING_INPUTS = 8
MIN_EFFECT = 1.4
"""Leaving the input out of the model must widen an output's errors by this factor."""
SCATTER_RATIO = 2.4
"""How much more than usual a quadratic model's errors must scatter in a hold."""


def unlogged_steps(inputs: Floats, column: int, outputs: Floats) -> Mask:
    """The rows of one input's unusually long holds in which a quadratic model misses an output.

    `inputs` is [T, nu] and `outputs` is [T, ny].
    """
    found = np.zeros(len(inputs), bool)
    rows = np.flatnonzero(np.isfinite(inputs).all(axis=1))
    starts, lengths = holds(inputs[rows, column])
    if len(starts) < MIN_HOLDS:
        return found
    usual_length, long_length = np.quantile(lengths, [0.5, 0.95], method="lower")
    is_long = lengths >= max(MIN_ROWS, 1.5 * long_length)
    if usual_length == 1:
        is_long &= ~saturated(inputs[rows[starts], column])
    if long_length > 3 * usual_length or not 1 <= is_long.sum() <= max(3, len(starts) // 200):
        return found  # No hold is unusual where they differ so much.
    standard = (inputs[rows] - inputs[rows].mean(axis=0)) / np.maximum(inputs[rows].std(axis=0), 1e-300)
    regressors, other_regressors = _regressors(standard), _regressors(np.delete(standard, column, 1))
    smoothing = min(int(usual_length), MAX_SMOOTHING_ROWS)
    candidates = []
    for measured in outputs[rows].T:
        fitted = ~np.repeat(is_long, lengths) & np.isfinite(measured)
        if fitted.sum() >= 5 * regressors.shape[1]:
            errors = _smoothed_errors(regressors, measured, fitted, smoothing)
            effect = _scatter(_smoothed_errors(other_regressors, measured, fitted, smoothing)[fitted])
            candidates.append((errors, max(_scatter(errors[fitted]), 1e-9 * effect, 1e-300), effect))
    if not candidates:
        return found
    # The output that shows this input most clearly decides. Another may only be warming up.
    errors, usual_scatter, effect = max(candidates, key=lambda one: one[2] / one[1])
    if effect < MIN_EFFECT * usual_scatter:
        return found
    for start, length in zip(starts[is_long], lengths[is_long], strict=True):
        held = slice(start, start + length)
        scatter = _scatter(errors[held])
        # An offset counts too, unless all inputs rest: then the engine drifts away from any such model.
        if np.ptp(standard[held], axis=0).max() > 1:
            scatter = max(scatter, _scatter(np.r_[errors[held], -errors[held]]))
        # Unlogged steps would cause errors of about the size of the input's whole effect.
        if max(SCATTER_RATIO * usual_scatter, effect / 2) < scatter < 3 * effect:
            found[rows[start + 1 : start + length]] = True
    return found


def _scatter(errors: Floats) -> float:
    """A range that a misfire does not widen."""
    errors = errors[np.isfinite(errors)]
    return float(np.ptp(np.quantile(errors, [0.1, 0.9]))) if len(errors) >= MIN_ROWS / 2 else 0.0


def _regressors(inputs: Floats) -> Floats:
    """A constant; each input now, on the last rows and through first-order lags; and their products."""
    from scipy.signal import lfilter  # slow to import

    change = inputs - inputs[0]
    delayed = [change[np.maximum(np.arange(len(change)) - lag, 0)] for lag in (0, 1, 2)]
    lagged = [lfilter([1 / rows], [1, 1 / rows - 1], change, axis=0) for rows in (3, 10, 30, 100)]
    nu = inputs.shape[1]
    first, second = np.triu_indices(nu) if nu <= MAX_INTERACTING_INPUTS else np.diag_indices(nu)
    return np.column_stack([np.ones(len(inputs)), *delayed, *lagged, inputs[:, first] * inputs[:, second]])


def _smoothed_errors(regressors: Floats, measured: Floats, fitted: Mask, smoothing: int) -> Floats:
    sample = np.flatnonzero(fitted)[:: 1 + fitted.sum() // MAX_FITTED_ROWS]
    weights = np.linalg.lstsq(regressors[sample], measured[sample], rcond=1e-8)[0]
    errors = pd.Series(measured - regressors @ weights)
    return errors.rolling(smoothing, center=True, min_periods=1).median().to_numpy()
