"""Operating conditions: the measurements that the test cell holds, and that no actuator sets."""

from collections.abc import Iterable

USUAL_CONDITIONS = ("speed", "intake_temp", "coolant_temp")
"""The columns that count as conditions in a table that comes without a config."""


def condition_names(speed: str, awaited: Iterable[str]) -> list[str]:
    """A config's conditions: `link.speed`, then the measurements in `start.conditions`."""
    return list(dict.fromkeys([speed, *awaited]))
