"""The guards of a config, as the limits that a step must keep."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats
from hcci.rig.config.config import Config


@dataclass(frozen=True)
class Limit:
    """The tightest bound that the guards put on one side of a measurement."""

    guard: str
    signal: str
    columns: tuple[str, ...]
    sign: int
    """1 for an upper bound, -1 for a lower one."""
    value: float
    invalid: bool

    def excess(self, cycles: Mapping[str, Floats]) -> Floats:
        """How far the worst cylinder is past the bound: negative within it, and NaN if invalid."""
        return np.asarray(np.max([self.sign * (cycles[name] - self.value) for name in self.columns], axis=0))


def limits_of(config: Config) -> list[Limit]:
    """Speed and temperatures are left out: they belong to the cell, and no step can mend them."""
    found: dict[tuple[str, int], Limit] = {}
    for name, guard in config.guards.items():
        for sign, value in ((1, guard.above), (-1, guard.below)):
            if value is None or guard.signal in (config.link.speed, *config.start.conditions):
                continue
            known = found.get((guard.signal, sign))
            if known is None or sign * value < sign * known.value:
                columns = tuple(config.sources(guard.signal))
                found[guard.signal, sign] = Limit(name, guard.signal, columns, sign, value, guard.invalid)
    return list(found.values())
