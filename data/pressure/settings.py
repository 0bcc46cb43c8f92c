"""The cylinder, and how its pressure is to be evaluated. Angles are degrees after firing top dead center."""

from typing import Literal, Self

from pydantic import Field, model_validator

from hcci.base.settings import Settings


class IndicateSettings(Settings):
    """The options of `indicate`. Lengths are in mm."""

    bore: float = Field(ge=10, le=1000)
    stroke: float = Field(ge=10, le=4000)
    rod: float
    compression_ratio: float = Field(gt=2, le=50)

    channel: str | None = None
    """The pressure's column or variable, where a file has several."""
    unit: str | None = None
    """The pressure's unit, if the file states none and it is not bar."""
    start: float | None = Field(default=None, ge=-720, le=720)
    """The angle of the first sample, if the file has no angles."""
    step: float | None = Field(default=None, ge=0.01, le=2)
    """Degrees between samples, if the file is one long column of pressures."""
    first_cycle: int | None = Field(default=None, ge=0, le=2**48)
    """The number of the first trace, in place of the file's."""

    firing_tdc: float | None = Field(default=None, ge=-720, le=720)
    """The file's angle of firing top dead center. By default 0, or the 180 or 360 that the pressure shows."""
    tdc_offset: float | None = Field(default=None, ge=-180, le=180)
    """Added to the file's angles."""
    loss_angle: float | None = Field(default=None, ge=0, le=5)
    """By how much a motored peak leads top dead center. By default, estimated from the trace's heat loss."""

    peg: Literal["polytropic", "none"] | float = "polytropic"
    """A number is the pressure in bar at the bottom dead center before compression."""
    smoothing: float = Field(default=3.0, ge=0, le=20)
    """The low-pass filter halves waves of this length in degrees. 0 turns it off."""
    gamma: float | None = Field(default=None, ge=1.1, le=1.67)
    """The polytropic exponent. By default, one is fitted to the compression and one to the expansion."""
    compression: tuple[float, float] = (-90.0, -40.0)
    """Angles at which the valves are shut and nothing burns yet."""
    expansion: tuple[float, float] = (70.0, 105.0)
    """Angles at which the burn is over and the valves are still shut."""
    misfire_below: float = 1.0
    """Gross mean effective pressure in bar."""

    @model_validator(mode="after")
    def _possible(self) -> Self:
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
