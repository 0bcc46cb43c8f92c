"""What a planner and the runner tell each other.

A planner chooses the steps. It is called off the control path, so it may take its time and write files. It
must be a function of its seed and of what it has been shown: a run is resumed by showing it the same again.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from hcci.base.arrays import Floats

Levels = tuple[float, ...]
"""A value for each actuator, in the config's order."""
Phase = Literal["survey", "excite", "track", "transit"]


@dataclass(frozen=True)
class SafePoint:
    """Levels at which the engine burns well under some conditions."""

    conditions: Mapping[str, float]
    levels: Levels


@dataclass(frozen=True)
class Step:
    """Levels to hold for some cycles, as in `Step((9.0, 103.0, -100.0), hold=50)`."""

    levels: Levels
    """A value for each actuator, in its unit and in the config's order. The rig holds it to the limits."""
    hold: int
    """In cycles."""
    phase: Phase = "excite"
    via: tuple[tuple[Levels, int], ...] = ()
    """Levels to pass through first, each with its number of cycles."""
    label: str = ""
    bounds: Mapping[str, tuple[float | None, float | None]] = field(default_factory=dict)
    """Warning margins by measurement, as (lowest, highest). One cycle outside them turns the step back."""
    fallback: Levels | None = None
    """Where a turn back or a combustion trip sends the next command; by default the last good levels."""
    ahead: bool = False
    """The next step does not depend on this one: it is asked for now, and follows without a pause."""
    status: str = ""
    """A line for the operator, such as the coverage so far."""
    progress: float | None = None
    """How much of the survey or of a sequence is done, from 0 to 1."""
    steered: bool = False
    """A controller gives the levels in each cycle, and `levels` is not used."""
    set_points: Mapping[str, float] = field(default_factory=dict)
    """In a campaign: the conditions to ask the test cell for, from this step on."""
    fallback_set_points: Mapping[str, float] = field(default_factory=dict)
    """Those to ask for instead, as soon as the engine is in trouble."""
    needs_origin: bool = False
    """It is dropped if the levels change before it begins, even if it was asked for ahead."""


@dataclass(frozen=True)
class Finished:
    """A planner's answer when it has no more steps. Both fields go into the run's summary."""

    outcome: Literal["completed", "converged", "failed"]
    reason: str


@dataclass(frozen=True)
class StepResult:
    """How a step ended."""

    number: int
    """Its value in the `step` column. Steps count from 1; cycles that belong to none have 0."""
    step: Step
    how: Literal["held", "turned_back", "tripped", "skipped", "dropped"]
    """`skipped`: by the operator or a fault. `dropped`: never begun, as the levels had changed meanwhile."""
    reason: str = ""
    """The name of the guard that tripped, or of the measurement that left its bounds."""


@dataclass(frozen=True)
class Observations:
    """What has happened since the planner was last called."""

    cycles: Mapping[str, Floats]
    """By column, shape (cycles,): `cycle`, `step`, and every actuator and measurement. NaN is invalid."""
    endings: tuple[StepResult, ...]
    """The steps that have ended, in order."""
    levels: Levels
    """Where the next step starts from. An actuator with a `rate` may still be on its way there."""
    resumed_after: int | None = None
    """If the run was resumed since the last call: the cycle before the new record's first."""


class Planner(Protocol):
    """A source of steps, for `run_experiment(planner=...)`. Any object with these members will do.

    It may also have an `envelope`, through whose stable points the rig then retreats, and a `safe_point`,
    with levels that replace the config's. The rig looks at these and at `conditions` after every call.
    """

    notes: list[dict[str, Any]]
    """Events to log, each with `event` and `reason`. The runner empties the list after every call."""

    @property
    def conditions(self) -> Mapping[str, float]:
        """The speed and temperatures that must hold during the steps: those of the envelope."""

    @property
    def phase(self) -> Phase:
        """The phase of the first step."""

    def next_step(self, observations: Observations, /) -> Step | Finished:
        """Choose the next step. Meanwhile the rig holds its levels, and the guards stay active."""
