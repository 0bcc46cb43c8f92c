"""The supervisor's inputs besides cycles. Each is logged as an event, from which a replay reads it back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hcci.rig.config.safety import Abort
from hcci.rig.planners.planner import Levels, Step

KeyName = Literal["pause", "skip", "stop"]


@dataclass(frozen=True)
class Start:
    """A run begins, or is resumed."""

    cycle: int
    """The cycle before its first."""
    phase: Literal["survey", "excite"]
    conditions: Mapping[str, float]
    """The speed and temperatures to wait for."""
    job: Mapping[str, object] = field(default_factory=dict)
    """What the planner was made from, so that a resumed run can make it again."""
    reason: str = "the run begins"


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
class Key:
    """The operator, or a signal to the process."""

    key: KeyName
    reason: str


@dataclass(frozen=True)
class Silence:
    """A report is several cycles overdue."""

    reason: str = "reports are overdue"


@dataclass(frozen=True)
class Fault:
    """Something outside the engine has gone wrong, and the run cannot go on."""

    reason: str
    abort: Abort = "hand_back"


SupervisorInput = Start | Plan | Finish | Key | Silence | Fault
