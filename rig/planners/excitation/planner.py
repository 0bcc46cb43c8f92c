"""The planner of the excitation: the steps of either strategy, and the checks on convergence and drift."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from hcci.identify.risk.features import CycleBatch, Cycles, FeatureBank
from hcci.identify.risk.model import RiskModel
from hcci.identify.runs.cleaning import misfired
from hcci.rig.config.config import Config
from hcci.rig.config.limits import step_limits
from hcci.rig.planners.excitation.aprbs import planned_steps
from hcci.rig.planners.excitation.convergence import Convergence
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid
from hcci.rig.planners.excitation.drift import REFERENCE, ReferenceEvent, drift_trends, measure_reference
from hcci.rig.planners.excitation.screening import StepScreen
from hcci.rig.planners.planner import Finished, Observations, Step

BATCH_CYCLES = 5000
"""Cycles of a long run that are learned at a time."""


class Excitation:
    """`earlier` are the cycles of other runs, and `survey` those of this run so far."""

    phase: Literal["survey", "excite"] = "excite"

    def __init__(
        self,
        config: Config,
        grid: CoverageGrid,
        earlier: Sequence[Cycles] = (),
        survey: Cycles | None = None,
    ) -> None:
        self.conditions: Mapping[str, float] = grid.conditions
        self.notes: list[dict[str, Any]] = []
        self._config = config
        self._bank = FeatureBank(
            {name: actuator.limits for name, actuator in config.actuators.items()},
            config.safe_levels,
            tolerances=config.start.conditions,
            nominal=grid.conditions,
            cycles_after_misfire=config.cleaning.after,
        )
        outputs = {name: config.units[name] for name in config.model.outputs}
        self._convergence = Convergence(config.excitation, grid, outputs, self._bank.size)
        self._planned = planned_steps(config.excitation, grid, config.seed)
        self._references: list[ReferenceEvent] = []
        self._drifting: set[str] = set()
        self._screen = None
        if config.excitation.strategy == "screened":
            model = self._risk_model(earlier, survey)
            self._screen = StepScreen(
                config.excitation, grid, model, config.safe_levels, config.seed, self.notes
            )

    def next_step(self, observations: Observations) -> Step | Finished:
        batch = self._follow(observations.cycles)
        convergence = self._convergence
        if event := convergence.add(batch):
            self.notes.append(event)
        if convergence.enough and self._config.excitation.until_converged:
            return Finished("converged", convergence.status)
        if self._screen is None:
            return replace(next(self._planned), status=convergence.status)

        self._screen.model.learn(batch)
        for result in observations.endings:
            if result.step.label == REFERENCE:
                self._check_drift(batch, result.number)
        step = self._screen.next_step(observations, convergence.visits, convergence.cycles)
        drift = f"; drift in {', '.join(sorted(self._drifting))}" if self._drifting else ""
        return replace(step, status=convergence.status + drift)

    def _risk_model(self, earlier: Sequence[Cycles], survey: Cycles | None) -> RiskModel:
        model = RiskModel(step_limits(self._config), self._bank)
        for cycles in earlier:
            for batch in self._batches(cycles):
                model.learn(batch)
            model.restart()
        if survey:
            for batch in self._batches(survey):
                model.learn(batch)
        return model

    def _follow(self, cycles: Cycles) -> CycleBatch:
        return self._bank.follow(cycles, misfired(cycles, self._config, self._config.cleaning))

    def _batches(self, cycles: Cycles) -> Iterator[CycleBatch]:
        for start in range(0, len(cycles["cycle"]), BATCH_CYCLES):
            rows = slice(start, start + BATCH_CYCLES)
            yield self._follow({name: np.asarray(values[rows]) for name, values in cycles.items()})

    def _check_drift(self, batch: CycleBatch, step: int) -> None:
        config = self._config
        names = [*config.model.outputs, *config.start.conditions]
        event = measure_reference(batch, step, names, config.excitation.reference_hold)
        if event is None:
            return
        self.notes.append(event)
        self._references.append(event)
        trends = drift_trends(self._references)
        drifting = {name for name, trend in trends.items() if trend.drifts and name in config.model.outputs}
        for name in sorted(drifting - self._drifting):
            change = f"{trends[name].change:+.3g} {config.units[name]}".strip()
            self.notes.append({"event": "drift", "reason": f"{name} at the safe point has moved by {change}"})
        self._drifting = drifting
