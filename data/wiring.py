"""The sections of a config that say which signal on the bus is which actuator or measurement."""

import re
from collections.abc import Mapping
from functools import cached_property
from itertools import cycle, starmap, zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from hcci.base.errors import suggest
from hcci.base.settings import Settings, validate
from hcci.data.limits import Interval

if TYPE_CHECKING:
    from hcci.data.command_limits import CommandLimits

REFERENCE_DBC = "reference"
BOOKKEEPING = ("cycle", "time", "phase", "step", "doubt")
"""The columns of cycles.csv that are not signals."""
SURVEY = "survey"
"""The phase of every cycle up to the survey's end."""
TRANSIT = "transit"
"""The phase of a campaign's cycles on the way to an operating point."""
FRAME_LOST = "frame lost"
"""The doubt of a cycle whose empty cells were never received, rather than reported as invalid."""

OneOrMany = Annotated[
    tuple[str, ...], BeforeValidator(lambda given: (given,) if isinstance(given, str) else given)
]


class Scaling(Settings):
    """Our value is `scale` × the DBC's value + `offset`. A negative scale turns the sign."""

    unit: str = ""
    scale: float = 1.0
    offset: float = 0.0

    @field_validator("scale")
    @classmethod
    def _not_zero(cls, scale: float) -> float:
        if scale == 0:
            raise ValueError("a scale of 0 erases the signal. Use 1 to keep it, or -1 to turn its sign.")
        return scale


class Actuator(Scaling):
    """An input that the rig commands, such as a valve timing."""

    min: float
    max: float
    ramp: float = Field(gt=0)
    """The largest change per cycle on the way to the safe point."""
    rate: float | None = None
    """The largest change per cycle, at any time. Without one, the actuator may jump."""
    min_hold: int | None = Field(default=None, ge=1, le=100_000)
    """The fewest cycles between its steps."""
    signal: str | tuple[str, ...]
    """One signal, or one for each cylinder: as a list, or with `{cylinder}` in the name."""
    echo: str | tuple[str, ...] | None = None
    """Likewise, where the controller reports the value that it applied. One alone is the first cylinder's."""
    trims: tuple[float, ...] = ()
    """What is added to the actuator's value for each cylinder, in its unit."""

    @property
    def limits(self) -> Interval:
        """The values that keep every cylinder, with its trim, within `min` and `max`."""
        trims = (0.0, *self.trims)
        return Interval(self.min - min(trims), self.max - max(trims))

    @field_validator("rate")
    @classmethod
    def _can_move(cls, rate: float | None) -> float | None:
        if rate is not None and rate <= 0:
            raise ValueError(
                f"at a rate of {rate:g} the actuator could never move. Give its largest change per cycle, "
                "above 0, or leave the key out."
            )
        return rate

    @model_validator(mode="after")
    def _limits_in_order(self) -> Self:
        if self.min >= self.max:
            raise ValueError(f"min ({self.min:g}) must be below max ({self.max:g}). Swap or correct them.")
        if self.limits.width <= 0:
            raise ValueError(
                f"its trims take a cylinder past the limits, {self.min:g} to {self.max:g}, at any value. "
                "A trim is an offset in the actuator's unit, such as 0.2."
            )
        return self


class Drive(NamedTuple):
    """One signal that an actuator sets."""

    signal: str
    echo: str | None
    trim: float


class SetPoint(Scaling):
    """The signal through which a campaign asks the test cell for a condition, such as the speed."""

    signal: str
    rate: float = Field(gt=0)
    """The largest change per cycle, in the measurement's unit."""


class Measurement(Scaling):
    """A value that the engine's controller reports, such as CA50."""

    signal: str | tuple[str, ...]
    """One signal, or one for each cylinder: as a list, or with `{cylinder}` in the name."""
    valid: tuple[float, float] | None = None
    """Values outside this range are invalid, like those outside the DBC's."""
    max_age: int = Field(default=0, ge=0)
    """For a signal on its own timer: for how many cycles its last value holds."""
    position_of: str | None = None
    """The actuator whose true position this is."""
    set_point: SetPoint | None = None

    @property
    def valid_range(self) -> Interval:
        return Interval(*self.valid) if self.valid else Interval()

    @model_validator(mode="after")
    def _range_in_order(self) -> Self:
        if self.valid and self.valid[0] >= self.valid[1]:
            raise ValueError(f"valid is [lowest, highest], not {list(self.valid)}. Swap them.")
        return self


