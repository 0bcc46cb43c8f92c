"""Keeps a controller from starting an actuator's steps more often than its `min_hold` allows."""

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.command_limits import CommandLimits

MIN_STEP = 0.005
"""A share of its range. A smaller step of such an actuator is not worth the hold that follows."""


class MinimumHolds:
    """Follows the commands from `levels` [na]. A step goes on for as long as it moves at the full rate."""

    def __init__(self, limits: CommandLimits, levels: Floats) -> None:
        self._limits = limits
        self._held = limits.min_hold > 1
        self._any_held = bool(self._held.any())
        self._last = np.array(levels, dtype=float)
        self._remaining = np.zeros(len(levels))
        self._direction = np.zeros(len(levels))
        """Of a step that is still going on."""

    def follow(self, levels: Floats) -> None:
        """Take in the command of one more cycle."""
        if not self._any_held:
            return
        change = levels - self._last
        began = (change != 0) & (np.sign(change) != self._direction)
        self._remaining = np.where(began, self._limits.min_hold - 1, np.maximum(self._remaining - 1, 0))
        self._direction = np.sign(change) * (np.abs(change) >= 0.999 * self._limits.rate)
        self._last = levels

    def waits(self) -> tuple[Floats, Floats]:
        """For how many more cycles [na] each actuator may not rise, and may not fall."""
        return self._remaining * (self._direction <= 0), self._remaining * (self._direction >= 0)

    def kept(self, commands: Floats) -> Floats:
        """The next commands [scenarios, na], without the small changes that would start a step.

        An actuator with a hold does not answer one cycle's scatter: it is always as in the first scenario.
        """
        if not self._any_held:
            return commands
        change = commands[0] - self._last
        levels = np.where(np.where(change > 0, *self.waits()) > 0, self._last, commands[0])
        small = np.abs(change) < np.minimum(MIN_STEP * self._limits.width, self._limits.rate / 2)
        calm = np.where(self._held & small, self._last, levels)
        first = levels if self._limits.broken_rule(calm) else calm
        others = np.where(self._held, first, commands)
        return np.where(self._limits.allows(others)[:, None], others, first)
