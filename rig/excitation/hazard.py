"""The chance that a step crosses a guard's limit, learned from the cycles seen so far."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.special import ndtr, ndtri

from hcci.identify.arrays import Floats, Ints
from hcci.rig.excitation.memory import NOISE, Memory, Regression, Stretch
from hcci.rig.settings import Config

KEPT = 20_000
"""The latest cycles, from which the scatter is learned."""
RECENT = 400
"""The latest cycles, whose mean error is taken for drift."""
INHERITED = 3000
"""An earlier run weighs as much as this many cycles of the present one, at most."""
CROSSED = 0.4
"""No excess counts for more: how far a misfire goes says nothing about the way there."""
TAIL = 0.002
"""The scatter is widened until it accounts for errors as rare as this."""


@dataclass(frozen=True)
class Limit:
    """The tightest bound that the guards put on one side of a measurement."""

    guard: str
    signal: str
    columns: tuple[str, ...]
    sign: int
    """1 for an upper bound, -1 for a lower one."""
    value: float
    invalid: bool

    def excess(self, cycles: Mapping[str, Floats]) -> Floats:
        """How far the worst cylinder is past the bound: negative within it, and NaN if invalid."""
        return np.asarray(np.max([self.sign * (cycles[name] - self.value) for name in self.columns], axis=0))


def limits_of(config: Config) -> list[Limit]:
    """Speed and temperatures are left out: they belong to the cell, and no step can mend them."""
    found: dict[tuple[str, int], Limit] = {}
    for name, guard in config.guards.items():
        for sign, value in ((1, guard.above), (-1, guard.below)):
            if value is None or guard.signal in (config.link.speed, *config.start.conditions):
                continue
            known = found.get((guard.signal, sign))
            if known is None or sign * value < sign * known.value:
                columns = tuple(config.sources(guard.signal))
                found[guard.signal, sign] = Limit(name, guard.signal, columns, sign, value, guard.invalid)
    return list(found.values())


@dataclass(frozen=True)
class Forecast:
    """For each of some steps."""

    risks: Floats
    """By limit: the expected number of cycles past it."""
    peaks: Floats
    """By limit: the highest mean excess on the way."""
    ignorance: Floats
    """How much the step would teach: the model's own variance along it."""

    @property
    def risk(self) -> Floats:
        """The chance of crossing any limit."""
        return np.asarray(-np.expm1(-self.risks.sum(axis=1)))


