"""What a config says of the combustion. Only trouble with that may make the rig jump, or cut the fuel."""

import math
import re

from hcci.data.limits import Interval
from hcci.rig.config.config import Config
from hcci.rig.config.safety import Guard

_TEMPERATURE = re.compile(r"(°|º|deg\.?)? ?[CFK]|℃|celsius|kelvin", re.IGNORECASE)
_PER_ANGLE = re.compile(r"/ ?(°|º|deg|ca|kw)", re.IGNORECASE)
_ANGLE = re.compile(r"(°|º|deg|cad?\b)(?![ .]?[CFK]$)[^/]*", re.IGNORECASE)
_WORK = re.compile(r"mep|pmi|torque|load|work|power", re.IGNORECASE)
"""In the name of a measurement or of its signal."""


def watches_combustion(guard: Guard, config: Config) -> bool:
    """The guard's own `combustion`, or else what the config shows of its signal."""
    if guard.combustion is not None:
        return guard.combustion
    name, measurement = guard.signal, config.measurements[guard.signal]
    if name in config.cleaning.misfire or _PER_ANGLE.search(measurement.unit):
        return True
    slow = measurement.max_age or _TEMPERATURE.fullmatch(measurement.unit)
    if slow or measurement.position_of or name in config.conditions:
        return False
    per_cylinder = "{cylinder}" in measurement.signal or len(config.sources(name)) > 1
    messages = _messages(name, config)
    beside_misfire = any(messages & _messages(other, config) for other in config.cleaning.misfire)
    if per_cylinder or beside_misfire or guard.abort == "fuel_cut":
        return True
    # With no misfire rule to go by, a guard that judges single steps is taken to judge their combustion.
    return guard.action != "abort" and not config.cleaning.misfire


def misfire_rules(config: Config) -> dict[str, Interval]:
    """Those of `cleaning.misfire`, but for a pressure rise: that is knock, which no relighting cures."""
    rules = config.cleaning.misfire.items()
    return {name: rule.interval for name, rule in rules if not _PER_ANGLE.search(config.units[name])}


def least_work(config: Config) -> dict[str, Interval]:
    """The limits below which a cylinder gives no work: the misfire rule's, or else those of the guards."""
    # A rule with only a lowest value is one on the work done, which a late burn still keeps.
    if on_work := {
        name: interval for name, interval in misfire_rules(config).items() if interval.high == math.inf
    }:
        return on_work
    for guard in _combustion_guards(config):
        names = [guard.signal, *(one.partition(".")[2] for one in config.sources(guard.signal).values())]
        if guard.below is not None and any(map(_WORK.search, names)):
            lowest = on_work[guard.signal].low if guard.signal in on_work else math.inf
            on_work[guard.signal] = Interval(min(lowest, guard.below))
    return on_work


def required_phasing(config: Config) -> list[str]:
    """The angles that a combustion guard needs to be valid. A cylinder that does not burn has none."""
    required = (guard.signal for guard in _combustion_guards(config) if guard.invalid)
    return [name for name in required if _ANGLE.fullmatch(config.units[name])]


def guarded_limits(config: Config) -> dict[str, Interval]:
    """By measurement, the limits of the combustion guards, except those past which a cylinder misfires."""
    limits: dict[str, Interval] = {}
    for guard in _combustion_guards(config):
        limits[guard.signal] = limits.get(guard.signal, Interval()) & guard.interval
    for name, rule in (least_work(config) | misfire_rules(config)).items():
        if name in limits:
            low = limits[name].low if rule.low == -math.inf else -math.inf
            high = limits[name].high if rule.high == math.inf else math.inf
            limits[name] = Interval(low, high)
    return {name: interval for name, interval in limits.items() if interval != Interval()}


def _combustion_guards(config: Config) -> list[Guard]:
    return [guard for guard in config.guards.values() if watches_combustion(guard, config)]


def _messages(measurement: str, config: Config) -> set[str]:
    return {signal.partition(".")[0] for signal in config.sources(measurement).values()}
