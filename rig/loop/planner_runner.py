"""Between the supervisor and a planner: collects what the planner is to see, and asks it."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from hcci.base.errors import InputError
from hcci.data.can.assembly import CycleData
from hcci.rig.config.config import Config
from hcci.rig.planners.planner import Finished, Observations, Planner, StepResult
from hcci.rig.supervisor.inputs import Finish, Plan, SupervisorInput
from hcci.rig.supervisor.state import Decision

PlannerResult = tuple[Plan | Finish, list[dict[str, Any]]]
"""A planner's answer, and its notes for the log."""


class PlannerRunner:
    def __init__(self, config: Config, planner: Planner) -> None:
        self.planner = planner
        self._columns = ["cycle", "step", *config.units]
        self._rows: list[tuple[float, ...]] = []
        self._endings: list[StepResult] = []
        self._threads = ThreadpoolController()

    def observe(
        self, given: CycleData | SupervisorInput, decision: Decision
    ) -> Callable[[], PlannerResult] | None:
        """Note an input and what came of it. If a step is wanted, returns the slow job that gets one."""
        if isinstance(given, CycleData):
            self._rows.append((given.cycle, given.step, *given.values.values()))
        self._endings += decision.endings
        if not decision.ask:
            return None
        rows, endings, levels = self._rows, tuple(self._endings), decision.state.levels
        self._rows, self._endings = [], []

        def ask() -> PlannerResult:
            table = np.array(rows, dtype=float).reshape(-1, len(self._columns))
            seen = Observations(dict(zip(self._columns, table.T, strict=True)), endings, levels)
            try:
                # Planners' matrices are small, and idle BLAS threads would spin on the control loop's core.
                with self._threads.limit(limits=1, user_api="blas"):
                    answer = self.planner.next_step(seen)
            except (InputError, OSError) as error:
                answer = Finished("failed", str(error))
            except Exception as error:  # the engine must be brought home, whatever went wrong
                logging.getLogger(__name__).debug("The planner failed", exc_info=True)
                answer = Finished("failed", f"the planner failed: {error!r}")
            notes = self.planner.notes.copy()
            self.planner.notes.clear()
            if isinstance(answer, Finished):
                return Finish(answer.outcome, answer.reason), notes
            return Plan(answer, levels), notes

        return ask
