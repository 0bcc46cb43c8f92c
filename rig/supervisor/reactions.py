"""What the rig does about trouble. Only trouble with the combustion makes it jump."""

import math

from hcci.rig.supervisor.guards import Trip
from hcci.rig.supervisor.inputs import Answer, Cause
from hcci.rig.supervisor.modes import HOMING, Mode
from hcci.rig.supervisor.steps import end_step
from hcci.rig.supervisor.transition import Transition

BLIND_CYCLES = 5
"""Cycles in a row without a guard's signal after which the rig retreats."""
MAX_UNSEEN_CYCLES = 300
"""Of a ramp home without reports of the combustion. A hand-back on the way can put the flame out."""
GOOD_CYCLES = 8
"""Good cycles that must follow a command before its levels count as good."""
FALLBACK_RAMP_CYCLES = 5
"""Cycles of the ramp home that a combustion trip makes at once, if there are no other good levels."""
DEAD_CYCLES = 2
"""Cycles without work after which the flame is out."""
RELIGHT_STAGE_CYCLES = 2
"""Besides the link's latency, the cycles past a guard after which the next stage of relighting follows."""
MISSED_IN_A_ROW, MISSED_IN_WINDOW, MISSED_WINDOW = 3, 5, 50
"""A controller's missed answers after which the rig retreats."""


def note_good_levels(transition: Transition) -> None:
    """Levels are good once the engine has gone on burning well for some cycles after them."""
    state = transition.state
    if state.tripped or state.failures or state.blind:
        state.recent = ()
        return
    state.recent = (*state.recent, state.last_sent)
    if len(state.recent) >= GOOD_CYCLES + transition.config.link.latency:
        state.good, state.recent = state.recent[0], state.recent[1:]


def on_trips(transition: Transition, trips: list[Trip], step: int) -> None:
    """Act on a cycle's trips, the most severe first. `step` was in force in it, and may be over by now."""
    state, trip = transition.state, trips[0]
    state.cycles_healthy = 0
    state.last_trip_reason = trip.reason
    on_combustion = transition.guards.on_combustion
    combustion = any(one.guard in on_combustion and (one.seen or state.dead) for one in trips)
    in_step = state.mode is Mode.HOLD and step == state.step_number
    fell_back = state.mode is Mode.WAIT and step != 0 and state.cut_short
    moved_on = fell_back or (state.mode is Mode.HOLD and not in_step)
    if combustion and state.in_control and not (moved_on and trip.action == "skip"):
        _fall_back(transition)
    if trip.action not in ("skip", "recover"):
        transition.abort(trip.action, trip.reason, Cause("guard" if trip.seen else "invalid", trip.guard))
        return
    if step not in (0, state.last_tripped_step):
        state.last_tripped_step = step
        state.skips_in_a_row += 1
    if in_step:
        transition.log("skip", trip.reason, guard=trip.guard, number=step)
        end_step(transition, "tripped", trip.guard)
    if trip.action == "recover" or not (in_step or moved_on):
        transition.recover(trip.reason)
    elif state.skips_in_a_row >= transition.config.recovery.after_skips:
        transition.recover(f"{state.skips_in_a_row} steps in a row tripped a guard")


def _fall_back(transition: Transition) -> None:
    """Answer a combustion trip with the step's fallback, the last good levels, or part of the way home."""
    state = transition.state
    # A controller's earlier levels were for other targets, and suit only the transient that they were in.
    steered = state.step and state.step.steered
    if state.mode is Mode.HOLD and state.step and state.step.fallback:
        levels = state.step.fallback
    elif state.mode not in HOMING and state.good != state.last_sent and not steered:
        levels = state.good
    else:
        levels = transition.motion.toward_safe_point(state, FALLBACK_RAMP_CYCLES)
    transition.motion.aim(state, levels)
    state.ramp_delay, state.waypoints = 1, None


def on_failures(transition: Transition) -> None:
    """Relight a dead cylinder, and end the run if it stays dead or past a limit."""
    state, recovery = transition.state, transition.config.recovery
    state.cycles_healthy = 0
    for failure in state.failures.values():
        if failure.kind != "misfire" and failure.cycles >= recovery.max_failing:
            trip = f" ({state.last_trip_reason})" if state.tripped else ""
            how = "fuel_cut" if transition.config.link.fuel_cut else "hand_back"
            transition.abort(how, failure.describe() + trip, Cause("combustion"))
            return
    _relight(transition)


def _relight(transition: Transition) -> None:
    """All cylinders get the levels. So when one passes a guard, then or on the way home, they are eased."""
    state = transition.state
    flame_out = state.dead if state.dead and state.dead.cycles >= DEAD_CYCLES else None
    if flame_out:
        transition.recover(flame_out.describe())
        if state.knocks is None or flame_out.cycles == DEAD_CYCLES:
            state.knocks = 0
    if state.knocks is None:
        return
    knocking = any(one.kind == "limit" and one.seen for one in state.failures.values())
    state.knocks += knocking
    if flame_out or knocking:
        stage = math.ceil(state.knocks / (RELIGHT_STAGE_CYCLES + transition.config.link.latency))
        transition.motion.aim(state, transition.motion.relight_levels(state, stage))
        state.ramp_delay, state.waypoints = 1, ()


def on_blindness(transition: Transition) -> None:
    """Retreat while a guard lacks its signal, and abort if it stays so."""
    state = transition.state
    state.cycles_healthy = 0
    (guard, column), cycles = max(state.blind.items(), key=lambda item: item[1])
    reason = f"{guard} is blind: {column} has had no valid value for {cycles} cycles"
    # If frames are lost, the link names that one cycle earlier.
    if cycles > transition.config.link.max_lost + 1:
        transition.abort("safe_point", reason, Cause("blind", guard))
    elif cycles >= BLIND_CYCLES:
        state.last_trip_reason = reason
        transition.recover(reason)


def count_unseen(transition: Transition) -> None:
    """One more cycle whose combustion is unknown. A long ramp at a run's end is then cut short."""
    state = transition.state
    state.cycles_unseen += 1
    if state.outcome and state.in_control and state.cycles_unseen > MAX_UNSEEN_CYCLES:
        reason = f"the combustion was not seen for {state.cycles_unseen} cycles"
        transition.abort("hand_back", reason, Cause("lost"))


def on_answer(transition: Transition, answer: Answer) -> None:
    """A per-cycle controller steers only within its own step, and never against a guard or blindly."""
    state = transition.state
    if not (state.mode is Mode.HOLD and state.step and state.step.steered):
        return
    state.missed = (state.missed << 1 | (answer.levels is None)) & ((1 << MISSED_WINDOW) - 1)
    row = (1 << MISSED_IN_A_ROW) - 1
    if state.missed & row == row or state.missed.bit_count() >= MISSED_IN_WINDOW:
        state.last_trip_reason = f"the controller missed {state.missed.bit_count()} answers: {answer.reason}"
        state.missed, state.last_tripped_step = 0, state.step_number
        transition.recover(state.last_trip_reason)
    elif answer.levels is not None and not (state.tripped or state.blind):
        transition.motion.aim(state, answer.levels)
