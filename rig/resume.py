"""Where an interrupted run stood, read from its log.

Nothing is decided again, since another version may have recorded the run.
"""

from collections import deque
from dataclasses import dataclass, field
from typing import Literal

from hcci.identify.runs.folder import RunFolder
from hcci.rig.loop.planner_runner import PlannerRunner
from hcci.rig.planners.planner import Levels, Phase, Step, StepResult
from hcci.rig.run_log import logged_input, recorded_cycles, whole_events
from hcci.rig.supervisor.inputs import Finish, Plan, RunProgress
from hcci.rig.supervisor.state import Event

ASKING_EVENTS = ("step", "dropped", "held", "turn_back", "skip", "proven", "recovered")
"""The decisions after which the planner may be asked."""
INTERRUPTING_EVENTS = ("recover", "wait", "pause", "stop", "abort", "start")
"""Those that end a step without saying so."""
COUNTED_PHASES = ("excite", "track", "recover")


@dataclass(frozen=True)
class PlannerCall:
    cycle: int
    """The last one that the planner was shown."""
    step_results: tuple[StepResult, ...]
    levels: Levels
    resumed_after: int | None


@dataclass
class History:
    """A run's steps, as `read_history` finds them in its log."""

    folder: RunFolder
    cycle: int = -1
    phase: Phase = "survey"
    calls: list[PlannerCall] = field(default_factory=list)
    unseen: list[StepResult] = field(default_factory=list)
    """The steps that have ended since the last call."""
    step_number: int = 0
    holding: Step | None = None
    queued: Plan | None = None
    asked_at: int = -1
    resumed_after: int | None = None
    """The cycle of the first resumption since the last call, if there was one."""

    @property
    def progress(self) -> RunProgress:
        counted = int(self.folder.cycles["phase"].isin(COUNTED_PHASES).sum())
        return RunProgress(counted, self.step_number, self.queued)

    def read(self, event: Event) -> None:
        """Follow one more entry of the log."""
        kind = event["event"]
        if event["source"] == "input":
            given = logged_input(event, self.folder)
            if isinstance(given, Plan):
                self.calls.append(
                    PlannerCall(self.asked_at, tuple(self.unseen), given.origin, self.resumed_after)
                )
                self.unseen, self.queued, self.resumed_after = [], given, None
            elif isinstance(given, Finish):
                self.queued = None  # the planner is asked again, and may have more to do by then
        elif event["source"] != "supervisor":
            return
        if kind in ASKING_EVENTS:
            self.asked_at = event["cycle"]
        if kind == "start" and self.calls and self.resumed_after is None:
            self.resumed_after = event["cycle"]
        if kind == "start" and not self.step_number:
            self.phase = event["phase"]
        if kind in ("step", "dropped") and self.queued:
            self.step_number, self.phase = event["number"], event["phase"]
            self.holding, self.queued = self.queued.step, None
        if kind == "skip" and "guard" in event:
            self.end_step("tripped", event["guard"])
        elif kind == "turn_back":
            self.end_step("turned_back", event["reason"].split()[0])
        elif kind in ("held", "dropped"):
            self.end_step(kind)
        elif kind in ("skip", *INTERRUPTING_EVENTS):
            self.end_step("skipped")

    def end_step(
        self, how: Literal["held", "turned_back", "tripped", "skipped", "dropped"], reason: str = ""
    ) -> None:
        if self.holding:
            self.unseen.append(StepResult(self.step_number, self.holding, how, reason))
            self.holding = None


def read_history(folder: RunFolder) -> History:
    """Nothing is written, and no planner is called."""
    history = History(folder, cycle=int(max(folder.cycles["cycle"], default=-1)))
    for event in whole_events(folder):
        history.read(event)
    history.end_step("skipped")
    return history


def restore_planner(runner: PlannerRunner, history: History) -> None:
    """Show a new planner what the run's planner was shown."""
    calls = deque(history.calls)

    def repeat_calls(before_cycle: float) -> None:
        while calls and calls[0].cycle < before_cycle:
            call = calls.popleft()
            runner.observe(None, call.step_results)
            runner.resumed_after = call.resumed_after
            runner.job(call.levels, repeated=True)()

    for data in recorded_cycles(history.folder):
        repeat_calls(data.cycle)
        runner.observe(data)
    repeat_calls(float("inf"))
    runner.observe(None, history.unseen)
    runner.resumed_after = history.cycle if history.resumed_after is None else history.resumed_after
