"""The features of the risk model: the history of the commands, and the operating conditions.

The commands pass through a bank of first-order lags and rate limits, whose mixtures stand in for phasers,
trapped gas and walls of any speed. No result of the engine enters, so a prediction is a free run, and a
step's whole course has a closed form. Points are commands in the unit box.
"""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.data.limits import Interval
from hcci.data.unit_box import UnitBox

# The filter bank, in order: the command of the cycle before, the lags, the rate limits.
_TIME_CONSTANTS = np.array([1.5, 4, 12, 40, 150])  # cycles
_RATES = np.array([0.0125, 0.025, 0.05, 0.1])  # of an actuator's range per cycle
_LAGS = 1 + len(_TIME_CONSTANTS)
_DECAY = np.r_[0, np.exp(-1 / _TIME_CONSTANTS), np.ones(len(_RATES))][:, None]
_SLEW = np.r_[np.zeros(_LAGS), _RATES][:, None]

# The places in the bank of the filters that also enter nonlinearly.
_PREVIOUS = 0
_FAST_LAG = 2
_SLOW_LAG = 4
_RATE_LIMITED = _LAGS + 1

FOURIER_FEATURES = 96
"""Random cosine features, which make the model nonlinear (Rahimi and Recht, 2007)."""

# The prior standard deviation of each kind of effect on the normalized margin.
_GAIN_PRIOR = 3.0
_TRANSIENT_PRIOR = 1.0
_NONLINEAR_PRIOR = 1.5
_CONDITION_PRIOR = 0.3

_CONDITION_CYCLES = 20
"""The latest cycles, whose mean is taken for the conditions of the next step."""

Cycles = Mapping[str, Floats]
"""Columns of cycles.csv by name."""


def filter_response(state: Floats, point: Floats, elapsed: Ints) -> Floats:
    """The bank's outputs `elapsed` cycles into a hold at `point`: [..., cycles, filters, actuators]."""
    point = point[..., None, None, :]
    cycles = elapsed[:, None, None]
    gap = state[..., None, :, :] - point
    remaining = np.maximum(np.abs(gap) * _DECAY**cycles - _SLEW * cycles, 0)
    return np.asarray(point + np.sign(gap) * remaining)


@dataclass(frozen=True)
class CycleBatch:
    """Cycles whose commands are known, with their features."""

    columns: Cycles
    points: Floats
    features: Floats
    usable: Mask
    """Neither a misfire, nor shortly after one."""
    undisturbed: Mask
    """Not shortly after a misfire: the usable cycles, and the first of each burst of misfires."""


