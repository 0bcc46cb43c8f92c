"""For how long each cylinder has been dead, or past the limit of a combustion guard."""

import math
from collections.abc import Mapping
from typing import NamedTuple

from hcci.data.can.assembly import CycleData
from hcci.data.limits import Interval
from hcci.data.wiring import FRAME_LOST
from hcci.rig.config.combustion import watches_combustion
from hcci.rig.config.config import Config
from hcci.rig.supervisor.guards import reading


class Failure(NamedTuple):
    """An unbroken row of bad cycles. A cycle that shows nothing neither ends it nor adds to it."""

    cycles: int
    dead: bool
    """The cylinder misfires. Otherwise it burns, but past a limit."""
    what: str

    def describe(self) -> str:
        return f"{self.what} for {self.cycles} {'cycle' if self.cycles == 1 else 'cycles'}"


Failures = Mapping[str, Failure]
"""Those that last, each by its `what`."""


class Cylinders:
    def __init__(self, config: Config) -> None:
        rules = config.cleaning.misfire
        count = max((len(config.sources(name)) for name in rules), default=0)
        self._checks: list[tuple[str, bool, list[tuple[str, Interval]]]] = []
        for index in range(count):
            bounds = []
            for name, rule in rules.items():
                columns = list(config.sources(name))
                bounds.append((columns[index % len(columns)], rule.interval))
            cylinder = f"cylinder {index + 1}" if count > 1 else "the cylinder"
            self._checks.append((f"{cylinder} has been dead", True, bounds))

        limits: dict[str, Interval] = {}
        for guard in config.guards.values():
            if guard.signal not in rules and watches_combustion(guard, config):
                limits[guard.signal] = limits.get(guard.signal, Interval()) & guard.interval
        for name, interval in limits.items():
            for column in config.sources(name):
                self._checks.append((f"{column} has been past its limit", False, [(column, interval)]))

    def check(self, failures: Failures, data: CycleData) -> Failures:
        """The failures after one more cycle."""
        lasting = {}
        for what, dead, bounds in self._checks:
            bad, unknown = False, 0
            for column, interval in bounds:
                if not interval.low <= data.values[column] <= interval.high:
                    value = reading(data, column, interval)
                    unknown += math.isnan(value)
                    bad |= not math.isnan(value)
            nothing_known = unknown == len(bounds)
            # An indicating system reports no value where it finds no burn.
            if bad or (dead and nothing_known and data.doubt != FRAME_LOST):
                cycles = failures[what].cycles if what in failures else 0
                lasting[what] = Failure(cycles + 1, dead, what)
            elif nothing_known and what in failures:
                lasting[what] = failures[what]
        return lasting
