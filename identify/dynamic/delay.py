"""How many rows pass before each output answers the inputs."""

from collections.abc import Sequence

import numpy as np

from hcci.identify.arrays import Floats
from hcci.identify.dynamic.records import Record, lagged, some_blocks

WINDOWS = (24, 12, 6, 3)
"""The longest delay that is looked for, as far as the rows allow."""
MAX_ROWS = 20_000


def find_delays(records: Sequence[Record]) -> tuple[int, ...]:
    """Each output's delay: the lags before it tell next to nothing. In doubt, it is the shorter one."""
    records = some_blocks(records, MAX_ROWS)
    for window in WINDOWS:
        regressors, targets = lagged(records, window)
        if len(regressors) >= 5 * regressors.shape[1]:
            nu = records[0].inputs.shape[1]
            gains = _information(regressors, targets, nu, window)
            # Lags with no effect still seem to tell nu / rows each. This is far out in that χ² tail.
            return tuple(
                _onset(gain, (3 * nu + 20) / (len(targets) - regressors.shape[1])) for gain in gains.T
            )
    return (0,) * records[0].outputs.shape[1]


def _information(regressors: Floats, targets: Floats, nu: int, window: int) -> Floats:
    """[lag, output]: the log of the factor by which the inputs at that lag cut an ARX model's variance,
    once it has all the older ones."""
    ny = targets.shape[1]
    by_lag = np.hstack([regressors[:, :nu], targets, regressors[:, nu:]]).reshape(
        len(targets), window + 1, -1
    )
    past_outputs, oldest_first = by_lag[:, 1:, nu:], by_lag[:, ::-1, :nu]
    columns = np.hstack([part.reshape(len(targets), -1) for part in (past_outputs, oldest_first, targets)])
    factor = np.linalg.cholesky(np.cov(columns, rowvar=False) + 1e-10 * np.eye(columns.shape[1]))
    # A row of the Cholesky factor splits that column's variance among the columns before it, in order.
    left = np.cumsum(factor[-ny:, ::-1] ** 2, axis=1)[:, ny - 1 :: nu][:, : window + 2]
    return np.diff(np.log(left), axis=1).T


def _onset(gains: Floats, chance: float) -> int:
    strongest = int(gains.argmax())
    if gains[strongest] < chance:
        return 0
    # A real log leaks a little: a controller may compute an input from the last cycle's result.
    negligible = min(0.03 * gains[strongest], 0.05 + chance)
    return int(np.argmax(gains > negligible))
