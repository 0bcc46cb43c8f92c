"""The supervisor's inputs besides reports. Each is logged as an event, from which a replay reads it back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from hcci.rig.config.safety import Abort
from hcci.rig.planners.planner import Levels, Step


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
    event: Literal["start"] = "start"


@dataclass(frozen=True)
class Plan:
    """The planner's next step."""

    step: Step
    origin: Levels
    """Where the planner was told that the step would start from."""
    reason: str = "chosen by the planner"
    event: Literal["plan"] = "plan"


@dataclass(frozen=True)
class Finish:
    """The planner has no more steps."""

    outcome: str
    reason: str
    event: Literal["finish"] = "finish"


@dataclass(frozen=True)
class Key:
    """The operator, or a signal to the process."""

    key: Literal["pause", "skip", "stop"]
    reason: str
    event: Literal["key"] = "key"


@dataclass(frozen=True)
class Silence:
    """A report is several cycles overdue."""

    reason: str = "reports are overdue"
    event: Literal["silence"] = "silence"


@dataclass(frozen=True)
class Fault:
    """Something outside the engine has gone wrong, and the run cannot go on."""

    reason: str
    abort: Abort = "hand_back"
    event: Literal["fault"] = "fault"


SupervisorInput = Start | Plan | Finish | Key | Silence | Fault
