"""Whether the data is enough: how much of the envelope it covers, and how much more of it would help."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from hcci.identify.risk.features import CycleBatch
from hcci.rig.config.excitation import ExcitationSettings
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid
from hcci.rig.planners.excitation.learning_curve import LearningCurve

SUFFICIENCY = "sufficiency"
"""The event that holds the result of a check."""
FIRST_CHECK = 1500
CHECK_EVERY = 400
"""Cycles between checks. In a long run, a twentieth of the cycles so far."""
FOLD_CYCLES = 200
"""About as many cycles in a row share a fold, since neighboring cycles have alike errors."""
WEIGHTS_PER_ACTUATOR = 70
"""For each output of the final model."""
NETWORK_SHARE = 1 / 3
"""Of the quick model's excess error. A network finds a curved response from fewer cycles than fixed features.

Both numbers are from the neural model's learning curves on the three small engines of the benchmarks.
"""


class Convergence:
    """Estimates what doubling the data would take off the final model's error.

    `outputs` gives the unit of each measurement to predict, and `features` counts those of a batch.
    """

    def __init__(
        self, settings: ExcitationSettings, grid: CoverageGrid, outputs: Mapping[str, str], features: int
    ) -> None:
        self.visits = np.zeros(grid.size, int)
        """Usable cycles in each cell."""
        self.cycles = 0
        self.enough = False
        self._settings = settings
        self._grid = grid
        self._outputs = outputs
        self._curve = LearningCurve(features, len(outputs))
        self._next_check = FIRST_CHECK
        self._error_text = ""

    @property
    def status(self) -> str:
        verdict = "the data is enough" if self.enough else "more data is needed"
        return f"coverage {self._grid.coverage(self.visits):.0%}{self._error_text}: {verdict}"

    def add_survey(self, batch: CycleBatch) -> None:
        """The final model is fitted on these cycles too, but they cover nothing and are not validated on."""
        self._learn(batch, None)

    def add(self, batch: CycleBatch) -> dict[str, Any] | None:
        """Count cycles of the excitation. Returns an event if a check is due."""
        self._learn(batch, self.cycles // FOLD_CYCLES)
        self.cycles += len(batch.points)
        self.visits += self._grid.visits(batch.points[batch.usable])
        if self.cycles < self._next_check or not self._curve.rows:
            return None
        self._next_check = self.cycles + max(CHECK_EVERY, self.cycles // 20)
        return self._check()

    def _learn(self, batch: CycleBatch, fold: int | None) -> None:
        if self._outputs:
            measured = np.column_stack([batch.columns[name] for name in self._outputs])
            rows = batch.usable & np.isfinite(measured).all(axis=1)
            self._curve.add(batch.features[rows], measured[rows], fold)

    def _check(self) -> dict[str, Any]:
        rmse, remaining = self._curve.estimate()
        # A model with p weights that is fitted on n rows has an RMSE at least p / 2n above the least.
        weights = WEIGHTS_PER_ACTUATOR * len(self._grid.region.names)
        excess = max(NETWORK_SHARE * float(remaining.max()), weights / (2 * self._curve.rows))
        gain = min(excess, 1.0) / 2  # the excess falls as 1 / n
        coverage = self._grid.coverage(self.visits)
        self.enough = coverage >= self._settings.enough_coverage and gain < self._settings.enough_gain
        errors = dict(zip(self._outputs, rmse.tolist(), strict=True))
        texts = [f"{name} {errors[name]:.3g} {unit}".strip() for name, unit in self._outputs.items()]
        self._error_text = f", validation error {', '.join(texts)} (twice the data would take off {gain:.1%})"
        return {
            "event": SUFFICIENCY,
            "reason": self.status,
            "cycles": self.cycles,
            "coverage": coverage,
            "errors": errors,
            "gain": gain,
            "enough": self.enough,
        }
