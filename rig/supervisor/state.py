"""The supervisor's state, and its outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

from hcci.data.can.pairing import Tag
from hcci.rig.planners.planner import Levels, Phase, SafePoint, Step, StepResult
from hcci.rig.planners.routes import Routes
from hcci.rig.supervisor.cylinders import Failure, Failures
from hcci.rig.supervisor.guards import GuardState
from hcci.rig.supervisor.inputs import Cause, Finish, Plan
from hcci.rig.supervisor.modes import DISABLED, Mode

Event = dict[str, Any]


@dataclass
class State:
    """Every field holds an immutable value, and the supervisor changes only its own copy."""

    levels: Levels
    """What is commanded: `target`, as far as the rates allow after `last_sent`."""
    target: Levels
    last_sent: Levels
    """The command of the cycle before."""
    safe: Levels
    good: Levels
    """The last levels after which the engine went on burning well."""
    guard_state: GuardState
    mode: Mode = Mode.LISTEN
    phase: Phase = "survey"
    cycle: int = -1
    elapsed: int = 0
    """Cycles in this mode."""
    cycles_counted: int = 0
    """Cycles that count toward `cycles` in the config."""
    conditions: Mapping[str, float] = field(default_factory=dict)
    unmet: Cause | None = None
    awaited: str = ""
    """The condition that is not met, and the same in words."""
    cycles_outside: int = 0
    cycles_within: int = 0
    """In a row, outside and within the conditions."""

    point_number: int = 0
    """A campaign's operating point, from 1."""
    safe_points: tuple[SafePoint, ...] = ()
    """Those that a campaign may start at."""
    requested: Mapping[str, float] = field(default_factory=dict)
    set_points: Mapping[str, float] = field(default_factory=dict)
    """What the test cell is asked for: `requested`, as far as the rates allow."""

    routes: Routes = field(default_factory=Routes)
    waypoints: tuple[Levels, ...] | None = None
    """What is left of the route home. None until one is chosen."""
    ramp_delay: int = 0
    """Cycles for which `target` stands before the ramp home goes on."""
    recent: tuple[Levels, ...] = ()
    """The last commands, which have yet to prove good."""
    unsent: bool = False
    awaiting_echo: bool = False
    """In this cycle, the controller was behind the commands."""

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
    failures: Failures = field(default_factory=dict)
    knocks: int | None = None
    """From the start of a relighting until the safe point: the cycles with a cylinder past a guard."""
    blind: Mapping[tuple[str, str], int] = field(default_factory=dict)
    """By guard and column, the cycles in a row without a value."""
    cycles_unseen: int = 0
    """Cycles in a row whose combustion is unknown."""
    missed: int = 0
    """A bit for each of a controller's last answers: set if it was late or failed."""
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
    handed_back: str = ""
    """The engine's state when the rig gave up control."""

    @property
    def in_control(self) -> bool:
        """Whether the engine runs on the rig's levels."""
        return self.mode not in DISABLED and not self.fuel_cut

    @property
    def at_safe_point(self) -> bool:
        return self.last_sent == self.safe

    @property
    def failure(self) -> Failure | None:
        """The one to name: the longest, and a misfire only if there is nothing worse."""
        return max(self.failures.values(), key=lambda one: (one.kind != "misfire", one.cycles), default=None)

    @property
    def dead(self) -> Failure | None:
        """That of a cylinder which was seen to give no work in the last cycle."""
        dead = (one for one in self.failures.values() if one.kind == "dead" and one.seen)
        return max(dead, default=None)

    def copy(self) -> "State":
        """Faster than `dataclasses.replace`, which matters in every cycle."""
        state = object.__new__(State)
        state.__dict__ = self.__dict__.copy()
        return state

    def tick(self) -> None:
        """An engine cycle has passed."""
        self.elapsed += 1
        if not self.unsent:
            self.last_sent = self.levels
            self.ramp_delay = max(self.ramp_delay - 1, 0)
        self.unsent = self.awaiting_echo = False


class Command(NamedTuple):
    """What is sent to the controller. `tag` is the phase and step of the cycles in which it acts."""

    levels: Levels
    enable: bool
    fuel_cut: bool
    tag: Tag
    set_points: Mapping[str, float] = MappingProxyType({})


@dataclass
class Decision:
    """What follows from one input."""

    state: State
    events: list[Event] = field(default_factory=list)
    step_results: list[StepResult] = field(default_factory=list)
    ask_planner: bool = False
