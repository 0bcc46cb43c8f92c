"""Between the supervisor and a planner: collects what the planner is to see, and asks it."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from hcci.base.errors import InputError
from hcci.data.can.assembly import CycleData
from hcci.data.wiring import Wiring
from hcci.rig.planners.planner import Finished, Levels, Observations, Planner, StepResult
from hcci.rig.supervisor.inputs import Finish, Plan, SupervisorInput
from hcci.rig.supervisor.state import Decision

PlannerResult = tuple[Plan | Finish, list[dict[str, Any]]]
"""A planner's answer, and its notes for the log."""
PlannerJob = Callable[[], PlannerResult]
"""One call of the planner, with its observations bound, so that another thread can make it."""


class PlannerRunner:
    def __init__(self, wiring: Wiring, planner: Planner) -> None:
        self.planner = planner
        self._columns = ["cycle", "step", *wiring.units]
        self._rows: list[tuple[float, ...]] = []
        self._step_results: list[StepResult] = []
        self._thread_pools = ThreadpoolController()

    def observe(self, given: CycleData | SupervisorInput, decision: Decision) -> PlannerJob | None:
        """Collect an input and its decision. If a step is needed, return the job that asks the planner."""
        if isinstance(given, CycleData):
            self._rows.append((given.cycle, given.step, *given.values.values()))
        self._step_results += decision.step_results
        if not decision.ask_planner:
            return None
        job = partial(self._ask, self._rows, tuple(self._step_results), decision.state.levels)
        self._rows, self._step_results = [], []
        return job

    def _ask(
        self, rows: list[tuple[float, ...]], step_results: tuple[StepResult, ...], levels: Levels
    ) -> PlannerResult:
        table = np.array(rows, dtype=float).reshape(-1, len(self._columns))
        observations = Observations(dict(zip(self._columns, table.T, strict=True)), step_results, levels)
        try:
            # Planners' matrices are small, and idle BLAS threads would spin on the cycle loop's core.
            with self._thread_pools.limit(limits=1, user_api="blas"):
                answer = self.planner.next_step(observations)
        except (InputError, OSError) as error:
            answer = Finished("failed", str(error))
        except Exception as error:  # the run must end at the safe point, whatever went wrong
            logging.getLogger(__name__).debug("The planner failed", exc_info=True)
            answer = Finished("failed", f"the planner failed: {error!r}")
        notes = self.planner.notes.copy()
        self.planner.notes.clear()
        if isinstance(answer, Finished):
            return Finish(answer.outcome, answer.reason), notes
        return Plan(answer, levels), notes