class FeatureBank:
    """Follows one run's commands, and turns past or planned cycles into features.

    Args:
        actuators: The range of each actuator.
        safe_levels: Their values at the safe point, where every run begins.
        tolerances: The columns that are operating conditions, each with the change that counts as 1.
        nominal: The values from which those changes count; by default each one's first.
        cycles_after_misfire: How many cycles a misfire disturbs.
    """

    def __init__(
        self,
        actuators: Mapping[str, Interval],
        safe_levels: Sequence[float],
        *,
        tolerances: Mapping[str, float],
        nominal: Mapping[str, float],
        cycles_after_misfire: int,
    ) -> None:
        self._names = list(actuators)
        self._box = UnitBox.of(actuators.values())
        self._safe_point = self._box.to_unit(safe_levels)
        self._tolerances = tolerances
        self._nominal = dict(nominal)
        self._conditions = dict.fromkeys(tolerances, 0.0)
        self._cycles_after_misfire = cycles_after_misfire

        count = len(actuators)
        self.size = 1 + count * (1 + _LAGS + 2 * len(_RATES)) + len(tolerances) + FOURIER_FEATURES
        random = np.random.default_rng(0)
        # In the order of the inputs in `_fourier_features`.
        bandwidths = np.repeat([1, 1, 0.7, 0.4, 1, 1], count)[:, None] * np.sqrt(3 / count)
        frequencies = bandwidths * random.normal(size=(len(bandwidths), FOURIER_FEATURES))
        self._frequencies = frequencies.astype(np.float32)
        self._phases = random.uniform(0, 2 * np.pi, FOURIER_FEATURES).astype(np.float32)
        self.restart()

    def restart(self) -> None:
        """Settle at the safe point, before another run's cycles."""
        self.state: Floats = np.tile(self._safe_point, (len(_DECAY), 1))
        """The filters' outputs now: [filters, actuators]."""
        self._last_misfire = -np.inf

    def follow(self, cycles: Cycles, misfired: Mask) -> CycleBatch:
        """Take in the run's next cycles, and drop those whose commands are unknown or out of range."""
        points = self._box.to_unit(np.column_stack([cycles[name] for name in self._names]))
        number = cycles["cycle"]
        last_misfire = np.maximum.accumulate(np.r_[self._last_misfire, np.where(misfired, number, -np.inf)])
        self._last_misfire = last_misfire[-1]
        known = (np.abs(points - 0.5) < 0.52).all(axis=1)  # an echo may be rounded past the range
        undisturbed = (number - last_misfire[:-1] > self._cycles_after_misfire)[known]
        columns = {name: values[known] for name, values in cycles.items()}
        points = points[known]

        states = np.empty((len(points), *self.state.shape))
        changes = np.flatnonzero(np.diff(points, axis=0, prepend=np.nan).any(axis=1))
        for start, end in itertools.pairwise([*changes, len(points)]):
            response = filter_response(self.state, points[start], np.arange(end - start + 1))
            states[start:end] = response[:-1]
            self.state = response[-1]
        features = self._features(points, states, self._follow_conditions(columns))
        return CycleBatch(columns, points, features, undisturbed & ~misfired[known], undisturbed)

    def step_features(self, state: Floats, points: Floats, elapsed: Ints) -> Floats:
        """[points, cycles, features]: `elapsed` cycles into a step from `state` to each point."""
        conditions = np.array(list(self._conditions.values()))
        return self._features(points[:, None], filter_response(state, points, elapsed), conditions)

    def main_features(self, features: Floats) -> Floats:
        """A few of the features: the constant, the levels, and the fast and slow lag by direction."""
        count = len(self._names)
        columns = [1 + count * (1 + lag) + np.arange(count) for lag in (_FAST_LAG, _SLOW_LAG)]
        lags = features[:, np.concatenate(columns)]
        return np.hstack([features[:, : 1 + count], np.maximum(lags, 0), np.maximum(-lags, 0)])

    def _follow_conditions(self, columns: Cycles) -> Floats:
        """[cycles, conditions], in tolerances from their nominal values. A gap gets the latest mean."""
        scaled = np.empty((len(columns["cycle"]), len(self._conditions)))
        for index, (name, tolerance) in enumerate(self._tolerances.items()):
            values = columns[name]
            valid = values[np.isfinite(values)]
            if len(valid):
                nominal = self._nominal.setdefault(name, float(valid[0]))
                values = (values - nominal) / (tolerance or 1)
                self._conditions[name] = float(valid[-_CONDITION_CYCLES:].mean() - nominal) / (tolerance or 1)
            scaled[:, index] = np.where(np.isfinite(values), values, self._conditions[name])
        return scaled

    def _features(self, points: Floats, states: Floats, conditions: Floats) -> Floats:
        shape, count = states.shape[:-2], len(self._names)
        offsets = np.broadcast_to((points - self._safe_point).astype(np.float32), (*shape, count))
        gaps = (states - points[..., None, :]).astype(np.float32)
        # A phaser is seldom as fast one way as the other, so each rate limit enters once for each direction.
        falling = np.maximum(gaps, 0)
        rising = np.minimum(gaps, 0)
        transients = np.concatenate(
            [gaps[..., :_LAGS, :], falling[..., _LAGS:, :], rising[..., _LAGS:, :]], axis=-2
        )
        nonlinear_gaps = [gaps[..., lag, :] for lag in (_PREVIOUS, _FAST_LAG, _SLOW_LAG)]
        nonlinear_gaps += [falling[..., _RATE_LIMITED, :], rising[..., _RATE_LIMITED, :]]
        parts = (
            np.ones((*shape, 1)),
            _GAIN_PRIOR * offsets,
            _TRANSIENT_PRIOR * transients.reshape(*shape, transients.shape[-2] * count),
            _CONDITION_PRIOR * np.broadcast_to(conditions, (*shape, len(self._conditions))),
            self._fourier_features(offsets, nonlinear_gaps),
        )
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def _fourier_features(self, offsets: Floats, gaps: Sequence[Floats]) -> Floats:
        inputs = np.concatenate([offsets, *(offsets + gap for gap in gaps)], axis=-1)
        angles = inputs.reshape(-1, len(self._frequencies)) @ self._frequencies + self._phases
        cosines = np.cos(angles).reshape(*offsets.shape[:-1], FOURIER_FEATURES)
        return np.asarray(_NONLINEAR_PRIOR * (2 / FOURIER_FEATURES) ** 0.5 * cosines)
