"""The supervisor's inputs besides cycles. Each is logged as an event, from which a replay reads it back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from hcci.rig.config.safety import Abort
from hcci.rig.planners.planner import Levels, Phase, SafePoint, Step
from hcci.rig.planners.routes import Routes

KeyName = Literal["pause", "skip", "stop"]
CauseKind = Literal[
    "guard", "invalid", "blind", "condition", "combustion", "silence", "lost", "ignored", "link", "other"
]
"""A guard's limit, its invalid or its absent signal; a condition; an engine that does not burn well; a silent
controller, lost cycles, ignored commands or another fault of the link; or nothing that a signal shows."""


class Cause(NamedTuple):
    """What an abort is due to, for programs. Its `reason` is for people."""

    kind: CauseKind = "other"
    name: str = ""
    """Of the guard or the condition."""
    target: float | None = None
    """The value that the condition should have."""


@dataclass(frozen=True)
class RunProgress:
    """How far a run had come when it was interrupted."""

    cycles_counted: int = 0
    step_number: int = 0
    queued: "Plan | None" = None
    """A step that was chosen and had not begun."""


@dataclass(frozen=True)
class Start:
    """A run begins, or is resumed."""

    cycle: int
    """The cycle before its first."""
    phase: Phase
    conditions: Mapping[str, float]
    """The speed and temperatures to wait for."""
    job: Mapping[str, object] = field(default_factory=dict)
    """What the planner was made from, so that a resumed run can make it again."""
    reason: str = "the run begins"
    progress: RunProgress | None = None
    safe_points: tuple[SafePoint, ...] = ()
    """In a campaign: the one for the engine's present conditions replaces the config's."""


@dataclass(frozen=True)
class Plan:
    """The planner's next step."""

    step: Step
    origin: Levels
    """Where the planner was told that the step would start from."""
    reason: str = "chosen by the planner"


@dataclass(frozen=True)
class Finish:
    """The planner has no more steps."""

    outcome: str
    reason: str


@dataclass(frozen=True)
class Answer:
    """A per-cycle controller's levels for the next cycle of a steered step."""

    levels: Levels | None
    """None if the controller was late or failed."""
    reason: str = ""


@dataclass(frozen=True)
class OperatingPoint:
    """The planner's steps are from now on for these conditions, or around this safe point."""

    conditions: Mapping[str, float]
    safe_point: Levels | None = None
    """None keeps the present one."""
    reason: str = "given by the planner"
    number: int = 0
    """In a campaign, from 1. The way to another point begins at the safe point."""


@dataclass(frozen=True)
class WayHome:
    """The routes along which the rig retreats from now on."""

    routes: Routes
    reason: str = "through the envelope's stable points"


@dataclass(frozen=True)
class Unsent:
    """The last command never acted, so the next must keep the rates from the one before it."""

    reason: str = "the last command did not act"


@dataclass(frozen=True)
class Missed:
    """The echo lacks the command that was due. It may be lost or late, so a ramp must wait for it."""

    reason: str = "the controller has not applied the command"


@dataclass(frozen=True)
class Key:
    """The operator, or a signal to the process."""

    key: KeyName
    reason: str


@dataclass(frozen=True)
class Silence:
    """Reports are overdue. It is given again for each cycle that passes without one."""

    reason: str = "reports are overdue"


@dataclass(frozen=True)
class Fault:
    """Something outside the engine has gone wrong, and the run cannot go on."""

    reason: str
    abort: Abort = "hand_back"
    cause: Cause = field(default_factory=Cause)


SupervisorInput = (
    Start | Plan | Finish | Answer | OperatingPoint | WayHome | Unsent | Missed | Key | Silence | Fault
)
