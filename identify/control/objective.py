"""What the predictive controller minimizes, from the model, its estimated state and the targets."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.command_limits import CommandLimits
from hcci.data.limits import Interval
from hcci.identify.control.horizon import Horizon, Inequalities
from hcci.identify.control.observer import Observer
from hcci.identify.control.settings import TrackingSettings
from hcci.identify.control.solver import Dynamics, Problem, simulate, solve
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.state_space import StateSpace

CENTERING = 1.0
"""The cost of a command's squared distance from the safe point. It settles actuators that are to spare."""
MIN_SCATTER = 2e-3
"""In scaled units, so that a model of noiseless data has finite weights."""


class Objective:
    """Errors in units of each output's noise, moves, and the distance from the safe point.

    The parameters are those of `PredictiveController`.

    Attributes:
        safe_outputs: What the model gives for the tracked outputs at the safe point.
        tracked_noise: Their noise.
    """

    def __init__(
        self,
        model: DynamicModel,
        tracked: Sequence[str],
        limits: CommandLimits,
        safe_levels: Floats,
        output_limits: Mapping[str, Interval],
        horizon: Horizon,
        settings: TrackingSettings,
    ) -> None:
        form = model.form
        assert isinstance(form, StateSpace)
        self._limits = limits
        self._observer = observer = Observer(model, limits.names, safe_levels, settings.offset_gain)
        names = [signal.name for signal in model.outputs]
        self._tracked = [names.index(name) for name in tracked]
        self._weights = np.zeros(len(names))
        self._weights[self._tracked] = [settings.weights.get(name, 1.0) for name in tracked]

        gains = np.array([signal.gain for signal in model.outputs])
        scatter = np.maximum(gains * model.noise, MIN_SCATTER)
        self._noise = scatter / gains
        self.tracked_noise: Floats = self._noise[self._tracked]
        self._centers = np.array([signal.center for signal in model.outputs])
        self._ranges = np.array([(signal.minimum, signal.maximum) for signal in model.outputs]).T

        intervals = [output_limits.get(name, Interval()) for name in names]
        self._low, self._high = np.array([(interval.low, interval.high) for interval in intervals]).T
        self._limit_names = [f"{name} {end}" for name in names for end in ("max", "min")] * settings.horizon

        spans = limits.width * [model.inputs[column].gain for column in observer.columns]
        arrays = form.hidden, form.weights, form.shares
        self._dynamics = Dynamics(*arrays, observer.columns, spans, horizon.interpolation, scatter)
        self._safe_plan = horizon.held(limits.to_unit(safe_levels))
        at_rest, sensitivities = simulate(
            self._dynamics, observer.state, self._inputs(), self._safe_plan, True
        )
        self.safe_outputs: Floats = (at_rest[-1] * self._noise + self._centers)[self._tracked]
        self._move_cost = (settings.move_weight * self._mean_effect(sensitivities[-1])) ** 2
        moves = horizon.moves / np.sqrt(np.repeat(horizon.gaps, len(spans)))[:, None]
        self._hessian = self._move_cost * moves.T @ moves + CENTERING * np.eye(len(moves))

    def observe(self, values: Mapping[str, float], *, burned: bool) -> None:
        """As `Observer.update`."""
        self._observer.update(values, burned=burned)

    def minimize(
        self, targets: Floats, last: Floats, pending: Floats, inequalities: Inequalities, guess: Floats
    ) -> tuple[Floats, set[str]]:
        """The best plan near `guess`, and the limits that bind. See `PredictiveController.move`."""
        origin = self._centers + self._observer.offsets
        wanted = np.zeros((len(targets), len(origin)))
        wanted[:, self._tracked] = targets
        # A target far out of reach would outweigh all the others.
        wanted = np.minimum(np.maximum(wanted, self._ranges[0]), self._ranges[1])
        point = self._limits.to_unit(last)
        gradient = -CENTERING * self._safe_plan
        gradient[: len(point)] -= self._move_cost * point
        constant = self._move_cost * point @ point + CENTERING * self._safe_plan @ self._safe_plan
        problem = Problem(
            state=self._observer.state_after(pending),
            inputs=self._inputs(),
            targets=(wanted - origin) / self._noise,
            weights=self._weights,
            low=(self._low - origin) / self._noise,
            high=(self._high - origin) / self._noise,
            hessian=self._hessian,
            gradient=gradient,
            constant=float(constant) / 2,
            rows=inequalities.rows,
            bounds=inequalities.bounds,
            compliance=inequalities.compliance,
        )
        solution = solve(self._dynamics, problem, guess)
        if not math.isfinite(solution.cost):
            raise FloatingPointError("the model's prediction is not finite")
        names = inequalities.names + self._limit_names
        return solution.plan, {names[row] for row in solution.multipliers.nonzero()[0]}

    def _inputs(self) -> Floats:
        """`Problem.inputs`"""
        return np.asarray(self._observer.scaled_inputs(self._limits.low[None])[0])

    def _mean_effect(self, sensitivities: Floats) -> float:
        """The weighted error from an average actuator's whole range, by the outputs' [ny, n] to the plan."""
        steps = sensitivities.reshape(len(self._weights), -1, len(self._limits.names)).sum(axis=1)
        effects = np.linalg.norm(self._weights[:, None] * steps, axis=0)
        return max(math.sqrt(np.mean(effects**2)), 1.0)
