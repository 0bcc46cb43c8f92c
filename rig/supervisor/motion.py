"""How the commanded levels move. Every command passes `Motion.limit`, whatever chose it."""

import math

from hcci.rig.config.config import Config
from hcci.rig.planners.planner import Levels
from hcci.rig.ramp import ramp_once, ramp_rates
from hcci.rig.supervisor.modes import HOMING, Mode
from hcci.rig.supervisor.state import State


class Motion:
    def __init__(self, config: Config) -> None:
        actuators = config.actuators.values()
        self._limits = config.command_limits
        self._ranges = [actuator.limits for actuator in actuators]
        self._ramps = ramp_rates(actuators)
        self._has_rates = any(actuator.rate for actuator in actuators)
        self._only_ranges = not (self._limits.rules or self._has_rates)
        self._relight = [
            [stage.get(name) for name in config.actuators] for stage in config.recovery.relight_stages
        ]

    def limit(self, wanted: Levels, previous: Levels | None = None) -> Levels:
        """The nearest levels within the limits and constraints, and within the rates from `previous`."""
        if self._only_ranges:
            return tuple(limits.clip(level) for level, limits in zip(wanted, self._ranges, strict=True))
        return tuple(self._limits.nearest(wanted, previous).tolist())

    def aim(self, state: State, wanted: Levels) -> None:
        """Go to `wanted` as fast as the rates allow. NaN keeps an actuator where it is."""
        known = zip(wanted, state.last_sent, strict=True)
        state.target = self.limit(tuple(now if math.isnan(level) else float(level) for level, now in known))

    def relight_levels(self, state: State, stage: int) -> Levels:
        """The safe point, with the levels of one of `recovery.relight_stages` in place of its own."""
        levels = zip(self._relight[min(stage, len(self._relight) - 1)], state.safe, strict=True)
        return tuple(safe if level is None else level for level, safe in levels)

    def route(self, state: State, start: Levels) -> tuple[Levels, ...]:
        """The waypoints from `start` to the safe point."""
        return state.routes.waypoints(start, state.safe, self._limits.width.tolist())

    def toward_safe_point(self, state: State, cycles: int) -> Levels:
        """Where a ramp straight to the safe point would be after some cycles."""
        return ramp_once(state.last_sent, state.safe, [cycles * ramp for ramp in self._ramps])

    def update(self, state: State) -> None:
        """Set the levels to command. They depend on the last that were sent, so this may be repeated."""
        if state.mode is Mode.LISTEN:
            state.levels = state.last_sent = state.target
            return
        if state.mode in HOMING and not state.ramp_delay:
            if state.waypoints is None:
                state.waypoints = self.route(state, state.last_sent)
            while state.waypoints and self._has_reached(state.last_sent, state.waypoints[0]):
                state.waypoints = state.waypoints[1:]
            goal = state.waypoints[0] if state.waypoints else state.safe
            state.target = ramp_once(state.last_sent, goal, self._ramps)
        elif state.mode in (Mode.RELEASE, Mode.DONE):
            state.target = state.last_sent
        # The first command to get through would be a jump. Only the combustion's reactions cannot wait.
        waits = state.awaiting_echo and not state.ramp_delay and (self._has_rates or state.mode in HOMING)
        if waits or state.target == state.last_sent:
            state.levels = state.last_sent
        else:
            state.levels = self.limit(state.target, state.last_sent)

    def _has_reached(self, levels: Levels, waypoint: Levels) -> bool:
        distances = zip(levels, waypoint, self._ramps, strict=True)
        return all(abs(level - goal) < ramp / 2 for level, goal, ramp in distances)
