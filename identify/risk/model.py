"""The probability that commands take a measurement past its limit.

The model predicts each limit's normalized margin: the share of the way from the measurement's value at the
safe point (0) to the limit (1).

- Toward a misfire, the combustion answers ever more strongly to the same cause. So the margin is compressed
  toward the limit, by as much as makes the regression fit best.
- The mean is a Bayesian linear regression on the commands, passed through lags of 1 to 150 cycles and two
  rate limits, with random cosine features for curvature. The mean error of the last 400 cycles corrects it
  for drift, and the regression's own variance is its uncertainty.
- The scatter's log variance is fitted on the levels, the nearness to each limit and the size of the
  transient. Its tail is fitted to the largest 1% of the errors.
- Once a limit has twice been crossed where the scatter gave that under 0.1%, a Poisson regression learns
  where crossings happen.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from typing import Self

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.base.json_files import open_document, write_document
from hcci.data.limits import Interval
from hcci.identify.risk.exceedance import ScatterModel
from hcci.identify.risk.features import FeatureBank
from hcci.identify.risk.guard_limit import GuardLimit
from hcci.identify.risk.regression import NOISE_VARIANCE
from hcci.identify.risk.schema import StoredRisk
from hcci.identify.surface.form import warp

MARGIN_CAP = 1.4
"""Cap on the normalized margin, so that deep misfires do not dominate the regression."""
MIN_MARGIN = -10.0
MIN_COMPRESSED = -1.0
"""Below this margin, the compression goes on as a straight line."""


def compress(margins: Floats, growth: Floats) -> Floats:
    """Margins on a scale whose slope falls by exp(growth) from the safe point to the limit. 0 and 1 stay."""
    curved = np.maximum(margins, MIN_COMPRESSED)
    straight = (margins - curved) * np.exp(-growth * MIN_COMPRESSED)
    return np.asarray((warp(curved, -growth) + straight) / warp(np.ones_like(growth), -growth))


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
    """What the screen knows: the mean margins along any commands, and the crossings about those means.

    A `RiskLearner` fits it, and `RiskModel.load` reads that of a run. It predicts from where the engine is,
    so it must be given every cycle, through `follow` or its `bank`.
    """

    def __init__(self, limits: Sequence[GuardLimit], bank: FeatureBank) -> None:
        self.limits = limits
        self.bank = bank
        self.safe_distance: Floats = np.full(len(limits), np.nan)
        """From the safe point's value to each limit, in the measurement's unit."""
        self.growth: Floats = np.zeros(len(limits))
        """Of each margin's compression. All that follows is on that scale."""
        self.weights: Floats = np.zeros((bank.size, len(limits)), np.float32)
        self.covariance_root: Floats = np.eye(bank.size, dtype=np.float32)
        self.drift: Floats = np.zeros(len(limits))
        self.scatter: ScatterModel | None = None
        self.crossing_rates: dict[int, Floats] = {}
        """The weights of the log rate, for each limit that has been crossed without warning."""

    @property
    def names(self) -> list[str]:
        """The actuators, in the order in which arrays of levels have them."""
        return self.bank.names

    def follow(self, values: Mapping[str, float]) -> None:
        """Advance by one cycle. `values` has the commands in force and the conditions, in their units."""
        self.bank.follow_cycle(values)

    def errors(self, values: Mapping[str, float]) -> Floats:
        """[limits]: how far a cycle's margins lie above their mean, or NaN. Ask before it is followed."""
        point = self.bank.box.to_unit([[[values[name] for name in self.names]]])
        mean = self.bank.path_features(point, np.arange(1))[0, 0] @ self.weights + self.drift
        excess = [
            np.max([limit.sign * (values.get(column, np.nan) - limit.value) for column in limit.columns])
            for limit in self.limits
        ]
        margins = np.minimum(1 + excess / self.safe_distance, MARGIN_CAP)
        return np.asarray(compress(margins, self.growth) - mean)

    def tighten(self, limits: Sequence[GuardLimit]) -> None:
        """Judge crossings of these limits from now on, where they are tighter than those it learned with."""
        values = {(limit.signal, limit.sign): limit.value for limit in limits}
        tightened = list(self.limits)
        for index, limit in enumerate(self.limits):
            value = values.get((limit.signal, limit.sign), limit.value)
            nearer = limit.sign * (limit.value - value) / self.safe_distance[index]
            if nearer > 0:
                self.drift[index] += 1 - compress(1 - nearer, self.growth[index])
                tightened[index] = replace(limit, value=value)
        self.limits = tightened

    def log_exceedance(self, levels: Floats) -> Floats:
        """The log probability that each of the next cycles crosses each limit.

        Args:
            levels: Commands in the actuators' units, shape (paths, cycles, actuators).

        Returns:
            Shape (paths, cycles, limits). It goes on rising past 0, so that it keeps its gradient.
        """
        paths, cycles, _ = levels.shape
        features = self.bank.path_features(self.bank.box.to_unit(levels), np.arange(cycles))
        features = features.reshape(-1, self.bank.size)
        mean, variance = self._margins(features)
        return self._log_exceedance(features, mean, variance).reshape(paths, cycles, len(self.limits))

    def forecast(self, paths: Floats, state: Floats | None = None) -> Forecast:
        """For steps whose commands are `paths`, in the unit box, shape (steps, cycles, actuators).

        They start from the filter bank's `state`, by default the present one.
        """
        elapsed, durations = _quadrature(paths.shape[1])
        features = self.bank.path_features(paths, elapsed, state).reshape(-1, self.bank.size)
        mean, variance = self._margins(features)
        # With the uncertainty of the mean, and without it.
        log_probabilities = self._log_exceedance(features, mean, np.stack([variance, 0 * variance]))

        shape = len(paths), len(elapsed), len(self.limits)
        probabilities = np.exp(np.minimum(log_probabilities, 0)).reshape(2, *shape)
        crossings, crossings_if_certain = durations @ probabilities
        return Forecast(
            risk=-np.expm1(-crossings.sum(axis=1)),
            expected_crossings=crossings_if_certain,
            peaks=self._in_units(mean.reshape(shape).max(axis=1)),
            information_gain=np.log1p(variance.reshape(shape[:2]) @ durations / NOISE_VARIANCE),
        )

    def _in_units(self, means: Floats) -> Floats:
        """The measurements that means [steps, limits] stand for."""
        grid = np.linspace(MIN_MARGIN, MARGIN_CAP, 200)
        scales = compress(grid[:, None], self.growth)
        values = np.empty(means.shape)
        for index, limit in enumerate(self.limits):
            margins = np.interp(means[:, index], scales[:, index], grid)
            values[:, index] = limit.value + limit.sign * (margins - 1) * self.safe_distance[index]
        return values

    def design(self, features: Floats, mean: Floats) -> Floats:
        """What crossings may depend on: the levels, being in a transient, and each margin with a hinge."""
        margins = np.clip(mean, -1, MARGIN_CAP)
        return np.hstack([self.bank.main_features(features), margins, np.maximum(margins - 0.3, 0)])

    def _margins(self, features: Floats) -> tuple[Floats, Floats]:
        """Their mean [cycles, limits], and its variance [cycles, 1]."""
        whitened = features @ self.covariance_root
        variance = np.einsum("ij,ij->i", whitened, whitened)[:, None]
        return features @ self.weights + self.drift, variance

    def _log_exceedance(self, features: Floats, mean: Floats, variance: Floats) -> Floats:
        """[..., cycles, limits]: the higher of the two, by the scatter or by past crossings."""
        design = self.design(features, mean)
        if self.scatter:
            logs = self.scatter.log_exceedance(design, 1 - mean, variance)
        else:
            logs = np.zeros(np.broadcast_shapes(mean.shape, variance.shape))
        for index, weights in self.crossing_rates.items():
            logs[..., index] = np.maximum(logs[..., index], design @ weights)
        return logs

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the model as plain JSON, to the file `path` or to risk.json in that folder."""
        bank = self.bank
        ranges = zip(bank.names, bank.box.low, bank.box.high, bank.safe_levels, strict=True)
        stored = StoredRisk.model_validate(
            {
                "actuators": [
                    {"name": name, "minimum": low, "maximum": high, "safe_level": safe}
                    for name, low, high, safe in ranges
                ],
                "conditions": [
                    {"name": name, "nominal": bank.nominal.get(name), "tolerance": tolerance}
                    for name, tolerance in bank.tolerances.items()
                ],
                "limits": [
                    asdict(limit) | {"safe_distance": None if np.isnan(distance) else distance}
                    for limit, distance in zip(self.limits, self.safe_distance, strict=True)
                ],
                "cycles_after_misfire": bank.cycles_after_misfire,
                "frequencies": bank.frequencies,
                "phases": bank.phases,
                "growth": self.growth,
                "weights": self.weights,
                "covariance_root": self.covariance_root,
                "drift": self.drift,
                "scatter": asdict(self.scatter) if self.scatter else None,
                "crossing_rates": [self.crossing_rates.get(index) for index in range(len(self.limits))],
            }
        )
        write_document(Path(path), "risk", stored.model_dump(), overwrite=overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The model in the file `path`, or in the risk.json of that folder, settled at its safe point."""
        with open_document(Path(path), "risk") as body:
            stored = StoredRisk.model_validate(body)
            bank = FeatureBank(
                {one.name: Interval(one.minimum, one.maximum) for one in stored.actuators},
                [one.safe_level for one in stored.actuators],
                tolerances={one.name: one.tolerance for one in stored.conditions},
                nominal={one.name: one.nominal for one in stored.conditions if one.nominal is not None},
                cycles_after_misfire=stored.cycles_after_misfire,
            )
            model = cls([limit.restore() for limit in stored.limits], bank)
            design = model.design(np.empty((0, bank.size)), np.empty((0, len(model.limits))))
            stored.check(bank, design.shape[1])
        bank.frequencies = stored.frequencies.astype(np.float32)
        bank.phases = stored.phases.astype(np.float32)
        model.safe_distance = np.array([limit.safe_distance for limit in stored.limits], dtype=float)
        model.weights = stored.weights.astype(np.float32)
        model.covariance_root = stored.covariance_root.astype(np.float32)
        model.growth = stored.growth
        model.drift = stored.drift
        model.scatter = stored.scatter.restore() if stored.scatter else None
        model.crossing_rates = {
            index: weights for index, weights in enumerate(stored.crossing_rates) if weights is not None
        }
        return model


@cache
def _quadrature(hold: int) -> tuple[Ints, Floats]:
    """The cycles of a hold at which it is judged, close together at first, and how many each stands for."""
    spaced = np.geomspace(1, hold, 11).round().astype(int) - 1
    elapsed = np.union1d(np.arange(min(hold, 4)), spaced)
    midpoints = (elapsed[1:] + elapsed[:-1]) / 2
    return elapsed, np.diff(np.r_[-0.5, midpoints, hold - 0.5])
