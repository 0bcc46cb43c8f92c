"""Between the cycle loop and the predictive controller: shows it each cycle, and asks it under a deadline."""

import logging
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.can.assembly import CycleData
from hcci.data.cycles import cycle_period
from hcci.data.run_files import target_column
from hcci.identify.control.feedback_law import FeedbackLaw
from hcci.identify.control.predictive import PredictiveController
from hcci.rig.config.config import Config
from hcci.rig.planners.planner import Levels
from hcci.rig.supervisor.inputs import Answer, Cause, Fault
from hcci.rig.supervisor.modes import Mode
from hcci.rig.supervisor.state import State
from hcci.rig.tracking.planner import TargetPlanner
from hcci.rig.tracking.targets import TargetTable

STEADYING_CYCLES = 5
"""After a trip the supervisor's levels stand for this long: the model knows nothing of such cycles."""
STEADYING = "steadying after a trip"
MAX_LOST_CYCLES = 100
"""Of a gap in the reports, the most that the model is run through."""
USUAL_SPEED = 2500.0
"""In rpm, until the engine reports its own."""

SeenCycle = tuple[dict[str, float], bool]
"""A cycle's command and valid measurements by name, and whether it burned well."""


class Tracker:
    """The cycle loop calls `observe` for each cycle, then `answer`, and `prepare` once its command is sent.

    The controller plans between reports. With a live engine it does so on a thread of its own, so that it can
    never hold up a command.

    Attributes:
        planner: The source of the run's steps.
        columns: Those that it adds to cycles.csv.
    """

    def __init__(
        self,
        config: Config,
        table: TargetTable,
        planner: TargetPlanner,
        controller: PredictiveController,
        *,
        lock_step: bool,
    ) -> None:
        self.planner = planner
        self.columns = [target_column(name) for name in table.names]
        self._config = config
        self._table = table
        self._controller = controller
        self._thread = None if lock_step else ThreadPoolExecutor(1, "controller")
        self._speed = planner.conditions.get(config.link.speed, USUAL_SPEED)
        self._offsets = np.arange(config.tracking.horizon) * config.tracking.look_ahead
        self._misfire_limits = [
            (column, limits.interval)
            for name, limits in config.cleaning.misfire.items()
            for column in config.sources(name)
        ]
        latency = config.link.latency
        self._sent: deque[Levels] = deque([config.safe_levels] * latency, maxlen=latency)
        """The first is in force in the next cycle."""
        self._unobserved: list[SeenCycle] = []
        """Those that the controller has yet to take in."""
        self._cycle: int | None = None
        self._answered: int | None = None
        self._due: deque[tuple[int, list[float]]] = deque()
        """The targets of the commands that are on their way, each after the cycle in which it acts."""
        self._in_force = [math.nan] * len(self.columns)
        self._steadying = 0
        self._restart = True
        """Whether the last command was not the controller's, so that its plan is void."""
        self._law: Future[FeedbackLaw | None] | None = None
        """What answers the next report, if a step is being steered."""
        self._requests = 0

    def observe(self, data: CycleData, phase: str) -> CycleData:
        """Take in a cycle. Returns it with its targets, which are NaN outside the phase `track`."""
        commanded = dict(zip(self._config.actuators, self._sent[0], strict=True))
        lost = 0 if self._cycle is None else data.cycle - self._cycle - 1
        self._unobserved.extend([(commanded, False)] * min(lost, MAX_LOST_CYCLES))
        self._cycle = data.cycle
        known = {name: value for name, value in data.values.items() if value == value}
        burned = not any(
            data.values[column] < limits.low or data.values[column] > limits.high
            for column, limits in self._misfire_limits
        )
        self._unobserved.append((commanded | known, burned and not data.doubt))
        if known.get(self._config.link.speed, 0) > 0:
            self._speed = known[self._config.link.speed]
        while self._due and self._due[0][0] <= data.cycle:
            _, self._in_force = self._due.popleft()
        targets = self._in_force if phase == "track" else [math.nan] * len(self.columns)
        return data._replace(values={**data.values, **dict(zip(self.columns, targets, strict=True))})

    def answer(self, state: State) -> Answer | Fault | None:
        """The levels for the next command, if the supervisor is in a step that the controller steers."""
        if self._answered == self._cycle:  # no report has come
            return None
        self._answered = self._cycle
        if state.mode is Mode.LISTEN:
            return self._wrong_speed()
        self._steadying = STEADYING_CYCLES if state.tripped else max(self._steadying - 1, 0)
        steered = self._position(state) is not None
        if steered and self._law and not (self._steadying or state.blind):
            self._restart = False
            return self._within_deadline(self._law)
        self._restart = True
        # The first cycle of a run, or after a retreat, has no plan yet.
        return Answer(state.target, STEADYING if self._steadying or state.blind else "") if steered else None

    def prepare(self, state: State) -> None:
        """Use the time until the next report. `state.levels` have just been sent."""
        self._sent.append(state.levels)
        targets = None
        if (position := self._position(state)) is not None:
            positions = position + np.append(0, 1 + self._offsets)
            both = self._table.at(positions, self._controller.objective.safe_outputs)
            self._due.append((state.cycle + self._config.link.latency, both[0].tolist()))
            targets = both[1:]
        cycles, self._unobserved = self._unobserved, []
        self._requests += 1
        plan = partial(self._plan, cycles, targets, np.array(self._sent), self._requests, self._restart)
        law = self._thread.submit(plan) if self._thread else _finished(plan)
        self._law = None if targets is None else law

    def close(self) -> None:
        if self._thread:
            self._thread.shutdown(wait=False, cancel_futures=True)

    def _wrong_speed(self) -> Fault | None:
        """A live engine's speed is first known while the rig listens, before it takes control."""
        name = self._config.link.speed
        wanted = self.planner.conditions.get(name, self._speed)
        if abs(self._speed - wanted) <= self._config.tolerance(name, wanted):
            return None
        held = f"the model and its envelope hold at {wanted:.0f} rpm"
        cause = Cause("condition", name, wanted)
        return Fault(f"{held}, but the engine runs at {self._speed:.0f}", cause=cause)

    def _position(self, state: State) -> int | None:
        """That of the next command in the table, if a step is being steered."""
        if not (state.mode is Mode.HOLD and state.step and state.step.steered):
            return None
        return self.planner.start_of(state.step) + state.elapsed

    def _plan(
        self, cycles: list[SeenCycle], targets: Floats | None, pending: Floats, request: int, restart: bool
    ) -> FeedbackLaw | None:
        """The controller's share of `prepare`. One that has fallen behind plans only for the last request."""
        for values, burned in cycles:
            self._controller.observe(values, burned=burned)
        if targets is None:
            return None
        if restart:
            self._controller.restart(pending[-1])
        return self._controller.feedback_law(targets, pending) if request == self._requests else None

    def _within_deadline(self, planned: Future[FeedbackLaw | None]) -> Answer:
        """A solver that is late or fails gives no levels, and the supervisor keeps those that it has."""
        deadline = self._config.tracking.deadline * cycle_period(self._speed)
        try:
            law = planned.result(deadline)
        except TimeoutError:
            return Answer(None, f"the solver took more than {1e3 * deadline:.3g} ms")
        except Exception as error:  # the run must go on under its guards, whatever went wrong
            logging.getLogger(__name__).debug("The controller failed", exc_info=True)
            self._restart = True
            return Answer(None, f"the solver failed: {error}")
        assert law
        values, burned = self._unobserved[0]  # the cycle that it was planned for, even if that was lost
        return Answer(tuple(law.command(values if burned else {}).tolist()), "; ".join(sorted(law.binding)))


def _finished(work: Callable[[], FeedbackLaw | None]) -> Future[FeedbackLaw | None]:
    """Do it now, in this thread."""
    future: Future[FeedbackLaw | None] = Future()
    try:
        future.set_result(work())
    except Exception as error:
        future.set_exception(error)
    return future
