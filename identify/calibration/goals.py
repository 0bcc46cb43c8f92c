"""What a calibration is to achieve, as options or as plain data."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    FiniteFloat,
    PlainSerializer,
    PlainValidator,
    PositiveFloat,
    TypeAdapter,
    field_validator,
    model_validator,
)

from hcci.base.errors import InputError
from hcci.base.settings import Settings
from hcci.data.limits import Interval
from hcci.data.rules import parse_rule, require_number
from hcci.data.sequence_format import MAX_HOLD, MAX_RAMP
from hcci.identify.dataset.settings import Texts

MAX_BREAKPOINTS = 100
MAX_OBJECTIVES = 4

_ENDS = TypeAdapter(tuple[FiniteFloat | None, FiniteFloat | None])


def _interval(given: Any) -> Interval:
    return Interval.of(*_ENDS.validate_python(given.ends if isinstance(given, Interval) else given))


_IntervalOrEnds = Annotated[Interval, PlainValidator(_interval), PlainSerializer(lambda limit: limit.ends)]


class Goals(Settings):
    """Each key means what the option of `hcci optimize` means. Any name may be an input or an output."""

    minimize: Texts = ()
    maximize: Texts = ()
    limits: dict[str, _IntervalOrEnds] = Field(default_factory=dict)
    """Given and stored as (low, high), with None for no bound."""
    at: dict[str, float] = Field(default_factory=dict)
    grid: dict[str, tuple[float, ...]] = Field(default_factory=dict)
    """The breakpoints of the tables: of their rows, and then of their columns."""
    constraints: Texts = ()
    """Linear rules between inputs, besides those that the model remembers."""
    rates: dict[str, PositiveFloat] = Field(default_factory=dict)
    allow_poor: bool = False
    margin: float = Field(default=2.0, ge=0)
    """Standard errors of the map that lie between a predicted output and its limits."""
    smooth: float = Field(default=0.0, ge=0, le=1e6)
    whole_range: bool = False
    front_points: int = Field(default=40, ge=5, le=500)
    hold: int = Field(default=300, ge=1, le=MAX_HOLD)
    ramp: int = Field(default=100, ge=0, le=MAX_RAMP)
    """Optima lie on limits, and a jump from one to the next would cross them."""
    seed: int = Field(default=0, ge=0)

    @property
    def objectives(self) -> dict[str, float]:
        """By name, the sign that makes less of each better."""
        return dict.fromkeys(self.minimize, 1.0) | dict.fromkeys(self.maximize, -1.0)

    @property
    def aims(self) -> str:
        """The objectives in words, such as "least bsfc and most torque"."""
        aims = [f"least {name}" for name in self.minimize] + [f"most {name}" for name in self.maximize]
        return " and ".join(aims)

    @field_validator("grid")
    @classmethod
    def _ascending(cls, grid: dict[str, tuple[float, ...]]) -> dict[str, tuple[float, ...]]:
        if len(grid) > 2:
            raise ValueError("a table has at most two axes. Hold the others with --at, and run it for each.")
        for name, values in grid.items():
            if not 1 <= len(values) <= MAX_BREAKPOINTS or len(set(values)) < len(values):
                raise ValueError(f"give {name!r} 1 to {MAX_BREAKPOINTS} breakpoints, all different.")
        return {name: tuple(sorted(values)) for name, values in grid.items()}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not 1 <= len(self.minimize + self.maximize) <= MAX_OBJECTIVES:
            raise ValueError(f"give 1 to {MAX_OBJECTIVES} objectives, with --minimize or --maximize.")
        roles = [*self.minimize, *self.maximize, *self.at, *self.grid]
        if twice := [name for name in roles if roles.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} is given twice among the objectives, --at and --grid. Keep one.")
        for name, limit in self.limits.items():
            if limit.width <= 0:
                raise ValueError(
                    f"the limits on {name!r} leave no room: at least {limit.low:g} and at most "
                    f"{limit.high:g}. Widen them, or hold its value with --at."
                )
        if self.smooth and not any(len(values) > 2 for values in self.grid.values()):
            raise ValueError("--smooth needs a --grid with three or more breakpoints on an axis.")
        return self


def parse_limits(texts: Iterable[str]) -> dict[str, Interval]:
    """From texts such as `ca50<=12` and `90<=ivo<=110`. Of several bounds on one side, the tightest holds."""
    limits: dict[str, Interval] = {}
    for text in texts:
        for rule in parse_rule(text, "--limit"):
            if rule.operator in ("==", "!=") or isinstance(rule.value, str) or not math.isfinite(rule.value):
                raise InputError(f"--limit {text!r}: write it as 'ca50<=12', 'ca50>=4' or '90<=ivo<=110'.")
            bound = Interval(high=rule.value) if "<" in rule.operator else Interval(low=rule.value)
            limits[rule.name] = limits.get(rule.name, Interval()) & bound
    return limits


def parse_values(texts: Iterable[str], option: str = "--at") -> dict[str, float]:
    """From texts such as `speed=2000` and `speed=2000,load=4`."""
    pairs = [pair for text in texts for pair in re.split(",(?=[^,]*=)", text)]
    named = _assignments(pairs, option, "speed=2000")
    return {name: _finite_number(value, f"{option} {name}") for name, value in named.items()}


def parse_grid(texts: Iterable[str]) -> dict[str, tuple[float, ...]]:
    """From texts such as `speed=1000,1500,2500` and `speed=1000:4000:7`, which is from, to and how many."""
    grid = {}
    for name, text in _assignments(texts, "--grid", "speed=1000:4000:7 or speed=1000,1500,2500").items():
        where = f"--grid {name}"
        numbers = [_finite_number(part, where) for part in text.split(":" if ":" in text else ",")]
        grid[name] = _evenly_spaced(numbers, f"{where}={text}") if ":" in text else tuple(numbers)
    return grid


def _evenly_spaced(numbers: list[float], where: str) -> tuple[float, ...]:
    match numbers:
        case [first, last, count] if first < last and count in range(2, MAX_BREAKPOINTS + 1):
            steps = (first + (last - first) * k / (count - 1) for k in range(int(count)))
            return tuple(float(f"{step:.12g}") for step in steps)  # 2.3, and not 2.3000000000000003
    raise InputError(
        f"{where}: give FROM:TO:COUNT, rising and with a count of 2 to {MAX_BREAKPOINTS}, as in 1000:4000:7."
    )


def _assignments(texts: Iterable[str], option: str, example: str) -> Mapping[str, str]:
    named: dict[str, str] = {}
    for text in texts:
        name, _, value = (part.strip() for part in text.rpartition("="))
        if not name or name in named:
            raise InputError(f"{option} {text!r}: give each name once with its value, as in {example}.")
        named[name] = value
    return named


def _finite_number(text: str, where: str) -> float:
    number = require_number(text, where)
    if not math.isfinite(number):
        raise InputError(f"{where}: {text!r} is not a number that a signal can have.")
    return number