class MessageSettings(Settings):
    """What a message carries besides values, and when it comes."""

    cycle: str | None = None
    """Its signal that counts engine cycles. Without one, cycles are told from timestamps and speed."""
    own_counter: bool = False
    """The sender counts cycles from another start than the controller does."""
    delay: float = Field(default=0.0, ge=0, le=16)
    """How many cycles after the controller's own results it comes."""
    alive: str | None = None
    checksum: str | None = None
    checksum_kind: Literal["crc8", "autosar2", "sum", "xor"] = "crc8"
    data_id: int = Field(default=0, ge=0, le=255)
    second_bus: bool = False
    period: float | None = None
    """For a message that the rig sends: the seconds after which it is repeated, until the next command."""
    constants: dict[str, float] = Field(default_factory=dict)
    """Values for the other signals of a message that the rig sends."""

    @field_validator("period")
    @classmethod
    def _in_seconds(cls, period: float | None) -> float | None:
        if period is not None and not 0.001 <= period <= 1:
            raise ValueError(f"give 0.001 to 1, not {period:g}. It is in seconds: 10 ms is 0.01.")
        return period


class LinkSettings(Settings):
    """How the rig and the controller talk."""

    dbc: OneOrMany = Field(default=(REFERENCE_DBC,), min_length=1)
    encoding: str | None = None
    """Of the DBC files, if it is not cp1252."""
    enable: str
    fuel_cut: str | None = None
    in_control: str | None = None
    """The bit with which the controller says that it follows the rig."""
    speed: str = "speed"
    """The measurement that holds the engine's speed in rpm."""
    latency: int = Field(default=1, ge=1, le=16)
    """The answer to the report of cycle k is in force in cycle k + latency."""
    timeout: float = Field(default=1.0, gt=0)
    """Seconds without a report after which the run is aborted."""
    max_lost: int = Field(default=25, ge=1, le=100)
    """Cycles in a row that may be lost, incomplete or not as commanded."""
    messages: dict[str, MessageSettings] = Field(default_factory=dict)


