"""The `operating_points` of a config: the speeds and temperatures that a campaign works through."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

from pydantic import BaseModel, ConfigDict, Field

MAX_OPERATING_POINTS = 100


class PointSettings(BaseModel):
    """One entry, such as `{speed: 2800, safe_point: {evc: -98}}`. Each further key is a condition."""

    model_config = ConfigDict(frozen=True, extra="allow", allow_inf_nan=False, defer_build=True)
    __pydantic_extra__: dict[str, float] = Field(init=False)

    safe_point: dict[str, float] = Field(default_factory=dict)
    """Levels that replace those of the config's safe point there."""

    @property
    def conditions(self) -> dict[str, float]:
        return dict(self.__pydantic_extra__)


def point_conditions(points: Sequence[PointSettings]) -> list[dict[str, float]]:
    """What is asked for at each point. A condition that it leaves out stays as the points before left it."""
    return list(accumulate((point.conditions for point in points), lambda before, own: before | own))


def describe_conditions(conditions: Mapping[str, float]) -> str:
    """Such as `speed 2800, intake_temp 60`."""
    return ", ".join(f"{name} {value:.5g}" for name, value in conditions.items())


def point_title(points: Sequence[PointSettings], number: int) -> str:
    """Such as `point 2 of 3 (speed 2800)`. They count from 1."""
    return f"point {number} of {len(points)} ({describe_conditions(point_conditions(points)[number - 1])})"
