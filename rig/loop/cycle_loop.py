"""The control loop: hear a report, decide, answer. Everything else happens after the answer is sent."""

import logging
import time
from collections import Counter, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from hcci.base.errors import InputError
from hcci.data.can.assembly import CycleData
from hcci.rig.link.link import Link
from hcci.rig.loop.planner_runner import PlannerResult, PlannerRunner
from hcci.rig.loop.recorder import Recorder
from hcci.rig.supervisor.inputs import Fault, Start, SupervisorInput
from hcci.rig.supervisor.modes import DURATIONS, Mode
from hcci.rig.supervisor.state import Command, Event
from hcci.rig.supervisor.supervisor import Supervisor

SHELL_TIMEOUT = 2.0
"""Seconds for which the loop goes on without a sign of the asyncio shell."""
SHELL_MISSES = 30
"""And cycles, so that a process which was stalled as a whole does not blame the shell."""


class CycleLoop:
    """Runs on a thread of its own. Other threads may read its attributes and append to `notices`."""

    def __init__(self, supervisor: Supervisor, adviser: PlannerRunner, *, lock_step: bool) -> None:
        self.state = supervisor.initial
        self.report: CycleData | None = None
        self.notices: deque[SupervisorInput] = deque()
        self.counts: Counter[str] = Counter()
        """Of events, by kind."""
        self.problems: Counter[str] = Counter()
        """Of the link, by kind."""
        self.listeners: list[Callable[[CycleData | Event], None]] = []
        """Each is given every report and event. They are called in the loop, and must return at once."""
        self._supervisor, self._adviser, self._lock_step = supervisor, adviser, lock_step
        self._jobs: list[Callable[[], PlannerResult]] = []
        self.feel_shell()

    def feel_shell(self) -> None:
        """The asyncio shell calls this several times a second. It is what carries a stop to the loop."""
        self._shell_misses, self._shell_felt = 0, time.monotonic()

    def run(self, link: Link, recorder: Recorder) -> None:
        """Until control is handed back."""
        self._recorder = recorder
        with ThreadPoolExecutor(1, "planner") as planning:
            try:
                self._take_notices()
                while self.state.mode is not Mode.DONE:
                    self._answer(link)
                    while self._jobs:
                        planning.submit(self._advise, self._jobs.pop())
                    self._record(link)
            except Exception as error:  # the engine must be handed back, whatever went wrong
                self._hand_back(link)
                logging.getLogger(__name__).debug("The control loop failed", exc_info=True)
                reason = str(error) if isinstance(error, InputError) else f"the rig failed: {error!r}"
                self._log("rig", event="end", reason=reason, outcome="failed")

    def _answer(self, link: Link) -> None:
        for heard in link.listen():
            self._decide(heard)
        self._take_notices()
        if (command := self._supervisor.command(self.state)) and (fault := link.send(command)):
            self.notices.append(fault)

    def _hand_back(self, link: Link) -> None:
        """Without the supervisor, which may be what failed."""
        if self.state.mode is not Mode.LISTEN:
            for _ in range(DURATIONS[Mode.RELEASE]):
                with suppress(Exception):
                    link.send(Command(self._supervisor.safe, False, self.state.fuel_cut, ("stop", 0)))
                time.sleep(0.01)

    def _take_notices(self) -> None:
        while self.notices or (self._lock_step and self._jobs):
            if self.notices:
                self._decide(self.notices.popleft())
            else:
                self._advise(self._jobs.pop())

    def _decide(self, given: CycleData | SupervisorInput) -> None:
        before = self.state
        if before.mode is Mode.DONE and not isinstance(given, Start):
            return
        decision = self._supervisor.decide(before, given)
        self.state = decision.state
        if not isinstance(given, CycleData):
            self._log("input", **vars(given))
        for event in decision.events:
            self._log("supervisor", **event)
        if isinstance(given, CycleData):
            self.report = given
            self._recorder.rows.append((given, *(given.tag or (self._supervisor.tag(before)[0], 0))))
            for listener in self.listeners:
                listener(given)
        if job := self._adviser.observe(given, decision):
            self._jobs.append(job)

    def _advise(self, job: Callable[[], PlannerResult]) -> None:
        answer, notes = job()
        for note in notes:
            self._log("planner", **note)
        self.notices.append(answer)

    def _record(self, link: Link) -> None:
        if link.problems.total() != self.problems.total():
            for problem, count in (link.problems - self.problems).items():
                self._log("link", event="link", reason=problem, count=count)
            self.problems = link.problems.copy()
        self._recorder.flush()
        trouble = self._recorder.failure
        self._shell_misses += not self._lock_step
        if self._shell_misses > SHELL_MISSES and time.monotonic() > self._shell_felt + SHELL_TIMEOUT:
            trouble = "the event loop hangs, so the run could not be stopped"
        if trouble and self.state.outcome != "aborted":
            self.notices.append(Fault(trouble, "safe_point"))

    def _log(self, source: str, /, **event: Any) -> None:
        self.counts[event["event"]] += 1
        head = {"cycle": self.state.cycle, "event": "", "reason": "", "phase": self.state.phase}
        entry = head | event | {"source": source}
        self._recorder.events.append(entry)
        for listener in self.listeners:
            listener(entry)
