"""What the supervisor remembers, and what it gives out."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hcci.data.can.pairing import Tag
from hcci.rig.planners.planner import Levels, Step, StepResult
from hcci.rig.supervisor.guards import Histories
from hcci.rig.supervisor.inputs import Finish, Plan
from hcci.rig.supervisor.modes import Mode

Event = dict[str, Any]


@dataclass
class State:
    """Every field holds an immutable value, and the supervisor changes only its own copy."""

    levels: Levels
    histories: Histories
    mode: Mode = Mode.LISTEN
    phase: Literal["survey", "excite"] = "survey"
    cycle: int = -1
    elapsed: int = 0
    """Cycles in this mode."""
    spent: int = 0
    """Cycles that count toward `cycles` in the config."""
    conditions: Mapping[str, float] = field(default_factory=dict)
    awaited: str = ""
    """The condition that keeps the run from beginning."""

    step: Step | None = None
    """The last one that began."""
    number: int = 0
    queued: Plan | Finish | None = None
    asking: bool = False
    cut_short: bool = False
    """The last step did not last for its hold, so its levels have been left."""

    reported: int = 0
    """The step that was in force in the last report."""
    charged: int = 0
    """The last step that tripped a guard."""
    tripped: frozenset[str] = frozenset()
    setback: str = ""
    """What last ended a row of healthy cycles."""
    skips_in_a_row: int = 0
    recoveries_in_a_row: int = 0
    healthy: int = 0
    unproven: int = 0
    """Cycles at the safe point without enough healthy ones in a row."""

    paused: bool = False
    fuel_cut: bool = False
    outcome: str = ""
    reason: str = ""


class Command(NamedTuple):
    levels: Levels
    enable: bool
    fuel_cut: bool
    tag: Tag


@dataclass
class Decision:
    state: State
    events: list[Event] = field(default_factory=list)
    endings: list[StepResult] = field(default_factory=list)
    ask: bool = False
    """The planner is to be asked for a step."""
