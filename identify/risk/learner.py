"""Fits a risk model to the cycles seen so far, as they come."""

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.risk.exceedance import ScatterModel, fit_crossing_rate
from hcci.identify.risk.features import CycleBatch
from hcci.identify.risk.model import MARGIN_CAP, MIN_COMPRESSED, MIN_MARGIN, RiskModel, compress
from hcci.identify.risk.regression import BayesianRegression
from hcci.identify.surface.form import warp

HISTORY_CYCLES = 30_000
"""The latest cycles, from which the scatter and the rate of crossings are learned."""
DRIFT_CYCLES = 400
"""The latest cycles, whose mean error is taken for drift."""
SAFE_POINT_CYCLES = 60
"""The first cycles, which are taken to be at the safe point, since every run begins there."""
EARLIER_RUN_CYCLES = 3000
"""An earlier run weighs as much as this many cycles of the present one, at most."""
GROWTHS = np.array([0, 0.7, 1.4, 2.1, 2.8])
"""The regression is kept for each of these compressions of each margin."""
GROWTH_CYCLES = 4000
"""At most so many cycles choose among them."""
LOG_SURPRISE = np.log(1e-3)
MIN_SURPRISES = 2
"""Crossings that the scatter did not foresee, before their rate is learned. One alone does not show where
they happen, and would only raise the risk of every step alike."""


class RiskLearner:
    """Keeps `model` up to date: a Bayesian regression for the mean margins, and the crossings about them."""

    def __init__(self, model: RiskModel) -> None:
        self.model = model
        self._regression = BayesianRegression(model.bank.size, len(model.limits) * len(GROWTHS))
        self._weights = np.zeros((model.bank.size, len(model.limits), len(GROWTHS)), np.float32)
        # Ring buffers of the latest cycles.
        self._features = np.empty((HISTORY_CYCLES, model.bank.size), np.float32)
        self._margins = np.empty((HISTORY_CYCLES, len(model.limits)), np.float32)
        self._cycles = 0
        self._run_start = 0
        self._next_exceedance_fit = 0

    def learn(self, batch: CycleBatch) -> None:
        """Add cycles that the model's bank has followed."""
        if not batch.undisturbed.any():
            return
        model = self.model
        features = batch.features[batch.undisturbed]
        margins = self._normalized_margins(batch, features @ self._weights[:, :, 0])
        self._regression.add(features, compress(margins[:, :, None], GROWTHS).reshape(len(features), -1))
        weights, model.covariance_root = self._regression.posterior()
        self._weights = weights.reshape(self._weights.shape)

        rows = np.arange(self._cycles, self._cycles + len(features)) % HISTORY_CYCLES
        self._features[rows] = features
        self._margins[rows] = margins
        self._cycles += len(features)
        refit = self._cycles >= self._next_exceedance_fit or (margins > 1).any()
        if refit:
            model.growth = self._likeliest_growth()
        model.weights = self._weights[:, np.arange(len(model.limits)), GROWTHS.searchsorted(model.growth)]
        recent = np.arange(max(self._cycles - DRIFT_CYCLES, self._run_start), self._cycles) % HISTORY_CYCLES
        compressed = compress(self._margins[recent], model.growth)
        model.drift = (compressed - self._features[recent] @ model.weights).mean(axis=0)
        if refit:
            self._next_exceedance_fit = self._cycles + min(self._cycles, HISTORY_CYCLES) // 6
            self._fit_exceedance()

    def restart(self) -> None:
        """Take all so far for an earlier run. The engine may have changed, so new cycles soon prevail."""
        self._regression.discount(min(1, EARLIER_RUN_CYCLES / max(self._cycles - self._run_start, 1)))
        self._run_start = self._next_exceedance_fit = self._cycles
        self.model.bank.restart()

    def _normalized_margins(self, batch: CycleBatch, predicted: Floats) -> Floats:
        """In each undisturbed cycle. An invalid value that is no crossing gets the prediction."""
        margins = predicted.copy()
        safe_distance = self.model.safe_distance
        for index, limit in enumerate(self.model.limits):
            cylinders = np.array([batch.columns[name][batch.undisturbed] for name in limit.columns])
            excess = (limit.sign * (cylinders - limit.value)).max(axis=0)  # of the worst; NaN if any is
            valid = np.isfinite(excess)
            if np.isnan(safe_distance[index]) and valid.any():
                first = excess[valid][:SAFE_POINT_CYCLES]
                safe_distance[index] = max(-np.median(first), 3 * first.std(), 1e-9)
            margins[valid, index] = np.clip(1 + excess[valid] / safe_distance[index], MIN_MARGIN, MARGIN_CAP)
            if limit.invalid_crosses:
                margins[~valid, index] = MARGIN_CAP
        return margins

    def _likeliest_growth(self) -> Floats:
        """For each limit, by the likelihood of normal errors on the compressed scale (Box and Cox, 1964)."""
        rows = slice(0, self._cycles, 1 + min(self._cycles, HISTORY_CYCLES) // GROWTH_CYCLES)
        margins = self._margins[rows, :, None]
        errors = compress(margins, GROWTHS) - np.tensordot(self._features[rows], self._weights, 1)
        mean_margin = np.maximum(margins, MIN_COMPRESSED).mean(axis=0)
        mean_slope = np.exp(-GROWTHS * mean_margin) / warp(np.ones_like(GROWTHS), -GROWTHS)  # geometric
        return np.asarray(GROWTHS[(np.sqrt(np.mean(errors**2, axis=0)) / mean_slope).argmin(axis=1)])

    def _fit_exceedance(self) -> None:
        model = self.model
        features = self._features[: self._cycles]
        margins = self._margins[: self._cycles]
        mean = features @ model.weights
        design = model.design(features, mean).astype(float)
        uncapped = (margins < MARGIN_CAP - 1e-3).all(axis=1)
        crossed = margins > 1
        surprising = crossed
        if uncapped.any():
            errors = compress(margins, model.growth) - mean
            model.scatter = ScatterModel.fit(design[uncapped], errors[uncapped])
            surprising = crossed & (
                model.scatter.log_exceedance(design, 1 - mean, np.zeros(1)) < LOG_SURPRISE
            )
        model.crossing_rates = {
            int(index): fit_crossing_rate(design, crossed[:, index])
            for index in np.flatnonzero(surprising.sum(axis=0) >= MIN_SURPRISES)
        }
