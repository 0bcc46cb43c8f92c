"""Between the supervisor and a planner: collects what the planner is to see, and asks it."""

import logging
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from hcci.base.errors import InputError
from hcci.data.can.assembly import CycleData
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.config.config import Config
from hcci.rig.planners.planner import Finished, Levels, Observations, Phase, Planner, Step, StepResult
from hcci.rig.planners.routes import find_routes
from hcci.rig.supervisor.inputs import Finish, OperatingPoint, Plan, SupervisorInput, WayHome

ROUTE_GROWTH = 1.2
"""The growth in an envelope's stable points after which the routes home are found again."""

PlannerResult = tuple[list[SupervisorInput], list[dict[str, Any]]]
"""The inputs from one call of a planner, with its `Plan` or `Finish` last; and its notes for the log."""
PlannerJob = Callable[[], PlannerResult]
"""One call of the planner, with its observations bound, so that another thread can make it."""
Rows = list[tuple[float, ...]]


class PlannerRunner:
    def __init__(self, config: Config, planner: Planner) -> None:
        self.planner = planner
        self.resumed_after: int | None = None
        """For the planner's next `Observations`."""
        self._config = config
        self._columns = ["cycle", "step", *config.units]
        self._rows: Rows = []
        self._step_results: list[StepResult] = []
        self._point = OperatingPoint({})
        self._routed_for: tuple[Phase, OperatingPoint] | None = None
        self._routed_points = 0

    def observe(self, data: CycleData | None, step_results: Iterable[StepResult] = ()) -> None:
        """Collect what the planner is to see when it is next asked."""
        if data:
            self._rows.append((data.cycle, data.step, *data.values.values()))
        self._step_results += step_results

    def job(self, levels: Levels, *, repeated: bool = False) -> PlannerJob:
        """The job that asks for a step from `levels`. A `repeated` one only restores a resumed planner."""
        results = tuple(self._step_results)
        job = partial(self._ask, self._rows, results, levels, self.resumed_after, repeated=repeated)
        self._rows, self._step_results, self.resumed_after = [], [], None
        return job

    def changes(self, phase: Phase) -> list[SupervisorInput]:
        """What the supervisor has not been told yet of the planner's conditions, safe point and envelope."""
        changes: list[SupervisorInput] = []
        safe_point = getattr(self.planner, "safe_point", None)
        if safe_point is not None:
            safe_point = self._checked(safe_point)
        number = getattr(self.planner, "point_number", 0)
        point = OperatingPoint(dict(self.planner.conditions), safe_point, number=number)
        if point != self._point:
            self._point = point
            changes.append(point)
        envelope = getattr(self.planner, "envelope", None)
        if isinstance(envelope, Envelope):
            points = len(envelope.stable)
            if self._routed_for != (phase, point) or points > ROUTE_GROWTH * self._routed_points:
                self._routed_for, self._routed_points = (phase, point), points
                safe = safe_point or self._config.safe_levels
                changes.append(WayHome(find_routes(envelope, safe, self._config.command_limits)))
        return changes

    def _ask(
        self,
        rows: Rows,
        step_results: tuple[StepResult, ...],
        levels: Levels,
        resumed_after: int | None,
        *,
        repeated: bool,
    ) -> PlannerResult:
        table = np.array(rows, dtype=float).reshape(-1, len(self._columns))
        cycles = dict(zip(self._columns, table.T, strict=True))
        observations = Observations(cycles, step_results, levels, resumed_after)
        try:
            answer = self.planner.next_step(observations)
            inputs = [] if repeated else self._inputs(answer, levels)
        except (InputError, OSError) as error:
            inputs = [Finish("failed", str(error))]
        except Exception as error:  # the run must end at the safe point, whatever went wrong
            logging.getLogger(__name__).debug("The planner failed", exc_info=True)
            inputs = [Finish("failed", f"the planner failed: {error!r}")]
        notes = self.planner.notes.copy()
        self.planner.notes.clear()
        return inputs, notes

    def _inputs(self, answer: Step | Finished, origin: Levels) -> list[SupervisorInput]:
        if isinstance(answer, Finished):
            return [Finish(answer.outcome, answer.reason)]
        for levels in (answer.levels, answer.fallback or answer.levels, *(via for via, _ in answer.via)):
            self._checked(levels)
        return [*self.changes(answer.phase), Plan(answer, origin)]

    def _checked(self, levels: Levels) -> Levels:
        """Wrong levels must fail here, where the rig can still ramp home."""
        if len(levels) != len(self._config.actuators):
            raise InputError(f"the planner must give a level for each of {', '.join(self._config.actuators)}")
        return tuple(map(float, levels))
