"""Whether the data is enough: how much of the envelope it covers, and what more of it still buys."""

from collections import deque
from typing import Any

import numpy as np

from hcci.base.arrays import Floats
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid
from hcci.rig.planners.excitation.memory import Regression, Stretch

CHECK = "sufficiency"
BLOCK = 1000
"""Cycles between checks, at the least. In a long run it is a twentieth of the cycles so far."""
POOLED = 3
"""Checks over which the gain is taken, so that no lucky block ends a run."""


class Convergence:
    """Scores each block of new cycles with two models that have not seen it.

    One was fitted on all the cycles before the block and one on half of them. Both are scored on the same
    cycles, so what differs is the worth of doubling the data, however hard the block is.
    """

    def __init__(self, config: Config, grid: CoverageGrid, features: int) -> None:
        self._settings, self._grid, self._units = config.excitation, grid, config.units
        self._outputs = list(config.model.outputs)
        self._regression = Regression(features, len(self._outputs))
        self._origin: Floats | None = None
        self._fits: list[tuple[int, Floats]] = []
        self._scored = 0
        self._squares = np.zeros((2, len(self._outputs)))
        self._blocks: deque[Floats] = deque(maxlen=POOLED)
        self._errors = ""
        self.visits = np.zeros(len(grid.centers), int)
        """Usable cycles in each cell."""
        self.cycles = 0
        self.enough = False

    @property
    def status(self) -> str:
        verdict = "the data is enough" if self.enough else "more data is needed"
        return f"coverage {self._grid.coverage(self.visits):.0%}{self._errors}: {verdict}"

    def take(self, stretch: Stretch) -> dict[str, Any] | None:
        """Count cycles of the excitation. Returns an event if they complete a block."""
        self.cycles += len(stretch.points)
        self.visits += self._grid.visits(stretch.points[stretch.usable])
        if not self._outputs:
            return None
        measured = np.column_stack([stretch.columns[name] for name in self._outputs])
        rows = stretch.usable & np.isfinite(measured).all(axis=1)
        if not rows.any():
            return None
        if self._origin is None:
            self._origin = measured[rows][0]
        features, measured = stretch.features[rows], measured[rows] - self._origin
        self._regression.add(features, measured)
        if self._fits:
            half = min(self._fits, key=lambda fit: abs(2 * fit[0] - self._fits[-1][0]))
            for squares, (_, weights) in zip(self._squares, (self._fits[-1], half), strict=True):
                squares += np.square(measured - features @ weights).sum(axis=0)
            self._scored += len(measured)
        last = self._fits[-1][0] if self._fits else 0
        if self.cycles < last + max(BLOCK, last // 20):
            return None
        event = self._check() if self._fits else None
        self._fits.append((self.cycles, self._regression.posterior()[0]))
        return event

    def _check(self) -> dict[str, Any]:
        errors = np.sqrt(self._squares[0] / self._scored)
        if len(self._fits) > 1:
            self._blocks.append(self._squares / self._scored)
        self._squares, self._scored = np.zeros_like(self._squares), 0
        coverage = self._grid.coverage(self.visits)
        texts = (f"{n} {e:.3g} {self._units[n]}".strip() for n, e in zip(self._outputs, errors, strict=True))
        self._errors = f", validation error {', '.join(texts)}"
        gain = None
        if len(self._blocks) == POOLED:
            whole, half = np.sum(self._blocks, axis=0)
            gain = float(np.max(1 - np.sqrt((whole + 1e-18) / (half + 1e-18))))
            self._errors += f" (doubling the data took off {max(gain, 0):.1%})"
            self.enough = coverage >= self._settings.enough_coverage and gain < self._settings.enough_gain
        return {
            "event": CHECK,
            "reason": self.status,
            "cycles": self.cycles,
            "coverage": coverage,
            "errors": dict(zip(self._outputs, errors.tolist(), strict=True)),
            "gain": gain,
            "enough": self.enough,
        }
