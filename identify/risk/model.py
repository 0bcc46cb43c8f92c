"""The probability that a step crosses a limit, learned from the cycles seen so far.

The model predicts each limit's normalized margin: the share of the way from the measurement's value at the
safe point (0) to the limit (1).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.identify.risk.exceedance import ScatterModel, fit_crossing_rate
from hcci.identify.risk.features import CycleBatch, FeatureBank
from hcci.identify.risk.guard_limit import GuardLimit
from hcci.identify.risk.regression import NOISE_VARIANCE, BayesianRegression

HISTORY_CYCLES = 30_000
"""The latest cycles, from which the scatter and the rate of crossings are learned."""
DRIFT_CYCLES = 400
"""The latest cycles, whose mean error is taken for drift."""
SAFE_POINT_CYCLES = 60
"""The first cycles, which are taken to be at the safe point, since every run begins there."""
EARLIER_RUN_CYCLES = 3000
"""An earlier run weighs as much as this many cycles of the present one, at most."""
MARGIN_CAP = 1.4
"""Cap on the normalized margin, so that deep misfires do not dominate the regression."""


@dataclass(frozen=True)
class Forecast:
    """What would follow from each of some steps."""

    risk: Floats
    """[steps]: the probability of crossing any limit."""
    expected_crossings: Floats
    """[steps, limits]: the cycles past each, if the predicted mean is right."""
    peaks: Floats
    """[steps, limits]: the worst mean on the way, in the measurement's unit."""
    information_gain: Floats
    """[steps]: log(1 + the model's variance along the step / the noise's)."""


