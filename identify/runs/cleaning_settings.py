"""The `cleaning` section of a config: what a misfire is, and how many cycles it affects."""

from typing import Self

from pydantic import Field, model_validator

from hcci.base.settings import Settings
from hcci.data.limits import Interval


class MisfireLimits(Settings):
    """A cycle has misfired if the measurement is above or below these, or invalid."""

    above: float | None = None
    below: float | None = None

    @property
    def interval(self) -> Interval:
        """The values that are no misfire."""
        return Interval.of(self.below, self.above)

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        if self.above is not None and self.below is not None and self.below >= self.above:
            raise ValueError(f"below ({self.below:g}) must be less than above ({self.above:g}). Swap them.")
        return self


class CleaningSettings(Settings):
    """The rule is apart from the guards, so that runs with different guards are counted alike."""

    misfire: dict[str, MisfireLimits] = Field(
        default_factory=lambda: {"ca50": MisfireLimits(above=21), "nmep": MisfireLimits(below=1.0)}
    )
    """By measurement. One cylinder is enough. A config drops the default of a signal that it lacks."""
    after: int = Field(default=3, ge=0, le=1000)
    """Cycles after a misfire that are left out too: they burn its fuel and lack its heat."""
