"""The cycle loop: receive a cycle, decide, send the command. Everything else happens after it is sent."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from hcci.base.errors import InputError
from hcci.data.can.assembly import CycleData
from hcci.rig.link.link import Link
from hcci.rig.loop.planner_runner import PlannerJob, PlannerRunner
from hcci.rig.loop.recorder import Recorder
from hcci.rig.supervisor.inputs import Fault, Key, KeyName, Silence, Start, SupervisorInput, Unsent
from hcci.rig.supervisor.modes import DURATIONS, Mode
from hcci.rig.supervisor.schema import input_to_event
from hcci.rig.supervisor.state import Command, Event
from hcci.rig.supervisor.supervisor import Supervisor
from hcci.rig.tracking.tracker import Tracker

HEARTBEAT_TIMEOUT_S = 2.0
"""For how long a run goes on without a heartbeat from the caller's event loop."""
MAX_COUNTED_PAUSE_S = 0.3
"""The most of one cycle's time that counts, so that a stall of the whole process is blamed on no thread."""
RELEASE_INTERVAL_S = 0.01
"""Between the commands that hand back the engine after a failure, when no report paces them."""


class CycleLoop:
    """Runs on a thread of its own. Other threads may read its attributes, `press` and `heartbeat`."""

    def __init__(
        self,
        supervisor: Supervisor,
        planner_runner: PlannerRunner,
        tracker: Tracker | None = None,
        *,
        lock_step: bool,
    ) -> None:
        self.lock_step = lock_step
        """The engine waits for each command, so the planner is asked within the loop."""
        self.state = supervisor.initial
        self.latest: CycleData | None = None
        self.inputs: deque[SupervisorInput] = deque()
        """What the supervisor is given before the next command."""
        self.counts: Counter[str] = Counter()
        """Of events, by kind."""
        self.problems: Counter[str] = Counter()
        """Of the link, by kind."""
        self.listeners: list[Callable[[CycleData | Event], None]] = []
        """Each is given every cycle and event. They are called in the loop, and must return at once."""
        self._supervisor = supervisor
        self._planner_runner = planner_runner
        self._tracker = tracker
        self._waits_for_planner = lock_step or tracker is not None
        """A table of targets is quick to read, and a pause between its rows would lengthen their holds."""
        self._planner_jobs: list[PlannerJob] = []
        self._answered = True
        """Whether a command has gone out since the last cycle."""
        self._off_scale: Mapping[str, int] = {}
        self._last_check = time.monotonic()
        self.heartbeat()

    def press(self, key: KeyName, reason: str = "") -> None:
        self.inputs.append(Key(key, reason or f"the operator pressed {key}"))

    def hand_back_now(self, reason: str) -> None:
        """Abort without the ramp to the safe point."""
        self.inputs.append(Fault(reason, "hand_back"))

    def heartbeat(self) -> None:
        """The event loop calls this several times a second. If it hung, nobody could stop the run."""
        self._without_heartbeat_s = 0.0

    def run(self, link: Link, recorder: Recorder) -> None:
        """Returns when control has been handed back."""
        self._recorder = recorder
        with ThreadPoolExecutor(1, "planner") as planner_thread:
            try:
                self._take_inputs()
                while self.state.mode is not Mode.DONE:
                    self._answer_cycle(link)
                    while self._planner_jobs:
                        planner_thread.submit(self._ask_planner, self._planner_jobs.pop())
                    self._log_link_problems(link)
                    recorder.flush()
                    self._check_health()
            except Exception as error:  # the engine must be handed back, whatever went wrong
                self._hand_back(link)
                logging.getLogger(__name__).debug("The cycle loop failed", exc_info=True)
                reason = str(error) if isinstance(error, InputError) else f"the rig failed: {error!r}"
                engine = "the engine was handed back at once, in an unknown state"
                self._log("rig", event="end", reason=reason, outcome="failed", engine=engine)

    def _answer_cycle(self, link: Link) -> None:
        for given in link.listen():
            if isinstance(given, CycleData | Silence):
                if not self._answered or (isinstance(given, CycleData) and link.command_pending):
                    self._decide(Unsent())
                self._answered = False
            self._decide(given)
        self._take_inputs()
        if self._tracker and (answer := self._tracker.answer(self.state)):
            self._decide(answer)
        command = self._supervisor.command(self.state)
        failed_before = link.problems["failed send"]
        fault = link.send(command) if command else None
        self._answered = link.problems["failed send"] == failed_before
        if fault:
            self.inputs.append(fault)
        if self._tracker:
            self._tracker.prepare(self.state)

    def _hand_back(self, link: Link) -> None:
        """Without the supervisor, which may be what failed."""
        if self.state.mode is Mode.LISTEN:
            return
        release = Command(self.state.last_sent, enable=False, fuel_cut=self.state.fuel_cut, tag=("stop", 0))
        for _ in range(DURATIONS[Mode.RELEASE]):
            with suppress(Exception):
                link.send(release)
            time.sleep(RELEASE_INTERVAL_S)

    def _take_inputs(self) -> None:
        """Decide on the queued inputs. In lock-step, that includes waiting for the planner's answer."""
        while self.inputs or (self._waits_for_planner and self._planner_jobs):
            if self.inputs:
                self._decide(self.inputs.popleft())
            else:
                self._ask_planner(self._planner_jobs.pop())

    def _decide(self, given: CycleData | SupervisorInput) -> None:
        before = self.state
        if before.mode is Mode.DONE and not isinstance(given, Start):
            return
        decision = self._supervisor.decide(before, given)
        self.state = decision.state
        if not isinstance(given, CycleData):
            self._log("input", **input_to_event(given))
        for event in decision.events:
            self._log("supervisor", **event)
            if self._tracker and event["event"] == "skip" and isinstance(given, Key):
                self._tracker.planner.skip_row()
        if isinstance(given, CycleData):
            self.latest = given
            if given.off_scale != self._off_scale:
                self._off_scale = dict(given.off_scale)
                reason = f"off scale: {', '.join(given.off_scale) or 'nothing'}"
                self._log("link", event="off_scale", reason=reason, columns=self._off_scale)
            phase, step = given.tag or (self._supervisor.tag(before)[0], 0)
            row = self._tracker.observe(given, phase) if self._tracker else given
            self._recorder.rows.append((row, phase, step))
            for listener in self.listeners:
                listener(given)
        self._planner_runner.observe(given if isinstance(given, CycleData) else None, decision.step_results)
        if decision.ask_planner:
            self._planner_jobs.append(self._planner_runner.job(self.state.target))

    def _ask_planner(self, job: PlannerJob) -> None:
        inputs, notes = job()
        for note in notes:
            self._log("planner", **note)
        self.inputs.extend(inputs)

    def _log_link_problems(self, link: Link) -> None:
        if link.problems.total() != self.problems.total():
            for problem, count in (link.problems - self.problems).items():
                self._log("link", event="link", reason=problem, count=count)
            self.problems = link.problems.copy()

    def _check_health(self) -> None:
        """Abort a run that can no longer be recorded or stopped."""
        now = time.monotonic()
        passed = min(now - self._last_check, MAX_COUNTED_PAUSE_S)
        self._last_check = now
        failure = self._recorder.failure(passed)
        if not self.lock_step:
            self._without_heartbeat_s += passed
        if self._without_heartbeat_s > HEARTBEAT_TIMEOUT_S:
            failure = "the event loop hangs, so the run could not be stopped"
        if failure and self.state.outcome != "aborted":
            self.inputs.append(Fault(failure, "safe_point"))

    def _log(self, source: str, /, **event: Any) -> None:
        self.counts[event["event"]] += 1
        defaults = {"cycle": self.state.cycle, "event": "", "reason": "", "phase": self.state.phase}
        entry = defaults | event | {"source": source}
        self._recorder.events.append(entry)
        for listener in self.listeners:
            listener(entry)
