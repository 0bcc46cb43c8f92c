"""The supervisor, a pure function from a state and one input to the next state and its events.

It uses no clock, bus, file or random number, so a run can be replayed from its log.
"""

import math
from typing import Any, Literal

from hcci.data.can.assembly import CycleData
from hcci.data.wiring import FRAME_LOST, SURVEY
from hcci.rig.config.config import Config
from hcci.rig.planners.planner import Levels, StepResult
from hcci.rig.ramp import ramp_once
from hcci.rig.supervisor.guards import Guards, Trip
from hcci.rig.supervisor.inputs import Fault, Finish, Key, Plan, Silence, Start, SupervisorInput
from hcci.rig.supervisor.modes import (
    AT_SAFE_POINT,
    DISABLED,
    DURATIONS,
    PHASES,
    RAMPING,
    TRANSITIONS,
    Mode,
    Trigger,
)
from hcci.rig.supervisor.state import Command, Decision, State

QUIET_CYCLES = 5
"""Cycles for which the rig sends nothing at first, to detect whether another node sends its message."""


class Supervisor:
    """Holds only what a config fixes. All that changes in a run is in the `State` that it is given."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.safe = config.safe_levels
        self.ramp_rates = [actuator.ramp for actuator in config.actuators.values()]
        self._limits = [actuator.limits for actuator in config.actuators.values()]
        self.guards = Guards(config.guards, config)
        self.initial = State(self.safe, self.guards.initial)

    def decide(self, state: State, given: CycleData | SupervisorInput) -> Decision:
        """What follows from one input. `state` is left as it is."""
        transition = _Transition(self, State(**vars(state)))
        if isinstance(given, CycleData):
            transition.on_cycle(given)
        else:
            transition.on_input(given)
        transition.advance()
        return transition.decision

    def command(self, state: State) -> Command | None:
        """What to send in this state, if anything."""
        if state.mode is Mode.DONE or (state.mode is Mode.LISTEN and state.elapsed < QUIET_CYCLES):
            return None
        return Command(state.levels, state.mode not in DISABLED, state.fuel_cut, self.tag(state))

    def tag(self, state: State) -> tuple[str, int]:
        """The phase and step of cycles that are commanded in this state."""
        phase = SURVEY if state.phase == SURVEY else PHASES[state.mode]
        return phase, state.step_number if state.mode is Mode.HOLD else 0

    def clip(self, levels: Levels) -> Levels:
        """Levels within the actuators' limits. NaN becomes the safe point's level."""
        return tuple(
            safe if math.isnan(level) else limits.clip(level)
            for level, safe, limits in zip(levels, self.safe, self._limits, strict=True)
        )


class _Transition:
    """One call of `decide`, which changes its own copy of the state."""

    def __init__(self, supervisor: Supervisor, state: State) -> None:
        self.supervisor = supervisor
        self.config = supervisor.config
        self.state = state
        self.decision = Decision(state)

    def on_cycle(self, data: CycleData) -> None:
        state = self.state
        state.cycle = data.cycle
        state.elapsed += 1
        if state.phase != SURVEY and PHASES[state.mode] in ("excite", "recover"):
            state.cycles_counted += 1
        step = data.step
        new_step = step != state.reported_step
        if new_step and state.reported_step not in (0, state.last_tripped_step):
            state.skips_in_a_row = state.recoveries_in_a_row = 0
        state.reported_step = step

        state.guard_state, trips = self.supervisor.guards.check(state.guard_state, data, new_step)
        for trip in trips:
            if trip.guard not in state.tripped or new_step:
                self.log("trip", trip.reason, guard=trip.guard, number=step)
        state.tripped = frozenset(trip.guard for trip in trips)
        mode = state.mode
        if trips:
            self.on_trip(trips[0], step)
        if state.mode is mode:
            self.run_mode(data)

    def on_trip(self, trip: Trip, step: int) -> None:
        """Act on a tripped guard. `step` was in force in that cycle, and may be over by now."""
        state = self.state
        state.cycles_healthy = 0
        state.last_trip_reason = trip.reason
        if trip.action not in ("skip", "recover"):
            self.abort(trip.action, trip.reason)
            return
        if step not in (0, state.last_tripped_step):
            state.last_tripped_step = step
            state.skips_in_a_row += 1
        if state.mode is Mode.HOLD and step == state.step_number:
            self.log("skip", trip.reason, guard=trip.guard, number=step)
            self.end_step("tripped", trip.guard)
        # A skip is enough only if the levels that tripped the guard are no longer commanded.
        fell_back = state.mode is Mode.WAIT and step != 0 and state.cut_short
        levels_changed = state.mode is Mode.HOLD or fell_back
        if trip.action == "recover" or not levels_changed:
            self.recover(trip.reason)
        elif state.skips_in_a_row >= self.config.recovery.after_skips:
            self.recover(f"{state.skips_in_a_row} steps in a row tripped a guard")

    def run_mode(self, data: CycleData) -> None:
        """Do the present mode's own job for one more cycle."""
        state = self.state
        if state.mode is Mode.LISTEN:
            state.levels = self.supervisor.clip(self.actuator_positions(data))
        if state.mode is Mode.HOLD:
            self.hold(data)
        elif state.mode in (Mode.PROVE, Mode.RECOVER):
            self.prove(data)
        elif state.mode in RAMPING:
            if state.levels == self.supervisor.safe and state.mode is not Mode.PAUSE:
                self.fire(Trigger.READY)
            self.ramp_to_safe_point()
        elif state.elapsed >= DURATIONS.get(state.mode, math.inf):
            self.fire(Trigger.READY)

    def actuator_positions(self, data: CycleData) -> Levels:
        """Where the actuators are: by echo, else by measured position, else as last known."""
        known = dict(zip(self.config.actuators, self.state.levels, strict=True))
        for name, measurement in self.config.measurements.items():
            if measurement.position_of and not math.isnan(data.values[name]):
                known[measurement.position_of] = data.values[name]
        for actuator in known:
            if not math.isnan(data.values[actuator]):
                known[actuator] = data.values[actuator]
        return tuple(known.values())

    def ramp_to_safe_point(self) -> None:
        """One cycle along the straight line to the safe point, as fast as the slowest actuator allows."""
        supervisor = self.supervisor
        self.state.levels = ramp_once(self.state.levels, supervisor.safe, supervisor.ramp_rates)

    def hold(self, data: CycleData) -> None:
        state = self.state
        assert state.step
        in_force = state.reported_step == state.step_number
        name = self.supervisor.guards.first_outside(state.step.bounds, data) if in_force else ""
        if name:
            self.log(
                "turn_back", f"{name} is {data.values[name]:g}, past its margin", number=state.step_number
            )
            self.end_step("turned_back", name)
        elif state.elapsed >= state.step.hold + sum(cycles for _, cycles in state.step.via):
            self.log("held", "its hold is over", number=state.step_number)
            self.end_step("held")
        elif state.step.via:
            self.follow_step()

    def follow_step(self) -> None:
        """Command the waypoint that is due, or else the step's own levels."""
        state = self.state
        assert state.step
        levels = state.step.levels
        end = 0
        for via, cycles in state.step.via:
            end += cycles
            if state.elapsed < end:
                levels = via
                break
        state.levels = self.supervisor.clip(levels)

    def prove(self, data: CycleData) -> None:
        """Count healthy cycles at the safe point, at the start or in a recovery."""
        state, config = self.state, self.config
        starting = state.mode is Mode.PROVE
        needed = config.start.prove if starting else config.recovery.healthy
        if not state.tripped and data.doubt != FRAME_LOST:
            state.cycles_healthy += 1
        state.cycles_unhealthy = 0 if state.cycles_healthy >= needed else state.cycles_unhealthy + 1
        if state.cycles_unhealthy > needed + config.recovery.patience:
            what = "does not burn well" if starting else "did not recover"
            reason = f"the engine {what} at the safe point in {state.cycles_unhealthy} cycles"
            self.abort(config.recovery.abort, f"{reason} ({state.last_trip_reason or 'frames were lost'})")
        elif starting and (awaited := self.unmet_condition(data)):
            if not state.awaited:
                self.log("wait", awaited)
            state.awaited = awaited
            if state.elapsed > config.start.patience:
                self.abort("safe_point", f"the envelope's conditions were not reached: {awaited}")
        elif not state.cycles_unhealthy:
            state.awaited = ""
            self.log("proven" if starting else "recovered", f"{needed} healthy cycles at the safe point")
            self.fire(Trigger.READY)

    def unmet_condition(self, data: CycleData) -> str:
        for name, tolerance in self.config.start.conditions.items():
            target, value = self.state.conditions.get(name), data.values[name]
            if target is not None and not abs(value - target) <= tolerance:
                return f"{name} is {value:.5g}, not within {tolerance:g} of {target:.5g}"
        return ""

    def on_input(self, given: SupervisorInput) -> None:
        state = self.state
        match given:
            case Start():
                self.start(given)
            case Plan() | Finish():
                state.queued = given
                state.awaiting_plan = False
            case Key(key="pause"):
                state.paused = not state.paused
            case Key(key="skip") if state.mode is Mode.HOLD:
                self.log("skip", given.reason, number=state.step_number)
                self.end_step("skipped")
            case Key(key="stop"):
                self.stop("stopped", given.reason)
            case Fault():  # the engine burns well, and a jump to the safe point could make it misfire
                self.abort(given.abort, given.reason, ramp=True)
            case Silence() if state.mode in (Mode.CUT, Mode.RELEASE):
                state.elapsed += 2  # a silence lasts for several cycles
                if state.elapsed >= DURATIONS[state.mode]:
                    self.fire(Trigger.READY)
            case Silence():
                state.cycles_healthy = 0
                state.last_trip_reason = given.reason
                self.recover(given.reason)

    def start(self, given: Start) -> None:
        """Reset the state, except for the run's place in its sequence of steps."""
        if self.state.mode is Mode.HOLD:
            self.end_step("skipped")
        kept = ("cycles_counted", "step", "step_number", "queued", "awaiting_plan")
        fresh = vars(self.supervisor.initial) | {name: getattr(self.state, name) for name in kept}
        vars(self.state).update(fresh, cycle=given.cycle, phase=given.phase, conditions=given.conditions)

    def advance(self) -> None:
        """What is due whatever the input was: the end of the run, a pause, the next step."""
        state = self.state
        if not state.outcome and self.config.cycles and state.cycles_counted >= self.config.cycles:
            self.stop("completed", f"{state.cycles_counted:,} cycles were run")
        if state.paused and self.fire(Trigger.PAUSE):
            self.log("pause", "waiting at the safe point")
        elif not state.paused and state.mode is Mode.PAUSE:
            self.fire(Trigger.READY)
        if state.mode is Mode.WAIT and state.queued:
            queued = state.queued
            state.queued = None
            if isinstance(queued, Finish):
                self.stop(queued.outcome, queued.reason)
            else:
                self.begin_step(queued)
        planning_ahead = state.mode is Mode.HOLD and state.step and state.step.ahead
        if (state.mode is Mode.WAIT or planning_ahead) and not state.queued and not state.awaiting_plan:
            state.awaiting_plan = True
            self.decision.ask_planner = True

    def begin_step(self, plan: Plan) -> None:
        state, step = self.state, plan.step
        state.step_number += 1
        from_any_origin = step.ahead or (state.step and state.step.ahead)
        if plan.origin != state.levels and not from_any_origin:
            self.log("dropped", "it was chosen for other levels than these", number=state.step_number)
            self.decision.step_results.append(StepResult(state.step_number, step, "dropped"))
            return
        state.step, state.phase = step, step.phase
        self.fire(Trigger.READY)
        self.follow_step()
        self.log("step", step.label or "next step", number=state.step_number)

    def end_step(self, how: Literal["held", "turned_back", "tripped", "skipped"], reason: str = "") -> None:
        state = self.state
        assert state.step
        self.decision.step_results.append(StepResult(state.step_number, state.step, how, reason))
        state.cut_short = how != "held"
        if state.cut_short:
            state.levels = self.supervisor.clip(state.step.fallback or self.supervisor.safe)
        self.fire(Trigger.SKIP if state.cut_short else Trigger.READY)

    def recover(self, reason: str) -> None:
        state, recovery = self.state, self.config.recovery
        if self.fire(Trigger.RECOVER):
            self.log("recover", reason)
            state.skips_in_a_row = 0
            state.recoveries_in_a_row += 1
            if state.mode is Mode.RECOVER and state.recoveries_in_a_row > recovery.attempts:
                self.abort(recovery.abort, f"no step held after {recovery.attempts} recoveries ({reason})")

    def stop(self, outcome: str, reason: str) -> None:
        if not self.state.outcome:
            self.state.outcome, self.state.reason = outcome, reason
            self.log("stop", reason)
            self.fire(Trigger.STOP)

    def abort(self, how: str, reason: str, *, ramp: bool = False) -> None:
        state = self.state
        trigger = Trigger.STOP if ramp and how == "safe_point" else Trigger(how)
        first = state.outcome != "aborted" and state.mode not in (Mode.RELEASE, Mode.DONE)
        if first:
            state.outcome, state.reason = "aborted", reason
        if first or trigger in TRANSITIONS[state.mode]:
            self.log("abort", reason, abort=how)
            self.fire(trigger)

    def fire(self, trigger: Trigger) -> bool:
        """Make the transition that the table has for this trigger, if it has one."""
        state = self.state
        mode = TRANSITIONS[state.mode].get(trigger)
        if mode is None:
            return False
        if state.mode is Mode.HOLD and mode is not Mode.WAIT:
            assert state.step
            self.decision.step_results.append(StepResult(state.step_number, state.step, "skipped"))
        state.mode = mode
        state.elapsed = state.cycles_healthy = state.cycles_unhealthy = 0
        state.fuel_cut |= mode is Mode.CUT
        if mode in AT_SAFE_POINT:
            state.levels = self.supervisor.safe
        if mode is Mode.DONE:
            self.log("end", state.reason, outcome=state.outcome)
        return True

    def log(self, event: str, reason: str, **details: Any) -> None:
        state = self.state
        self.decision.events.append(
            {"cycle": state.cycle, "event": event, "reason": reason, "phase": state.phase, **details}
        )
