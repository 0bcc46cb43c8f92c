"""How events.jsonl stores the supervisor's inputs, from which a run is replayed and resumed."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from hcci.base.schema import Schema
from hcci.rig.config.safety import Abort
from hcci.rig.planners.planner import Phase, SafePoint, Step
from hcci.rig.planners.routes import Routes
from hcci.rig.supervisor.inputs import (
    Answer,
    Cause,
    CauseKind,
    Fault,
    Finish,
    Key,
    Missed,
    OperatingPoint,
    Plan,
    RunProgress,
    Silence,
    Start,
    SupervisorInput,
    Unsent,
    WayHome,
)

RULES = 2
"""The edition of the supervisor's rules. It goes up whenever the same inputs can give other decisions."""


def input_to_event(given: SupervisorInput) -> dict[str, Any]:
    """Its entry in the log. This runs before a cycle is answered, so validation is left to the reader."""
    event: dict[str, Any]
    match given:
        case Start():
            event = {"event": "start", "cycle": given.cycle, "phase": given.phase}
            event |= {"conditions": given.conditions, "job": given.job, "rules": RULES}
            if given.progress:
                event["progress"] = _store_progress(given.progress)
            if given.safe_points:
                event["safe_points"] = [(one.conditions, one.levels) for one in given.safe_points]
        case Plan():
            event = {"event": "plan", "step": _store_step(given.step), "origin": given.origin}
        case Finish():
            event = {"event": "finish", "outcome": given.outcome}
        case Answer():
            event = {"event": "answer", "levels": given.levels}
        case OperatingPoint():
            event = {"event": "operating_point", "conditions": given.conditions}
            event |= {"safe_point": given.safe_point}
            if given.number:
                event["number"] = given.number
        case WayHome():
            event = {"event": "way_home", "points": given.routes.points, "following": given.routes.following}
        case Unsent():
            event = {"event": "unsent"}
        case Missed():
            event = {"event": "missed"}
        case Key():
            event = {"event": "key", "key": given.key}
        case Silence():
            event = {"event": "silence"}
        case Fault():
            event = {"event": "fault", "abort": given.abort}
            if given.cause != Cause():
                event["cause"] = given.cause._asdict()
    return event | {"reason": given.reason}


def _store_progress(progress: RunProgress) -> dict[str, Any]:
    return {
        "cycles_counted": progress.cycles_counted,
        "step_number": progress.step_number,
        "queued": input_to_event(progress.queued) if progress.queued else None,
    }


def _store_step(step: Step) -> dict[str, Any]:
    stored: dict[str, Any] = {
        "levels": step.levels,
        "hold": step.hold,
        "phase": step.phase,
        "via": step.via,
        "label": step.label,
        "bounds": step.bounds,
        "fallback": step.fallback,
        "ahead": step.ahead,
        "status": step.status,
        "progress": step.progress,
        "steered": step.steered,
    }
    if step.needs_origin:
        stored["needs_origin"] = True
    if step.set_points or step.fallback_set_points:
        stored |= {"set_points": step.set_points, "fallback_set_points": step.fallback_set_points}
    return stored


def input_from_event(event: Mapping[str, Any]) -> SupervisorInput:
    """The input that an entry of the log holds. A damaged entry raises `pydantic.ValidationError`."""
    common = StoredInput.model_validate(event)
    match common.event:
        case "start":
            start = StoredStart.model_validate(event)
            progress = start.progress.restore() if start.progress else None
            safe_points = tuple(SafePoint(conditions, levels) for conditions, levels in start.safe_points)
            return Start(
                start.cycle, start.phase, start.conditions, start.job, common.reason, progress, safe_points
            )
        case "plan":
            plan = StoredPlan.model_validate(event)
            return Plan(plan.step.restore(), plan.origin, common.reason)
        case "finish":
            return Finish(StoredFinish.model_validate(event).outcome, common.reason)
        case "answer":
            return Answer(StoredAnswer.model_validate(event).levels, common.reason)
        case "operating_point":
            point = StoredOperatingPoint.model_validate(event)
            return OperatingPoint(point.conditions, point.safe_point, common.reason, point.number)
        case "way_home":
            way = StoredWayHome.model_validate(event)
            return WayHome(Routes(way.points, way.following), common.reason)
        case "unsent":
            return Unsent(common.reason)
        case "missed":
            return Missed(common.reason)
        case "key":
            return Key(StoredKey.model_validate(event).key, common.reason)
        case "silence":
            return Silence(common.reason)
        case "fault":
            fault = StoredFault.model_validate(event)
            return Fault(common.reason, fault.abort, fault.cause.restore())


class StoredInput(Schema):
    event: Literal[
        "start",
        "plan",
        "finish",
        "answer",
        "operating_point",
        "way_home",
        "unsent",
        "missed",
        "key",
        "silence",
        "fault",
    ]
    reason: str


class StoredStep(Schema):
    levels: tuple[float, ...]
    hold: int
    phase: Phase
    via: tuple[tuple[tuple[float, ...], int], ...]
    label: str
    bounds: dict[str, tuple[float | None, float | None]]
    fallback: tuple[float, ...] | None
    ahead: bool
    status: str
    progress: float | None
    steered: bool = False
    needs_origin: bool = False
    set_points: dict[str, float] = Field(default_factory=dict)
    fallback_set_points: dict[str, float] = Field(default_factory=dict)

    def restore(self) -> Step:
        """`Step` is public, so its parameters are as fixed as these keys."""
        return Step(**dict(self))


class StoredPlan(Schema):
    step: StoredStep
    origin: tuple[float, ...]


class StoredProgress(Schema):
    cycles_counted: int
    step_number: int
    queued: StoredPlan | None

    def restore(self) -> RunProgress:
        queued = Plan(self.queued.step.restore(), self.queued.origin) if self.queued else None
        return RunProgress(self.cycles_counted, self.step_number, queued)


class StoredStart(Schema):
    cycle: int
    phase: Phase
    conditions: dict[str, float]
    job: dict[str, Any]
    progress: StoredProgress | None = None
    safe_points: tuple[tuple[dict[str, float], tuple[float, ...]], ...] = ()


class StoredAnswer(Schema):
    levels: tuple[float, ...] | None


class StoredOperatingPoint(Schema):
    conditions: dict[str, float]
    safe_point: tuple[float, ...] | None
    number: int = 0


class StoredWayHome(Schema):
    points: tuple[tuple[float, ...], ...]
    following: tuple[int, ...]


class StoredFinish(Schema):
    outcome: str


class StoredKey(Schema):
    key: Literal["pause", "skip", "stop"]


class StoredCause(Schema):
    kind: CauseKind = "other"
    name: str = ""
    target: float | None = None

    def restore(self) -> Cause:
        return Cause(self.kind, self.name, self.target)


class StoredFault(Schema):
    abort: Abort
    cause: StoredCause = Field(default_factory=StoredCause)
