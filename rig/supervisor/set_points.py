"""What a campaign asks of the test cell: set points that keep their rates, and go back in trouble."""

import math
from collections.abc import Mapping

from hcci.data.can.assembly import CycleData
from hcci.data.limits import Interval
from hcci.rig.config.operating_points import describe_conditions
from hcci.rig.supervisor.modes import Mode
from hcci.rig.supervisor.transition import Transition

MOVING = frozenset({Mode.WAIT, Mode.HOLD, Mode.RECOVER, Mode.AWAIT, Mode.PAUSE})
"""The modes in which set points may move. At a run's start and end they stand still."""


def take_over(transition: Transition, data: CycleData) -> None:
    """Before the rig takes control: the measured conditions give the set points and the safe point."""
    state, config = transition.state, transition.config
    measured = {name: data.values[name] for name in config.set_points}
    state.set_points = {**state.set_points, **{n: v for n, v in measured.items() if math.isfinite(v)}}

    def distance(conditions: Mapping[str, float]) -> float:
        """In tolerances. A safe point without conditions is taken unless another is within tolerance."""
        distances = [
            abs(data.values[n] - value) / config.tolerance(n, value) for n, value in conditions.items()
        ]
        return math.inf if any(map(math.isnan, distances)) else max(distances, default=1.0)

    if state.safe_points:
        nearest = min(state.safe_points, key=lambda one: distance(one.conditions))
        state.safe = transition.motion.limit(nearest.levels)


def advance(transition: Transition, data: CycleData, *, answered: bool) -> None:
    """Move each set point by one cycle's worth toward what is requested, if the last cycle was `answered`."""
    state = transition.state
    if state.mode not in MOVING:
        return
    fallback = state.step.fallback_set_points if state.step and not state.conditions else {}
    turned_back = state.cut_short and state.mode is Mode.WAIT
    troubled = state.tripped or state.failures or turned_back or state.mode is Mode.RECOVER
    if fallback and troubled and state.requested != {**state.requested, **fallback}:
        state.requested = {**state.requested, **fallback}
        transition.log("retreat", f"the conditions must go back to {describe_conditions(fallback)}")
    set_points = dict(state.set_points)
    for name, requested in state.requested.items():
        signal = transition.config.set_points.get(name)
        present = set_points.get(name, data.values[name])
        if signal is None:  # the operator is asked, and chooses the pace
            set_points[name] = requested
        elif answered and math.isfinite(present):
            set_points[name] = Interval(present - signal.rate, present + signal.rate).clip(requested)
    state.set_points = set_points
