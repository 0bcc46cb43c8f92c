"""Which command was in force in a cycle: by the controller's echo, or else by the configured latency."""

import math
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from hcci.data.can.dbc_binding import ENABLE, FUEL_CUT, DbcBinding
from hcci.data.can.message_codec import MessageCodec

DEADLINE = 0.5
"""The share of a cycle within which an answer is sure to be in time."""

Tag = tuple[str, int]
"""A command's phase and step."""


class SentCommand(NamedTuple):
    first: int
    """The first cycle in which it should be in force."""
    values: Mapping[str, float]
    since: int
    """The first cycle of the unbroken row of commands with these values."""
    tag: Tag | None
    backlog: int = 0
    """By how many cycles it acts later, since it answers an incomplete one that was given out late."""

    @property
    def in_control(self) -> bool:
        """Whether the engine is to run on its values."""
        return bool(self.values.get(ENABLE)) and not self.values.get(FUEL_CUT)


def _resolutions(messages: Mapping[str, MessageCodec]) -> dict[str, float]:
    return {field.column: field.resolution for message in messages.values() for field in message.fields}


class Pairing:
    """The last few commands that went onto the bus."""

    def __init__(self, binding: DbcBinding) -> None:
        self._actuators = list(binding.drives)
        wiring = binding.wiring
        self._other_cylinders = {
            column: name for name in wiring.actuators for column in wiring.drives(name) if column != name
        }
        self._latency = binding.wiring.link.latency
        self._sent = deque([SentCommand(-(2**31), {}, 0, None)], maxlen=self._latency + 5)
        self._uncertain = range(0)
        """Cycles in which a command that should just have come into force may not have."""
        sent, echoed = _resolutions(binding.commands), _resolutions(binding.reports)
        # The command and its echo are each rounded by up to half a step.
        self._tolerances = {
            name: 0.51 * (sent[name] + echoed[name]) for name in self._actuators if name in echoed
        }

    def add(
        self, values: Mapping[str, float], answered: int, lateness: float, tag: Tag | None, backlog: int
    ) -> None:
        """Note a command frame, sent `lateness` cycles after the report of cycle `answered` was due."""
        first, last = answered + self._latency, self._sent[-1]
        values = {**last.values, **values}
        unchanged = values == last.values
        repeated = unchanged and last.first == first
        if last.first == first:
            self._sent.pop()
        self._sent.append(SentCommand(first, values, last.since if unchanged else first, tag, backlog))
        if lateness > DEADLINE and not repeated:
            self.distrust(first, first + math.ceil(lateness))

    def distrust(self, first: int, last: int) -> None:
        """Changes that were meant for cycle `first` or later may have taken until after cycle `last`."""
        if self._uncertain and first <= self._uncertain.stop + self._latency:
            first, last = min(first, self._uncertain.start), max(last, self._uncertain.stop - 1)
        self._uncertain = range(first, last + 1)

    def complete(self, cycle: int, values: dict[str, float]) -> tuple[Tag | None, bool, str]:
        """Give a cycle's `values` one for each actuator: its first cylinder's echo, or else the command.

        Returns the tag of the command in force, whether the echo agrees with it, and any doubt.
        """
        command, obeyed = self._in_force(cycle, values)
        doubt = ""
        if len(self._tolerances) < len(self._actuators):
            if not command.in_control:
                doubt = "not in control"
            elif cycle in self._uncertain and command.since >= self._uncertain.start:
                doubt = "late command"
            elif not obeyed:
                doubt = "command not followed"
            for name in self._actuators:
                values.setdefault(name, command.values.get(name, math.nan))
        obeyed = obeyed or not command.values.get(ENABLE)
        for column, name in self._other_cylinders.items():
            difference = abs(values.pop(column, math.nan) - values.get(name, math.nan))
            if not (obeyed or doubt or difference <= 2 * self._tolerances[column]):
                doubt = "cylinders differ"
        return command.tag, obeyed, doubt

    def missed(self, cycle: int, values: Mapping[str, float]) -> bool:
        """Whether the echo in a cycle's `values` shows that the command which was due has not acted."""
        for sent in reversed(self._sent):
            if self._echoes(values, sent.values):
                return False
            if sent.first + sent.backlog <= cycle:
                readable = all(math.isfinite(values.get(name, math.nan)) for name in self._tolerances)
                return sent.in_control and readable
        return False

    def _in_force(self, cycle: int, values: Mapping[str, float]) -> tuple[SentCommand, bool]:
        """The command that the echo shows, with the newest due one first. If none, the one that was due."""
        due = None
        for sent in reversed(self._sent):
            if sent.first <= cycle:
                if self._echoes(values, sent.values):
                    return sent, True
                due = due or sent
        for sent in self._sent:
            if self._echoes(values, sent.values):
                return sent, True
        return due or self._sent[0], False

    def _echoes(self, values: Mapping[str, float], sent: Mapping[str, float]) -> bool:
        for name, tolerance in self._tolerances.items():
            if not abs(values.get(name, math.nan) - sent.get(name, math.nan)) <= tolerance:
                return False
        return True