class RiskModel:
    """A Bayesian regression for the mean margins, and models of the crossings about those means."""

    def __init__(self, limits: Sequence[GuardLimit], bank: FeatureBank) -> None:
        self.limits = limits
        self.bank = bank
        count = len(limits)
        self._values = np.array([limit.value for limit in limits])
        self._signs = np.array([limit.sign for limit in limits])
        self._safe_distance = np.full(count, np.nan)  # from the safe point's value to each limit
        self._regression = BayesianRegression(bank.size, count)
        self._weights, self._covariance_root = self._regression.posterior()
        self._drift = np.zeros(count)
        self._scatter: ScatterModel | None = None
        self._crossing_rates: dict[int, Floats] = {}
        # Ring buffers of the latest cycles.
        self._features = np.empty((HISTORY_CYCLES, bank.size), np.float32)
        self._margins = np.empty((HISTORY_CYCLES, count), np.float32)
        self._cycles = 0
        self._run_start = 0
        self._next_exceedance_fit = 0

    def learn(self, batch: CycleBatch) -> None:
        """Add cycles that `bank` has followed."""
        if not batch.undisturbed.any():
            return
        features = batch.features[batch.undisturbed]
        margins = self._normalized_margins(batch, features @ self._weights)
        self._regression.add(features, margins)
        self._weights, self._covariance_root = self._regression.posterior()

        rows = np.arange(self._cycles, self._cycles + len(features)) % HISTORY_CYCLES
        self._features[rows] = features
        self._margins[rows] = margins
        self._cycles += len(features)
        recent = np.arange(max(self._cycles - DRIFT_CYCLES, self._run_start), self._cycles) % HISTORY_CYCLES
        self._drift = (self._margins[recent] - self._features[recent] @ self._weights).mean(axis=0)
        if self._cycles >= self._next_exceedance_fit or (margins > 1).any():
            self._next_exceedance_fit = self._cycles + min(self._cycles, HISTORY_CYCLES) // 6
            self._fit_exceedance()

    def restart(self) -> None:
        """Take all so far for an earlier run. The engine may have changed, so new cycles soon prevail."""
        self._regression.discount(min(1, EARLIER_RUN_CYCLES / max(self._cycles - self._run_start, 1)))
        self._run_start = self._next_exceedance_fit = self._cycles
        self.bank.restart()

    def forecast(self, points: Floats, hold: int, state: Floats | None = None) -> Forecast:
        """For steps to `points` [steps, actuators] in the unit box, each held for `hold` cycles.

        They start from the filter bank's `state`, by default the present one.
        """
        elapsed, durations = _quadrature(hold)
        features = self.bank.step_features(self.bank.state if state is None else state, points, elapsed)
        features = features.reshape(-1, self.bank.size)
        mean = features @ self._weights + self._drift
        variance = np.square(features @ self._covariance_root).sum(axis=1, keepdims=True)
        # With the uncertainty of the mean, and without it.
        probabilities = self._exceedance(features, mean, np.stack([variance, np.zeros_like(variance)]))

        shape = len(points), len(elapsed), len(self.limits)
        crossings, crossings_if_certain = durations @ probabilities.reshape(2, *shape)
        peak_margins = mean.reshape(shape).max(axis=1)
        return Forecast(
            risk=-np.expm1(-crossings.sum(axis=1)),
            expected_crossings=crossings_if_certain,
            peaks=self._values + self._signs * (peak_margins - 1) * self._safe_distance,
            information_gain=np.log1p(variance.reshape(shape[:2]) @ durations / NOISE_VARIANCE),
        )

    def _exceedance(self, features: Floats, mean: Floats, variances: Floats) -> Floats:
        """[variances, cycles, limits]: the higher probability, by the scatter or by past crossings."""
        design = self._design(features, mean)
        if self._scatter:
            probabilities = self._scatter.exceedance(design, 1 - mean, variances)
        else:
            probabilities = np.ones((len(variances), *mean.shape))
        for index, weights in self._crossing_rates.items():
            rate = np.exp(np.minimum(design @ weights, 0))
            probabilities[..., index] = np.maximum(probabilities[..., index], rate)
        return probabilities

    def _normalized_margins(self, batch: CycleBatch, predicted: Floats) -> Floats:
        """In each undisturbed cycle. An invalid value that is no crossing gets the prediction."""
        margins = predicted.copy()
        for index, limit in enumerate(self.limits):
            cylinders = np.array([batch.columns[name][batch.undisturbed] for name in limit.columns])
            excess = (limit.sign * (cylinders - limit.value)).max(axis=0)  # of the worst; NaN if any is
            valid = np.isfinite(excess)
            if np.isnan(self._safe_distance[index]) and valid.any():
                first = excess[valid][:SAFE_POINT_CYCLES]
                self._safe_distance[index] = max(-np.median(first), 3 * first.std(), 1e-9)
            margins[valid, index] = np.clip(1 + excess[valid] / self._safe_distance[index], -10, MARGIN_CAP)
            if limit.invalid_crosses:
                margins[~valid, index] = MARGIN_CAP
        return margins

    def _design(self, features: Floats, mean: Floats) -> Floats:
        """What crossings may depend on: the levels, being in a transient, and each margin with a hinge."""
        margins = np.clip(mean, -1, MARGIN_CAP)
        return np.hstack([self.bank.main_features(features), margins, np.maximum(margins - 0.3, 0)])

    def _fit_exceedance(self) -> None:
        features = self._features[: self._cycles]
        margins = self._margins[: self._cycles]
        mean = features @ self._weights
        design = self._design(features, mean).astype(float)
        uncapped = (margins < MARGIN_CAP - 1e-3).all(axis=1)
        if uncapped.any():
            self._scatter = ScatterModel.fit(design[uncapped], (margins - mean)[uncapped])
        self._crossing_rates = {
            index: fit_crossing_rate(design, crossed)
            for index, crossed in enumerate(margins.T > 1)
            if crossed.any()
        }


@cache
def _quadrature(hold: int) -> tuple[Ints, Floats]:
    """The cycles of a hold at which it is judged, close together at first, and how many each stands for."""
    spaced = np.geomspace(1, hold, 11).round().astype(int) - 1
    elapsed = np.union1d(np.arange(min(hold, 4)), spaced)
    midpoints = (elapsed[1:] + elapsed[:-1]) / 2
    return elapsed, np.diff(np.r_[-0.5, midpoints, hold - 0.5])
