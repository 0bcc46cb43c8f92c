"""The supervisor, a pure function from a state and one input to the next state and its events.

It uses no clock, bus, file or random number, so a run can be replayed from its log.
"""

import math
from dataclasses import replace
from statistics import fmean

from hcci.data.can.assembly import CycleData
from hcci.data.wiring import SURVEY, TRANSIT
from hcci.rig.config.config import Config
from hcci.rig.planners.planner import Levels
from hcci.rig.supervisor import proving, reactions, set_points, steps
from hcci.rig.supervisor.cylinders import Cylinders
from hcci.rig.supervisor.guards import Guards
from hcci.rig.supervisor.inputs import (
    Answer,
    Fault,
    Finish,
    Key,
    Missed,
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
        transition = Transition(self.config, self.guards, self._motion, state.copy())
        if isinstance(given, CycleData):
            self._on_cycle(transition, given)
        else:
            self._on_input(transition, given)
        steps.advance(transition)
        self._motion.update(transition.state)
        return transition.decision

    def command(self, state: State) -> Command | None:
        """What to send in this state, if anything."""
        if state.mode is Mode.DONE or (state.mode is Mode.LISTEN and state.elapsed < QUIET_CYCLES):
            return None
        enable = state.mode not in DISABLED
        return Command(
            state.levels, enable, state.fuel_cut, self.tag(state), state.set_points if enable else {}
        )

    def tag(self, state: State) -> tuple[str, int]:
        """The phase and step of cycles that are commanded in this state."""
        phase = state.phase if state.phase in (SURVEY, TRANSIT) else PHASES.get(state.mode, state.phase)
        return phase, state.step_number if state.mode is Mode.HOLD else 0

    def _on_cycle(self, transition: Transition, data: CycleData) -> None:
        state = transition.state
        answered = not state.unsent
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
                transition.log("trip", trip.reason, guard=trip.guard, number=step)
        state.tripped = frozenset(trip.guard for trip in trips)
        self._look_at_cylinders(transition, data)
        reactions.note_good_levels(transition)

        mode = state.mode
        if trips:
            reactions.on_trips(transition, trips, step)
        if state.failures and state.in_control:
            reactions.on_failures(transition)
        if state.blind:
            reactions.on_blindness(transition)
        proving.watch_conditions(transition, data)
        if state.mode is mode:
            self._run_mode(transition, data)
        if state.requested:
            set_points.advance(transition, data, answered=answered)

    def _look_at_cylinders(self, transition: Transition, data: CycleData) -> None:
        state, on_combustion = transition.state, self.guards.on_combustion
        if state.in_control:
            state.failures = self._cylinders.check(state.failures, data)
        if state.at_safe_point and not state.dead:
            state.knocks = None
        state.blind = state.guard_state.blind
        # A cycle that is known to be dead has no phasing, and yet it was seen.
        if state.blind and state.dead:
            state.blind = {key: cycles for key, cycles in state.blind.items() if key[0] not in on_combustion}
            state.guard_state = state.guard_state._replace(blind=state.blind)
        if any(guard in on_combustion for guard, _ in state.blind):
            reactions.count_unseen(transition)
        else:
            state.cycles_unseen = 0

    def _run_mode(self, transition: Transition, data: CycleData | None) -> None:
        """Do the present mode's own job for one more cycle. `data` is None if its report did not come."""
        state = transition.state
        if data and state.mode is Mode.LISTEN:
            self._motion.aim(state, self._actuator_positions(data))
            state.good = state.last_sent = state.target
            if self.config.operating_points:
                set_points.take_over(transition, data)
        if data and state.mode is Mode.HOLD:
            steps.hold(transition, data)
        elif data and state.mode in PROVING:
            proving.prove(transition, data)
        elif state.mode in (Mode.APPROACH, Mode.STOP) and state.at_safe_point:
            transition.fire(Trigger.READY)
        elif (
            data
            and state.mode is Mode.SETTLE
            and (state.failures or not state.at_safe_point)
            and not state.blind
        ):
            proving.delay_hand_back(transition)
        elif state.elapsed >= DURATIONS.get(state.mode, math.inf):
            transition.fire(Trigger.READY)

    def _actuator_positions(self, data: CycleData) -> Levels:
        """Where the actuators are: by echo, else by measured position, else NaN."""
        known = {name: data.values[name] for name in self.config.actuators}
        for name, measurement in self.config.measurements.items():
            if measurement.position_of and math.isnan(known[measurement.position_of]):
                trims = self.config.position_trims(name)
                known[measurement.position_of] = data.values[name] - fmean(trims.values())
        return tuple(known.values())

    def _on_input(self, transition: Transition, given: SupervisorInput) -> None:
        state = transition.state
        match given:
            case Start():
                self._start(transition, given)
            case Plan() | Finish():
                state.queued = given
                state.awaiting_plan = False
            case Answer():
                reactions.on_answer(transition, given)
            case WayHome():
                state.routes = given.routes
            case OperatingPoint():
                self._change_operating_point(transition, given)
            case Key(key="pause"):
                state.paused = not state.paused
            case Key(key="skip") if state.mode is Mode.HOLD:
                transition.log("skip", given.reason, number=state.step_number)
                steps.end_step(transition, "skipped")
            case Key(key="stop"):
                transition.stop("stopped", given.reason)
            case Fault():
                transition.abort(given.abort, given.reason, given.cause)
            case Unsent():
                state.unsent = True
            case Missed():
                state.awaiting_echo = True
            case Silence() if state.mode is not Mode.LISTEN:
                state.tick()
                state.last_trip_reason = given.reason
                self._run_mode(transition, None)
                transition.recover(given.reason)
                reactions.count_unseen(transition)

    def _start(self, transition: Transition, given: Start) -> None:
        """Begin afresh, but for the run's place in its sequence of steps."""
        state = transition.state
        # A log of format version 1 does not state the progress.
        queued = state.queued if isinstance(state.queued, Plan) else None
        progress = given.progress or RunProgress(state.cycles_counted, state.step_number, queued)
        fresh = replace(self.initial, cycle=given.cycle, phase=given.phase, conditions=given.conditions)
        vars(state).update(vars(fresh) | vars(progress))
        state.safe_points = given.safe_points

    def _change_operating_point(self, transition: Transition, given: OperatingPoint) -> None:
        state = transition.state
        if given.conditions != state.conditions:  # no step begins before a cycle has shown them
            state.conditions, state.cycles_outside, state.cycles_within = given.conditions, 1, 0
            state.requested = {name: given.conditions.get(name, old) for name, old in state.requested.items()}
        safe = self._motion.limit(given.safe_point) if given.safe_point else state.safe
        if safe != state.safe:
            # The routes lead to the old safe point, from which a straight line goes on.
            state.waypoints = waypoints = (*self._motion.route(state, state.last_sent), state.safe)
            state.safe, state.routes = safe, self.initial.routes
            if transition.fire(Trigger.AWAIT):
                transition.log("wait", "the safe point has moved")
                state.waypoints = waypoints
        if given.number != state.point_number:
            state.point_number = given.number
            if not state.at_safe_point and transition.fire(Trigger.AWAIT):
                transition.log("wait", "the way to the next operating point begins at the safe point")
