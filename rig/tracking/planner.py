"""The steps of a closed-loop run: one for each row of the table. The controller steers within them."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np

from hcci.identify.envelope.envelope import Envelope
from hcci.rig.planners.planner import Finished, Observations, Phase, Step, StepResult
from hcci.rig.tracking.targets import TargetTable

MAX_STEP_CYCLES = 1000
"""A longer row takes several steps, so that trips far apart do not count as steps that trip in a row."""
MAX_TRIPS = 3
"""Trips in a row after which the rest of a table's row is passed over."""
GIVEN_UP = "given_up"


class TargetPlanner:
    """A row that is interrupted, by a trip, a pause or a stop, goes on afterwards from where it was."""

    phase: Phase = "track"

    def __init__(self, table: TargetTable, envelope: Envelope, conditions: Mapping[str, float]) -> None:
        self.envelope = envelope
        self.conditions = conditions
        self.notes: list[dict[str, Any]] = []
        self._table = table
        self._total = int(table.ends[-1])
        self._position = 0
        self._reported: Counter[int] = Counter()
        """The cycles that each step has had in force."""
        self._trips = 0
        self._skipping = False

    def start_of(self, step: Step) -> int:
        """The position in the table at which one of its steps begins. The log keeps it as `progress`."""
        return round((step.progress or 0) * self._total)

    def skip_row(self) -> None:
        """The operator has ended the present step, and with it its row."""
        self._skipping = True

    def next_step(self, observations: Observations) -> Step | Finished:
        numbers, counts = np.unique(observations.cycles["step"], return_counts=True)
        self._reported.update(dict(zip(numbers.astype(int).tolist(), counts.tolist(), strict=True)))
        for result in observations.endings:
            self._position = self._position_after(result)
        rows = len(self._table.ends)
        if self._position >= self._total:
            return Finished("completed", f"the table's {rows:,} targets were tracked")
        row = self._table.row_at(self._position)
        hold = min(int(self._table.ends[row]) - self._position, MAX_STEP_CYCLES)
        label = f"target {row + 1:,} of {rows:,}"
        targets = zip(self._table.names, self._table.targets[row], strict=True)
        status = f"{label}: {', '.join(f'{name} {value:.4g}' for name, value in targets)}"
        progress = self._position / self._total
        return Step(
            observations.levels, hold, "track", label=label, status=status, progress=progress, steered=True
        )

    def _position_after(self, result: StepResult) -> int:
        start = self.start_of(result.step)
        row = self._table.row_at(start)
        done = min(self._reported.pop(result.number, 0), result.step.hold)
        position = start + (result.step.hold if result.how == "held" else done)
        self._trips += result.how == "tripped"
        if self._trips == MAX_TRIPS:
            reason = f"target {row + 1:,} was given up, since it tripped {result.reason} again and again"
            self.notes.append({"event": GIVEN_UP, "reason": reason})
        if self._trips == MAX_TRIPS or self._skipping:
            position = int(self._table.ends[row])
        if result.how == "held" or position == self._table.ends[row]:
            self._trips = 0
        self._skipping = False
        return position
