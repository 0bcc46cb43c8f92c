"""The planner of the excitation: the steps of either strategy, and the checks on convergence and drift."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

from hcci.identify.risk.features import CycleBatch, Cycles
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.aprbs import Aprbs
from hcci.rig.planners.excitation.convergence import Convergence
from hcci.rig.planners.excitation.coverage_grid import CoverageGrid
from hcci.rig.planners.excitation.drift import REFERENCE, ReferenceEvent, drift_trends, measure_reference
from hcci.rig.planners.excitation.pacing import Pacing
from hcci.rig.planners.excitation.region import Region
from hcci.rig.planners.excitation.risk_learning import (
    feature_bank,
    follow,
    follow_in_batches,
    trained_learner,
)
from hcci.rig.planners.excitation.screening import StepScreen
from hcci.rig.planners.planner import Finished, Observations, Step


class Excitation:
    """Excites the engine within `region`, at one operating point.

    The screen first learns from `earlier`, the cycles of other runs or operating points, and then from
    `survey`, those that lead up to now.
    """

    phase: Literal["survey", "excite"] = "excite"

    def __init__(
        self,
        config: Config,
        region: Region,
        earlier: Sequence[Cycles] = (),
        survey: Cycles | None = None,
    ) -> None:
        self.conditions: Mapping[str, float] = region.conditions
        self.envelope = region.envelope
        self.notes: list[dict[str, Any]] = []
        self._config = config
        self._bank = feature_bank(config, region.conditions)
        grid = CoverageGrid(region)
        outputs = {name: config.units[name] for name in config.model.outputs}
        self._convergence = Convergence(config.excitation, grid, outputs, self._bank.size)
        self._pacing = Pacing(region, config.excitation.min_hold)
        self._aprbs = Aprbs(config.excitation, region, self._pacing, config.seed)
        self._references: list[ReferenceEvent] = []
        self._drifting: set[str] = set()
        self._screen = None
        if config.excitation.strategy == "screened":
            learner = trained_learner(config, self._bank, earlier)
            self._screen = StepScreen(
                config.excitation, grid, self._pacing, learner, config.safe_levels, config.seed, self.notes
            )
        for batch in follow_in_batches(self._bank, survey, config) if survey else ():
            self._convergence.add_survey(batch)
            if self._screen:
                self._screen.learner.learn(batch)

    def next_step(self, observations: Observations) -> Step | Finished:
        batch = follow(self._bank, observations.cycles, self._config)
        convergence = self._convergence
        if event := convergence.add(batch):
            self.notes.append(event)
        if convergence.enough and self._config.excitation.until_converged:
            return Finished("converged", convergence.status)
        self._pacing.observe(observations)
        if self._screen is None:
            levels, ramp, hold = self._aprbs.next_step()
            return Step(levels, ramp + hold, ahead=not self._pacing.paced, status=convergence.status)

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
