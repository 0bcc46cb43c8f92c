"""First-order lags and rate limits. Their mixtures stand in for phasers, gas and walls of any speed."""

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.base.jit import kernel

# The filters, in order: the command of the cycle before, the lags, the rate limits.
# A stored risk model's weights depend on them.
TIME_CONSTANTS = np.array([1.5, 4, 12, 40, 150])  # cycles
RATES = np.array([0.0125, 0.025, 0.05, 0.1])  # of an actuator's range per cycle
LAGS = 1 + len(TIME_CONSTANTS)
FILTERS = LAGS + len(RATES)
_GAINS = np.r_[1, -np.expm1(-1 / TIME_CONSTANTS), np.ones(len(RATES))]
_SLEWS = np.r_[np.ones(LAGS) * 1e9, RATES]


def filter_states(state: Floats, paths: Floats, elapsed: Ints) -> Floats:
    """The filters' outputs after some cycles of each path of commands.

    Args:
        state: Their outputs before, shape (filters, actuators) or (paths, filters, actuators).
        paths: Commands in the unit box, shape (paths, cycles, actuators).
        elapsed: Rising numbers of cycles, from 0 to the paths' length.

    Returns:
        Shape (paths, len(elapsed), filters, actuators).
    """
    states = np.empty((len(paths), *state.shape[-2:]))
    states[:] = state
    paths = np.ascontiguousarray(paths, dtype=float)
    return _rate_limited_lags(states, paths, elapsed.astype(np.int64), _GAINS, _SLEWS)


@kernel
def _rate_limited_lags(states: Floats, paths: Floats, elapsed: Ints, gains: Floats, slews: Floats) -> Floats:
    count, filters, actuators = states.shape
    outputs = np.empty((count, len(elapsed), filters, actuators))
    for path in range(count):
        state = states[path]
        done = 0
        for sample in range(len(elapsed)):
            for cycle in range(done, elapsed[sample]):
                for row in range(filters):
                    for column in range(actuators):
                        change = gains[row] * (paths[path, cycle, column] - state[row, column])
                        state[row, column] += min(max(change, -slews[row]), slews[row])
            done = elapsed[sample]
            for row in range(filters):  # assigning a slice would take seconds to compile
                for column in range(actuators):
                    outputs[path, sample, row, column] = state[row, column]
    return outputs
