"""The planner of the excitation: the steps of either strategy, and the checks on convergence and drift."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from hcci.identify.risk.features import CycleBatch, Cycles
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.aprbs import planned_steps
from hcci.rig.planners.excitation.convergence import Convergence
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid
from hcci.rig.planners.excitation.drift import REFERENCE, ReferenceEvent, drift_trends, measure_reference
from hcci.rig.planners.excitation.risk_learning import feature_bank, follow, trained_learner
from hcci.rig.planners.excitation.screening import StepScreen
from hcci.rig.planners.planner import Finished, Observations, Step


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
        self._bank = feature_bank(config, grid.conditions)
        outputs = {name: config.units[name] for name in config.model.outputs}
        self._convergence = Convergence(config.excitation, grid, outputs, self._bank.size)
        self._planned = planned_steps(config.excitation, grid, config.seed)
        self._references: list[ReferenceEvent] = []
        self._drifting: set[str] = set()
        self._screen = None
        if config.excitation.strategy == "screened":
            learner = trained_learner(config, self._bank, earlier, survey)
            self._screen = StepScreen(
                config.excitation, grid, learner, config.safe_levels, config.seed, self.notes
            )

    def next_step(self, observations: Observations) -> Step | Finished:
        batch = follow(self._bank, observations.cycles, self._config)
        convergence = self._convergence
        if event := convergence.add(batch):
            self.notes.append(event)
        if convergence.enough and self._config.excitation.until_converged:
            return Finished("converged", convergence.status)
        if self._screen is None:
            return replace(next(self._planned), status=convergence.status)

        self._screen.learner.learn(batch)
        for result in observations.endings:
            if result.step.label == REFERENCE:
                self._check_drift(batch, result.number)
        step = self._screen.next_step(observations, convergence.visits, convergence.cycles)
        drift = f"; drift in {', '.join(sorted(self._drifting))}" if self._drifting else ""
        return replace(step, status=convergence.status + drift)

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
