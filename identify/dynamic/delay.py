"""How many rows pass before each output answers the inputs."""

from collections.abc import Sequence

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.dataset.records import Record, lagged, some_blocks

WINDOWS = (24, 12, 6, 3)
"""The longest delay that is looked for, as far as the rows allow."""
MAX_ROWS = 20_000


def find_delays(records: Sequence[Record]) -> tuple[int, ...]:
    """Each output's delay: the lags before it tell next to nothing. In doubt, it is the shorter one.

    Each is judged alone, since another output that answers sooner would stand in for the early lags.
    """
    outputs = range(records[0].outputs.shape[1])
    return tuple(_delay([Record(one.inputs, one.outputs[:, [j]]) for one in records]) for j in outputs)


def _delay(records: Sequence[Record]) -> int:
    records, nu = some_blocks(records, MAX_ROWS), records[0].inputs.shape[1]
    for window in WINDOWS:
        regressors, targets = lagged(records, window)
        rows, columns = regressors.shape
        if rows >= 5 * columns:
            # Lags with no effect still seem to tell nu / rows each. This is far out in that χ² tail.
            return _onset(_information(regressors, targets, nu), (3 * nu + 20) / (rows - columns))
    return 0


def _information(regressors: Floats, targets: Floats, nu: int) -> Floats:
    """[lag]: the log of the factor by which the inputs at that lag cut an ARX model's variance, once it has
    all the older ones."""
    rows = len(targets)
    by_lag = np.hstack([regressors[:, :nu], targets, regressors[:, nu:]]).reshape(rows, -1, nu + 1)
    columns = np.hstack([by_lag[:, 1:, nu], by_lag[:, ::-1, :nu].reshape(rows, -1), targets])
    factor = np.linalg.cholesky(np.cov(columns, rowvar=False) + 1e-10 * np.eye(columns.shape[1]))
    # A row of the Cholesky factor splits that column's variance among the columns before it, in order.
    left = np.cumsum(factor[-1, ::-1] ** 2)[::nu][: by_lag.shape[1] + 1]
    return np.asarray(np.diff(np.log(left)))


def _onset(gains: Floats, chance: float) -> int:
    strongest = int(gains.argmax())
    if gains[strongest] < chance:
        return 0
    # A real log leaks a little: a controller may compute an input from the last cycle's result.
    negligible = min(0.03 * gains[strongest], 0.05 + chance)
    return int(np.argmax(gains > negligible))
