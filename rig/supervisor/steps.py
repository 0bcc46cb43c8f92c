"""A planner's steps: beginning, holding and ending them."""

from typing import Literal

from hcci.data.can.assembly import CycleData
from hcci.rig.planners.planner import StepResult
from hcci.rig.supervisor.inputs import Finish, Plan
from hcci.rig.supervisor.modes import Mode, Trigger
from hcci.rig.supervisor.transition import Transition


def advance(t: Transition) -> None:
    """What is due whatever the input was: the end of the run, a pause, the next step."""
    state = t.state
    if not state.outcome and t.config.cycles and state.cycles_counted >= t.config.cycles:
        t.stop("completed", f"{state.cycles_counted:,} cycles were run")
    if state.paused and t.fire(Trigger.PAUSE):
        t.log("pause", "waiting at the safe point")
    elif not state.paused and state.mode is Mode.PAUSE:
        t.fire(Trigger.READY)
    queued = state.queued if state.mode is Mode.WAIT else None
    if isinstance(queued, Finish):
        state.queued = None
        t.stop(queued.outcome, queued.reason)
    elif queued and not (state.blind or state.cycles_astray):
        state.queued = None
        _begin_step(t, queued)
    planning_ahead = state.mode is Mode.HOLD and state.step and state.step.ahead
    if (state.mode is Mode.WAIT or planning_ahead) and not state.queued and not state.awaiting_plan:
        state.awaiting_plan = True
        t.decision.ask_planner = True


def hold(t: Transition, data: CycleData) -> None:
    """One more cycle of the present step."""
    state = t.state
    assert state.step
    in_force = state.reported_step == state.step_number
    name = t.guards.first_outside(state.step.bounds, data) if in_force else ""
    if name:
        t.log("turn_back", f"{name} is {data.values[name]:g}, past its margin", number=state.step_number)
        t.motion.aim(state, state.step.fallback or state.good)
        end_step(t, "turned_back", name)
    elif state.elapsed >= state.step.hold + sum(cycles for _, cycles in state.step.via):
        t.log("held", "its hold is over", number=state.step_number)
        end_step(t, "held")
    elif state.step.via and state.blind:
        state.elapsed -= 1  # the next waypoint may be a jump
    elif state.step.via:
        _follow_step(t)


def end_step(
    t: Transition, how: Literal["held", "turned_back", "tripped", "skipped"], reason: str = ""
) -> None:
    state = t.state
    assert state.step
    t.decision.step_results.append(StepResult(state.step_number, state.step, how, reason))
    state.cut_short = how != "held"
    t.fire(Trigger.SKIP if state.cut_short else Trigger.READY)


def _begin_step(t: Transition, plan: Plan) -> None:
    state, step = t.state, plan.step
    state.step_number += 1
    from_any_origin = step.ahead or (state.step and state.step.ahead)
    if plan.origin != state.target and not from_any_origin:
        t.log("dropped", "it was chosen for other levels than these", number=state.step_number)
        t.decision.step_results.append(StepResult(state.step_number, step, "dropped"))
        return
    state.step, state.phase = step, step.phase
    state.ramp_delay = 0
    t.fire(Trigger.READY)
    if not step.steered:
        _follow_step(t)
    t.log("step", step.label or "next step", number=state.step_number)


def _follow_step(t: Transition) -> None:
    """Command the waypoint that is due, or else the step's own levels."""
    state = t.state
    assert state.step
    levels = state.step.levels
    end = 0
    for via, cycles in state.step.via:
        end += cycles
        if state.elapsed < end:
            levels = via
            break
    t.motion.aim(state, levels)
