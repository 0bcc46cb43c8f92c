"""Which command was in force in a cycle: by the controller's echo, or else by the configured latency."""

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from hcci.data.can.dbc_binding import ENABLE, FUEL_CUT, DbcBinding

DEADLINE = 0.5
"""The share of a cycle within which an answer is sure to be in time."""

Tag = tuple[str, int]
"""A command's phase and step."""


class Sent(NamedTuple):
    first: int
    """The first cycle in which it should be in force."""
    values: Mapping[str, float]
    since: int
    """The first cycle of the unbroken row of commands with these values."""
    tag: Tag | None


class Pairing:
    """The last few commands that went onto the bus."""

    def __init__(self, layout: DbcBinding) -> None:
        self._actuators = list(layout.wiring.actuators)
        self._latency = layout.wiring.link.latency
        self._sent = deque([Sent(-(2**31), {}, 0, None)], maxlen=self._latency + 5)
        self._unsure = range(0)
        """Cycles in which a command that should just have come into force may not have."""
        steps = [
            {f.column: f.resolution for bound in side.values() for f in bound.fields}
            for side in (layout.commands, layout.reports)
        ]
        self._tolerances = {
            name: 0.51 * (steps[0][name] + steps[1][name]) for name in self._actuators if name in steps[1]
        }

    def add(self, values: Mapping[str, float], answered: int, lateness: float, tag: Tag | None) -> None:
        """Note a command frame, sent `lateness` cycles after the report of cycle `answered` was due."""
        first, last = answered + self._latency, self._sent[-1]
        values = {**last.values, **values}
        if last.first == first:
            self._sent.pop()
        self._sent.append(Sent(first, values, last.since if values == last.values else first, tag))
        if lateness > DEADLINE:
            self.distrust(first, first + math.ceil(lateness))

    def distrust(self, first: int, last: int) -> None:
        """Changes that were meant for cycle `first` or later may have taken until after cycle `last`."""
        if self._unsure and first <= self._unsure.stop + self._latency:
            first, last = min(first, self._unsure.start), max(last, self._unsure.stop - 1)
        self._unsure = range(first, last + 1)

    def complete(self, cycle: int, values: dict[str, float]) -> tuple[Tag | None, bool, str]:
        """Add the actuators that have no echo to a cycle's `values`.

        Returns the tag of the command in force, whether the echo agrees with it, and any doubt.
        """
        due = [sent for sent in self._sent if sent.first <= cycle] or [self._sent[0]]
        command, obeyed = due[-1], False
        for sent in (*reversed(due), *self._sent):
            if obeyed := self._echoes(values, sent.values):
                command = sent
                break

        doubt = ""
        if len(self._tolerances) < len(self._actuators):
            if not command.values.get(ENABLE) or command.values.get(FUEL_CUT):
                doubt = "not in control"
            elif cycle in self._unsure and command.since >= self._unsure.start:
                doubt = "late command"
            elif not obeyed:
                doubt = "command not followed"
            for name in self._actuators:
                values.setdefault(name, command.values.get(name, math.nan))
        return command.tag, obeyed or not command.values.get(ENABLE), doubt

    def _echoes(self, values: Mapping[str, float], sent: Mapping[str, float]) -> bool:
        for name, tolerance in self._tolerances.items():
            if not abs(values.get(name, math.nan) - sent.get(name, math.nan)) <= tolerance:
                return False
        return True