class Hazard:
    """Predicts each limit's excess and its scatter. Excesses are scaled so that the safe point has -1."""

    def __init__(self, config: Config, memory: Memory) -> None:
        self.limits, self._memory = limits_of(config), memory
        self._actuators = len(config.actuators)
        self._regression = Regression(memory.size, len(self.limits))
        self._weights, self._root = self._regression.posterior()
        self._headroom = np.full(len(self.limits), np.nan)
        self._features = np.empty((KEPT, memory.size), np.float32)
        self._targets = np.empty((KEPT, len(self.limits)), np.float32)
        self._count = self._scatter_due = self._run_began = 0
        self._drift = np.zeros(len(self.limits))
        self._scatter: Floats | None = None

    def learn(self, stretch: Stretch) -> None:
        if not self.limits or not stretch.undisturbed.any():
            return
        excess = np.column_stack([limit.excess(stretch.columns) for limit in self.limits])
        for index in np.flatnonzero(np.isnan(self._headroom)):  # every run begins at the safe point
            if len(first := excess[np.isfinite(excess[:, index]), index][:30]):
                self._headroom[index] = max(-np.median(first), 3 * first.std(), 1e-9)
        features, excess = stretch.features[stretch.undisturbed], excess[stretch.undisturbed] / self._headroom
        guessed = np.where([limit.invalid for limit in self.limits], CROSSED + 1, features @ self._weights)
        targets = np.where(np.isnan(excess), guessed, np.minimum(excess, CROSSED) + 1)
        self._regression.add(features, targets)
        self._weights, self._root = self._regression.posterior()

        rows = np.arange(self._count, self._count + len(features))[-KEPT:] % KEPT
        self._features[rows], self._targets[rows] = features[-KEPT:], targets[-KEPT:]
        self._count += len(features)
        recent = np.arange(max(self._count - RECENT, self._run_began), self._count) % KEPT
        self._drift = (self._targets[recent] - self._features[recent] @ self._weights).mean(axis=0)
        if self._count >= self._scatter_due:
            self._scatter_due = self._count + min(self._count, KEPT) // 8
            self._fit_scatter()

    def restart(self) -> None:
        """Take all so far for an earlier run. The engine may have changed since, so new cycles soon prevail."""
        self._regression.discount(min(1, INHERITED / max(self._count - self._run_began, 1)))
        self._run_began = self._scatter_due = self._count

    def forecast(self, state: Floats, points: Floats, hold: int) -> Forecast:
        """What would follow from going to each of `points` and holding it."""
        after, spans = _moments(hold)
        features = self._memory.ahead(state, points, after)
        doubt = np.square(features.reshape(-1, features.shape[-1]) @ self._root).sum(axis=1)
        doubt = doubt.reshape(len(points), len(after), 1)
        mean = features @ self._weights + self._drift
        variance = 0.01 if self._scatter is None else np.exp(self._design(features, mean) @ self._scatter)
        chances = ndtr((mean - 1) / np.sqrt(variance + doubt))
        ignorance = np.log1p(doubt[..., 0] @ spans / NOISE)
        return Forecast(spans @ chances, mean.max(axis=1) - 1, ignorance)

    def explain(self, forecast: Forecast, index: int) -> tuple[str, str]:
        """The guard that a step is likeliest to trip, and that in words."""
        worst = int(forecast.risks[index].argmax())
        limit = self.limits[worst]
        peak = limit.value + limit.sign * forecast.peaks[index, worst] * self._headroom[worst]
        side = "above" if limit.sign > 0 else "below"
        return limit.guard, (
            f"{forecast.risk[index]:.1%} chance of a trip, most likely {limit.signal} {side} {limit.value:g} "
            f"(expected to reach {peak:.3g} before scatter)"
        )

    def _design(self, features: Floats, mean: Floats) -> Floats:
        """What the scatter may depend on: nearness to each limit, the levels, and a transient."""
        near = np.clip(mean, -1, 1.2)
        levels = features[..., : 1 + self._actuators]
        return np.concatenate([levels, near, np.maximum(near - 0.3, 0), self._memory.unsettled(features)], -1)

    def _fit_scatter(self) -> None:
        """The log of the errors' variance, by Fisher scoring of a gamma regression with a ridge."""
        features, targets = self._features[: self._count], self._targets[: self._count]
        mean = features @ self._weights.astype(np.float32)
        errors, design = targets - mean, self._design(features, mean).astype(float)
        squares = np.square(errors) + 1e-6
        ridge = np.diag(np.r_[0, np.ones(design.shape[1] - 1)])
        inverse = np.linalg.inv(design.T @ design + ridge)
        weights = np.zeros((design.shape[1], len(self.limits)))
        weights[0] = np.log(squares.mean(axis=0))
        for _ in range(12):
            step = inverse @ (design.T @ (squares * np.exp(-design @ weights) - 1) - ridge @ weights)
            weights += step / np.maximum(np.abs(design[::4] @ step).max(axis=0) / 2, 1)
        rare = np.quantile(errors * np.exp(-design @ weights / 2), 1 - TAIL, axis=0)
        weights[0] += 2 * np.log(np.maximum(rare / ndtri(1 - TAIL), 1))
        self._scatter = weights


@cache
def _moments(hold: int) -> tuple[Ints, Floats]:
    """The cycles of a hold at which it is judged, close together at first, and how many each stands for."""
    after = np.unique(np.r_[np.arange(min(hold, 4)), np.geomspace(1, hold, 11).round().astype(int) - 1])
    return after, np.diff(np.r_[-0.5, (after[1:] + after[:-1]) / 2, hold - 0.5])
