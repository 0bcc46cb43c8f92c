"""How many rows pass before each output answers the inputs."""

from collections.abc import Sequence

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.dataset.records import Record, lagged_regressors, sample_blocks

WINDOWS = (24, 12, 6, 3)
"""The longest delay that is looked for, as far as the rows allow."""
MAX_ROWS = 20_000
SHARP_ONSET = 0.25
"""A dead time ends abruptly: its first lag has at least this share of the information at the next peak."""


def find_delays(records: Sequence[Record]) -> tuple[int, ...]:
    """Each output's delay: the first lag at which the inputs explain it. If unclear, the shorter one.

    Each output is judged alone, since another output that answers sooner would stand in for the early lags.
    """
    outputs = range(records[0].outputs.shape[1])
    return tuple(
        _delay([Record(record.inputs, record.outputs[:, [j]]) for record in records]) for j in outputs
    )


def _delay(records: Sequence[Record]) -> int:
    records = sample_blocks(records, MAX_ROWS)
    nu = records[0].inputs.shape[1]
    for window in WINDOWS:
        regressors, targets = lagged_regressors(records, window)
        rows, columns = regressors.shape
        if rows >= 5 * columns:
            # By chance, a lag with no effect scores about nu / rows. This is far out in that χ² tail.
            significance = (3 * nu + 20) / (rows - columns)
            return _first_informative_lag(_information_by_lag(regressors, targets, nu), significance)
    return 0


def _information_by_lag(regressors: Floats, targets: Floats, nu: int) -> Floats:
    """[lag]: the log of the factor by which the inputs at that lag cut an ARX model's variance, once it has
    all the older ones."""
    rows = len(targets)
    by_lag = np.hstack([regressors[:, :nu], targets, regressors[:, nu:]]).reshape(rows, -1, nu + 1)
    past_outputs = by_lag[:, 1:, nu]
    inputs_oldest_first = by_lag[:, ::-1, :nu].reshape(rows, -1)
    columns = np.hstack([past_outputs, inputs_oldest_first, targets])
    factor = np.linalg.cholesky(np.cov(columns, rowvar=False) + 1e-10 * np.eye(columns.shape[1]))
    # A row of the Cholesky factor splits that column's variance among the columns before it, in order.
    residual_variance = np.cumsum(factor[-1, ::-1] ** 2)[::nu][: by_lag.shape[1] + 1]
    return np.asarray(np.diff(np.log(residual_variance)))


def _first_informative_lag(information: Floats, significance: float) -> int:
    strongest = int(information.argmax())
    if information[strongest] < significance:
        return 0
    # A real log leaks a little: a controller may compute an input from the last cycle's result.
    negligible = min(0.02 * information[strongest], 0.03 + significance)
    first = peak = int(np.argmax(information > negligible))
    while peak < strongest and information[peak + 1] > information[peak]:
        peak += 1
    if information[first] >= SHARP_ONSET * information[peak]:
        return first
    # Smooth inputs let later lags stand in for the first ones, so a gradual onset hides how early it began.
    return max(first - 2 * (peak - first), 0)
