"""Plays a user's own table of levels and holds, row by row."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.identify.envelope.envelope import Envelope
from hcci.rig.config.config import Config
from hcci.rig.planners.excitation.pacing import rest_after_retreat
from hcci.rig.planners.planner import Finished, Levels, Observations, Step
from hcci.rig.planners.routes import Routes, find_routes
from hcci.rig.planners.sequence_table import operating_point, read_sequence
from hcci.rig.planners.survey.criteria import load_envelope
from hcci.rig.ramp import ramp_path, ramp_rates, ramp_through

log = logging.getLogger(__name__)


class SequencePlayer:
    """Plays a table as it is, but no faster than the actuators' rates and least holds allow.

    A row that trips a guard is cut short, and the next one follows. Only from the levels of the row
    before does a row begin as it is written: from anywhere else, the rig ramps to it.
    """

    phase: Literal["survey", "excite"] = "excite"

    def __init__(self, path: Path, config: Config, envelope: Path | None) -> None:
        self._table = table = read_sequence(path, config)
        self._progress = np.cumsum(table.holds + table.ramps) / np.sum(table.holds + table.ramps)
        self._played = 0
        self._limits = limits = config.command_limits
        self._paced = limits.paced
        self._safe = config.safe_levels
        self._ramps = ramp_rates(config.actuators.values())
        self._routes = Routes()
        self._levels = np.array(config.safe_levels)
        self._waits = rest_after_retreat(limits, np.zeros_like(limits.min_hold))
        """The cycles until each actuator may step again."""
        self.conditions: Mapping[str, float] = operating_point(table, config, path)
        self.notes: list[dict[str, Any]] = []
        self.envelope: Envelope | None = None
        if envelope:
            self._take_envelope(envelope, path, config)

    def next_step(self, observations: Observations) -> Step | Finished:
        self._played -= sum(result.how == "dropped" for result in observations.endings)
        table = self._table
        row, rows = self._played, len(table.holds)
        if row == rows:
            return Finished("completed", f"the sequence's {rows:,} steps were played")
        self._played += 1
        levels = table.levels[row]
        wait, ramp, hold = 0, int(table.ramps[row]), int(table.holds[row])
        # A row that is asked for ahead expects the levels of the one before, and is dropped without them.
        displaced = row > 0 and not np.allclose(observations.levels, table.levels[row - 1])
        approach = self._approach(observations.levels, levels) if displaced else np.empty((0, len(levels)))
        if self._paced:
            self._count_rest(observations)
            travel = self._limits.travel_cycles(observations.levels, levels)
            wait = int(self._waits[travel > 0].max(initial=0))
            if ramp or len(approach):
                ramp = max(ramp, int(travel.max()))
            else:  # each moves at its own rate, and the hold counts from the last one's arrival
                hold += int(travel.max(initial=1)) - 1
        waiting = [(observations.levels, wait)] if wait else []
        path = approach if len(approach) >= ramp else ramp_path(observations.levels, levels, ramp)
        ramping = [(tuple(point), 1) for point in path.tolist()]
        label = f"step {row + 1:,} of {rows:,}"
        return Step(
            tuple(levels.tolist()),
            hold,
            via=(*waiting, *ramping),
            label=label,
            # A ramp, or a slow actuator, starts where the row before has ended.
            ahead=not (self._paced or ramping or table.ramps[row : row + 2].any()),
            status=label,
            progress=float(self._progress[row - 1]) if row else 0.0,
            needs_origin=True,
        )

    def _approach(self, start: Levels, levels: Floats) -> Floats:
        """A ramp [cycles, actuators]. From the safe point, it is the route of a retreat in reverse."""
        end = tuple(levels.tolist())
        route = self._routes.waypoints(end, start, self._limits.width.tolist()) if start == self._safe else ()
        return ramp_through([start, *reversed(route), end], self._ramps)

    def _count_rest(self, observations: Observations) -> None:
        limits = self._limits
        for result in observations.endings:
            step = result.step
            if result.how == "held" and step.levels == observations.levels:
                travel = limits.travel_cycles(self._levels, step.levels)
                ramped = any(levels == step.levels for levels, _ in step.via)
                at_rest = step.hold if ramped else step.hold - (travel - 1)
                passed = step.hold + sum(cycles for _, cycles in step.via)
                self._waits = np.where(travel > 0, limits.min_hold - at_rest, self._waits - passed)
            else:
                way_back = limits.travel_cycles(step.levels, observations.levels)
                self._waits = rest_after_retreat(limits, way_back)
        self._levels = np.array(observations.levels)

    def _take_envelope(self, source: Path, path: Path, config: Config) -> None:
        """Wait for its conditions, which must be the table's too, and warn of steps outside it."""
        reach = load_envelope(source, config).operating_range
        for name, interval in reach.intervals.items():
            values = self._table.conditions.get(name, np.empty(0))
            for row in np.flatnonzero(np.isfinite(values) & ~interval.contains(values))[:1]:
                raise InputError(
                    f"{path}: step {row + 1} is for {name} {values[row]:g}, but {source} holds at {reach}. "
                    "Give an envelope of those conditions, or a table for these."
                )
        point = {name: value for name, value in self.conditions.items() if name in reach.values}
        self.envelope = envelope = load_envelope(source, config, point)
        self._routes = find_routes(envelope, config.safe_levels, config.command_limits)
        self.conditions = {**self.conditions, **envelope.conditions}
        levels = self._table.levels[:, envelope.order_of(config.actuators)]
        outside = np.flatnonzero(~envelope.contains(levels))
        if len(outside):
            reason = f"{len(outside)} steps lie outside the envelope; the first is step {outside[0] + 1}"
            log.warning("%s: %s. Only the guards protect the engine there.", path, reason)
            self.notes.append({"event": "outside_envelope", "reason": reason})
