"""Builds a run's status outside its cycle loop, which only appends to a queue."""

import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hcci.data.can.assembly import CycleData
from hcci.data.cycles import cycle_period
from hcci.data.limits import Interval
from hcci.data.wiring import SURVEY, TRANSIT
from hcci.identify.runs.cleaning import misfired
from hcci.rig.config.config import Config
from hcci.rig.config.limits import combustion_limits
from hcci.rig.config.operating_points import point_title
from hcci.rig.link.bus import now
from hcci.rig.loop.cycle_loop import CycleLoop
from hcci.rig.monitor.status import TRACE_CYCLES, Note, SignalTrace, Status
from hcci.rig.supervisor.state import Event, State

INCIDENTS = ("skip", "recover", "turn_back", "link", "silence")
MILESTONES = (
    "wait",
    "proven",
    "pause",
    "envelope",
    "drift",
    "stop",
    "abort",
    "campaign",
    "operator",
    "retreat",
)
ANSWER_SHARE = 0.15
"""The share of a cycle after a report by which its answer has long been sent."""
MIN_SPEED_RPM = 300


class StatusUpdate(NamedTuple):
    """The present status, and all that has happened since the last one."""

    status: Status
    cycles: Sequence[CycleData]
    events: Sequence[Event]


class StatusBuilder:
    def __init__(self, config: Config, folder: Path, loop: CycleLoop) -> None:
        self._config = config
        self._loop = loop
        self._name = folder.resolve().name
        self._limits = combustion_limits(self._config)
        self.inbox: deque[CycleData | Event] = deque(maxlen=100_000)
        """The cycle loop appends to this."""
        self._latest: deque[CycleData] = deque(maxlen=TRACE_CYCLES)
        self._incidents: deque[Note] = deque(maxlen=3)
        self._milestones: deque[Note] = deque(maxlen=10)
        self._cycle_times: deque[tuple[float, int]] = deque(maxlen=50)
        self._phase_start: tuple[str, int, float] = ("", 0, 0.0)
        """The phase, and the cycle and progress at which it was first seen."""
        self._budget = None if config.operating_points else config.cycles
        """In a campaign, each step says how far its point has come."""
        self._misfires = 0
        self._end: Event = {}

    def wait_until_idle(self, seconds: float) -> float:
        """A wait of about `seconds` that ends just after an answer, so that drawing delays none."""
        latest = self._loop.latest
        if self._loop.lock_step or not latest:
            return seconds
        speed = latest.values[self._config.link.speed]
        if math.isnan(speed) or speed <= MIN_SPEED_RPM:
            return seconds
        period = cycle_period(speed)
        return seconds + (latest.time + ANSWER_SHARE * period - now() - seconds) % period

    def update(self, telemetry: str) -> StatusUpdate:
        """Empty the inbox into a new status. `telemetry` is the state of the connection to the broker."""
        config, loop = self._config, self._loop
        state = loop.state
        items = [self.inbox.popleft() for _ in range(len(self.inbox))]
        cycles = [item for item in items if isinstance(item, CycleData)]
        events = [item for item in items if not isinstance(item, CycleData)]
        self._absorb(cycles, events)
        rate = self._rate(state)
        progress = self._progress(state)
        last = list(self._latest)[-1:]
        positions = {name for name, measurement in config.measurements.items() if measurement.position_of}
        status = Status(
            run=self._name,
            mode="done" if self._end else state.mode,
            time=now(),
            phase=state.phase,
            point=point_title(config.operating_points, state.point_number) if state.point_number else "",
            outcome=self._end.get("outcome", state.outcome),
            reason=self._end.get("reason", state.reason or state.awaited),
            cycle=state.cycle,
            step=state.step_number,
            advice=state.step.status if state.step else "",
            progress=progress,
            seconds_left=self._seconds_left(state, progress, rate),
            cycles_per_second=round(rate, 2),
            misfires=self._misfires,
            skips=loop.counts["skip"],
            recoveries=loop.counts["recover"],
            link=dict(loop.problems),
            telemetry=telemetry,
            combustion=[self._trace(name, limits, self._latest) for name, limits in self._limits.items()],
            actuators=[self._trace(name, a.limits, last) for name, a in config.actuators.items()],
            conditions=[
                self._trace(name, Interval(), last)
                for name in config.measurements
                if name not in self._limits and name not in positions
            ],
            incidents=list(self._incidents),
            milestones=list(self._milestones),
        )
        return StatusUpdate(status, cycles, events)

    def _absorb(self, cycles: Sequence[CycleData], events: Sequence[Event]) -> None:
        self._latest.extend(cycles)
        if cycles:
            values = np.array([list(cycle.values.values()) for cycle in cycles])
            columns = dict(zip(cycles[0].values, values.T, strict=True))
            columns["cycle"] = np.array([cycle.cycle for cycle in cycles])
            columns["doubt"] = np.array([cycle.doubt for cycle in cycles])
            self._misfires += int(misfired(columns, self._config, self._config.cleaning).sum())
        for event in events:
            if event["event"] == "end":
                self._end = event
            elif event["event"] in INCIDENTS:
                self._incidents.append(Note.model_validate(event))
            elif event["phase"] == TRANSIT and event["event"] in ("wait", "proven"):
                continue  # on the way, the safe point moves many times
            elif event["event"] in MILESTONES:
                self._milestones.append(Note.model_validate(event))

    def _rate(self, state: State) -> float:
        if self._latest:
            self._cycle_times.append((now(), state.cycle))
        if len(self._cycle_times) < 2:
            return 0.0
        first_time, first_cycle = self._cycle_times[0]
        last_time, last_cycle = self._cycle_times[-1]
        return (last_cycle - first_cycle) / max(last_time - first_time, 1e-3)

    def _progress(self, state: State) -> float | None:
        if state.outcome == "completed":  # a table's last step says only where it began
            return 1.0
        shares = [state.step.progress] if state.step and state.step.progress is not None else []
        if state.phase != SURVEY and self._budget:
            shares.append(state.cycles_counted / self._budget)
        return min(max(*shares, 0.0), 1.0) if shares else None

    def _seconds_left(self, state: State, progress: float | None, rate: float) -> float | None:
        """The time to the end of the survey, or of what follows it."""
        if progress is None and self._config.operating_points:
            self._phase_start = "", 0, 0.0
        if progress is None or not state.step_number or state.outcome or state.paused or rate <= 0:
            return None
        if state.phase != self._phase_start[0]:
            self._phase_start = state.phase, state.cycle, progress
        _, first_cycle, first_progress = self._phase_start
        budget = self._budget
        cycles_left: float
        if state.phase != SURVEY and budget and progress <= state.cycles_counted / budget:
            cycles_left = max(budget - state.cycles_counted, 0)
        elif progress - first_progress > 0.02:
            cycles_left = (state.cycle - first_cycle) * (1 - progress) / (progress - first_progress)
        else:
            return None
        return min(round(cycles_left / rate, 1), 1e9)

    def _trace(self, name: str, limits: Interval, cycles: Sequence[CycleData]) -> SignalTrace:
        """With several cylinders, each value is that of the cylinder with the least margin."""
        low = max(limits.low, -1e9)
        high = min(limits.high, 1e9)
        columns = list(self._config.sources(name)) if name in self._limits else [name]

        def margin(value: float) -> float:
            return -math.inf if math.isnan(value) else min(value - low, high - value)

        worst = (min((cycle.values[column] for column in columns), key=margin) for cycle in cycles)
        values = [None if math.isnan(value) else value for value in worst]
        lower, upper = limits.ends
        latest = [cycles[-1].values[column] for column in columns] if cycles and len(columns) > 1 else []
        cylinders = [None if math.isnan(value) else value for value in latest]
        unit = self._config.units[name]
        return SignalTrace(name=name, unit=unit, low=lower, high=upper, values=values, cylinders=cylinders)
