"""The nonlinear predictive controller: from measurements and targets to the next command."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.control.envelope_facets import ENVELOPE, EnvelopeFacets
from hcci.identify.control.feedback_law import FeedbackLaw
from hcci.identify.control.horizon import Inequalities
from hcci.identify.control.minimum_holds import MinimumHolds
from hcci.identify.control.objective import Objective
from hcci.identify.control.risk_limit import RiskLimit
from hcci.identify.control.solver import Problem
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.risk.model import RiskModel

MAX_ROUNDS = 4
"""Of solving, and then linearizing the envelope and the risks at the solution."""
TRUST_RADIUS = 0.04
"""In the unit box. Within it, the envelope and the risks are taken to be linear."""
DETOUR_COST = 0.5
"""A plan at the envelope's edge leaves for another part of it, if that costs less than this share."""


class PredictiveController:
    """Give it every cycle with `observe`, and before the next is reported, ask for its `feedback_law`.

    Args:
        objective: What it minimizes.
        envelope: Its commands stay inside.
        risk: What is known of misfire, if anything.
        accepted_risks: For each of its limits, the highest probability that a cycle crosses it.
    """

    def __init__(
        self, objective: Objective, envelope: Envelope, risk: RiskModel | None, accepted_risks: Floats
    ) -> None:
        self.objective = objective
        self._horizon = horizon = objective.horizon
        self._limits = limits = objective.limits
        safe_levels = objective.safe_levels
        safe_point = limits.to_unit(safe_levels)
        self._risk = RiskLimit(risk, limits, horizon, safe_point, accepted_risks) if risk else None
        order = envelope.order_of(limits.names)

        def margin(points: Floats) -> Floats:
            return envelope.margin_of_inputs(limits.from_unit(points).take(order, axis=1))

        stable = limits.to_unit(envelope.stable[:, np.argsort(order)])
        self._facets = EnvelopeFacets(margin, stable, horizon.low, horizon.high)

        # The kernels are compiled or loaded now, and not while the engine waits.
        self.restart(safe_levels)
        self.feedback_law(np.tile(objective.safe_outputs, (len(horizon.interpolation), 1)), safe_levels[None])

    def observe(self, values: Mapping[str, float], *, burned: bool = True) -> None:
        """Take in one cycle.

        Args:
            values: Its command and its measurements by name. Every actuator must have a level, but any
                measurement may be NaN or absent.
            burned: False for a misfire, whose outputs the model cannot explain.
        """
        # Neither model holds beyond the conditions that it has seen. Their offsets take up the rest.
        values = dict(values)
        for name, seen in self.objective.conditions.items():
            if math.isfinite(values.get(name, math.nan)):
                values[name] = seen.clip(values[name])
        self.objective.observer.update(values, burned=burned)
        if self._risk:
            self._risk.follow(values)
        self._cycle_passed = True

    def restart(self, levels: Floats) -> None:
        """Forget the last plan, after the engine was commanded otherwise. It is now at `levels` [na]."""
        self._plan = self._horizon.held(self._limits.to_unit(levels))
        self._holds = MinimumHolds(self._limits, levels)
        self._at_edge = False
        self._cycle_passed = False

    def feedback_law(self, targets: Floats, pending: Floats) -> FeedbackLaw:
        """Plan the command that will answer the next cycle's report.

        Args:
            targets: Of the tracked outputs [horizon, tracked], from the cycle in which that command acts.
            pending: The commands [cycles, na] that act before it, from the next cycle's on.

        Raises:
            FloatingPointError: The model or the solver gave no finite answer.
        """
        objective, limits, last = self.objective, self._limits, pending[-1]
        if self._cycle_passed:
            self._holds.follow(last)
            self._plan = self._horizon.shift @ self._plan
            self._cycle_passed = False
        scenarios = objective.scenarios(pending)
        targets, passed = objective.within_reach(targets)
        problem, binding = self._improve_plan(objective.problem(targets, last, scenarios), pending)
        binding |= passed
        points = objective.plans(problem, self._plan, scenarios)[:, : len(last)]
        levels = np.array([limits.nearest(one, last) for one in self._holds.kept(limits.from_unit(points))])
        shares = self._facets.shares_inside(limits.to_unit(last), limits.to_unit(levels))
        if shares.min() < 1:
            levels = last + shares[:, None] * (levels - last)
        if shares[0] < 1:
            binding.add(ENVELOPE)
        self._at_edge = ENVELOPE in binding
        outputs = objective.observer.outputs
        return FeedbackLaw(outputs, scenarios.predicted, objective.noise.tolist(), levels, frozenset(binding))

    def _improve_plan(self, problem: Problem, pending: Floats) -> tuple[Problem, set[str]]:
        """Solve in rounds, since the envelope and the risks are far from linear.

        Returns:
            The problem with its last inequalities, and the limits that bind.
        """
        planes = self._horizon.inequalities(self._limits.to_unit(pending[-1]), *self._holds.waits())
        planes = planes.joined(self._envelope_planes(problem, planes))
        risks, excess = self._linearized_risks(pending)
        stopped_by = ""
        for _ in range(MAX_ROUNDS):
            optimum = self.objective.minimize(problem, planes.joined(risks), self._plan)
            change = optimum.plan - self._plan
            if np.abs(change).max() < TRUST_RADIUS:
                self._plan = optimum.plan
                return optimum.problem, optimum.binding
            share = 1.0
            if self._risk:
                share, stopped_by = self._risk.share_accepted(self._plan, change, pending, excess)
            if not share:
                break
            self._plan = self._plan + share * change
            planes = planes.joined(self._facets.inequalities(self._plan))
            risks, _ = self._linearized_risks(pending)
        inequalities = planes.joined(risks, self._horizon.near(self._plan, TRUST_RADIUS / 2, stopped_by))
        optimum = self.objective.minimize(problem, inequalities, self._plan)
        self._plan = optimum.plan
        return optimum.problem, optimum.binding - {""}

    def _envelope_planes(self, problem: Problem, others: Inequalities) -> Inequalities:
        """Those nearest to the plan, or to where it would go without them if that is far better.

        A survey's failed points cut notches into the edge, and the plane of a side cuts off all beyond it.
        """
        near = self._facets.inequalities(self._plan)
        if not self._at_edge:
            return near
        minimize = partial(self.objective.minimize, problem, guess=self._plan)
        far = self._facets.inequalities(minimize(others).plan)
        is_better = minimize(others.joined(far)).cost < DETOUR_COST * minimize(others.joined(near)).cost
        return far if is_better else near

    def _linearized_risks(self, pending: Floats) -> tuple[Inequalities, Floats]:
        if self._risk is None:
            return Inequalities.none(len(self._plan)), np.empty(0)
        return self._risk.linearized(self._plan, pending)
