"""A planner's steps: beginning, holding and ending them."""

from typing import Literal

from hcci.data.can.assembly import CycleData
from hcci.rig.planners.planner import StepResult
from hcci.rig.supervisor.inputs import Finish, Plan
from hcci.rig.supervisor.modes import Mode, Trigger
from hcci.rig.supervisor.transition import Transition


def advance(transition: Transition) -> None:
    """What is due whatever the input was: the end of the run, a pause, the next step."""
    state = transition.state
    # A campaign's planner counts the cycles at each of its points.
    budget = None if transition.config.operating_points else transition.config.cycles
    if not state.outcome and budget and state.cycles_counted >= budget:
        transition.stop("completed", f"{state.cycles_counted:,} cycles were run")
    if state.paused and transition.fire(Trigger.PAUSE):
        transition.log("pause", "waiting at the safe point")
    elif not state.paused and state.mode is Mode.PAUSE:
        transition.fire(Trigger.READY)
    queued = state.queued if state.mode is Mode.WAIT else None
    if isinstance(queued, Finish):
        state.queued = None
        transition.stop(queued.outcome, queued.reason)
    elif queued and not (state.blind or state.cycles_outside):
        state.queued = None
        _begin_step(transition, queued)
    planning_ahead = state.mode is Mode.HOLD and state.step and state.step.ahead
    if (state.mode is Mode.WAIT or planning_ahead) and not state.queued and not state.awaiting_plan:
        state.awaiting_plan = True
        transition.decision.ask_planner = True


def hold(transition: Transition, data: CycleData) -> None:
    """One more cycle of the present step."""
    state = transition.state
    assert state.step
    in_force = state.reported_step == state.step_number
    name = transition.guards.first_outside(state.step.bounds, data) if in_force else ""
    if name:
        transition.log(
            "turn_back", f"{name} is {data.values[name]:g}, past its margin", number=state.step_number
        )
        transition.motion.aim(state, state.step.fallback or state.good)
        end_step(transition, "turned_back", name)
    elif state.elapsed >= state.step.hold + sum(cycles for _, cycles in state.step.via):
        transition.log("held", "its hold is over", number=state.step_number)
        end_step(transition, "held")
    elif state.step.via and state.blind:
        state.elapsed -= 1  # the next waypoint may be a jump
    elif state.step.via:
        _follow_step(transition)


def end_step(
    transition: Transition, how: Literal["held", "turned_back", "tripped", "skipped"], reason: str = ""
) -> None:
    state = transition.state
    assert state.step
    transition.decision.step_results.append(StepResult(state.step_number, state.step, how, reason))
    state.cut_short = how != "held"
    transition.fire(Trigger.SKIP if state.cut_short else Trigger.READY)


def _begin_step(transition: Transition, plan: Plan) -> None:
    state, step = transition.state, plan.step
    state.step_number += 1
    from_any_origin = step.ahead or (state.step and state.step.ahead)
    if plan.origin != state.target and (step.needs_origin or not from_any_origin):
        transition.log("dropped", "it was chosen for other levels than these", number=state.step_number)
        transition.decision.step_results.append(StepResult(state.step_number, step, "dropped"))
        return
    state.step, state.phase = step, step.phase
    state.ramp_delay = 0
    state.requested = {**state.requested, **step.set_points}
    transition.fire(Trigger.READY)
    if not step.steered:
        _follow_step(transition)
    transition.log("step", step.label or "next step", number=state.step_number)


def _follow_step(transition: Transition) -> None:
    """Command the waypoint that is due, or else the step's own levels."""
    state = transition.state
    assert state.step
    levels = state.step.levels
    end = 0
    for via, cycles in state.step.via:
        end += cycles
        if state.elapsed < end:
            levels = via
            break
    transition.motion.aim(state, levels)
