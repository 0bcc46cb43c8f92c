"""How events.jsonl stores the supervisor's inputs, from which a run is replayed and resumed."""

from collections.abc import Mapping
from typing import Any, Literal

from hcci.base.schema import Schema
from hcci.rig.config.safety import Abort
from hcci.rig.planners.planner import Step
from hcci.rig.supervisor.inputs import Fault, Finish, Key, Plan, Silence, Start, SupervisorInput


def input_to_event(given: SupervisorInput) -> dict[str, Any]:
    """Its entry in the log. This runs before a cycle is answered, so validation is left to the reader."""
    event: dict[str, Any]
    match given:
        case Start():
            event = {"event": "start", "cycle": given.cycle, "phase": given.phase}
            event |= {"conditions": given.conditions, "job": given.job}
        case Plan():
            event = {"event": "plan", "step": _store_step(given.step), "origin": given.origin}
        case Finish():
            event = {"event": "finish", "outcome": given.outcome}
        case Key():
            event = {"event": "key", "key": given.key}
        case Silence():
            event = {"event": "silence"}
        case Fault():
            event = {"event": "fault", "abort": given.abort}
    return event | {"reason": given.reason}


def _store_step(step: Step) -> dict[str, Any]:
    return {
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
    }


def input_from_event(event: Mapping[str, Any]) -> SupervisorInput:
    """The input that an entry of the log holds. A damaged entry raises `pydantic.ValidationError`."""
    common = StoredInput.model_validate(event)
    match common.event:
        case "start":
            start = StoredStart.model_validate(event)
            return Start(start.cycle, start.phase, start.conditions, start.job, common.reason)
        case "plan":
            plan = StoredPlan.model_validate(event)
            return Plan(plan.step.restore(), plan.origin, common.reason)
        case "finish":
            return Finish(StoredFinish.model_validate(event).outcome, common.reason)
        case "key":
            return Key(StoredKey.model_validate(event).key, common.reason)
        case "silence":
            return Silence(common.reason)
        case "fault":
            return Fault(common.reason, StoredFault.model_validate(event).abort)


class StoredInput(Schema):
    event: Literal["start", "plan", "finish", "key", "silence", "fault"]
    reason: str


class StoredStart(Schema):
    cycle: int
    phase: Literal["survey", "excite"]
    conditions: dict[str, float]
    job: dict[str, Any]


class StoredStep(Schema):
    levels: tuple[float, ...]
    hold: int
    phase: Literal["survey", "excite"]
    via: tuple[tuple[tuple[float, ...], int], ...]
    label: str
    bounds: dict[str, tuple[float | None, float | None]]
    fallback: tuple[float, ...] | None
    ahead: bool
    status: str
    progress: float | None

    def restore(self) -> Step:
        """`Step` is public, so its parameters are as fixed as these keys."""
        return Step(**dict(self))


class StoredPlan(Schema):
    step: StoredStep
    origin: tuple[float, ...]


class StoredFinish(Schema):
    outcome: str


class StoredKey(Schema):
    key: Literal["pause", "skip", "stop"]


class StoredFault(Schema):
    abort: Abort
