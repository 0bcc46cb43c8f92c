"""The sections of a config that protect the engine: guards, the start, and recovery."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, model_validator

from hcci.base.settings import Settings
from hcci.data.limits import Interval

Abort = Literal["safe_point", "hand_back", "fuel_cut"]
"""How an aborted run leaves the engine, from the mildest to the hardest."""


class Guard(Settings):
    """Trips when `signal` is out of bounds, on any one cylinder, in `count` of the last `window` cycles."""

    signal: str
    above: float | None = None
    below: float | None = None
    invalid: bool = False
    lag_above: float | None = Field(default=None, gt=0)
    """For a measured position: its largest distance from the command."""
    count: int = Field(default=1, ge=1)
    window: int = Field(default=1, ge=1, le=1000)
    action: Literal["skip", "recover", "abort"]
    abort: Abort = "safe_point"
    combustion: bool | None = None
    """Whether its signal shows how single cycles burn. By default that is told from the signal."""

    @property
    def interval(self) -> Interval:
        """The values that do not trip it."""
        return Interval.of(self.below, self.above)

    def describe(self) -> str:
        """When it trips and what follows, in words."""
        sides = {"below": self.below, "above": self.above, "off its set value by": self.lag_above}
        causes = [f"{side} {limit:g}" for side, limit in sides.items() if limit is not None]
        if self.invalid:
            causes.append("invalid")
        window = f" in {self.count} of {self.window} cycles" if self.window > 1 else ""
        action = f"abort ({self.abort.replace('_', ' ')})" if self.action == "abort" else self.action
        return f"{self.signal} {' or '.join(causes)}{window}: {action}"

    @model_validator(mode="after")
    def _can_trip_and_can_pass(self) -> Self:
        if (self.above, self.below, self.lag_above, self.invalid) == (None, None, None, False):
            raise ValueError("this guard can never trip. Give it above, below, invalid or lag_above.")
        if self.above is not None and self.below is not None and self.below >= self.above:
            raise ValueError(f"below ({self.below:g}) must be less than above ({self.above:g}). Swap them.")
        if self.count > self.window:
            raise ValueError(
                f"{self.count} cycles do not fit in a window of {self.window}. Widen the window."
            )
        if self.abort != "safe_point" and self.action != "abort":
            raise ValueError(f"'abort: {self.abort}' needs 'action: abort'. Change one of them.")
        return self


class StartSettings(Settings):
    """What must hold at the safe point before the first step. The conditions must go on holding."""

    prove: int = Field(default=30, ge=1)
    """Healthy cycles in a row."""
    conditions: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """How far each of these measurements may be from its value in a given envelope."""
    patience: int = Field(default=12_500, ge=1)
    """Cycles to wait for those conditions: ten minutes at 2500 rpm."""


class RecoverySettings(Settings):
    """When to return to the safe point, and when to give up."""

    after_skips: int = Field(default=3, ge=1)
    """Steps in a row that may trip a guard before the engine is recovered."""
    healthy: int = Field(default=10, ge=1)
    """Healthy cycles in a row that end a recovery."""
    patience: int = Field(default=100, ge=1)
    """Unhealthy cycles at the safe point after which the run is aborted."""
    attempts: int = Field(default=8, ge=1)
    """Recoveries with no step held in between after which the run is aborted."""
    abort: Abort = "hand_back"
    max_failing: int = Field(default=20, ge=1)
    """Cycles in a row that a cylinder may be dead, or past a combustion guard, before the fuel is cut."""
    relight: dict[str, float | tuple[float, float]] = Field(default_factory=dict)
    """By actuator, the level at which a dead cylinder lights again. The others go to the safe point.
    Of a pair, the second replaces the first once a cylinder passes a combustion guard."""

    @property
    def relight_stages(self) -> list[dict[str, float]]:
        """The levels to try in turn, from the hardest. The last stage names none: it is the safe point."""
        pairs = {name: level for name, level in self.relight.items() if isinstance(level, tuple)}
        single = {name: level for name, level in self.relight.items() if not isinstance(level, tuple)}
        first, second = (single | {name: pair[index] for name, pair in pairs.items()} for index in (0, 1))
        return [first, second, {}] if pairs else [first, {}]
