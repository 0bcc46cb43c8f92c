"""The supervisor's state, and its outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hcci.data.can.pairing import Tag
from hcci.rig.planners.planner import Levels, Step, StepResult
from hcci.rig.supervisor.guards import GuardState
from hcci.rig.supervisor.inputs import Finish, Plan
from hcci.rig.supervisor.modes import Mode

Event = dict[str, Any]


@dataclass
class State:
    """Every field holds an immutable value, and the supervisor changes only its own copy."""

    levels: Levels
    guard_state: GuardState
    mode: Mode = Mode.LISTEN
    phase: Literal["survey", "excite"] = "survey"
    cycle: int = -1
    elapsed: int = 0
    """Cycles in this mode."""
    cycles_counted: int = 0
    """Cycles that count toward `cycles` in the config."""
    conditions: Mapping[str, float] = field(default_factory=dict)
    awaited: str = ""
    """The condition that keeps the run from beginning."""

    step: Step | None = None
    """The last one that began."""
    step_number: int = 0
    """Of the last step that began or was dropped."""
    queued: Plan | Finish | None = None
    """The planner's answer, until the present step is over."""
    awaiting_plan: bool = False
    cut_short: bool = False
    """The last step did not last for its hold, so its levels have been left."""

    reported_step: int = 0
    """The step that was in force in the last report."""
    last_tripped_step: int = 0
    tripped: frozenset[str] = frozenset()
    """The guards that tripped in the last cycle."""
    last_trip_reason: str = ""
    skips_in_a_row: int = 0
    recoveries_in_a_row: int = 0
    cycles_healthy: int = 0
    """In a row, at the safe point."""
    cycles_unhealthy: int = 0
    """Cycles at the safe point without enough healthy ones in a row."""

    paused: bool = False
    fuel_cut: bool = False
    outcome: str = ""
    reason: str = ""


class Command(NamedTuple):
    """What is sent to the controller. `tag` is the phase and step of the cycles in which it acts."""

    levels: Levels
    enable: bool
    fuel_cut: bool
    tag: Tag


@dataclass
class Decision:
    """What follows from one input."""

    state: State
    events: list[Event] = field(default_factory=list)
    step_results: list[StepResult] = field(default_factory=list)
    ask_planner: bool = False
