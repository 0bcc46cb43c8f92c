"""What a measurement will settle at, learned from all visits together.

A visit's mean differs from the settled value by what is left of its transients. That remainder is taken to be
linear in the visit's own trend, whose coefficient is a time constant, and in how far low-pass filtered copies
of the actuators still trail their levels. Likewise, it is corrected for how far the conditions had drifted
from the survey's mean. The coefficients are those that make the settled values a smooth function of the
actuators: generalized least squares under the envelope's Gaussian process (Rasmussen and Williams, 2006,
section 2.7).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.signal import lfilter

from hcci.base.arrays import Floats
from hcci.identify.envelope.response import ResponseModel

TIME_CONSTANTS = 8, 25, 80, 250
"""Of the filters, in cycles."""
PRIOR_TIME_CONSTANT = 100.0
"""The prior's standard deviation for the coefficient of the trend, in cycles."""
PRIOR_SHARE = 0.3
"""The same for a filtered actuator: a share of the measurement's spread, over that actuator's spread."""
PRIOR_DRIFT_SHARE = 0.5
"""The same for a condition that is off by its tolerance: a share of the measurement's spread."""
MIN_WIDTH = 0.1
"""The share of its range that an actuator's spread counts as, at least."""
MISFIT = 0.1
"""The share of a remainder by which it may be wrong because transients are not linear."""


class ActuatorLags:
    """Low-pass filters on the actuators, which run through all cycles of a survey."""

    def __init__(self, levels: Floats) -> None:
        self._levels = levels
        self._states = np.tile(levels, (len(TIME_CONSTANTS), 1))

    def add(self, levels: Floats) -> Floats:
        """Filter minus level [cycles, time constants × actuators], for levels [cycles, actuators]."""
        # Where an echo was lost, the level before it holds.
        levels = np.vstack([self._levels, levels])
        last_valid = np.maximum.accumulate(np.isfinite(levels) * np.arange(len(levels))[:, None])
        levels = np.take_along_axis(levels, last_valid, axis=0)
        self._levels, levels = levels[-1], levels[1:]
        lags = []
        for state, cycles in zip(self._states, TIME_CONSTANTS, strict=True):
            pole = 1 - 1 / cycles
            filtered, _ = lfilter([1 - pole], [1, -pole], levels, axis=0, zi=pole * state[None])
            if len(levels):
                state[:] = filtered[-1]
            lags.append(filtered - levels)
        return np.hstack(lags)


@dataclass(frozen=True, eq=False)
class Settling:
    """Of one measurement.

    A row of regressors is a visit's trend, its mean `ActuatorLags`, and each condition's drift in tolerances.
    """

    coefficients: Floats
    covariance: Floats

    @classmethod
    def unknown(cls, actuators: int, conditions: int) -> Self:
        """Before the first point: nothing is extrapolated, and any trend leaves a large error."""
        deviations = np.append(_prior_deviations(np.zeros(actuators)), np.zeros(conditions))
        return cls(np.zeros(len(deviations)), np.diag(deviations**2))

    @classmethod
    def fit(cls, response: ResponseModel, spans: Floats, means: Floats, regressors: Floats) -> Self:
        """From the visits that are the last points of `response`. The points before them count as settled.

        Args:
            response: Its values are the settled ones, as far as they are known.
            spans: The actuators' ranges.
            means: [visits], as measured.
            regressors: [visits, regressors].
        """
        process, settled = response.means[-1], response.values
        earlier = len(settled) - len(means)
        widths = np.maximum(np.ptp(process.points[:, : len(spans)], axis=0), MIN_WIDTH * spans)
        deviations = _prior_deviations(settled.std() / widths)
        conditions = regressors.shape[1] - len(deviations)
        deviations = np.append(deviations, np.full(conditions, PRIOR_DRIFT_SHARE * settled.std()))
        # In the process's own scale, linearized about the settled values.
        scale = response.scale.slope(settled)
        targets = process.values + (np.append(settled[:earlier], means) - settled) / scale
        design = np.pad(regressors, ((earlier, 0), (0, 0))) * deviations / scale[:, None]
        design = np.column_stack([design, np.full(len(scale), process.signal)])
        weighted = design.T @ replace(process, errors=0.0).precisions()
        covariance = np.linalg.inv(weighted @ design + np.eye(design.shape[1]))
        coefficients = covariance @ weighted @ (targets - process.values.mean())
        return cls(deviations * coefficients[:-1], covariance[:-1, :-1] * np.outer(deviations, deviations))

    def remainder(self, regressors: Floats) -> tuple[Floats, Floats]:
        """How much each visit's mean will yet change, and the standard error of that."""
        remainder = -regressors @ self.coefficients
        variance = np.sum(regressors @ self.covariance * regressors, axis=-1)
        return remainder, np.sqrt(variance + (MISFIT * remainder) ** 2)


def _prior_deviations(gains: Floats) -> Floats:
    return np.append(PRIOR_TIME_CONSTANT, np.tile(PRIOR_SHARE * gains, len(TIME_CONSTANTS)))
