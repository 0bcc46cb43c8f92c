"""Following a running experiment from outside its control loop, which only appends to a queue."""

import math
from collections import deque
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from hcci.data.can.assembly import CycleData
from hcci.data.limits import Interval
from hcci.data.wiring import SURVEY
from hcci.identify.runs.cleaning import misfired
from hcci.rig.config.config import Config
from hcci.rig.config.limits import combustion_limits
from hcci.rig.link.bus import now
from hcci.rig.loop.cycle_loop import CycleLoop
from hcci.rig.monitor.status import TRACE_CYCLES, Note, SignalTrace, Status
from hcci.rig.supervisor.state import Event, State

INCIDENTS = ("skip", "recover", "turn_back", "link", "silence")
MILESTONES = ("wait", "proven", "pause", "envelope", "drift", "stop", "abort")
LULL = 0.15
"""The share of a cycle after a report by which its answer has long been sent."""


class StatusUpdate(NamedTuple):
    """The present status, and all that has happened since the last one."""

    status: Status
    reports: Sequence[CycleData]
    events: Sequence[Event]


class StatusBuilder:
    def __init__(self, config: Config, folder: Path, loop: CycleLoop) -> None:
        self._config = config
        self._loop = loop
        self._name = folder.resolve().name
        self._limits = combustion_limits(self._config)
        self.heard: deque[CycleData | Event] = deque(maxlen=100_000)
        """For the control loop to append to."""
        self._latest: deque[CycleData] = deque(maxlen=TRACE_CYCLES)
        self._incidents: deque[Note] = deque(maxlen=3)
        self._milestones: deque[Note] = deque(maxlen=10)
        self._pace: deque[tuple[float, int]] = deque(maxlen=50)
        self._began: tuple[str, int, float] = ("", 0, 0.0)
        """The phase, and the cycle and progress at which it was first seen."""
        self._misfires = 0
        self._end: Event = {}

    def until_lull(self, seconds: float) -> float:
        """The wait, of about `seconds`, that ends just after an answer: work then competes with none."""
        report = self._loop.latest
        if self._loop.lock_step or not report or not (speed := report.values[self._config.link.speed]) > 300:
            return seconds
        period = 120 / speed
        return seconds + (report.time + LULL * period - now() - seconds) % period

    def news(self, telemetry: str) -> StatusUpdate:
        """`telemetry` is the state of the connection to the broker."""
        loop = self._loop
        state, heard = loop.state, [self.heard.popleft() for _ in range(len(self.heard))]
        reports = [item for item in heard if isinstance(item, CycleData)]
        events = [item for item in heard if not isinstance(item, CycleData)]
        self._take(reports, events)
        rate, progress = self._rate(state), self._progress(state)
        config, last = self._config, list(self._latest)[-1:]
        positions = {name for name, measurement in config.measurements.items() if measurement.position_of}
        status = Status(
            run=self._name,
            mode="done" if self._end else state.mode,
            time=now(),
            phase=state.phase,
            outcome=self._end.get("outcome", state.outcome),
            reason=self._end.get("reason", state.reason or state.awaited),
            cycle=state.cycle,
            step=state.number,
            advice=state.step.status if state.step else "",
            progress=progress,
            seconds_left=self._seconds_left(state, progress, rate),
            cycles_per_second=round(rate, 2),
            misfires=self._misfires,
            skips=loop.counts["skip"],
            recoveries=loop.counts["recover"],
            link=dict(loop.problems),
            telemetry=telemetry,
            combustion=[self._signal(name, limits, self._latest) for name, limits in self._limits.items()],
            actuators=[self._signal(n, Interval(a.min, a.max), last) for n, a in config.actuators.items()],
            conditions=[
                self._signal(name, Interval(), last)
                for name in config.measurements
                if name not in self._limits and name not in positions
            ],
            incidents=list(self._incidents),
            milestones=list(self._milestones),
        )
        return StatusUpdate(status, reports, events)

    def _take(self, reports: Sequence[CycleData], events: Sequence[Event]) -> None:
        self._latest.extend(reports)
        if reports:
            values = np.array([list(report.values.values()) for report in reports])
            columns = dict(zip(reports[0].values, values.T, strict=True))
            columns |= {"cycle": values[:, 0], "doubt": np.array([report.doubt for report in reports])}
            self._misfires += int(misfired(columns, self._config, self._config.cleaning).sum())
        for event in events:
            if (kind := event["event"]) == "end":
                self._end = event
            elif kind in INCIDENTS or kind in MILESTONES:
                (self._incidents if kind in INCIDENTS else self._milestones).append(
                    Note.model_validate(event)
                )

    def _rate(self, state: State) -> float:
        if self._latest:
            self._pace.append((now(), state.cycle))
        if len(self._pace) < 2:
            return 0.0
        (then, before), (present, cycle) = self._pace[0], self._pace[-1]
        return (cycle - before) / max(present - then, 1e-3)

    def _progress(self, state: State) -> float | None:
        shares = [state.step.progress] if state.step and state.step.progress is not None else []
        if state.phase != SURVEY and self._config.cycles:
            shares.append(state.cycles_counted / self._config.cycles)
        return min(max(*shares, 0.0), 1.0) if shares else None

    def _seconds_left(self, state: State, progress: float | None, rate: float) -> float | None:
        """Of the survey, or of what follows it."""
        if progress is None or not state.number or state.outcome or state.paused or rate <= 0:
            return None
        if state.phase != self._began[0]:
            self._began = state.phase, state.cycle, progress
        _, first, share = self._began
        left = []
        if progress - share > 0.02:
            left.append((state.cycle - first) * (1 - progress) / (progress - share))
        if (
            state.phase != SURVEY
            and (cycles := self._config.cycles)
            and progress <= state.cycles_counted / cycles
        ):
            left = [max(cycles - state.cycles_counted, 0)]
        return min(round(left[0] / rate, 1), 1e9) if left else None

    def _signal(self, name: str, limits: Interval, reports: Sequence[CycleData]) -> SignalTrace:
        """With several cylinders, each value is that of the one which is worst off."""
        low = max(limits.low, -1e9)
        high = min(limits.high, 1e9)
        columns = list(self._config.sources(name)) if name in self._limits else [name]

        def margin(value: float) -> float:
            return -math.inf if math.isnan(value) else min(value - low, high - value)

        worst = (min((report.values[column] for column in columns), key=margin) for report in reports)
        values = [None if math.isnan(value) else value for value in worst]
        return SignalTrace(
            name=name, unit=self._config.units[name], low=limits.ends[0], high=limits.ends[1], values=values
        )
