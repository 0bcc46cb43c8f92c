"""Between the cycle loop and the predictive controller: shows it each cycle, and asks it under a deadline."""

import logging
import math
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.can.assembly import CycleData
from hcci.data.cycles import cycle_period
from hcci.data.run_files import target_column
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


class Tracker:
    """The cycle loop calls `observe` for each cycle, then `answer`, and `prepare` once its command is sent.

    With a live engine the controller works on a thread of its own, so that it can never hold up a command.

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
        self._safe_outputs = controller.safe_outputs
        self._misfire_limits = [
            (column, limits.interval)
            for name, limits in config.cleaning.misfire.items()
            for column in config.sources(name)
        ]
        latency = config.link.latency
        self._sent: deque[Levels] = deque([config.safe_levels] * latency, maxlen=latency)
        """The first is in force in the next cycle."""
        self._unobserved: deque[tuple[dict[str, float], bool]] = deque()
        """Cycles that the controller has yet to take in, each with whether it burned well."""
        self._cycle: int | None = None
        self._answered: int | None = None
        self._due: deque[tuple[int, list[float]]] = deque()
        """The targets of the commands that are on their way, each after the cycle in which it acts."""
        self._in_force = [math.nan] * len(self.columns)
        self._steadying = 0
        self._steered = False
        """Whether the controller's plan leads on from the last command."""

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
        targets = self._targets(state, 0)
        if targets is None:
            self._steered = False
            return None
        self._due.append((state.cycle + self._config.link.latency, targets[0].tolist()))
        if self._steadying or state.blind:
            self._steered = False
            return Answer(state.target, STEADYING)
        restart, self._steered = not self._steered, True
        last, pending = np.array(self._sent[-1]), np.array(self._sent)[1:]

        def solve() -> Answer:
            self._catch_up()
            if restart:
                self._controller.restart(last)
            move = self._controller.move(targets, last, pending)
            return Answer(tuple(move.levels.tolist()), "; ".join(sorted(move.binding)))

        return self._within_deadline(solve)

    def prepare(self, state: State) -> None:
        """Use the time until the next report. `state.levels` have just been sent."""
        self._sent.append(state.levels)
        targets = self._targets(state, 1) if self._steered else None
        sent, cycle = np.array(self._sent), self._cycle

        def work() -> None:
            try:
                self._catch_up()
                if targets is not None and cycle == self._cycle:
                    self._controller.prepare(targets, sent[-1], sent)
            except Exception:  # `answer` meets the same failure, and reports it
                logging.getLogger(__name__).debug("The controller could not prepare", exc_info=True)

        if self._thread:
            self._thread.submit(work)
        else:
            work()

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

    def _targets(self, state: State, cycles_later: int) -> Floats | None:
        """Over the horizon [cycles, tracked], if a step is being steered."""
        if not (state.mode is Mode.HOLD and state.step and state.step.steered):
            return None
        position = self.planner.start_of(state.step) + state.elapsed + cycles_later
        return self._table.at(position + self._offsets, self._safe_outputs)

    def _catch_up(self) -> None:
        while self._unobserved:
            values, burned = self._unobserved.popleft()
            self._controller.observe(values, burned=burned)

    def _within_deadline(self, solve: Callable[[], Answer]) -> Answer:
        """A solver that is late or fails gives no levels, and the supervisor keeps those that it has."""
        deadline = self._config.tracking.deadline * cycle_period(self._speed)
        future = self._thread.submit(solve) if self._thread else None
        try:
            return future.result(deadline) if future else solve()
        except TimeoutError:
            if future and future.cancel():
                self._steered = False
            return Answer(None, f"the solver took more than {1e3 * deadline:.3g} ms")
        except Exception as error:  # the run must go on under its guards, whatever went wrong
            logging.getLogger(__name__).debug("The controller failed", exc_info=True)
            self._steered = False
            return Answer(None, f"the solver failed: {error}")
