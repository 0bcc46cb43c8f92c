"""What makes a steady-state point acceptable."""

from typing import Self

from pydantic import Field, model_validator

from hcci.base.settings import Settings


class StabilityLimit(Settings):
    """What one measurement must keep to, in its own unit."""

    min: float | None = None
    max: float | None = None
    scatter: float | None = Field(default=None, gt=0)
    """The largest standard deviation from cycle to cycle."""

    def __str__(self) -> str:
        return ", ".join(f"{key} {value:g}" for key, value in self.model_dump(exclude_none=True).items())

    @model_validator(mode="after")
    def _limits_something(self) -> Self:
        if (self.min, self.max, self.scatter) == (None, None, None):
            raise ValueError("this limits nothing. Give it min, max or scatter.")
        if self.min is not None and self.max is not None and self.min >= self.max:
            raise ValueError(f"min ({self.min:g}) must be below max ({self.max:g}). Swap or fix them.")
        return self


class EnvelopeSettings(Settings):
    """How points become an envelope."""

    limits: dict[str, StabilityLimit] = Field(default_factory=dict)
    """By measurement."""
    sigmas: float = Field(default=3.0, ge=0)
    """How many standard deviations of its cycles must lie between a measurement's mean and its limits."""
    caution: float = Field(default=2.0, ge=0)
    """How many standard errors of the fitted models the envelope stays inside the limits."""
    reach: float = Field(default=0.08, gt=0)
    """How far the envelope may extend past the stable points, with each actuator's range counted as 1."""
