"""The `cleaning` section of a config: what a misfire is, and how long it lingers."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from hcci.base.settings import Settings


class Bounds(Settings):
    """A cycle has misfired if the measurement is above or below these, or invalid."""

    above: float | None = None
    below: float | None = None

    @model_validator(mode="after")
    def _leave_room(self) -> Self:
        if self.above is not None and self.below is not None and self.below >= self.above:
            raise ValueError(f"below ({self.below:g}) must be less than above ({self.above:g}). Swap them.")
        return self


class CleaningSettings(Settings):
    """The rule is apart from the guards, so that runs with different guards are counted alike."""

    misfire: dict[str, Bounds] = Field(
        default_factory=lambda: {"ca50": Bounds(above=21), "nmep": Bounds(below=1.0)}
    )
    """By measurement. One cylinder is enough."""
    after: int = Field(default=3, ge=0, le=1000)
    """Cycles after a misfire that are left out too: they burn its fuel and lack its heat."""

    @field_validator("misfire", mode="before")
    @classmethod
    def _null_removes(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            return {name: bounds for name, bounds in given.items() if bounds is not None}
        return given
