"""Waiting at the safe point: for the engine to burn well, and for the envelope's conditions."""

import math

from hcci.data.can.assembly import CycleData
from hcci.data.wiring import FRAME_LOST
from hcci.rig.supervisor.inputs import Cause
from hcci.rig.supervisor.modes import Mode, Trigger
from hcci.rig.supervisor.transition import Transition

OUTSIDE_CYCLES = 3
"""Cycles in a row outside the conditions after which the rig retreats."""


def watch_conditions(transition: Transition, data: CycleData) -> None:
    """Retreat when the envelope's conditions are left."""
    state = transition.state
    if data.doubt == FRAME_LOST:
        return
    state.unmet, state.awaited = _unmet_condition(transition, data)
    state.cycles_outside = state.cycles_outside + 1 if state.awaited else 0
    state.cycles_within = 0 if state.awaited else state.cycles_within + 1
    retreats = state.cycles_outside >= OUTSIDE_CYCLES and transition.fire(Trigger.AWAIT)
    if retreats or (state.cycles_outside == 1 and state.mode is Mode.PROVE):
        transition.log("wait", state.awaited)


def prove(transition: Transition, data: CycleData) -> None:
    """Count healthy cycles at the safe point: at the start, in a recovery, or until the conditions return."""
    state, config = transition.state, transition.config
    recovery = config.recovery
    starting = state.mode is Mode.PROVE
    needed = recovery.healthy if state.mode is Mode.RECOVER else config.start.prove
    troubled = state.tripped or state.failures or state.blind
    # A long ramp, such as a slow actuator's, uses up the patience only if the combustion fails on the way.
    if not (state.at_safe_point or state.failures or state.tripped & transition.guards.on_combustion):
        return
    if state.at_safe_point and not troubled and data.doubt != FRAME_LOST:
        state.cycles_healthy += 1
    state.cycles_unhealthy = 0 if state.cycles_healthy >= needed else state.cycles_unhealthy + 1
    # Conditions that were left must be back for a while, or a signal at the edge would chatter.
    conditions_hold = state.cycles_within >= (needed if state.mode is Mode.AWAIT else 1)
    if state.cycles_unhealthy > needed + recovery.patience:
        what = "does not burn well" if starting else "did not recover"
        reason = f"the engine {what} at the safe point in {state.cycles_unhealthy} cycles"
        reason += f" ({state.last_trip_reason or 'frames were lost'})"
        transition.abort(recovery.abort, reason, Cause("combustion" if state.last_trip_reason else "lost"))
    elif state.at_safe_point and state.recoveries_in_a_row > recovery.attempts and not troubled:
        reason = f"no step held after {recovery.attempts} recoveries ({state.last_trip_reason})"
        transition.abort(recovery.abort, reason, Cause("combustion"))
    elif not conditions_hold:
        if state.unmet and state.elapsed > config.start.patience:
            reason = f"the envelope's conditions were not reached: {state.awaited}"
            transition.abort("safe_point", reason, state.unmet)
    elif not state.cycles_unhealthy:
        state.good = state.safe
        event = "recovered" if state.mode is Mode.RECOVER else "proven"
        transition.log(event, f"{needed} healthy cycles at the safe point")
        transition.fire(Trigger.READY)


def delay_hand_back(transition: Transition) -> None:
    """An engine that fails at the end of a run is kept until it burns again, or its fuel is cut."""
    state, recovery = transition.state, transition.config.recovery
    state.cycles_unhealthy += 1
    if state.cycles_unhealthy > recovery.patience:
        transition.abort(
            recovery.abort, "the engine does not burn well at the safe point", Cause("combustion")
        )
        if state.mode is Mode.SETTLE:
            transition.fire(Trigger.READY)


def _unmet_condition(transition: Transition, data: CycleData) -> tuple[Cause | None, str]:
    """The first condition that is not the envelope's, also in words. One without a value is not met."""
    for name, target in transition.state.conditions.items():
        if name not in transition.config.measurements:
            continue
        tolerance = transition.config.tolerance(name, target)
        value = data.values[name]
        if math.isnan(value):
            return Cause("condition", name, target), f"{name} has no valid value"
        if abs(value - target) > tolerance:
            words = f"{name} is {value:.5g}, not within {tolerance:g} of {target:.5g}"
            return Cause("condition", name, target), words
    return None, ""
