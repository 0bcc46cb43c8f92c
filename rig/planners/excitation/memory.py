"""What an engine may remember of its commands, and a regression on that memory.

The commands pass through a bank of lags and rate limits, whose mixtures stand in for phasers, trapped gas and
walls of any speed. Only commands enter, so a prediction is a free run, and a step's whole course has a closed
form.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dtrtri

from hcci.base.arrays import Floats, Ints, Mask
from hcci.identify.runs.cleaning import misfired
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid

_TIME_CONSTANTS = np.array([1.5, 4, 12, 40, 150])  # cycles
_RATES = np.array([0.0125, 0.025, 0.05, 0.1])  # of an actuator's range per cycle
# The first filter is the command of the cycle before.
_DECAY = np.r_[0, np.exp(-1 / _TIME_CONSTANTS), np.ones(len(_RATES))][:, None]
_SLEW = np.r_[np.zeros(1 + len(_TIME_CONSTANTS)), _RATES][:, None]

BENDS = 96
"""Random cosine features, which let the response curve (Rahimi and Recht, 2007)."""
_LAGS = 1 + len(_TIME_CONSTANTS)
_BEFORE, _FAST, _SLOW, _SLEWED = 0, 2, 4, _LAGS + 1
"""The filters with which it may curve, besides the command."""
# The spreads expected before any data, in distances from the safe point's value to the limit.
_GAIN, _TRANSIENT, _CURVATURE, _CONDITION = 3.0, 1.0, 1.5, 0.3
NOISE = 0.03
"""The variance of one cycle in those units. It allows for errors that last for several cycles."""


def filtered(state: Floats, point: Floats, after: Ints) -> Floats:
    """The bank's outputs some cycles into a hold at `point`, shaped (…, cycles, filters, actuators)."""
    point, cycles = point[..., None, None, :], after[:, None, None]
    gap = state[..., None, :, :] - point
    return np.asarray(point + np.sign(gap) * np.maximum(np.abs(gap) * _DECAY**cycles - _SLEW * cycles, 0))


@dataclass(frozen=True)
class Stretch:
    """Cycles whose commands are known, ready to be learned from."""

    columns: Mapping[str, Floats]
    points: Floats
    features: Floats
    usable: Mask
    """By the cleaning rule."""
    undisturbed: Mask
    """Not in the wake of a misfire: the usable cycles, and the first of each burst of misfires."""


