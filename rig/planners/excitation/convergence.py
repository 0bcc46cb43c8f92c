"""Whether the data is enough: how much of the envelope it covers, and how much more of it would help."""

from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.risk.features import CycleBatch
from hcci.identify.risk.regression import BayesianRegression
from hcci.rig.config.excitation import ExcitationSettings
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid

SUFFICIENCY = "sufficiency"
"""The event that holds the result of a check."""
MIN_BLOCK_CYCLES = 1000
"""Between checks. In a long run a block is a twentieth of the cycles so far."""
POOLED_BLOCKS = 3
"""The gain is taken over this many, so that no lucky block ends a run."""


class Convergence:
    """Scores each block of new cycles with two models that have not seen it.

    One was fitted on all the cycles before the block and one on half of them. Both are scored on the same
    cycles, so what differs is the gain from doubling the data, however hard the block is.
    `outputs` gives the unit of each measurement to predict.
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
        self._regression = BayesianRegression(features, len(outputs))
        self._origin: Floats | None = None
        self._fits: dict[int, Floats] = {}  # the weights, by the cycles at the time
        self._scored_cycles = 0
        self._squared_errors = np.zeros((2, len(outputs)))  # of the fit on all cycles, and on half
        self._block_errors: deque[Floats] = deque(maxlen=POOLED_BLOCKS)
        self._error_text = ""

    @property
    def status(self) -> str:
        verdict = "the data is enough" if self.enough else "more data is needed"
        return f"coverage {self._grid.coverage(self.visits):.0%}{self._error_text}: {verdict}"

    def add(self, batch: CycleBatch) -> dict[str, Any] | None:
        """Count cycles of the excitation. Returns an event if they complete a block."""
        self.cycles += len(batch.points)
        self.visits += self._grid.visits(batch.points[batch.usable])
        if not self._outputs:
            return None
        measured = np.column_stack([batch.columns[name] for name in self._outputs])
        rows = batch.usable & np.isfinite(measured).all(axis=1)
        if not rows.any():
            return None
        if self._origin is None:
            self._origin = measured[rows][0]
        features = batch.features[rows]
        targets = measured[rows] - self._origin
        self._regression.add(features, targets)

        latest = max(self._fits, default=0)
        if self._fits:
            half = min(self._fits, key=lambda cycles: abs(2 * cycles - latest))
            for index, fit in enumerate((latest, half)):
                self._squared_errors[index] += np.square(targets - features @ self._fits[fit]).sum(axis=0)
            self._scored_cycles += len(targets)
        if self.cycles < latest + max(MIN_BLOCK_CYCLES, latest // 20):
            return None
        event = self._check() if self._fits else None
        self._fits[self.cycles], _ = self._regression.posterior()
        return event

    def _check(self) -> dict[str, Any]:
        mean_squares = self._squared_errors / self._scored_cycles
        self._squared_errors[:] = 0
        self._scored_cycles = 0
        if len(self._fits) > 1:
            self._block_errors.append(mean_squares)
        coverage = self._grid.coverage(self.visits)
        errors = dict(zip(self._outputs, np.sqrt(mean_squares[0]).tolist(), strict=True))
        texts = [f"{name} {errors[name]:.3g} {unit}".strip() for name, unit in self._outputs.items()]
        self._error_text = f", validation error {', '.join(texts)}"
        gain = None
        if len(self._block_errors) == POOLED_BLOCKS:
            whole, half = np.sum(self._block_errors, axis=0)
            gain = float(np.max(1 - np.sqrt((whole + 1e-18) / (half + 1e-18))))
            self._error_text += f" (doubling the data took off {max(gain, 0):.1%})"
            self.enough = coverage >= self._settings.enough_coverage and gain < self._settings.enough_gain
        return {
            "event": SUFFICIENCY,
            "reason": self.status,
            "cycles": self.cycles,
            "coverage": coverage,
            "errors": errors,
            "gain": gain,
            "enough": self.enough,
        }
