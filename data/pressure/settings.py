"""The cylinder, and how its pressure is to be evaluated. Angles are degrees after firing top dead center."""

from typing import Literal, Self

from pydantic import Field, model_validator

from hcci.base.settings import Settings


class IndicateSettings(Settings):
    """The options of `indicate`, checked. Their meanings and defaults are there."""

    bore: float = Field(ge=10, le=1000)
    stroke: float = Field(ge=10, le=4000)
    rod: float
    compression_ratio: float = Field(gt=2, le=50)

    channel: str | None
    unit: str | None
    start: float | None = Field(ge=-720, le=720)
    step: float | None = Field(ge=0.01, le=2)
    first_cycle: int | None = Field(ge=0, le=2**48)

    firing_tdc: float | None = Field(ge=-720, le=720)
    tdc_offset: float | None = Field(ge=-180, le=180)
    loss_angle: float | None = Field(ge=0, le=5)

    peg: Literal["polytropic", "none"] | float
    smoothing: float = Field(ge=0, le=20)
    gamma: float | None = Field(ge=1.1, le=1.67)
    compression: tuple[float, float]
    expansion: tuple[float, float]
    misfire_below: float

    @model_validator(mode="after")
    def _physically_possible(self) -> Self:
        if self.rod <= self.stroke:
            raise ValueError(
                f"a rod of {self.rod:g} mm cannot make a stroke of {self.stroke:g} mm. Give both in mm."
            )
        for name, (first, last), low, high in (
            ("compression", self.compression, -165, -5),
            ("expansion", self.expansion, 5, 165),
        ):
            if not low <= first <= last - 10 <= high - 10:
                raise ValueError(
                    f"{name}: give two angles from {low} to {high}, in order and 10 or more apart."
                )
        if isinstance(self.peg, float) and not 0 < self.peg < 20:
            raise ValueError(f"peg: {self.peg:g} is no intake pressure. Give it in bar, absolute.")
        return self
