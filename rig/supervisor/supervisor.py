"""The supervisor: a state and one input in; a new state and events out. No clock, bus, file or chance."""

import math
from typing import Any, Literal

from hcci.data.can.assembly import CycleData
from hcci.data.wiring import FRAME_LOST, SURVEY
from hcci.rig.config.config import Config
from hcci.rig.planners.planner import Levels, StepResult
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

QUIET = 5
"""Cycles for which the rig sends nothing at first, to hear whether another node sends its message."""


class Supervisor:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.safe = config.safe_levels
        self.guards = Guards(config)
        self.initial = State(self.safe, self.guards.clear)

    def decide(self, state: State, given: CycleData | SupervisorInput) -> Decision:
        """What follows from one input. `state` is left as it is."""
        turn = _Transition(self, State(**vars(state)))
        if isinstance(given, CycleData):
            turn.take_report(given)
        else:
            turn.take_notice(given)
        turn.move_on()
        return turn.decision

    def command(self, state: State) -> Command | None:
        """What to send in this state, if anything."""
        if state.mode is Mode.DONE or (state.mode is Mode.LISTEN and state.elapsed < QUIET):
            return None
        return Command(state.levels, state.mode not in DISABLED, state.fuel_cut, self.tag(state))

    def tag(self, state: State) -> tuple[str, int]:
        """The phase and step of cycles that are commanded in this state."""
        phase = SURVEY if state.phase == SURVEY else PHASES[state.mode]
        return phase, state.number if state.mode is Mode.HOLD else 0

    def limit(self, levels: Levels) -> Levels:
        """Levels within the limits. One that is not a number becomes the safe point's."""
        return tuple(
            safe if math.isnan(level) else min(max(level, actuator.min), actuator.max)
            for level, safe, actuator in zip(levels, self.safe, self.config.actuators.values(), strict=True)
        )


