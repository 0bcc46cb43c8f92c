"""Figures that say how far a model can be trusted, and where."""

from collections.abc import Sequence
from itertools import product

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.wording import counted
from hcci.data.signals import Signal
from hcci.identify.dataset.records import Record, sample_blocks
from hcci.identify.dynamic.form import Form
from hcci.identify.dynamic.metrics import column_mean, rms

HOLD_TOLERANCE = 0.04
"""An input that stays within this much of its scaled range of 2 counts as held: real ones jitter."""
JITTER_FACTOR = 6.0
"""Over a window, sensor noise spans less than this many of its median second differences."""
MAX_JITTER = 0.4
"""A span beyond this is excitation, and not noise."""


def noise_floor(inputs: Floats, errors: Floats, window: int = 8, settling: int = 2) -> Floats:
    """The scatter of free-run errors while the scaled inputs are held, or NaN if they hardly ever are.

    No model of the inputs can predict it.
    """
    rows = len(inputs) // window * window
    # A temperature that only drifts has so small a range that its sensor's noise is a good part of it.
    jitter = JITTER_FACTOR * np.median(np.nan_to_num(abs(np.diff(inputs, 2, axis=0))), axis=0)
    tolerances = np.where(jitter < MAX_JITTER, np.maximum(jitter, HOLD_TOLERANCE), HOLD_TOLERANCE)
    spans = np.ptp(inputs[:rows].reshape(-1, window, inputs.shape[1]), axis=1)
    held = (spans < tolerances).all(axis=1)
    variances = errors[:rows].reshape(-1, window, errors.shape[1])[held, settling:].var(axis=1, ddof=1)
    return np.where(np.isfinite(variances).sum(axis=0) >= 10, np.sqrt(column_mean(variances)), np.nan)


def error_by_horizon(form: Form, records: Sequence[Record], warmup: int, max_starts: int = 300) -> Floats:
    """[h, output]: the scaled RMSE of predictions made h + 1 rows after the last output that was read."""
    horizon = min(200, max((max(map(len, records)) - warmup) // 4, 1))
    stride = max(sum(map(len, records)) // max_starts, 1)
    errors = []
    for record in records:
        state, done = form.start[None], 0
        for start in range(warmup, len(record) - horizon + 1, stride):
            past, ahead = record[done:start], record[start : start + horizon]
            _, state = form.run(state, past.inputs[None], past.outputs[None])
            predicted, _ = form.run(state, ahead.inputs[None], ahead.outputs[None, :0])
            errors.append(ahead.outputs - predicted[0])
            done = start
    return rms(np.array(errors))


def correlation(errors: Floats, signal: Floats, lags: int = 30) -> Floats:
    """[lag]: the correlation of `errors` with `signal` that many rows earlier. NaN rows are left out."""
    late, early = (np.nan_to_num(values - np.nanmean(values)) for values in (errors, signal))
    products = [late[lag:] @ early[: len(early) - lag] for lag in range(min(lags, len(late) - 1) + 1)]
    return np.asarray(products / (np.linalg.norm(late) * np.linalg.norm(early) + 1e-300))


def input_importance(form: Form, records: Sequence[Record], rows: int = 20_000) -> Floats:
    """[output, input]: the share of the output's variance that the input has a part in (Sobol's total index).

    Each input in turn is replaced by its own course at other times, which keeps its levels and its pace.
    """
    blocks = sample_blocks(records, rows, blocks=20)
    inputs = np.vstack([block.inputs for block in blocks])
    # One run through all blocks: their joints are steps like any other.
    unmeasured = np.empty((1, 0, records[0].outputs.shape[1]))

    def free_run(levels: Floats) -> Floats:
        return np.asarray(form.run(form.start[None], levels[None], unmeasured)[0][0])

    reference = free_run(inputs)
    changes = np.zeros((reference.shape[1], inputs.shape[1]))
    shifts = np.linspace(0, len(inputs), 2 + int(np.clip(rows / len(inputs), 2, 8)))[1:-1].astype(int)
    for i, shift in product(range(inputs.shape[1]), shifts):
        moved = inputs.copy()
        moved[:, i] = np.roll(inputs[:, i], shift)
        # The new mix of inputs may leave the data, where the model's guess must not count in full.
        outputs = free_run(moved).clip(reference.min(axis=0), reference.max(axis=0))
        changes[:, i] += rms(outputs - reference) ** 2 / len(shifts)
    return np.asarray(np.minimum(changes / (2 * reference.var(axis=0)[:, None] + 1e-300), 1))


def error_by_level(levels: Floats, errors: Floats, bins: int = 10) -> tuple[Floats, Floats]:
    """The mean level and the RMSE in bins of one input that hold equally many rows."""
    groups = np.array_split(np.argsort(levels, kind="stable"), min(bins, len(levels)))
    mean_levels = np.array([levels[rows].mean() for rows in groups])
    return mean_levels, np.array([rms(errors[rows]) for rows in groups])


def weak_inputs(inputs: Floats, signals: Sequence[Signal]) -> dict[str, str]:
    """The inputs whose effect these scaled rows cannot show, each with the reason."""
    covariance = np.atleast_2d(np.cov(inputs, rowvar=False)) + 1e-12 * np.eye(len(signals))
    independent_shares = 1 / (np.diag(np.linalg.inv(covariance)) * np.diag(covariance))
    reasons = {}
    for signal, values, share in zip(signals, inputs.T, independent_shares, strict=True):
        if not signal.gain:
            reasons[signal.name] = "it never moved, so the model ignores it"
        elif (count := range_crossings(values)) < 10:
            reasons[signal.name] = f"it crossed its range only {counted(count, 'time')}"
        elif share < 0.05:
            reasons[signal.name] = f"{1 - share:.0%} of its variance follows the other inputs"
    return reasons


def range_crossings(levels: Floats) -> int:
    """How often a signal crosses the middle third of its range."""
    low, high = np.quantile(levels, [0.01, 0.99])
    offsets = levels - (low + high) / 2
    return int(np.count_nonzero(np.diff(offsets[abs(offsets) > (high - low) / 6] > 0)))
