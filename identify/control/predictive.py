"""The nonlinear predictive controller: from measurements and targets to the next command."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.command_limits import CommandLimits
from hcci.data.limits import Interval
from hcci.identify.control.envelope_facets import ENVELOPE, EnvelopeFacets
from hcci.identify.control.horizon import Horizon, Inequalities
from hcci.identify.control.minimum_holds import MinimumHolds
from hcci.identify.control.objective import Objective
from hcci.identify.control.risk_limit import RiskLimit
from hcci.identify.control.settings import TrackingSettings
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.risk.model import RiskModel

MAX_ROUNDS = 4
"""Of solving, and then linearizing the envelope and the risks at the solution."""
TRUST_RADIUS = 0.04
"""In the unit box. Within it, the envelope and the risks are taken to be linear."""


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
        output_limits: By output, the interval in which its predictions stay.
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
        self._limits = limits
        safe_point = limits.to_unit(safe_levels)
        # The model is not asked about levels that it has never seen.
        ranges = {signal.name: (signal.minimum, signal.maximum) for signal in model.inputs}
        low, high = np.clip(limits.to_unit(np.array([ranges[name] for name in limits.names]).T), 0, 1)
        low, high = np.minimum(low, safe_point), np.maximum(high, safe_point)
        self._horizon = horizon = Horizon(settings.horizon, limits, low, high)
        self._objective = Objective(model, tracked, limits, safe_levels, output_limits, horizon, settings)
        self.safe_outputs = self._objective.safe_outputs
        """What the model gives for the tracked outputs at the safe point."""
        self._risk = RiskLimit(risk, limits, horizon, safe_point, settings.risk) if risk else None
        order = envelope.order_of(limits.names)

        def margin(points: Floats) -> Floats:
            return envelope.margin_of_inputs(limits.from_unit(points).take(order, axis=1))

        stable = limits.to_unit(envelope.stable[:, np.argsort(order)])
        self._facets = EnvelopeFacets(margin, stable, low, high)

        # The kernels are compiled or loaded now, and not while the engine waits.
        self.restart(safe_levels)
        self.move(np.tile(self.safe_outputs, (settings.horizon, 1)), safe_levels, safe_levels[None])
        self.restart(safe_levels)

    def observe(self, values: Mapping[str, float], *, burned: bool = True) -> None:
        """Take in one cycle.

        Args:
            values: Its command and its measurements by name. Every actuator must have a level, but any
                measurement may be NaN or absent.
            burned: False for a misfire, whose outputs the model cannot explain.
        """
        self._objective.observe(values, burned=burned)
        if self._risk:
            self._risk.follow(values)

    def restart(self, levels: Floats) -> None:
        """Forget the last plan, after the engine was commanded otherwise. It is now at `levels` [na]."""
        self._plan = self._horizon.held(self._limits.to_unit(levels))
        self._holds = MinimumHolds(self._limits, levels)
        self._prepared: Inequalities | None = None
        self._targets, self._last = self.safe_outputs, levels
        """What the plan was last prepared for."""
        self._settled = False
        """Whether it has stopped changing, so that the next one needs no rounds if the targets stay."""

    def prepare(self, targets: Floats, last: Floats, pending: Floats) -> None:
        """Do the slow part of the next `move` before the next cycle is reported. The parameters are its own.

        The envelope and the risks are far from linear, but depend on no measured output. So the plan is made
        here, in rounds, from the predicted state. `move` only corrects it a little by the measurements.
        """
        plan = self._plan
        if self._prepared is None:  # or else this cycle was prepared already, for other targets
            self._holds.follow(last)
            plan = self._horizon.shift @ plan
        planes = self._horizon.inequalities(self._limits.to_unit(last), *self._holds.waits())
        planes = planes.joined(self._facets.inequalities(plan))
        risks, excess = self._linearized_risks(plan, pending)
        stopped_by = ""
        same_targets = (np.abs(targets - self._targets) < self._objective.tracked_noise).all()
        for _ in range(0 if self._settled and same_targets else MAX_ROUNDS):
            better, _ = self._objective.minimize(targets, last, pending, planes.joined(risks), plan)
            change = better - plan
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
        plan, binding = self._objective.minimize(targets, last, pending, inequalities, self._plan)
        self._settled &= bool(np.abs(plan - self._plan).max() < TRUST_RADIUS)
        self._plan = plan

        levels = self._holds.kept(self._limits.from_unit(plan[: len(last)]))
        levels = self._limits.nearest(levels, last)
        share = self._facets.share_inside(self._limits.to_unit(last), self._limits.to_unit(levels))
        if share < 1:
            levels = last + share * (levels - last)
            binding.add(ENVELOPE)
        return Move(levels, frozenset(binding))

    def _linearized_risks(self, plan: Floats, pending: Floats) -> tuple[Inequalities, Floats]:
        if self._risk is None:
            return Inequalities.none(len(plan)), np.empty(0)
        return self._risk.linearized(plan, pending)
