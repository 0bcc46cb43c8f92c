"""One call of the supervisor: its own copy of the state, and the ways in which that changes mode."""

from typing import Any

from hcci.rig.config.config import Config
from hcci.rig.planners.planner import StepResult
from hcci.rig.supervisor.guards import Guards
from hcci.rig.supervisor.inputs import Cause
from hcci.rig.supervisor.modes import HOMING, TRANSITIONS, Mode, Trigger
from hcci.rig.supervisor.motion import Motion
from hcci.rig.supervisor.state import Decision, State


class Transition:
    def __init__(self, config: Config, guards: Guards, motion: Motion, state: State) -> None:
        self.config = config
        self.guards = guards
        self.motion = motion
        self.state = state
        self.decision = Decision(state)

    def fire(self, trigger: Trigger) -> bool:
        """Make the transition that the table has for this trigger, if it has one."""
        state = self.state
        mode = TRANSITIONS[state.mode].get(trigger)
        if mode is None:
            return False
        if state.mode is Mode.HOLD and mode is not Mode.WAIT:
            assert state.step
            self.decision.step_results.append(StepResult(state.step_number, state.step, "skipped"))
        if state.mode not in HOMING:
            state.waypoints = None
        state.fuel_cut |= mode is Mode.CUT
        if mode in (Mode.CUT, Mode.RELEASE) and not state.handed_back:
            state.handed_back = self._describe_engine()
        state.mode = mode
        state.elapsed = state.cycles_healthy = state.cycles_unhealthy = 0
        if mode is Mode.DONE:
            engine = state.handed_back or "the rig never took control"
            self.log("end", state.reason, outcome=state.outcome, engine=engine)
        return True

    def recover(self, reason: str) -> None:
        state = self.state
        state.cycles_healthy = 0
        if self.fire(Trigger.RECOVER):
            self.log("recover", reason)
            state.skips_in_a_row = 0
            state.recoveries_in_a_row += 1

    def stop(self, outcome: str, reason: str) -> None:
        if not self.state.outcome:
            self.state.outcome, self.state.reason = outcome, reason
            self.log("stop", reason)
            self.fire(Trigger.STOP)

    def abort(self, how: str, reason: str, cause: Cause) -> None:
        """The first cause stands. A later one is added to it only if it makes the abort harder."""
        state = self.state
        trigger = Trigger(how)
        first = state.outcome != "aborted" and state.mode not in (Mode.RELEASE, Mode.DONE)
        if first:
            state.outcome, state.reason = "aborted", reason
        elif trigger not in TRANSITIONS[state.mode]:
            return
        elif reason != state.reason:
            state.reason += f"; then {reason}"
        self.log("abort", reason, abort=how, cause=cause._asdict())
        self.fire(trigger)

    def log(self, event: str, reason: str, **details: Any) -> None:
        state = self.state
        self.decision.events.append(
            {"cycle": state.cycle, "event": event, "reason": reason, "phase": state.phase, **details}
        )

    def _describe_engine(self) -> str:
        state = self.state
        place = "at the safe point" if state.at_safe_point else "away from the safe point"
        if state.failure:
            combustion = state.failure.describe()
        elif state.cycles_unseen:
            combustion = "its combustion could not be seen"
        else:
            combustion = "it was burning"
        action = "the fuel was cut" if state.fuel_cut else "the engine was handed back"
        return f"{action} {place}; {combustion}"
