"""The chance that a step crosses a guard's limit, learned from the cycles seen so far."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.limits import limits_of
from hcci.rig.planners.excitation.memory import NOISE, Memory, Regression, Stretch
from hcci.rig.planners.excitation.odds import Scatter, fit_rate

KEPT = 30_000
"""The latest cycles, from which the scatter and the rate of crossings are learned."""
RECENT = 400
"""The latest cycles, whose mean error is taken for drift."""
INHERITED = 3000
"""An earlier run weighs as much as this many cycles of the present one, at most."""
FAR = 1.4
"""No nearness counts for more: how far a misfire goes says nothing about the way there."""


@dataclass(frozen=True)
class Forecast:
    """For each of some steps."""

    risk: Floats
    """The chance of crossing any limit."""
    foreseen: Floats
    """By limit: the expected number of cycles past it, were the model beyond doubt."""
    peaks: Floats
    """By limit: the highest mean nearness on the way."""
    ignorance: Floats
    """How much the step would teach: the log of the model's own variance along it."""


class Hazard:
    """Predicts each measurement's nearness to its limit: 0 at the safe point, and 1 on the limit."""

    def __init__(self, config: Config, memory: Memory) -> None:
        self._limits, self._memory = limits_of(config), memory
        count = len(self._limits)
        self._regression = Regression(memory.size, count)
        self._weights, self._root = self._regression.posterior()
        self._headroom = np.full(count, np.nan)
        self._features = np.empty((KEPT, memory.size), np.float32)
        self._nearness = np.empty((KEPT, count), np.float32)
        self._cycles = self._odds_due = self._run_began = 0
        self._drift = np.zeros(count)
        self._scatter: Scatter | None = None
        self._rates: dict[int, Floats] = {}

    def learn(self, stretch: Stretch) -> None:
        if not stretch.undisturbed.any():
            return
        features = stretch.features[stretch.undisturbed]
        nearness = self._measure(stretch, features @ self._weights)
        self._regression.add(features, nearness)
        self._weights, self._root = self._regression.posterior()

        rows = np.arange(self._cycles, self._cycles + len(features)) % KEPT
        self._features[rows], self._nearness[rows] = features, nearness
        self._cycles += len(features)
        recent = np.arange(max(self._cycles - RECENT, self._run_began), self._cycles) % KEPT
        self._drift = (self._nearness[recent] - self._features[recent] @ self._weights).mean(axis=0)
        if self._cycles >= self._odds_due or (nearness > 1).any():
            self._odds_due = self._cycles + min(self._cycles, KEPT) // 6
            self._fit_odds()

    def restart(self) -> None:
        """Take all so far for an earlier run. The engine may have changed, so new cycles soon prevail."""
        self._regression.discount(min(1, INHERITED / max(self._cycles - self._run_began, 1)))
        self._run_began = self._odds_due = self._cycles

    def forecast(self, state: Floats, points: Floats, hold: int) -> Forecast:
        """What would follow from going to each of `points` and holding it."""
        after, spans = _moments(hold)
        features = self._memory.ahead(state, points, after).reshape(-1, self._memory.size)
        doubt = np.square(features @ self._root).sum(axis=1, keepdims=True)
        mean = features @ self._weights + self._drift
        design = self._design(features, mean)
        doubts = np.stack([doubt, np.zeros_like(doubt)])
        chances = (
            self._scatter.chances(design, 1 - mean, doubts) if self._scatter else np.ones((2, *mean.shape))
        )
        for index, weights in self._rates.items():
            chances[..., index] = np.maximum(chances[..., index], np.exp(np.minimum(design @ weights, 0)))
        by_step = len(points), len(after), len(self._limits)
        crossings, foreseen = spans @ chances.reshape(2, *by_step)
        ignorance = np.log1p(doubt.reshape(by_step[:2]) @ spans / NOISE)
        risk = -np.expm1(-crossings.sum(axis=1))
        return Forecast(risk, foreseen, mean.reshape(by_step).max(axis=1), ignorance)

    def explain(self, forecast: Forecast, index: int, accepted: float) -> tuple[str | None, str]:
        """Why a step's risk is above `accepted`: the guard that it would trip, if one, and that in words."""
        chance = f"{min(forecast.risk[index], 0.99):.1%} chance of a trip"
        if forecast.foreseen[index].sum() < accepted / 2:
            return None, f"too little is known of the way there ({chance})"
        worst = int(forecast.foreseen[index].argmax())
        limit = self._limits[worst]
        peak = limit.value + limit.sign * (forecast.peaks[index, worst] - 1) * self._headroom[worst]
        side = "above" if limit.sign > 0 else "below"
        return (
            limit.guard,
            f"{limit.signal} may go {side} {limit.value:g}: its mean would reach {peak:.3g} ({chance})",
        )

    def _measure(self, stretch: Stretch, expected: Floats) -> Floats:
        """The nearness in each undisturbed cycle. An invalid value is a crossing if its guard says so."""
        nearness = expected.copy()
        for index, limit in enumerate(self._limits):
            excess = limit.excess(stretch.columns)[stretch.undisturbed]
            valid = np.isfinite(excess)
            if np.isnan(self._headroom[index]) and valid.any():  # every run begins at the safe point
                first = excess[valid][:60]
                self._headroom[index] = max(-np.median(first), 3 * first.std(), 1e-9)
            nearness[valid, index] = np.clip(1 + excess[valid] / self._headroom[index], -10, FAR)
            nearness[~valid & limit.invalid, index] = FAR
        return nearness

    def _design(self, features: Floats, mean: Floats) -> Floats:
        """What the odds may depend on: the levels, the nearness to each limit, and being in a transient."""
        near = np.clip(mean, -1, FAR)
        return np.hstack([self._memory.outline(features), near, np.maximum(near - 0.3, 0)])

    def _fit_odds(self) -> None:
        features, nearness = self._features[: self._cycles], self._nearness[: self._cycles]
        mean = features @ self._weights
        design = self._design(features, mean).astype(float)
        if (measured := (nearness < FAR - 1e-3).all(axis=1)).any():
            self._scatter = Scatter.fit(design[measured], (nearness - mean)[measured])
        crossed = nearness.T > 1
        self._rates = {index: fit_rate(design, rows) for index, rows in enumerate(crossed) if rows.any()}


@cache
def _moments(hold: int) -> tuple[Ints, Floats]:
    """The cycles of a hold at which it is judged, close together at first, and how many each stands for."""
    after = np.unique(np.r_[np.arange(min(hold, 4)), np.geomspace(1, hold, 11).round().astype(int) - 1])
    return after, np.diff(np.r_[-0.5, (after[1:] + after[:-1]) / 2, hold - 0.5])
