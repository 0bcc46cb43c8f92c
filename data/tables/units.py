"""The units that engine test beds write, and conversion between them."""

import math
import re
import unicodedata
from dataclasses import dataclass

from hcci.base.errors import InputError

STANDARD_UNITS = {
    "time": "s",
    "fuel_mass": "mg",
    "ivo": "deg",
    "evc": "deg",
    "nmep": "bar",
    "ca50": "deg",
    "max_pressure_rise": "bar/deg",
    "speed": "rpm",
    "intake_temp": "°C",
    "coolant_temp": "°C",
}
"""What a column is converted to when it is mapped to one of these names."""


@dataclass(frozen=True)
class _Unit:
    quantity: str
    size: float
    zero: float = 0.0


# Each quantity's spellings, and their size in its first unit. Gauge pressures are absent on purpose:
# their zero depends on the ambient pressure.
_SIZES = {
    "pressure": {
        "Pa": 1,
        "hPa mbar": 100,
        "kPa": 1e3,
        "bar bara": 1e5,
        "MPa": 1e6,
        "psi psia": 6894.757293168,
        "atm": 101325,
    },
    "angle": {
        "deg ° degree degrees degCA °CA CA CAD °KW KW° degKW Grad degATDC °ATDC °CAATDC CADATDC": 1,
        "rad": 180 / math.pi,
    },
    "mass": {"mg": 1, "μg ug": 1e-3, "g": 1e3, "kg": 1e6, "lb": 453592.37},
    "time": {"s sec": 1, "ms msec": 1e-3, "μs us usec": 1e-6, "ns": 1e-9, "min": 60, "h hr": 3600},
    "speed": {"rpm 1/min min-1 min^-1 r/min rev/min U/min": 1, "1/s rev/s Hz": 60, "rad/s": 30 / math.pi},
    "torque": {"Nm N·m N*m N.m N-m": 1, "kNm": 1e3, "lbft lb-ft lbf·ft ft-lb": 1.3558179483314},
    "power": {"W": 1, "kW": 1e3, "hp": 745.69987158227, "PS": 735.49875},
    "energy": {"J": 1, "kJ": 1e3, "MJ": 1e6, "kWh": 3.6e6},
    "length": {"mm": 1, "cm": 10, "m": 1e3, "km": 1e6, "in": 25.4},
    "volume": {"mm3 mm^3": 1e-3, "cm3 cm^3 cc ml": 1, "l L": 1e3, "m3 m^3": 1e6},
    "voltage": {"V": 1, "mV": 1e-3},
    "current": {"A": 1, "mA": 1e-3},
    "share": {"1 -": 1, "%": 0.01, "ppm": 1e-6},
}
_TEMPERATURES = {"K": (1, 0), "°C degC C Celsius": (1, 273.15), "°F degF F": (5 / 9, 459.67 * 5 / 9)}
_UNITS = {
    spelling: _Unit(quantity, size)
    for quantity, sizes in _SIZES.items()
    for spellings, size in sizes.items()
    for spelling in spellings.split()
} | {
    spelling: _Unit("temperature", *scale)
    for spellings, scale in _TEMPERATURES.items()
    for spelling in spellings.split()
}
_BY_LOWER_CASE = {spelling.lower(): unit for spelling, unit in _UNITS.items()}
_MILLI_OR_MEGA = {"mPa", "mJ", "Mg", "MV"}
"""Proper units that are a billion times off from those that they match in another case."""
_PER_CYCLE = re.compile(r"/(cyc|cycle|st|str|stk|stroke|hub|asp|inj|shot)$", re.IGNORECASE)


def _parse(text: str) -> _Unit | None:
    text = unicodedata.normalize("NFKC", text.replace("º", "°")).replace("−", "-")
    text = _PER_CYCLE.sub("", "".join(text.split()))
    if text in _MILLI_OR_MEGA:
        return None
    if unit := _UNITS.get(text) or _BY_LOWER_CASE.get(text.lower()):
        return unit
    above, slash, below = text.rpartition("/")
    if not slash or "/" in above:
        return None
    numerator, denominator = _parse(above), _parse(below)
    if not (numerator and denominator):
        return None
    return _Unit(f"{numerator.quantity}/{denominator.quantity}", numerator.size / denominator.size)


def is_unit(text: str) -> bool:
    """Whether `text` is a unit that can be converted."""
    return _parse(text) is not None


def conversion(source: str, target: str, column: str, fix: str = "") -> tuple[float, float]:
    """The scale and offset that turn `column` from one unit into another. Without both, 1 and 0."""
    if not source or not target or source == target:
        return 1.0, 0.0
    source_unit, target_unit = _parse(source), _parse(target)
    if source_unit and target_unit and source_unit.quantity == target_unit.quantity:
        return source_unit.size / target_unit.size, (source_unit.zero - target_unit.zero) / target_unit.size
    if "".join(source.lower().split()) == "".join(target.lower().split()):
        return 1.0, 0.0
    fix = fix or (
        f"If the two are the same, say so with --column 'NAME=SOURCE[{target}]'; otherwise give the column a "
        "scale in a --reading file."
    )
    raise InputError(f"{column} is in {source}, which cannot be converted to {target}. {fix}")
