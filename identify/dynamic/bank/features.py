"""The filter bank: each input at several lags, through first-order lags, and in the bands between those."""

from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.base.jit import kernel


@dataclass(frozen=True)
class Bank:
    """Each input's features are its `lags`, its low-pass filters, and each filter less the faster one.

    The state is a flag that is 0 before a record's first row, which then fills the rest. That is, for each
    input, its last `max(lags)` values, newest first, and its filters.
    """

    inputs: int
    lags: tuple[int, ...]
    """In rows."""
    time_constants: tuple[float, ...]
    """In rows, the fastest first."""

    @property
    def features(self) -> int:
        return self.inputs * (len(self.lags) + 2 * len(self.time_constants))

    @property
    def states(self) -> int:
        return 1 + self.inputs * (max(self.lags) + len(self.time_constants))

    def advance(self, states: Floats, inputs: Floats) -> Floats:
        """The features [features, B * T] of inputs [B, T, nu]. It updates `states` [B, states] in place."""
        features = np.empty((self.inputs, self.features // self.inputs, *inputs.shape[:2]))
        rates = 1 / np.array(self.time_constants, float)
        _lags_and_filters(np.array(self.lags), rates, states, np.ascontiguousarray(inputs), features)
        return features.reshape(self.features, -1)


@kernel
def _lags_and_filters(lags: Ints, rates: Floats, states: Floats, inputs: Floats, features: Floats) -> None:
    runs, rows, nu = inputs.shape
    memory, filters = lags.max(), len(rates)
    history = np.empty(memory + rows)
    for b in range(runs if rows else 0):
        for i in range(nu):
            first = 1 + i * (memory + filters)
            for n in range(memory + filters if states[b, 0] < 0.5 else 0):
                states[b, first + n] = inputs[b, 0, i]
            for n in range(memory):
                history[memory - 1 - n] = states[b, first + n]
            for k in range(rows):
                history[memory + k] = inputs[b, k, i]
            for n in range(memory):
                states[b, first + n] = history[memory + rows - 1 - n]
            for n in range(len(lags)):
                for k in range(rows):
                    features[i, n, b, k] = history[memory + k - lags[n]]
            for n in range(filters):
                level = states[b, first + memory + n]
                row = len(lags) + n
                for k in range(rows):
                    level += rates[n] * (history[memory + k] - level)
                    faster = features[i, row - 1, b, k] if n else history[memory + k]
                    features[i, row, b, k] = level
                    features[i, row + filters, b, k] = level - faster
                states[b, first + memory + n] = level
        states[b, 0] = 1.0