class Memory:
    """Follows one run's commands, and turns cycles past or planned into features."""

    def __init__(self, config: Config, grid: CoverageGrid) -> None:
        self._config, self._grid = config, grid
        self._safe = grid.box.to_unit(config.safe_levels)
        self.state: Floats = np.tile(self._safe, (len(_DECAY), 1))
        self._last_misfire = -np.inf
        self._conditions = dict.fromkeys(config.start.conditions, 0.0)
        self._origins = dict(grid.conditions)
        count, random = len(self._safe), np.random.default_rng(0)
        widths = np.repeat([1, 1, 0.7, 0.4, 1, 1], count)[:, None] * np.sqrt(3 / count)
        self._frequencies = (widths * random.normal(size=(len(widths), BENDS))).astype(np.float32)
        self._phases = random.uniform(0, 2 * np.pi, BENDS).astype(np.float32)

    def restart(self) -> None:
        """Before another run's cycles."""
        self.state, self._last_misfire = np.tile(self._safe, (len(_DECAY), 1)), -np.inf

    def follow(self, cycles: Mapping[str, Floats]) -> Stretch:
        """Take in the next cycles of the log."""
        points = self._grid.box.to_unit(np.column_stack([cycles[name] for name in self._grid.names]))
        number, bad = cycles["cycle"], misfired(cycles, self._config, self._config.cleaning)
        latest = np.maximum.accumulate(np.r_[self._last_misfire, np.where(bad, number, -np.inf)])
        self._last_misfire = latest[-1]
        known = (np.abs(points - 0.5) < 0.52).all(axis=1)
        undisturbed = (number - latest[:-1] > self._config.cleaning.after)[known]
        columns, points = {name: values[known] for name, values in cycles.items()}, points[known]

        states = np.empty((len(points), *self.state.shape))
        changes = np.flatnonzero(np.diff(points, axis=0, prepend=np.nan).any(axis=1))
        for start, end in itertools.pairwise([*changes, len(points)]):
            course = filtered(self.state, points[start], np.arange(end - start + 1))
            states[start:end], self.state = course[:-1], course[-1]
        features = self._features(points, states, self._follow_conditions(columns))
        return Stretch(columns, points, features, undisturbed & ~bad[known], undisturbed)

    def ahead(self, state: Floats, points: Floats, after: Ints) -> Floats:
        """The features of steps from `state` to each of `points`, shaped (points, cycles, features)."""
        conditions = np.array(list(self._conditions.values()))
        return self._features(points[:, None], filtered(state, points, after), conditions)

    @property
    def size(self) -> int:
        return 1 + len(self._safe) * (1 + _LAGS + 2 * len(_RATES)) + len(self._conditions) + BENDS

    def outline(self, features: Floats) -> Floats:
        """A few of the features: a constant, the levels, and each actuator's lag over 4 and 40 cycles."""
        count = len(self._safe)
        lags = features[:, 1 + np.r_[3 * count : 4 * count, 5 * count : 6 * count]]
        return np.hstack([features[:, : 1 + count], np.maximum(lags, 0), np.maximum(-lags, 0)])

    def _follow_conditions(self, columns: Mapping[str, Floats]) -> Floats:
        """Speed and temperatures, in tolerances from where they began."""
        scaled = np.empty((len(columns["cycle"]), len(self._conditions)))
        for index, (name, tolerance) in enumerate(self._config.start.conditions.items()):
            values = columns[name]
            if len(valid := values[np.isfinite(values)]):
                origin = self._origins.setdefault(name, float(valid[0]))
                values = (values - origin) / (tolerance or 1)
                self._conditions[name] = float(valid[-20:].mean() - origin) / (tolerance or 1)
            scaled[:, index] = np.where(np.isfinite(values), values, self._conditions[name])
        return scaled

    def _features(self, points: Floats, states: Floats, conditions: Floats) -> Floats:
        shape = states.shape[:-2]
        moved = np.broadcast_to((points - self._safe).astype(np.float32), (*shape, len(self._safe)))
        gaps = (states - points[..., None, :]).astype(np.float32)
        # A phaser is seldom as fast one way as the other.
        falling, rising = np.maximum(gaps, 0), np.minimum(gaps, 0)
        behind = (
            gaps[..., _BEFORE, :],
            gaps[..., _FAST, :],
            gaps[..., _SLOW, :],
            falling[..., _SLEWED, :],
            rising[..., _SLEWED, :],
        )
        curved = np.concatenate([moved, *(moved + gap for gap in behind)], axis=-1)
        angles = curved.reshape(-1, len(self._frequencies)) @ self._frequencies + self._phases
        transients = np.concatenate(
            [gaps[..., :_LAGS, :], falling[..., _LAGS:, :], rising[..., _LAGS:, :]], -2
        )
        parts = (
            np.ones((*shape, 1)),
            _GAIN * moved,
            _TRANSIENT * transients.reshape(*shape, transients.shape[-2] * len(self._safe)),
            _CONDITION * np.broadcast_to(conditions, (*shape, len(self._conditions))),
            _CURVATURE * (2 / BENDS) ** 0.5 * np.cos(angles).reshape(*shape, BENDS),
        )
        return np.concatenate(parts, axis=-1, dtype=np.float32)


class Regression:
    """Bayesian linear regression with a unit prior. It keeps only sums, so its cost per cycle is constant."""

    def __init__(self, features: int, targets: int) -> None:
        self._precision = np.eye(features)
        self._moments = np.zeros((features, targets))

    def add(self, features: Floats, targets: Floats) -> None:
        features = features.astype(float)
        self._precision += features.T @ features / NOISE
        self._moments += features.T @ targets / NOISE

    def discount(self, share: float) -> None:
        """Let all the data so far weigh only that share."""
        self._precision = share * self._precision + (1 - share) * np.eye(len(self._precision))
        self._moments *= share

    def posterior(self) -> tuple[Floats, Floats]:
        """The weights, and a matrix R such that a prediction's variance is |features @ R|²."""
        root, _ = dtrtri(np.linalg.cholesky(self._precision), lower=True)
        return (root.T @ (root @ self._moments)).astype(np.float32), root.T.astype(np.float32)
