"""The supervisor, a pure function from a state and one input to the next state and its events.

It uses no clock, bus, file or random number, so a run can be replayed from its log.
"""

import math
from dataclasses import replace

from hcci.data.can.assembly import CycleData
from hcci.data.wiring import SURVEY
from hcci.rig.config.config import Config
from hcci.rig.planners.planner import Levels
from hcci.rig.supervisor import proving, reactions, steps
from hcci.rig.supervisor.cylinders import Cylinders
from hcci.rig.supervisor.guards import Guards
from hcci.rig.supervisor.inputs import (
    Answer,
    Fault,
    Finish,
    Key,
    OperatingPoint,
    Plan,
    RunProgress,
    Silence,
    Start,
    SupervisorInput,
    Unsent,
    WayHome,
)
from hcci.rig.supervisor.modes import DISABLED, DURATIONS, PHASES, PROVING, Mode, Trigger
from hcci.rig.supervisor.motion import Motion
from hcci.rig.supervisor.state import Command, Decision, State
from hcci.rig.supervisor.transition import Transition

QUIET_CYCLES = 5
"""Cycles for which the rig sends nothing at first, to detect whether another node sends its message."""


class Supervisor:
    """Holds only what a config fixes. All that changes in a run is in the `State` that it is given."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.guards = Guards(config)
        self._cylinders = Cylinders(config)
        self._motion = Motion(config)
        safe = config.safe_levels
        self.initial = State(safe, safe, safe, safe, safe, self.guards.initial)

    def decide(self, state: State, given: CycleData | SupervisorInput) -> Decision:
        """What follows from one input. `state` is left as it is."""
        t = Transition(self.config, self.guards, self._motion, state.copy())
        if isinstance(given, CycleData):
            self._on_cycle(t, given)
        else:
            self._on_input(t, given)
        steps.advance(t)
        self._motion.update(t.state)
        return t.decision

    def command(self, state: State) -> Command | None:
        """What to send in this state, if anything."""
        if state.mode is Mode.DONE or (state.mode is Mode.LISTEN and state.elapsed < QUIET_CYCLES):
            return None
        return Command(state.levels, state.mode not in DISABLED, state.fuel_cut, self.tag(state))

    def tag(self, state: State) -> tuple[str, int]:
        """The phase and step of cycles that are commanded in this state."""
        phase = SURVEY if state.phase == SURVEY else PHASES.get(state.mode, state.phase)
        return phase, state.step_number if state.mode is Mode.HOLD else 0

    def _on_cycle(self, t: Transition, data: CycleData) -> None:
        state = t.state
        state.tick()
        state.cycle = data.cycle
        if state.phase != SURVEY and state.mode in (Mode.WAIT, Mode.HOLD, Mode.RECOVER):
            state.cycles_counted += 1
        step = data.step
        new_step = step != state.reported_step
        if new_step and state.reported_step not in (0, state.last_tripped_step):
            state.skips_in_a_row = state.recoveries_in_a_row = 0
        state.reported_step = step

        state.guard_state, trips = self.guards.check(state.guard_state, data)
        for trip in trips:
            if trip.guard not in state.tripped or new_step:
                t.log("trip", trip.reason, guard=trip.guard, number=step)
        state.tripped = frozenset(trip.guard for trip in trips)
        self._look_at_cylinders(t, data)
        reactions.note_good_levels(t)

        mode = state.mode
        if trips:
            reactions.on_trips(t, trips, step)
        if state.failures and state.in_control:
            reactions.on_failures(t)
        if state.blind:
            reactions.on_blindness(t)
        proving.watch_conditions(t, data)
        if state.mode is mode:
            self._run_mode(t, data)

    def _look_at_cylinders(self, t: Transition, data: CycleData) -> None:
        state, on_combustion = t.state, self.guards.on_combustion
        before = state.failures
        if state.in_control:
            state.failures = self._cylinders.check(before, data)
        state.blind = state.guard_state.blind
        # A cycle that is known to have misfired has no phasing, and yet it was seen.
        if state.blind and state.misfiring and state.failures != before:
            state.blind = {key: cycles for key, cycles in state.blind.items() if key[0] not in on_combustion}
            state.guard_state = state.guard_state._replace(blind=state.blind)
        if any(guard in on_combustion for guard, _ in state.blind):
            reactions.count_unseen(t)
        else:
            state.cycles_unseen = 0

    def _run_mode(self, t: Transition, data: CycleData | None) -> None:
        """Do the present mode's own job for one more cycle. `data` is None if its report did not come."""
        state = t.state
        if data and state.mode is Mode.LISTEN:
            self._motion.aim(state, self._actuator_positions(data))
            state.good = state.last_sent = state.target
        if data and state.mode is Mode.HOLD:
            steps.hold(t, data)
        elif data and state.mode in PROVING:
            proving.prove(t, data)
        elif state.mode in (Mode.APPROACH, Mode.STOP) and state.at_home:
            t.fire(Trigger.READY)
        elif state.mode is Mode.SETTLE and data and (state.failures or not state.at_home) and not state.blind:
            state.elapsed = min(state.elapsed, DURATIONS[Mode.SETTLE] - 1)  # it relights, or its fuel is cut
            state.cycles_unhealthy += 1
            if state.cycles_unhealthy > self.config.recovery.patience:
                t.abort(self.config.recovery.abort, "the engine does not burn well at the safe point")
                t.fire(Trigger.READY)
        elif state.elapsed >= DURATIONS.get(state.mode, math.inf):
            t.fire(Trigger.READY)

    def _actuator_positions(self, data: CycleData) -> Levels:
        """Where the actuators are: by echo, else by measured position, else NaN."""
        known = {name: data.values[name] for name in self.config.actuators}
        for name, measurement in self.config.measurements.items():
            if measurement.position_of and math.isnan(known[measurement.position_of]):
                known[measurement.position_of] = data.values[name]
        return tuple(known.values())

    def _on_input(self, t: Transition, given: SupervisorInput) -> None:
        state = t.state
        match given:
            case Start():
                self._start(t, given)
            case Plan() | Finish():
                state.queued = given
                state.awaiting_plan = False
            case Answer():
                reactions.on_answer(t, given)
            case WayHome():
                state.routes = given.routes
            case OperatingPoint():
                self._change_operating_point(t, given)
            case Key(key="pause"):
                state.paused = not state.paused
            case Key(key="skip") if state.mode is Mode.HOLD:
                t.log("skip", given.reason, number=state.step_number)
                steps.end_step(t, "skipped")
            case Key(key="stop"):
                t.stop("stopped", given.reason)
            case Fault():
                t.abort(given.abort, given.reason)
            case Unsent():
                state.unsent = True
            case Silence() if state.mode is not Mode.LISTEN:
                state.tick()
                state.last_trip_reason = given.reason
                self._run_mode(t, None)
                t.recover(given.reason)
                reactions.count_unseen(t)

    def _start(self, t: Transition, given: Start) -> None:
        """Begin afresh, but for the run's place in its sequence of steps."""
        state = t.state
        # A log of format version 1 does not state the progress.
        queued = state.queued if isinstance(state.queued, Plan) else None
        progress = given.progress or RunProgress(state.cycles_counted, state.step_number, queued)
        fresh = replace(self.initial, cycle=given.cycle, phase=given.phase, conditions=given.conditions)
        vars(state).update(vars(fresh) | vars(progress))

    def _change_operating_point(self, t: Transition, given: OperatingPoint) -> None:
        state = t.state
        if given.conditions != state.conditions:  # no step begins before a cycle has shown them
            state.conditions, state.cycles_astray, state.cycles_within = given.conditions, 1, 0
        safe = self._motion.limit(given.safe_point) if given.safe_point else state.safe
        if safe != state.safe:
            # The routes lead to the old safe point, from which a straight line goes on.
            state.waypoints = waypoints = (*self._motion.route(state, state.last_sent), state.safe)
            state.safe, state.routes = safe, self.initial.routes
            if t.fire(Trigger.ASTRAY):
                t.log("wait", "the safe point has moved")
                state.waypoints = waypoints
