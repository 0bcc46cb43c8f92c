"""For how long each cylinder has been dead, or past the limit of a combustion guard."""

import math
from collections.abc import Mapping
from typing import Literal, NamedTuple

from hcci.base.wording import counted
from hcci.data.can.assembly import CycleData
from hcci.data.limits import Interval
from hcci.data.wiring import FRAME_LOST
from hcci.rig.config.combustion import guarded_limits, least_work, misfire_rules, required_phasing
from hcci.rig.config.config import Config
from hcci.rig.supervisor.guards import reading

Kind = Literal["dead", "misfire", "limit"]
"""A cylinder that gives no work; one that misfires, if only by burning late; a signal past its guard."""


class Failure(NamedTuple):
    """An unbroken row of bad cycles. A cycle that shows nothing neither ends it nor adds to it."""

    cycles: int
    kind: Kind
    what: str
    seen: bool = True
    """The last cycle showed it."""

    def describe(self) -> str:
        return f"{self.what} for {counted(self.cycles, 'cycle')}"


Failures = Mapping[str, Failure]
"""Those that last, each by its `what`."""
Bounds = list[tuple[str, Interval]]


class Cylinders:
    def __init__(self, config: Config) -> None:
        rules = misfire_rules(config)
        on_work = least_work(config)
        self._invalid_is_dead = not on_work
        """Where a cylinder does not burn there is no phasing, and no other signal may show that."""
        on_work = on_work or rules or dict.fromkeys(required_phasing(config), Interval())
        count = max((len(config.sources(name)) for name in rules | on_work), default=0)
        self._checks: list[tuple[str, Kind, Bounds]] = []
        for index in range(count):
            cylinder = f"cylinder {index + 1}" if count > 1 else "the cylinder"
            if rules:
                self._checks.append((f"{cylinder} has misfired", "misfire", _bounds(config, rules, index)))
            self._checks.append((f"{cylinder} has been dead", "dead", _bounds(config, on_work, index)))
        for name, interval in guarded_limits(config).items():
            for column in config.sources(name):
                self._checks.append((f"{column} has been past its limit", "limit", [(column, interval)]))

    def check(self, failures: Failures, data: CycleData) -> Failures:
        """The failures after one more cycle."""
        lasting = {}
        for what, kind, bounds in self._checks:
            bad, unknown = False, 0
            for column, interval in bounds:
                if not interval.low <= data.values[column] <= interval.high:
                    value = reading(data, column, interval)
                    unknown += math.isnan(value)
                    bad |= not math.isnan(value)
            nothing_known = unknown == len(bounds)
            if nothing_known and kind != "limit" and self._invalid_is_dead:
                bad = data.doubt != FRAME_LOST
            if bad:
                cycles = failures[what].cycles if what in failures else 0
                lasting[what] = Failure(cycles + 1, kind, what)
            elif nothing_known and what in failures:
                lasting[what] = failures[what]._replace(seen=False)
        return lasting


def _bounds(config: Config, rules: Mapping[str, Interval], cylinder: int) -> Bounds:
    """`cylinder` counts from 0. A signal that the cylinders share stands for each."""
    bounds = []
    for name, interval in rules.items():
        columns = list(config.sources(name))
        bounds.append((columns[cylinder % len(columns)], interval))
    return bounds
