"""The planner of the excitation: either strategy's steps, and a watch on what they bring."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from hcci.base.arrays import Floats
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.aprbs import planned_steps
from hcci.rig.planners.excitation.convergence import Convergence
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid
from hcci.rig.planners.excitation.drift import REFERENCE, Visit, drift_trends, measure
from hcci.rig.planners.excitation.memory import Memory, Stretch
from hcci.rig.planners.excitation.screening import Screen
from hcci.rig.planners.planner import Finished, Observations, Step

Cycles = Mapping[str, Floats]
"""Columns of a log by name."""

CHUNK = 5000
"""Cycles of a long log that are learned at a time."""


class Excitation:
    """`earlier` are the logs of other runs, and `survey` is this run's own so far."""

    phase: Literal["survey", "excite"] = "excite"

    def __init__(
        self,
        config: Config,
        grid: CoverageGrid,
        earlier: Sequence[Cycles] = (),
        survey: Cycles | None = None,
    ) -> None:
        self.conditions = grid.conditions
        self.notes: list[dict[str, Any]] = []
        self._config, self._memory = config, Memory(config, grid)
        self._sufficiency = Convergence(config, grid, self._memory.size)
        self._planned = planned_steps(config, grid)
        self._visits: list[Visit] = []
        self._drifting: set[str] = set()
        self._screen = None
        if config.excitation.strategy == "screened":
            self._screen = Screen(config, grid, self._memory, self.notes)
            for cycles in earlier:
                for stretch in self._stretches(cycles):
                    self._screen.hazard.learn(stretch)
                self._memory.restart()
                self._screen.hazard.restart()
            for stretch in self._stretches(survey) if survey else ():
                self._screen.hazard.learn(stretch)

    def next_step(self, seen: Observations) -> Step | Finished:
        stretch, sufficiency = self._memory.follow(seen.cycles), self._sufficiency
        if check := sufficiency.take(stretch):
            self.notes.append(check)
        if sufficiency.enough and self._config.excitation.until_converged:
            return Finished("converged", sufficiency.status)
        if self._screen is None:
            return replace(next(self._planned), status=sufficiency.status)
        self._screen.hazard.learn(stretch)
        for ending in seen.endings:
            if ending.step.label == REFERENCE and (visit := measure(stretch, ending.number, self._config)):
                self._note_reference(visit)
        step = self._screen.next_step(seen, sufficiency.visits, sufficiency.cycles)
        drift = f"; drift in {', '.join(sorted(self._drifting))}" if self._drifting else ""
        return replace(step, status=sufficiency.status + drift)

    def _stretches(self, cycles: Cycles) -> Iterator[Stretch]:
        for start in range(0, len(cycles["cycle"]), CHUNK):
            yield self._memory.follow(
                {name: np.asarray(v[start : start + CHUNK]) for name, v in cycles.items()}
            )

    def _note_reference(self, visit: dict[str, Any]) -> None:
        self.notes.append(visit)
        self._visits.append(visit)
        found = drift_trends(self._visits)
        drifting = {name for name in self._config.model.outputs if name in found and found[name].drifts}
        for name in sorted(drifting - self._drifting):
            change = f"{found[name].change:+.3g} {self._config.units[name]}".strip()
            self.notes.append({"event": "drift", "reason": f"{name} at the safe point has moved by {change}"})
        self._drifting = drifting
