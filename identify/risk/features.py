"""The features of the risk model: the history of the commands, and the operating conditions.

No result of the engine enters, so a prediction is a free run. Points are commands in the unit box.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats, Ints, Mask
from hcci.data.limits import Interval
from hcci.data.unit_box import UnitBox
from hcci.identify.risk.filter_bank import FILTERS, LAGS, RATES, filter_states

# The places in the bank of the filters that also enter nonlinearly.
_PREVIOUS = 0
_FAST_LAG = 2
_SLOW_LAG = 4
_RATE_LIMITED = LAGS + 1

FOURIER_FEATURES = 96
"""Random cosine features, which make the model nonlinear (Rahimi and Recht, 2007)."""

# The prior standard deviation of each kind of effect on the normalized margin.
_GAIN_PRIOR = 3.0
_TRANSIENT_PRIOR = 1.0
_NONLINEAR_PRIOR = 1.5
_CONDITION_PRIOR = 0.3
_INTERACTION_PRIOR = 0.05  # of a condition on an actuator's gain

_CONDITION_CYCLES = 20
"""The latest cycles, whose mean is taken for the conditions of the next step."""

Cycles = Mapping[str, Floats]
"""Columns of cycles.csv by name."""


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
        safe_levels: Their values at the safe point, from which the features count.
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
        self.names = list(actuators)
        self.box = UnitBox.of(actuators.values())
        self.safe_levels = tuple(safe_levels)
        self.tolerances = {name: tolerance or 1.0 for name, tolerance in tolerances.items()}
        self.nominal = dict(nominal)
        self.cycles_after_misfire = cycles_after_misfire
        self._safe_point = self.box.to_unit(safe_levels)

        count = len(actuators)
        linear = count * (1 + LAGS + 2 * len(RATES))
        self.size = 1 + linear + len(tolerances) * (1 + count) + FOURIER_FEATURES
        random = np.random.default_rng(0)
        # In the order of the inputs in `_fourier_features`.
        bandwidths = np.repeat([1, 1, 0.7, 0.4, 1, 1], count)[:, None] * np.sqrt(3 / count)
        frequencies = bandwidths * random.normal(size=(len(bandwidths), FOURIER_FEATURES))
        self.frequencies: Floats = frequencies.astype(np.float32)
        self.phases: Floats = random.uniform(0, 2 * np.pi, FOURIER_FEATURES).astype(np.float32)
        self.restart()
        self.state_after(self._safe_point[None, None])  # compiles now, and not while an engine waits

    def restart(self) -> None:
        """Forget the history, before another run's cycles. That run is taken to begin settled."""
        self.state: Floats = np.tile(self._safe_point, (FILTERS, 1))
        """The filters' outputs now: [filters, actuators]."""
        self._begun = False
        self._conditions = np.zeros(len(self.tolerances))
        self._last_misfire = -np.inf

    def follow(self, cycles: Cycles, misfired: Mask) -> CycleBatch:
        """Take in the run's next cycles, and drop those whose commands are unknown or out of range."""
        points = self.box.to_unit(np.column_stack([cycles[name] for name in self.names]))
        number = cycles["cycle"]
        last_misfire = np.maximum.accumulate(np.r_[self._last_misfire, np.where(misfired, number, -np.inf)])
        self._last_misfire = last_misfire[-1]
        known = _in_range(points)
        undisturbed = (number - last_misfire[:-1] > self.cycles_after_misfire)[known]
        columns = {name: values[known] for name, values in cycles.items()}
        points = points[known]
        features = self._features(points, self._advance(points), self._follow_conditions(columns))
        return CycleBatch(columns, points, features, undisturbed & ~misfired[known], undisturbed)

    def follow_cycle(self, values: Mapping[str, float]) -> None:
        """`follow` for one cycle whose features are not needed. A condition may be missing."""
        points = self.box.to_unit([[values[name] for name in self.names]])
        self._advance(points[_in_range(points)])
        for index, (name, tolerance) in enumerate(self.tolerances.items()):
            value = values.get(name, np.nan)
            if np.isfinite(value):
                self._conditions[index] = (value - self.nominal.setdefault(name, value)) / tolerance

    def path_features(self, paths: Floats, elapsed: Ints, state: Floats | None = None) -> Floats:
        """[paths, elapsed, features] along `paths` [paths, cycles, actuators], from now or from `state`."""
        states = filter_states(self.state if state is None else state, paths, elapsed)
        return self._features(paths[:, elapsed], states, self._conditions)

    def state_after(self, paths: Floats) -> Floats:
        """[paths, filters, actuators]: what `state` would be at the end of each path."""
        return filter_states(self.state, paths, np.array([paths.shape[1]]))[:, 0]

    def main_features(self, features: Floats) -> Floats:
        """A few of the features: the constant, the levels, and the fast and slow lag by direction."""
        count = len(self.names)
        columns = [1 + count * (1 + lag) + np.arange(count) for lag in (_FAST_LAG, _SLOW_LAG)]
        lags = features[:, np.concatenate(columns)]
        return np.hstack([features[:, : 1 + count], np.maximum(lags, 0), np.maximum(-lags, 0)])

    def _advance(self, points: Floats) -> Floats:
        """Returns the filters' outputs before each of these commands."""
        if len(points) and not self._begun:
            self.state = np.tile(points[0], (FILTERS, 1))
            self._begun = True
        states: Floats = filter_states(self.state, points[None], np.arange(len(points) + 1))[0]
        self.state = states[-1]
        return states[:-1]

    def _follow_conditions(self, columns: Cycles) -> Floats:
        """[cycles, conditions], in tolerances from their nominal values. A gap gets the latest mean."""
        scaled = np.empty((len(columns["cycle"]), len(self._conditions)))
        for index, (name, tolerance) in enumerate(self.tolerances.items()):
            values = columns[name]
            valid = np.isfinite(values)
            if valid.any():
                values = (values - self.nominal.setdefault(name, float(values[valid][0]))) / tolerance
                self._conditions[index] = values[valid][-_CONDITION_CYCLES:].mean()
            scaled[:, index] = np.where(valid, values, self._conditions[index])
        return scaled

    def _features(self, points: Floats, states: Floats, conditions: Floats) -> Floats:
        shape, count = points.shape[:-1], len(self.names)
        offsets = (points - self._safe_point).astype(np.float32)
        gaps = (states - points[..., None, :]).astype(np.float32)
        # A phaser is seldom as fast one way as the other, so each rate limit enters once for each direction.
        falling = np.maximum(gaps[..., LAGS:, :], 0)
        rising = np.minimum(gaps[..., LAGS:, :], 0)
        transients = np.concatenate([gaps[..., :LAGS, :], falling, rising], axis=-2)
        nonlinear_gaps = [gaps[..., lag, :] for lag in (_PREVIOUS, _FAST_LAG, _SLOW_LAG)]
        nonlinear_gaps += [falling[..., _RATE_LIMITED - LAGS, :], rising[..., _RATE_LIMITED - LAGS, :]]
        interactions = conditions[..., :, None] * offsets[..., None, :]
        parts = (
            np.ones((*shape, 1)),
            _GAIN_PRIOR * offsets,
            _TRANSIENT_PRIOR * transients.reshape(*shape, transients.shape[-2] * count),
            _CONDITION_PRIOR * np.broadcast_to(conditions, (*shape, len(self.tolerances))),
            _INTERACTION_PRIOR * interactions.reshape(*shape, len(self.tolerances) * count),
            self._fourier_features(offsets, nonlinear_gaps),
        )
        return np.concatenate(parts, axis=-1, dtype=np.float32)

    def _fourier_features(self, offsets: Floats, gaps: Sequence[Floats]) -> Floats:
        inputs = np.concatenate([offsets, *(offsets + gap for gap in gaps)], axis=-1)
        angles = inputs.reshape(-1, len(self.frequencies)) @ self.frequencies
        angles += self.phases
        cosines: Floats = np.cos(angles, out=angles)
        cosines *= _NONLINEAR_PRIOR * (2 / FOURIER_FEATURES) ** 0.5
        return cosines.reshape(*offsets.shape[:-1], FOURIER_FEATURES)


def _in_range(points: Floats) -> Mask:
    return np.asarray((np.abs(points - 0.5) < 0.52).all(axis=1))  # an echo may be rounded past the range