class Wiring(Settings):
    """All that it takes to turn frames into cycles."""

    cylinders: int = Field(default=1, ge=1, le=16)
    link: LinkSettings
    actuators: dict[str, Actuator] = Field(min_length=1)
    measurements: dict[str, Measurement] = Field(min_length=1)
    constraints: OneOrMany = Field(default=(), max_length=200)
    """Linear rules between actuators, such as `main - pilot >= 8`."""

    @staticmethod
    def from_config(config: Mapping[str, Any], source: str) -> "Wiring":
        """The wiring in a whole resolved config, such as a run folder's. `source` is that file."""
        sections = {key: config[key] for key in Wiring.model_fields if key in config}
        return validate(Wiring, locate_dbc(sections, Path(source).parent), source)

    def sources(self, measurement: str) -> dict[str, str]:
        """A measurement's columns, each with its signal: `ca50`, or `ca50_1`, `ca50_2`, …"""
        given = self._signals(self.measurements[measurement].signal)
        if len(given) == 1:
            return {measurement: given[0]}
        return {f"{measurement}_{number}": signal for number, signal in enumerate(given, 1)}

    def drives(self, actuator: str) -> dict[str, Drive]:
        """An actuator's signals, by their names on the link: `fuel`, and for more cylinders `fuel[2]`, …"""
        given = self.actuators[actuator]
        signals, echoes = self._signals(given.signal), self._signals(given.echo or ())
        names = [actuator, *(f"{actuator}[{number}]" for number in range(2, len(signals) + 1))]
        trims = given.trims or (0.0,) * len(signals)
        return dict(zip(names, starmap(Drive, zip_longest(signals, echoes, trims)), strict=True))

    def position_trims(self, measurement: str) -> dict[str, float]:
        """For each column of a measured position, its cylinder's trim. One alone is the first cylinder's."""
        actuator = self.measurements[measurement].position_of
        trims = self.actuators[actuator].trims if actuator else ()
        return dict(zip(self.sources(measurement), cycle(trims or [0.0])))

    def _signals(self, given: str | tuple[str, ...]) -> tuple[str, ...]:
        if not isinstance(given, str):
            return given
        numbers = range(1, self.cylinders + 1) if "{cylinder}" in given else [1]
        return tuple(given.replace("{cylinder}", str(number)) for number in numbers)

    @cached_property
    def units(self) -> dict[str, str]:
        """Every signal column of cycles.csv, in order. With several cylinders, `ca50` is their mean."""
        units = {name: actuator.unit for name, actuator in self.actuators.items()}
        for name, measurement in self.measurements.items():
            units |= dict.fromkeys([name, *self.sources(name)], measurement.unit)
        return units

    @cached_property
    def set_points(self) -> dict[str, SetPoint]:
        """By measurement, for those that have one."""
        return {name: one.set_point for name, one in self.measurements.items() if one.set_point}

    @property
    def command_limits(self) -> "CommandLimits":
        """The actuators' limits, rates and constraints as arrays. Each call builds them anew."""
        from hcci.data.command_limits import CommandLimits  # most configs are checked without NumPy

        return CommandLimits.build(
            {name: actuator.limits for name, actuator in self.actuators.items()},
            self.constraints,
            rates={name: actuator.rate for name, actuator in self.actuators.items()},
            min_holds={name: actuator.min_hold for name, actuator in self.actuators.items()},
        )

    @model_validator(mode="after")
    def _constraints_leave_room(self) -> Self:
        if self.constraints:
            self.command_limits.check_room()
        return self

    @model_validator(mode="after")
    def _each_cylinder_is_driven(self) -> Self:
        for name, actuator in self.actuators.items():
            key, count = f"actuators.{name}", len(self._signals(actuator.signal))
            if count not in (1, self.cylinders):
                raise ValueError(
                    f"{key}.signal: give one, or one for each cylinder ({self.cylinders}), not {count}."
                )
            if len(self._signals(actuator.echo or ())) not in (0, 1, count):
                raise ValueError(f"{key}.echo: give one for each of the actuator's signals ({count}).")
            if len(actuator.trims) not in (0, count):
                raise ValueError(
                    f"{key}.trims: give one for each of the actuator's signals ({count}), not "
                    f"{len(actuator.trims)}. A signal for each cylinder is a list, or has {{cylinder}} in it."
                )
        return self

    @model_validator(mode="after")
    def _names_fit_together(self) -> Self:
        taken = set(BOOKKEEPING)
        measured = [column for name in self.measurements for column in {name, *self.sources(name)}]
        for name in [*self.actuators, *measured]:
            if not re.fullmatch(r"[A-Za-z]\w*", name):
                raise ValueError(f"{name!r} cannot name a signal. Use a letter, then letters, digits and _.")
            if name in taken:
                raise ValueError(f"the name {name!r} is taken. Give each signal a name of its own.")
            taken.add(name)
        for name, measurement in self.measurements.items():
            if not self.sources(name):
                raise ValueError(f"measurements.{name}.signal: the list is empty. Name a signal.")
            actuator = measurement.position_of
            if actuator and actuator not in self.actuators:
                raise ValueError(
                    f"measurements.{name}.position_of: no such actuator. {suggest(actuator, self.actuators)}"
                )
        if self.link.speed not in self.measurements:
            raise ValueError(
                f"link.speed: there is no measurement {self.link.speed!r}. "
                f"{suggest(self.link.speed, self.measurements)}"
            )
        return self


def locate_dbc(config: dict[str, Any], folder: Path) -> dict[str, Any]:
    """A config's plain data with its DBC paths made absolute, as they count from the config's own folder."""
    link = config.get("link")
    if not isinstance(link, dict) or not isinstance(link.get("dbc"), str | list):
        return config
    names = [link["dbc"]] if isinstance(link["dbc"], str) else link["dbc"]
    paths = [name if name == REFERENCE_DBC else str((folder / str(name)).absolute()) for name in names]
    return config | {"link": link | {"dbc": paths}}