class _Transition:
    """One call of `decide`, at work on its own copy of the state."""

    def __init__(self, supervisor: Supervisor, state: State) -> None:
        self.supervisor, self.config, self.state = supervisor, supervisor.config, state
        self.decision = Decision(state)

    def take_report(self, report: CycleData) -> None:
        state = self.state
        state.cycle = report.cycle
        state.elapsed += 1
        if state.phase != SURVEY and PHASES[state.mode] in ("excite", "recover"):
            state.spent += 1
        step = report.step
        new_step = step != state.reported
        if new_step and state.reported not in (0, state.charged):
            state.skips_in_a_row = state.recoveries_in_a_row = 0
        state.reported = step

        state.histories, trips = self.supervisor.guards.judge(state.histories, report, new_step)
        for trip in trips:
            if trip.guard not in state.tripped or new_step:
                self.log("trip", trip.reason, guard=trip.guard, number=step)
        state.tripped = frozenset(trip.guard for trip in trips)
        mode = state.mode
        if trips:
            self.answer(trips[0], step)
        if state.mode is mode:
            self.carry_on(report)

    def answer(self, trip: Trip, step: int) -> None:
        """Act on a tripped guard. `step` was in force in that cycle, and may be over by now."""
        state = self.state
        state.healthy, state.setback = 0, trip.reason
        if trip.action not in ("skip", "recover"):
            self.abort(trip.action, trip.reason)
            return
        if step not in (0, state.charged):
            state.charged = step
            state.skips_in_a_row += 1
        current = state.mode is Mode.HOLD and step == state.number
        if current:
            self.log("skip", trip.reason, guard=trip.guard, number=step)
            self.end_step("tripped", trip.guard)
        left = state.mode is Mode.HOLD or (state.mode is Mode.WAIT and step != 0 and state.cut_short)
        if trip.action == "recover" or not left:
            self.recover(trip.reason)
        elif state.skips_in_a_row >= self.config.recovery.after_skips:
            self.recover(f"{state.skips_in_a_row} steps in a row tripped a guard")

    def carry_on(self, report: CycleData) -> None:
        """Do the present mode's own job for one more cycle."""
        state = self.state
        if state.mode is Mode.LISTEN:
            state.levels = self.supervisor.limit(self.whereabouts(report))
        if state.mode is Mode.HOLD:
            self.hold(report)
        elif state.mode in (Mode.PROVE, Mode.RECOVER):
            self.prove(report)
        elif state.mode in RAMPING:
            if state.levels == self.supervisor.safe and state.mode is not Mode.PAUSE:
                self.fire(Trigger.READY)
            self.ramp()
        elif state.elapsed >= DURATIONS.get(state.mode, math.inf):
            self.fire(Trigger.READY)

    def whereabouts(self, report: CycleData) -> Levels:
        """Where the actuators are: by echo, else by measured position, else as last known."""
        known = dict(zip(self.config.actuators, self.state.levels, strict=True))
        positions = [(m.position_of, name) for name, m in self.config.measurements.items() if m.position_of]
        for actuator, column in (*positions, *zip(known, known, strict=True)):
            if not math.isnan(report.values[column]):
                known[actuator] = report.values[column]
        return tuple(known.values())

    def ramp(self) -> None:
        """One cycle along the straight line to the safe point, as fast as the slowest actuator allows."""
        pairs = list(zip(self.state.levels, self.supervisor.safe, strict=True))
        ramps = (actuator.ramp for actuator in self.config.actuators.values())
        cycles = max(abs(safe - level) / ramp for (level, safe), ramp in zip(pairs, ramps, strict=True))
        self.state.levels = tuple(
            safe if cycles <= 1 else level + (safe - level) / cycles for level, safe in pairs
        )

    def hold(self, report: CycleData) -> None:
        state = self.state
        assert state.step
        if state.reported == state.number and (
            name := self.supervisor.guards.outside(state.step.bounds, report)
        ):
            self.log("turn_back", f"{name} is {report.values[name]:g}, past its margin", number=state.number)
            self.end_step("turned_back", name)
        elif state.elapsed >= state.step.hold + sum(cycles for _, cycles in state.step.via):
            self.log("held", "its hold is over", number=state.number)
            self.end_step("held")
        elif state.step.via:
            self.follow_step()

    def follow_step(self) -> None:
        state = self.state
        assert state.step
        levels, end = state.step.levels, 0
        for via, cycles in state.step.via:
            if state.elapsed < (end := end + cycles):
                levels = via
                break
        state.levels = self.supervisor.limit(levels)

    def prove(self, report: CycleData) -> None:
        state, config = self.state, self.config
        starting = state.mode is Mode.PROVE
        needed = config.start.prove if starting else config.recovery.healthy
        if not state.tripped and report.doubt != FRAME_LOST:
            state.healthy += 1
        state.unproven = 0 if state.healthy >= needed else state.unproven + 1
        if state.unproven > needed + config.recovery.patience:
            what = "does not burn well" if starting else "did not recover"
            reason = f"the engine {what} at the safe point in {state.unproven} cycles"
            self.abort(config.recovery.abort, f"{reason} ({state.setback or 'frames were lost'})")
        elif starting and (awaited := self.unmet_condition(report)):
            if not state.awaited:
                self.log("wait", awaited)
            state.awaited = awaited
            if state.elapsed > config.start.patience:
                self.abort("safe_point", f"the envelope's conditions were not reached: {awaited}")
        elif not state.unproven:
            state.awaited = ""
            self.log("proven" if starting else "recovered", f"{needed} healthy cycles at the safe point")
            self.fire(Trigger.READY)

    def unmet_condition(self, report: CycleData) -> str:
        for name, tolerance in self.config.start.conditions.items():
            wanted, value = self.state.conditions.get(name), report.values[name]
            if wanted is not None and not abs(value - wanted) <= tolerance:
                return f"{name} is {value:.5g}, not within {tolerance:g} of {wanted:.5g}"
        return ""

    def take_notice(self, notice: SupervisorInput) -> None:
        state = self.state
        match notice:
            case Start():
                self.start(notice)
            case Plan() | Finish():
                state.queued, state.asking = notice, False
            case Key(key="pause"):
                state.paused = not state.paused
            case Key(key="skip") if state.mode is Mode.HOLD:
                self.log("skip", notice.reason, number=state.number)
                self.end_step("skipped")
            case Key(key="stop"):
                self.stop("stopped", notice.reason)
            case Fault():  # the engine burns well, and a jump to the safe point could put it out
                self.abort(notice.abort, notice.reason, ramp=True)
            case Silence() if state.mode in (Mode.CUT, Mode.RELEASE):
                state.elapsed += 2
                if state.elapsed >= DURATIONS[state.mode]:
                    self.fire(Trigger.READY)
            case Silence():
                state.healthy, state.setback = 0, notice.reason
                self.recover(notice.reason)

    def start(self, notice: Start) -> None:
        """Begin afresh, but for the place in the sequence."""
        if self.state.mode is Mode.HOLD:
            self.end_step("skipped")
        kept = ("spent", "step", "number", "queued", "asking")
        fresh = vars(self.supervisor.initial) | {name: getattr(self.state, name) for name in kept}
        vars(self.state).update(fresh, cycle=notice.cycle, phase=notice.phase, conditions=notice.conditions)

    def move_on(self) -> None:
        """What is due whatever the input was: the end of the run, a pause, the next step."""
        state = self.state
        if not state.outcome and self.config.cycles and state.spent >= self.config.cycles:
            self.stop("completed", f"{state.spent:,} cycles were run")
        if state.paused and self.fire(Trigger.PAUSE):
            self.log("pause", "waiting at the safe point")
        elif not state.paused and state.mode is Mode.PAUSE:
            self.fire(Trigger.READY)
        if state.mode is Mode.WAIT and (queued := state.queued):
            state.queued = None
            if isinstance(queued, Finish):
                self.stop(queued.outcome, queued.reason)
            else:
                self.begin(queued)
        wanted = state.mode is Mode.WAIT or (state.mode is Mode.HOLD and state.step and state.step.ahead)
        if wanted and not state.queued and not state.asking:
            state.asking = self.decision.ask = True

    def begin(self, plan: Plan) -> None:
        state, step = self.state, plan.step
        state.number += 1
        if plan.origin != state.levels and not (step.ahead or (state.step and state.step.ahead)):
            self.log("dropped", "it was chosen for other levels than these", number=state.number)
            self.decision.endings.append(StepResult(state.number, step, "dropped"))
            return
        state.step, state.phase = step, step.phase
        self.fire(Trigger.READY)
        self.follow_step()
        self.log("step", step.label or "next step", number=state.number)

    def end_step(self, how: Literal["held", "turned_back", "tripped", "skipped"], reason: str = "") -> None:
        state = self.state
        assert state.step
        self.decision.endings.append(StepResult(state.number, state.step, how, reason))
        state.cut_short = how != "held"
        if state.cut_short:
            state.levels = self.supervisor.limit(state.step.fallback or self.supervisor.safe)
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
        if (mode := TRANSITIONS[state.mode].get(trigger)) is None:
            return False
        if state.mode is Mode.HOLD and mode is not Mode.WAIT:
            assert state.step
            self.decision.endings.append(StepResult(state.number, state.step, "skipped"))
        state.mode, state.elapsed, state.healthy, state.unproven = mode, 0, 0, 0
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
