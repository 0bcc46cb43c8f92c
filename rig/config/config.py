"""The configuration of a run: its sections, and loading it from YAML with overrides."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from pathlib import Path
from typing import Any, Self

from pydantic import Field, ValidationInfo, field_validator, model_validator

from hcci.base.errors import InputError, suggest
from hcci.base.migrations import migrate
from hcci.base.settings import Settings, validate
from hcci.base.yaml_loader import read_yaml
from hcci.configs import bundled
from hcci.data.limits import Interval
from hcci.data.wiring import Actuator, Wiring, locate_dbc
from hcci.identify.control.settings import TrackingSettings
from hcci.identify.dynamic.settings import ModelSettings
from hcci.identify.runs.cleaning_settings import CleaningSettings
from hcci.rig.config.excitation import ExcitationSettings
from hcci.rig.config.operating_points import (
    MAX_OPERATING_POINTS,
    PointSettings,
    describe_conditions,
    point_conditions,
)
from hcci.rig.config.overlay import overlay, resolve, with_value
from hcci.rig.config.safety import Guard, RecoverySettings, StartSettings
from hcci.rig.config.survey import SurveySettings
from hcci.rig.config.telemetry import TelemetrySettings

BUNDLED = ("simulated", "paper", "cell")


class BusSettings(Settings):
    """The arguments of `can.Bus`. On the command line, `virtual` means the built-in simulator."""

    interface: str
    channel: str | int = "can0"
    host: str | None = None
    port: int | None = Field(default=None, ge=1, le=65535)
    bitrate: int | None = Field(default=None, gt=0)
    fd: bool | None = None
    data_bitrate: int | None = Field(default=None, gt=0)
    options: dict[str, Any] = Field(default_factory=dict)
    """Further arguments of that interface."""


class Config(Wiring):
    """Everything about a run, as `load_config` returns it. docs/configuration.md explains each key."""

    version: str | None = None
    """In a run folder: the version of hcci that recorded it."""
    seed: int = Field(default=0, ge=0)
    cycles: int | None = Field(default=30_000, ge=1)
    bus: BusSettings
    second_bus: BusSettings | None = None
    safe_point: dict[str, float | None] = Field(default_factory=dict)
    operating_points: tuple[PointSettings, ...] = Field(default=(), max_length=MAX_OPERATING_POINTS)
    guards: dict[str, Guard]
    start: StartSettings = Field(default_factory=StartSettings)
    recovery: RecoverySettings = Field(default_factory=RecoverySettings)
    survey: SurveySettings = Field(default_factory=SurveySettings)
    excitation: ExcitationSettings = Field(default_factory=ExcitationSettings)
    cleaning: CleaningSettings = Field(default_factory=CleaningSettings, validate_default=True)
    model: ModelSettings = Field(default_factory=ModelSettings)
    tracking: TrackingSettings = Field(default_factory=TrackingSettings)
    telemetry: TelemetrySettings = Field(default_factory=TelemetrySettings)
    simulator: dict[str, Any] = Field(default_factory=dict)
    """Validated by `hcci.simulator`."""

    @property
    def conditions(self) -> list[str]:
        """The measurements that the test cell holds, and no actuator sets: speed and temperatures."""
        return list(dict.fromkeys([self.link.speed, *self.start.conditions, *self.asked_ranges]))

    @property
    def asked_ranges(self) -> dict[str, Interval]:
        """The conditions that the operating points name, each from its lowest value to its highest."""
        values: dict[str, list[float]] = {}
        for point in self.operating_points:
            for name, value in point.conditions.items():
                values.setdefault(name, []).append(value)
        return {name: Interval(min(asked), max(asked)) for name, asked in values.items()}

    def tolerance(self, condition: str, value: float) -> float:
        """How far a condition may be from `value` and still hold, in its unit."""
        if condition in self.start.conditions:
            return self.start.conditions[condition]
        from hcci.identify.envelope.conditions import usual_tolerance  # it needs NumPy

        return usual_tolerance(condition, self.units[condition], value)

    @property
    def safe_levels(self) -> tuple[float, ...]:
        """The safe point in the order of the actuators. Only a config that never sends may lack one."""
        safe_point = self.require_safe_point()
        return tuple(safe_point[name] for name in self.actuators)

    def require_safe_point(self) -> dict[str, float]:
        """The safe point by actuator. Raises `InputError` unless every actuator has a level."""
        levels = {name: level for name, level in self.safe_point.items() if level is not None}
        for name in self.actuators:
            if name not in levels:
                raise InputError(
                    f"safe_point.{name} is not set. Give a value at which your engine is known to burn "
                    f"steadily, in the config or with --set safe_point.{name}=VALUE."
                )
        return levels

    def with_safe_point(self, levels: Iterable[float]) -> Self:
        """This config with another safe point, given in the order of the actuators."""
        return self.model_copy(update={"safe_point": dict(zip(self.actuators, levels, strict=True))})

    def without(self, missing: set[str]) -> "Config":
        """This config for an engine that lacks some measurements: without them and their guards."""
        plain = self.model_dump()
        for name in missing:
            del plain["measurements"][name]
            plain["start"]["conditions"].pop(name, None)
            plain["survey"]["limits"].pop(name, None)
            plain["cleaning"]["misfire"].pop(name, None)
        plain["guards"] = {name: g for name, g in plain["guards"].items() if g["signal"] not in missing}
        for role in ("inputs", "outputs"):
            plain["model"][role] = [name for name in plain["model"][role] if name not in missing]
        return validate(Config, plain, "the config")

    @field_validator("operating_points", mode="before")
    @classmethod
    def _null_is_none(cls, given: Any) -> Any:
        return () if given is None else given

    @field_validator("cleaning")
    @classmethod
    def _default_misfire_rule(cls, cleaning: CleaningSettings, info: ValidationInfo) -> CleaningSettings:
        """The default rule holds only for the measurements that this config has."""
        if "misfire" in cleaning.model_fields_set:
            return cleaning
        measurements = info.data.get("measurements", {})
        misfire = {name: limits for name, limits in cleaning.misfire.items() if name in measurements}
        return cleaning.model_copy(update={"misfire": misfire})

    @model_validator(mode="after")
    def _sections_fit_together(self) -> Self:
        for name, guard in self.guards.items():
            _require_signals(f"guards.{name}.signal", [guard.signal], self.measurements)
        _require_signals("recovery.relight", self.recovery.relight, self.actuators)
        _require_signals("start.conditions", self.start.conditions, self.measurements)
        _require_signals("survey.limits", self.survey.limits, self.measurements)
        _require_signals("cleaning.misfire", self.cleaning.misfire, self.measurements)
        _require_signals("model", self.model.inputs + self.model.outputs, self.units)
        _require_feasible(self.safe_point, self)
        for name, guard in self.guards.items():
            if guard.lag_above and not self.measurements[guard.signal].position_of:
                raise ValueError(f"guards.{name}: lag_above needs measurements.{guard.signal}.position_of.")
        aborts = {guard.abort for guard in self.guards.values()} | {self.recovery.abort}
        if "fuel_cut" in aborts and not self.link.fuel_cut:
            raise ValueError("'abort: fuel_cut' needs link.fuel_cut. Name that signal, or use hand_back.")
        if any(message.second_bus for message in self.link.messages.values()) != bool(self.second_bus):
            raise ValueError(
                "second_bus and link.messages.<name>.second_bus go together. Set both or neither."
            )
        return self

    @model_validator(mode="after")
    def _data_ids_are_used(self) -> Self:
        for name, message in self.link.messages.items():
            # A stored run must open, whatever its config says.
            if message.data_id and message.checksum_kind == "crc8" and not self.version:
                raise ValueError(
                    f"link.messages.{name}.data_id: crc8 takes none. Leave it out, or set checksum_kind."
                )
        return self

    @model_validator(mode="after")
    def _operating_points_can_be_run(self) -> Self:
        for number, point in enumerate(self.operating_points, 1):
            try:
                _require_conditions(point.conditions, self)
                _require_feasible({**self.safe_point, **point.safe_point}, self)
            except ValueError as error:
                raise ValueError(f"operating_points, point {number}: {error}") from error
        points = enumerate(point_conditions(self.operating_points), 1)
        for (first, earlier), (second, later) in combinations(points, 2):
            if earlier.keys() == later.keys() and all(
                abs(later[name] - value) <= self.tolerance(name, value) for name, value in earlier.items()
            ):
                raise ValueError(
                    f"operating_points: point {second} ({describe_conditions(later)}) repeats point {first} "
                    f"({describe_conditions(earlier)}), within start.conditions. Remove one."
                )
        return self


def _require_conditions(conditions: Mapping[str, float], config: Config) -> None:
    """They must be measurements that are no result of the engine, with values that trip no guard."""
    results = {*config.model.outputs, *config.cleaning.misfire, *config.survey.limits}
    results |= {guard.signal for guard in config.guards.values() if guard.action != "abort"}
    results -= {config.link.speed, *config.start.conditions}
    known = [name for name, one in config.measurements.items() if not (name in results or one.position_of)]
    if not conditions:
        raise ValueError(f"it names no condition. Give one, as in {{{config.link.speed}: 2500}}.")
    for name, value in conditions.items():
        if name not in known:
            raise ValueError(f"there is no condition {name!r}. {suggest(name, known)}")
        if config.start.conditions.get(name) == 0:
            raise ValueError(f"{name} can never be held within 0. Raise start.conditions.{name}.")
        for guard_name, guard in config.guards.items():
            if guard.signal == name and not guard.interval.contains(value):
                raise ValueError(
                    f"{name} {value:g} is outside the guard {guard_name} ({guard.describe()}). "
                    f"Change the point, or guards.{guard_name}."
                )


def _require_feasible(safe_point: Mapping[str, float | None], wiring: Wiring) -> None:
    _require_signals("safe_point", safe_point, wiring.actuators)
    for name, level in safe_point.items():
        if level is not None:
            _require_within_limits(name, level, wiring.actuators[name])
    safe_levels = [level for level in map(safe_point.get, wiring.actuators) if level is not None]
    checkable = wiring.constraints and len(safe_levels) == len(wiring.actuators)
    if checkable and (rule := wiring.command_limits.broken_rule(safe_levels)):
        raise ValueError(f"constraints: {rule!r} excludes the safe point. Correct it, or safe_point.")


def _require_within_limits(name: str, safe_level: float, actuator: Actuator) -> None:
    limits = f"the limits, {actuator.min:g} to {actuator.max:g}"
    if not actuator.min <= safe_level <= actuator.max:
        raise ValueError(
            f"safe_point.{name}: {safe_level:g} is outside {limits}. Fix it, or actuators.{name}."
        )
    for cylinder, trim in enumerate(actuator.trims, 1):
        if not actuator.min - trim <= safe_level <= actuator.max - trim:
            raise ValueError(
                f"actuators.{name}.trims: at the safe point, {trim:+g} takes cylinder {cylinder} to "
                f"{safe_level + trim:g}, outside {limits}. Fix the trim, or safe_point.{name}."
            )


def _require_signals(key: str, names: Iterable[str], known: Mapping[str, object]) -> None:
    for name in names:
        if name not in known:
            raise ValueError(f"{key}: there is no signal {name!r}. {suggest(name, known)}")


SECTIONS = {*Config.model_fields, "limits"} - {"cycles", "second_bus", "operating_points"}
"""The top-level keys for which null has no meaning of its own."""


ConfigSource = Config | Mapping[str, Any] | str | Path
"""A config, its plain data, a bundled name, or a YAML file."""


def load_config(config: ConfigSource, overrides: Mapping[str, Any] | None = None) -> Config:
    """Read and check a config.

    Args:
        config: A YAML file; `simulated`, `paper` or `cell`; a dictionary of the same keys; or a `Config`.
        overrides: Values by dotted key, such as `{"safe_point.evc": -100}`.

    Returns:
        The frozen config, with its base, its defaults and its named limits filled in.

    Raises:
        InputError: It names the first wrong key, and how to fix it.
    """
    if isinstance(config, str | Path):
        source = str(config)
        plain = _read(config, derived=())
    else:
        source = "the config"
        given = config.model_dump() if isinstance(config, Config) else dict(config)
        plain = _with_base(given, source, Path(), derived=())
    if overrides:
        source += ", as overridden"
        changes: dict[str, Any] = {}
        for key, value in overrides.items():
            changes = with_value(changes, key.split("."), value)
        plain = overlay(plain, changes, source)
    return validate(Config, resolve(plain, source), source)


def _read(config: str | Path, derived: tuple[Path, ...]) -> dict[str, Any]:
    """A file's keys laid over those of its `base`. `derived` are the files that build on this one."""
    path = bundled(f"{config}.yaml") if config in BUNDLED else Path(config)
    if not path.is_file():
        raise InputError(f"{config}: no such config. Give a YAML file, or one of {', '.join(BUNDLED)}.")
    if path.resolve() in derived:
        raise InputError(f"{config}: its base leads back to itself. Remove one 'base'.")
    plain = migrate(read_yaml(path), "run", path)
    return _with_base(plain, str(config), path.parent, (*derived, path.resolve()))


def _with_base(plain: dict[str, Any], source: str, folder: Path, derived: tuple[Path, ...]) -> dict[str, Any]:
    plain = locate_dbc(plain, folder)
    # A whole section cannot be removed, so null leaves it as it is.
    changes = {key: value for key, value in plain.items() if value is not None or key not in SECTIONS}
    base = changes.pop("base", None)
    if base is None:
        return overlay({}, changes, source)
    return overlay(_read(base if base in BUNDLED else folder / str(base), derived), changes, source)
