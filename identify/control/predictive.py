"""The nonlinear predictive controller: from measurements and targets to the next command."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.command_limits import CommandLimits
from hcci.data.limits import Interval
from hcci.identify.control.envelope_facets import ENVELOPE, EnvelopeFacets
from hcci.identify.control.horizon import Horizon, Inequalities
from hcci.identify.control.minimum_holds import MinimumHolds
from hcci.identify.control.observer import Observer
from hcci.identify.control.risk_limit import RiskLimit
from hcci.identify.control.settings import TrackingSettings
from hcci.identify.control.solver import Dynamics, Problem, Solution, simulate, solve
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.state_space import StateSpace
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.risk.model import RiskModel

MAX_ROUNDS = 4
"""Of solving, and then linearizing the envelope and the risks at the solution."""
TRUST_RADIUS = 0.04
"""In the unit box. Within it, the envelope and the risks are taken to be linear."""
CENTERING = 1.0
"""The cost of a command's squared distance from the safe point. It settles actuators that are to spare."""
MIN_SCATTER = 2e-3
"""In scaled units, so that a model of noiseless data has finite weights."""
MAX_SIGMAS_SHARE = 0.25
"""The most that each margin for scatter takes of the interval between an output's two limits."""


class Move(NamedTuple):
    """The controller's answer for one cycle."""

    levels: Floats
    """[na], in the actuators' units."""
    binding: frozenset[str]
    """The limits that kept the plan from a lower cost."""


