"""What the predictive controller minimizes, from the model, its estimated state and the targets."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.command_limits import CommandLimits
from hcci.data.limits import Interval
from hcci.data.signals import training_ranges
from hcci.identify.control.feedback_law import scenario_errors
from hcci.identify.control.horizon import Horizon, Inequalities
from hcci.identify.control.observer import Observer, Scenarios
from hcci.identify.control.settings import TrackingSettings
from hcci.identify.control.solver import Dynamics, Problem, corrected_plans, simulate, solve
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.state_space import StateSpace

CENTERING = 1.0
"""The cost of a command's squared distance from the safe point. It settles actuators that are to spare."""
USUAL_SCATTER = 1.2
"""Times the model's noise: what an estimate from a few cycles often is by chance."""
MAX_MARGIN_SHARE = 0.25
"""The most that each margin for scatter takes of the interval between an output's two limits."""
MIN_SCATTER = 2e-3
"""In scaled units, so that a model of noiseless data has finite weights."""


class Optimum(NamedTuple):
    problem: Problem
    """With its inequalities."""
    plan: Floats
    cost: float
    binding: set[str]


class Objective:
    """Errors in units of each output's noise, moves, and the distance from the safe point.

    Args:
        model: A model whose form is a `StateSpace`, with each actuator among its inputs.
        tracked: The outputs that have targets.
        limits: The actuators' limits, rates and constraints.
        safe_levels: The safe point [na], where the engine is taken to be at first.
        output_limits: By output, the interval in which its predictions stay.
        settings: The horizon and the weights.

    Attributes:
        safe_outputs: What the model gives for the tracked outputs at the safe point.
        noise: Of all outputs, in their units.
        conditions: By name, the range of each that the model was fitted on.
    """

    def __init__(
        self,
        model: DynamicModel,
        tracked: Sequence[str],
        limits: CommandLimits,
        safe_levels: Floats,
        output_limits: Mapping[str, Interval],
        settings: TrackingSettings,
    ) -> None:
        form = model.form
        assert isinstance(form, StateSpace)
        self.limits, self.safe_levels = limits, safe_levels
        self.observer = observer = Observer(model, limits.names, safe_levels, settings.offset_gain)
        others = [one for one in (*model.conditions, *model.inputs) if one.name not in limits.names]
        self.conditions = {one.name: Interval(one.minimum, one.maximum) for one in others}
        # The model is not asked about levels that it has never seen.
        safe_point = limits.to_unit(safe_levels)
        seen = training_ranges(model.inputs)[:, observer.columns]
        low, high = np.clip(limits.to_unit(seen), 0, 1)
        low, high = np.minimum(low, safe_point), np.maximum(high, safe_point)
        self.horizon = horizon = Horizon(settings.horizon, limits, low, high)

        names = [signal.name for signal in model.outputs]
        self._tracked = [names.index(name) for name in tracked]
        self._weights = np.zeros(len(names))
        self._weights[self._tracked] = [settings.weights.get(name, 1.0) for name in tracked]

        gains = np.array([signal.gain for signal in model.outputs])
        scatter = np.maximum(gains * model.noise, MIN_SCATTER)
        self.noise: Floats = scatter / gains
        self._errors = scenario_errors(self.noise)
        self._centers = np.array([signal.center for signal in model.outputs])
        self._ranges = training_ranges(model.outputs)

        intervals = [output_limits.get(name, Interval()) for name in names]
        self._low, self._high = np.array([(interval.low, interval.high) for interval in intervals]).T
        self._sigmas = settings.sigmas
        self._limit_names = [f"{name} {end}" for name in names for end in ("max", "min")] * settings.horizon

        spans = limits.width * [model.inputs[column].gain for column in observer.columns]
        arrays = form.hidden, form.weights, form.shares
        self._dynamics = Dynamics(*arrays, observer.columns, spans, horizon.interpolation, scatter)
        self._safe_plan = horizon.held(safe_point)
        at_rest, sensitivities = simulate(
            self._dynamics, observer.state, self._inputs(), self._safe_plan, True
        )
        self.safe_outputs: Floats = (at_rest[-1] * self.noise + self._centers)[self._tracked]
        self._move_cost = (settings.move_weight * self._mean_effect(sensitivities[-1])) ** 2
        moves = horizon.moves / np.sqrt(np.repeat(horizon.gaps, len(spans)))[:, None]
        self._hessian = self._move_cost * moves.T @ moves + CENTERING * np.eye(len(moves))

    def scenarios(self, pending: Floats) -> Scenarios:
        """What the observer may find after these commands [cycles, na], of which the first is measured."""
        return self.observer.scenarios(pending, self._errors)

    def within_reach(self, targets: Floats) -> tuple[Floats, set[str]]:
        """The targets [horizon, tracked] within the outputs' limits, and the limits that they were past.

        A plan that pressed against a limit would answer each cycle's scatter with large moves.
        """
        # Toward an instability the scatter grows before the model can tell, so the targets give way.
        excess_scatter = np.maximum(np.sqrt(self.observer.variances) - USUAL_SCATTER * self.noise, 0)
        margins = np.minimum(self._sigmas * excess_scatter, MAX_MARGIN_SHARE * (self._high - self._low))
        low, high = (self._low + margins)[self._tracked], (self._high - margins)[self._tracked]
        passed = {self._limit_names[2 * j] for j in np.compress(targets[0] > high, self._tracked)}
        passed |= {self._limit_names[2 * j + 1] for j in np.compress(targets[0] < low, self._tracked)}
        # Far outside the training range, one target would outweigh all the others.
        return np.clip(np.clip(targets, *self._ranges[:, self._tracked]), low, high), passed

    def problem(self, targets: Floats, last: Floats, scenarios: Scenarios) -> Problem:
        """That of the first scenario, without inequalities. See `PredictiveController.feedback_law`."""
        origin = self._centers + self.observer.offsets
        wanted = np.zeros((len(targets), len(origin)))
        wanted[:, self._tracked] = targets
        point = self.limits.to_unit(last)
        gradient = -CENTERING * self._safe_plan
        gradient[: len(point)] -= self._move_cost * point
        constant = self._move_cost * point @ point + CENTERING * self._safe_plan @ self._safe_plan
        none = Inequalities.none(len(gradient))
        return Problem(
            state=scenarios.states[0],
            inputs=self._inputs(),
            targets=(wanted - origin) / self.noise,
            weights=self._weights,
            low=(self._low - origin) / self.noise,
            high=(self._high - origin) / self.noise,
            hessian=self._hessian,
            gradient=gradient,
            constant=float(constant) / 2,
            rows=none.rows,
            bounds=none.bounds,
            compliance=none.compliance,
        )

    def minimize(self, problem: Problem, inequalities: Inequalities, guess: Floats) -> Optimum:
        """The best plan near `guess` that keeps these inequalities."""
        rows, bounds, compliance, names = inequalities
        problem = problem._replace(rows=rows, bounds=bounds, compliance=compliance)
        solution = solve(self._dynamics, problem, guess)
        if not math.isfinite(solution.cost):
            raise FloatingPointError("the model's prediction is not finite")
        names = names + self._limit_names
        binding = {names[row] for row in solution.multipliers.nonzero()[0]}
        return Optimum(problem, solution.plan, solution.cost, binding)

    def plans(self, problem: Problem, best: Floats, scenarios: Scenarios) -> Floats:
        """[scenarios, n]: the `best` plan for the first scenario's problem, corrected for each."""
        shifts = scenarios.offset_changes / self.noise
        plans = corrected_plans(self._dynamics, problem, best, scenarios.states, shifts)
        if not np.isfinite(plans).all():
            raise FloatingPointError("the corrections of the plan are not finite")
        return plans

    def _inputs(self) -> Floats:
        """`Problem.inputs`"""
        return np.asarray(self.observer.scaled_inputs(self.limits.low[None])[0])

    def _mean_effect(self, sensitivities: Floats) -> float:
        """The weighted error from an average actuator's whole range, by the outputs' [ny, n] to the plan."""
        steps = sensitivities.reshape(len(self._weights), -1, len(self.limits.names)).sum(axis=1)
        effects = np.linalg.norm(self._weights[:, None] * steps, axis=0)
        return max(math.sqrt(np.mean(effects**2)), 1.0)
