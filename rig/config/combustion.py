"""Which guards watch the combustion itself. Only they may make the rig jump, or cut the fuel by default."""

import re

from hcci.rig.config.config import Config
from hcci.rig.config.safety import Guard

_TEMPERATURE = re.compile(r"(°|º|deg\.?)? ?[CFK]|℃|celsius|kelvin", re.IGNORECASE)
_PER_ANGLE = re.compile(r"/ ?(°|º|deg|ca|kw)", re.IGNORECASE)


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


def _messages(measurement: str, config: Config) -> set[str]:
    return {signal.partition(".")[0] for signal in config.sources(measurement).values()}