class PredictiveController:
    """Give it every cycle with `observe`, and ask for each command with `move`.

    Args:
        model: A model whose form is a `StateSpace`, with each actuator among its inputs.
        tracked: The outputs that have targets.
        limits: The actuators' limits, rates and constraints.
        safe_levels: The safe point [na], where the engine is taken to be at first.
        envelope: Every command stays inside it.
        output_limits: By output, the interval in which its predictions stay, with a margin for its scatter.
        risk: What is known of misfire, if anything.
        settings: The horizon and the weights.
    """

    def __init__(
        self,
        model: DynamicModel,
        tracked: Sequence[str],
        limits: CommandLimits,
        safe_levels: Floats,
        envelope: Envelope,
        output_limits: Mapping[str, Interval],
        risk: RiskModel | None,
        settings: TrackingSettings,
    ) -> None:
        form = model.form
        assert isinstance(form, StateSpace)
        self._model, self._limits, self._settings = model, limits, settings
        input_names = [signal.name for signal in model.inputs]
        self._output_names = [signal.name for signal in model.outputs]
        self._columns = np.array([input_names.index(name) for name in limits.names])
        self._tracked = [self._output_names.index(name) for name in tracked]
        self._conditions = [(i, one) for i, one in enumerate(model.inputs) if one.name not in limits.names]
        self._inputs = np.array([signal.mean for signal in model.inputs])
        self._input_centers, self._input_gains = np.array([(one.center, one.gain) for one in model.inputs]).T
        self._observer = Observer(model, self._scaled_inputs(safe_levels[None])[0], settings.offset_gain)

        # The model is not asked about levels that it has never seen.
        safe_point = limits.to_unit(safe_levels)
        seen = np.array([(model.inputs[i].minimum, model.inputs[i].maximum) for i in self._columns]).T
        low, high = np.clip(limits.to_unit(seen), 0, 1)
        low, high = np.minimum(low, safe_point), np.maximum(high, safe_point)
        self._horizon = Horizon(settings.horizon, limits, low, high)
        self._holds = MinimumHolds(limits, safe_levels)
        order = envelope.order_of(limits.names)
        stable = limits.to_unit(envelope.stable[:, np.argsort(order)])
        self._facets = EnvelopeFacets(
            lambda u: envelope.margin(limits.from_unit(u)[:, order]), stable, low, high
        )
        self._risk = RiskLimit(risk, limits, self._horizon, safe_point, settings.risk) if risk else None

        gains = np.array([signal.gain for signal in model.outputs])
        scatter = np.maximum(gains * model.noise, MIN_SCATTER)
        self._centers, self._gains = np.array([signal.center for signal in model.outputs]), gains / scatter
        self._ranges = np.array([(signal.minimum, signal.maximum) for signal in model.outputs]).T
        self._low, self._high = self._with_margins(output_limits)
        self._weights = np.zeros(len(gains))
        self._weights[self._tracked] = [settings.weights.get(name, 1.0) for name in tracked]
        spans = limits.width * [model.inputs[i].gain for i in self._columns]
        interpolation = self._horizon.interpolation
        self._dynamics = Dynamics(
            form.hidden, form.weights, form.shares, self._columns, spans, interpolation, scatter
        )

        self._safe_plan = np.tile(safe_point, len(self._horizon.knots))
        state, inputs = self._observer.state, self._scaled_inputs(limits.low[None])[0]
        at_rest, sensitivities = simulate(self._dynamics, state, inputs, self._safe_plan, True)
        self.safe_outputs: Floats = (at_rest[-1] / self._gains + self._centers)[self._tracked]
        """What the model gives for the tracked outputs at the safe point."""
        self._move_cost = (settings.move_weight * self._mean_effect(sensitivities[-1])) ** 2
        moves = self._horizon.moves / np.sqrt(np.repeat(self._horizon.gaps, len(spans)))[:, None]
        self._hessian = self._move_cost * moves.T @ moves + CENTERING * np.eye(len(moves))
        self._output_limit_names = [
            f"{name} {end}" for name in self._output_names for end in ("max", "min")
        ] * settings.horizon
        # The kernels are compiled or loaded now, and not while the engine waits.
        self.restart(safe_levels)
        self.move(
            np.tile(self._centers[self._tracked], (settings.horizon, 1)), safe_levels, safe_levels[None]
        )
        self.restart(safe_levels)

    def observe(self, values: Mapping[str, float], *, burned: bool = True) -> None:
        """Take in one cycle.

        Args:
            values: Its command and its measurements by name. Every actuator must have a level, but any
                measurement may be NaN or absent.
            burned: False for a misfire, whose outputs the model cannot explain.
        """
        command = np.array([[values[name] for name in self._limits.names]])
        for column, signal in self._conditions:
            # The offsets take up what lies beyond the training range, where the model is not to be trusted.
            if math.isfinite(value := values.get(signal.name, math.nan)):
                self._inputs[column] = min(max(value, signal.minimum), signal.maximum)
        measured = [values.get(name, math.nan) if burned else math.nan for name in self._output_names]
        self._observer.update(self._scaled_inputs(command), np.array(measured))
        if self._risk:
            self._risk.follow(values)

    def restart(self, levels: Floats) -> None:
        """Forget the last plan, after the engine was commanded otherwise. It is now at `levels` [na]."""
        self._plan = np.tile(self._limits.to_unit(levels), len(self._horizon.knots))
        self._holds = MinimumHolds(self._limits, levels)
        self._prepared: Inequalities | None = None
        self._targets, self._last = np.zeros(len(self._tracked)), levels
        """What the plan was last prepared for."""
        self._settled = False
        """Whether it has stopped changing, so that the next one needs no rounds if the targets stay."""

    def prepare(self, targets: Floats, last: Floats, pending: Floats) -> None:
        """Do the slow part of the next `move` before the next cycle is reported. The parameters are its own.

        The envelope and the risks are far from linear, but depend on no measured output. So the plan is made
        here, in rounds, from the predicted state. `move` only corrects it a little by the measurements.
        """
        self._holds.follow(last)
        plan = self._horizon.shift @ self._plan
        planes = self._horizon.inequalities(self._limits.to_unit(last), *self._holds.waits())
        planes = planes.joined(self._facets.inequalities(plan))
        risks, excess = self._linearized_risks(plan, pending)
        stopped_by = ""
        shift = np.abs(targets - self._targets) * self._gains[self._tracked]
        for _ in range(0 if self._settled and shift.max() < 1 else MAX_ROUNDS):
            change = self._solve(targets, last, pending, planes.joined(risks), plan).plan - plan
            if np.abs(change).max() < TRUST_RADIUS:
                break
            share, name = self._risk.share_accepted(plan, change, pending, excess) if self._risk else (1, "")
            stopped_by = name if share < 1 else ""
            if not share:
                break
            plan = plan + share * change
            planes = planes.joined(self._facets.inequalities(plan))
            risks, _ = self._linearized_risks(plan, pending)
        inequalities = planes.joined(risks)
        if stopped_by:
            inequalities = inequalities.joined(self._horizon.near(plan, TRUST_RADIUS / 2, stopped_by))
        self._plan, self._targets, self._last, self._settled = plan, targets, last, not stopped_by
        self._prepared = inequalities

    def move(self, targets: Floats, last: Floats, pending: Floats) -> Move:
        """The next command.

        Args:
            targets: Of the tracked outputs [horizon, tracked], from the cycle in which it will act.
            last: The command before it [na].
            pending: The commands [cycles, na] that act between the last observed cycle and that one.

        Raises:
            FloatingPointError: The model or the solver gave no finite answer.
        """
        as_expected = np.array_equal(targets, self._targets) and np.array_equal(last, self._last)
        if self._prepared is None or not as_expected:
            self.prepare(targets, last, pending)
        assert self._prepared
        inequalities, self._prepared = self._prepared, None
        solution = self._solve(targets, last, pending, inequalities, self._plan)
        self._settled &= bool(np.abs(solution.plan - self._plan).max() < TRUST_RADIUS)
        self._plan = solution.plan
        names = inequalities.names + self._output_limit_names
        binding = {names[row] for row in solution.multipliers.nonzero()[0]}

        levels = self._holds.kept(self._limits.from_unit(solution.plan[: len(last)]))
        levels = self._limits.nearest(levels, last)
        share = self._facets.share_inside(self._limits.to_unit(last), self._limits.to_unit(levels))
        if share < 1:
            levels = last + share * (levels - last)
            binding.add(ENVELOPE)
        return Move(levels, frozenset(binding))

    def _linearized_risks(self, plan: Floats, pending: Floats) -> tuple[Inequalities, Floats]:
        return (
            self._risk.linearized(plan, pending)
            if self._risk
            else (Inequalities.none(len(plan)), np.empty(0))
        )

    def _solve(
        self, targets: Floats, last: Floats, pending: Floats, inequalities: Inequalities, guess: Floats
    ) -> Solution:
        origin = self._centers + self._observer.offsets
        wanted = np.zeros((len(targets), len(origin)))
        wanted[:, self._tracked] = targets
        # A target far out of reach would outweigh all the others.
        wanted = np.minimum(np.maximum(wanted, self._ranges[0]), self._ranges[1])
        point = self._limits.to_unit(last)
        gradient = -CENTERING * self._safe_plan
        gradient[: len(point)] -= self._move_cost * point
        problem = Problem(
            state=self._observer.state_after(self._scaled_inputs(pending)),
            inputs=self._scaled_inputs(self._limits.low[None])[0],
            targets=(wanted - origin) * self._gains,
            weights=self._weights,
            low=(self._low - origin) * self._gains,
            high=(self._high - origin) * self._gains,
            hessian=self._hessian,
            gradient=gradient,
            constant=float(self._move_cost * point @ point + CENTERING * self._safe_plan @ self._safe_plan)
            / 2,
            rows=inequalities.rows,
            bounds=inequalities.bounds,
            compliance=inequalities.compliance,
        )
        solution = solve(self._dynamics, problem, guess)
        if not math.isfinite(solution.cost):
            raise FloatingPointError("the model's prediction is not finite")
        return solution

    def _scaled_inputs(self, commands: Floats) -> Floats:
        """The form's inputs [cycles, nu] for commands [cycles, na] at the present conditions."""
        inputs = np.empty((len(commands), len(self._inputs)))
        inputs[:] = self._inputs
        inputs[:, self._columns] = commands
        return np.asarray((inputs - self._input_centers) * self._input_gains)

    def _with_margins(self, output_limits: Mapping[str, Interval]) -> tuple[Floats, Floats]:
        intervals = [output_limits.get(name, Interval()) for name in self._output_names]
        low, high = np.array([(interval.low, interval.high) for interval in intervals]).T
        margins = np.minimum(
            self._settings.sigmas * np.array(self._model.noise), MAX_SIGMAS_SHARE * (high - low)
        )
        return low + margins, high - margins

    def _mean_effect(self, sensitivities: Floats) -> float:
        """The weighted error from an average actuator's whole range, by the outputs' [ny, n] to the plan."""
        steps = sensitivities.reshape(len(self._weights), -1, len(self._columns)).sum(axis=1)
        effects = np.linalg.norm(self._weights[:, None] * steps, axis=0)
        return max(math.sqrt(np.mean(effects**2)), 1.0)
