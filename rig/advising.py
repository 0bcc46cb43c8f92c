"""Between the supervisor and a planner: collects what the planner is to see, and asks it."""

import logging
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from hcci.identify.errors import InputError
from hcci.identify.runs.assembly import Report
from hcci.rig.planning import Ending, Finished, Planner, Seen
from hcci.rig.settings import Config
from hcci.rig.supervisor.notices import Finish, Notice, Plan
from hcci.rig.supervisor.state import Decision

Advice = tuple[Plan | Finish, list[dict[str, Any]]]
"""A planner's answer, and its notes for the log."""


class Adviser:
    def __init__(self, config: Config, planner: Planner) -> None:
        self.planner = planner
        self._columns = ["cycle", "step", *config.units]
        self._rows: list[tuple[float, ...]] = []
        self._endings: list[Ending] = []
        self._threads = ThreadpoolController()

    def observe(self, given: Report | Notice, decision: Decision) -> Callable[[], Advice] | None:
        """Note an input and what came of it. If a step is wanted, returns the slow job that gets one."""
        if isinstance(given, Report):
            self._rows.append((given.cycle, given.step, *given.values.values()))
        self._endings += decision.endings
        if not decision.ask:
            return None
        rows, endings, levels = self._rows, tuple(self._endings), decision.state.levels
        self._rows, self._endings = [], []

        def ask() -> Advice:
            table = np.array(rows, dtype=float).reshape(-1, len(self._columns))
            seen = Seen(dict(zip(self._columns, table.T, strict=True)), endings, levels)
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
