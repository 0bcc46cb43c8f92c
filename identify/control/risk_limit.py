"""The screen's knowledge of misfire, as inequalities on the controller's plan."""

import math
from collections.abc import Mapping

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.command_limits import CommandLimits
from hcci.identify.control.horizon import Horizon, Inequalities
from hcci.identify.risk.model import RiskModel

DIFFERENCE_STEP = 0.005
"""In the unit box. The risk model computes in single precision."""
SHARES = np.array([1, 0.75, 0.5, 0.3, 0.15, 0])
"""Of a change of the plan, tried in this order."""
SAFE_POINT_FACTOR = 3.0
"""On an engine that is rough everywhere, this many times the safe point's risk is accepted."""
BIAS_CYCLES = 8
"""The time constant over which the risk model's errors are averaged."""

# These count in the logarithm of a probability.
TOLERANCE = 0.5
NEAR = 6.0
"""A risk that is further below its limit is left out of the problem."""
COMPLIANCE = 1e-3
RETURN_COMPLIANCE = 0.3
"""A risk that is too high already is lowered gently: wild moves would take the model out of its data."""


class RiskLimit:
    """Limits the probability of crossing each guard's limit, in every cycle of the horizon.

    An excess [horizon, limits] is the logarithm of each such probability over the `accepted` one [limits].
    `pending` are the commands [cycles, na] that act before the plan does.
    """

    def __init__(
        self, risk: RiskModel, limits: CommandLimits, horizon: Horizon, safe_point: Floats, accepted: Floats
    ) -> None:
        self._risk = risk
        self._learned_drift, self._bias = risk.drift, np.zeros(len(risk.limits))
        self._limits = limits
        self._interpolation = horizon.interpolation
        self._order = [limits.names.index(name) for name in risk.names]
        self._names = [f"risk of {limit.guard}" for limit in risk.limits]
        safe_plan = horizon.held(safe_point)
        self._steps = DIFFERENCE_STEP * np.eye(len(safe_plan) + 1, len(safe_plan), k=-1)
        at_safe_point = self._log_risk(safe_plan[None], np.empty((0, len(safe_point))))[0, -1]
        self._accepted = np.maximum(np.log(accepted), at_safe_point + math.log(SAFE_POINT_FACTOR))

    def follow(self, values: Mapping[str, float]) -> None:
        """Take in one cycle. Where the engine runs nearer to a limit than predicted, the model is corrected.

        It is never corrected the other way, since the error may be gone after the next move.
        """
        errors = self._risk.errors(values) + self._risk.drift - self._learned_drift
        self._bias += np.where(np.isnan(errors), 0, errors - self._bias) / BIAS_CYCLES
        self._risk.drift = self._learned_drift + np.maximum(self._bias, 0)
        self._risk.follow(values)

    def linearized(self, plan: Floats, pending: Floats) -> tuple[Inequalities, Floats]:
        """Inequalities that `plan` keeps or nearly keeps, and its excess."""
        excess = self._log_risk(plan + self._steps, pending) - self._accepted
        cycles, limits = np.nonzero(excess[0] > -NEAR)
        near = excess[:, cycles, limits]
        rows = np.ascontiguousarray((near[1:] - near[0]).T) / DIFFERENCE_STEP
        bounds = rows @ plan - near[0]
        names = [self._names[limit] for limit in limits]
        no_higher = Inequalities(rows, bounds + np.maximum(near[0], 0), np.full(len(rows), COMPLIANCE), names)
        lower = Inequalities(rows, bounds, np.full(len(rows), RETURN_COMPLIANCE), names)
        return no_higher.joined(lower) if excess[0].max() > 0 else no_higher, excess[0]

    def share_accepted(
        self, plan: Floats, change: Floats, pending: Floats, excess: Floats
    ) -> tuple[float, str]:
        """How much of a change of `plan` raises no risk above `excess`, and any that stops the rest."""
        trials = self._log_risk(plan + SHARES[:-1, None] * change, pending) - self._accepted
        rises = (trials - np.maximum(excess, 0)).max(axis=1)
        accepted = np.append(rises.max(axis=1) < TOLERANCE, True)
        return float(SHARES[accepted.argmax()]), "" if accepted[0] else self._names[rises[0].argmax()]

    def _log_risk(self, plans: Floats, pending: Floats) -> Floats:
        """[plans, horizon, limits]"""
        points = self._interpolation @ plans.reshape(len(plans), -1, len(self._order))
        levels = np.empty((len(plans), len(pending) + points.shape[1], points.shape[2]))
        levels[:, : len(pending)] = pending
        levels[:, len(pending) :] = self._limits.from_unit(points)
        return self._risk.log_exceedance(levels[..., self._order])[:, len(pending) :]
