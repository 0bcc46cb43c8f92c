"""A model and goals as an optimization problem, and that problem in one cell of the grid."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Literal

import numpy as np

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError, suggest
from hcci.base.settings import validate
from hcci.data.command_limits import CommandLimits
from hcci.data.constraints import parse_constraint
from hcci.data.limits import Interval
from hcci.data.sequence_format import HOLD, RAMP
from hcci.data.signals import Signal
from hcci.data.tables.columns import find_name
from hcci.data.unit_box import UnitBox
from hcci.identify.calibration.envelope_constraint import EnvelopeConstraint
from hcci.identify.calibration.goals import Goals
from hcci.identify.calibration.steady_state import SteadyOutput, SteadyState
from hcci.identify.data_hull import HULL_SLACK
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.steady.model import SteadyModel
from hcci.identify.steady.output_map import OutputMap
from hcci.identify.steady.settings import POOR_NMSE

log = logging.getLogger(__name__)

STATUS = "status"
OK = "ok"
BINDING = "binding"
CHOSEN = "chosen"
DIFFERENCE_STEPS = 1e-6, 1e-3  # the least and the most, as shares of the inputs' ranges


@dataclass(frozen=True)
class Constraint:
    """One thing that a setting must keep to: the data, the envelope, a rule, or an output's bound."""

    kind: Literal["data", "envelope", "rule", "steady state", "=", ">=", "<="]
    name: str = ""
    bound: float = 0.0

    @property
    def is_target(self) -> bool:
        return self.kind == "="

    def __str__(self) -> str:
        if self.kind == "rule":
            return self.name
        return f"{self.name} {self.kind} {self.bound:g}" if self.name else f"the {self.kind}"


def limit_constraints(name: str, limit: Interval) -> list[Constraint]:
    """One for each finite end of `limit`."""
    both = Constraint(">=", name, limit.low), Constraint("<=", name, limit.high)
    return [constraint for constraint in both if np.isfinite(constraint.bound)]


def equalities(constraints: Sequence[Constraint]) -> list[Constraint]:
    return [constraint for constraint in constraints if constraint.is_target]


def inequalities(constraints: Sequence[Constraint]) -> list[Constraint]:
    return [constraint for constraint in constraints if not constraint.is_target]


class Problem:
    """Checks the goals against the model, and names everything as the model does."""

    def __init__(self, model: SteadyModel | SteadyState, goals: Goals, envelope: Envelope | None) -> None:
        self.model = model
        self.envelope = envelope
        self.signals = {signal.name: signal for signal in (*model.inputs, *model.outputs)}
        self.inputs = [signal.name for signal in model.inputs]
        self.maps: dict[str, OutputMap | SteadyOutput] = {
            signal.name: model.maps[column] for column, signal in enumerate(model.outputs)
        }
        if taken := self.signals.keys() & {STATUS, BINDING, CHOSEN, RAMP, HOLD, *map(self.column, self.maps)}:
            raise InputError(
                f"The model has a signal called {min(taken)!r}, and so is a column that optimize writes. "
                "Map it under another name, with --column."
            )
        self._in_envelope = EnvelopeConstraint(envelope, model, goals.at) if envelope else None
        if self._in_envelope:
            goals = goals.model_copy(update={"at": self._in_envelope.remaining_at})
        self.goals = goals = _with_conditions_held(_with_model_names(goals, list(self.signals)), model)
        held = [*goals.at, *goals.grid]
        named = [*goals.objectives, *goals.limits, *held]
        self._named_outputs = [name for name in self.maps if name in named]
        self.poor_outputs = [name for name in self._named_outputs if (self.maps[name].nmse or 0) > POOR_NMSE]
        self._refuse_poor_maps()
        self.data_region = None if goals.whole_range else model.data_region(named)
        self.ranges = {signal.name: self._allowed_range(signal) for signal in model.inputs}
        self.free: Mask = np.array([bool(signal.gain) and signal.name not in held for signal in model.inputs])
        self.free_inputs = list(compress(self.inputs, self.free))
        self.targets = [name for name in held if name in self.maps]
        if len(self.free_inputs) < max(len(self.targets), 1):
            raise InputError(
                f"--at and --grid fix {', '.join(held)}, which leaves nothing to choose among "
                f"{', '.join(self.inputs)}. Free an input, or use hcci predict."
            )
        self.box = UnitBox.of(self.ranges[name] for name in self.free_inputs)
        rates = model.data_options.rates | goals.rates
        measured = {signal.name: Interval(signal.minimum, signal.maximum) for signal in model.inputs}
        self.command_limits = CommandLimits.build(measured, self._rules(), rates)

    def _refuse_poor_maps(self) -> None:
        if self.poor_outputs and not self.goals.allow_poor:
            name = self.poor_outputs[0]
            raise InputError(
                f"The model of {name} is poor (NMSE {self.maps[name].nmse:.2g}, above {POOR_NMSE:g}), so its "
                "optimum would be chance. Look at its report for bad points, add the missing input, or "
                "measure more. --allow-poor gives the tables all the same."
            )

    def _rules(self) -> list[str]:
        """The given constraints, and those of the model's runs that concern only its inputs."""
        rules = list(self.goals.constraints)
        for rule in self.model.data_options.constraints:
            try:
                parse_constraint(rule, self.inputs)
                rules.append(rule)
            except InputError:
                log.warning("The constraint %r is not checked: the model lacks one of its actuators.", rule)
        return list(dict.fromkeys(rules))

    def column(self, name: str) -> str:
        """The column of a calibration's tables that has a signal's value."""
        return f"{name}_predicted" if name in self.maps else name

    def label(self, column: str) -> str:
        """A column of those tables as a heading, with its unit."""
        match = re.fullmatch("(.*)_(predicted|deviation|smoothing_cost)", column)
        name, kind = match.groups() if match and column not in self.signals else (column, "")
        unit = self.signals[name].unit if name in self.signals else ""
        return " ".join(part for part in (name, kind.replace("_", " "), unit and f"({unit})") if part)

    @cached_property
    def _bounds(self) -> list[tuple[str, Interval, str]]:
        """The bounds on single signals, each with the signal's name and with what sets it."""
        bounds = [(name, limit, "its limits") for name, limit in self.goals.limits.items()]
        if self._in_envelope:
            bounds += self._in_envelope.bounds
        return bounds

    def _allowed_range(self, signal: Signal) -> Interval:
        """An input's measured range, cut to its bounds."""
        allowed = Interval(signal.minimum, signal.maximum)
        for name, bound, source in self._bounds:
            if name == signal.name:
                allowed &= bound
            if allowed.width < 0:
                raise InputError(
                    f"{name} was measured from {signal.minimum:g} to {signal.maximum:g}, and none of "
                    f"that is within {source}. Check the unit and the sign, or measure there."
                )
        return allowed

    def span(self, name: str) -> float:
        """The measured range of a signal, in which its costs and violations are counted."""
        return self.signals[name].maximum - self.signals[name].minimum or 1.0

    @cached_property
    def difference_step(self) -> float:
        """For gradients: the root of the outputs' rounding error (Nocedal and Wright, 2006, section 8.1).

        A smooth process through thousands of points sums terms that nearly cancel, and loses half its digits.
        """
        least, most = DIFFERENCE_STEPS
        spans = [self.span(name) for name in self.inputs]
        line = np.median(self.model.points, axis=0) + np.outer(least * np.arange(16), spans)
        errors = [np.diff(self.maps[name](line), 2).std() / self.span(name) for name in self._named_outputs]
        return float(np.clip(max(errors, default=0.0) ** 0.5, least, most))

    def envelope_violations(self, x: Floats) -> Floats:
        assert self._in_envelope
        return self._in_envelope.violations(x)

    def envelope_term(self, term: int) -> str:
        """The name of a column of `envelope_violations`."""
        assert self._in_envelope
        limited = self._in_envelope.limited_signals
        return f"the envelope ({limited[term]})" if term < len(limited) else "the envelope"

    def range_end(self, name: str, *, upper: bool) -> str:
        """One end of an input's allowed range, with what sets it unless that is a limit of the goals."""
        allowed, signal = self.ranges[name], self.signals[name]
        end = Constraint("<=", name, allowed.high) if upper else Constraint(">=", name, allowed.low)
        if end in limit_constraints(name, self.goals.limits.get(name, Interval())):
            return str(end)
        source = "measured range" if end.bound in (signal.minimum, signal.maximum) else "the envelope"
        return f"{end} ({source})"

    def out_of_range(self, held: Mapping[str, float]) -> str | None:
        """Why these values are infeasible before any search, if they are."""
        for name, bound, source in self._bounds:
            if name in held and not bound.contains(held[name]):
                return f"{name} = {held[name]:g} is outside {source}"
        for signal in self.model.inputs:
            value = held.get(signal.name, signal.minimum)
            slack = HULL_SLACK * (signal.maximum - signal.minimum) + 1e-6 * abs(value)
            if not signal.minimum - slack <= value <= signal.maximum + slack:
                return f"{signal.name} was measured only from {signal.minimum:g} to {signal.maximum:g}"
        return None


def _with_model_names(goals: Goals, known: Sequence[str]) -> Goals:
    def model_name(name: str) -> str:
        found = find_name(name, known, "the model")
        if found is None:
            raise InputError(f"The model has no input or output {name!r}. {suggest(name, known)}")
        return found

    given = goals.model_dump()
    for key in ("minimize", "maximize"):
        given[key] = [model_name(name) for name in given[key]]
    for key in ("limits", "at", "grid", "rates"):
        renamed = {model_name(name): value for name, value in given[key].items()}
        if len(renamed) < len(given[key]):
            raise InputError(
                f"{key}: one signal is spelled in two ways among {', '.join(given[key])}. Use one."
            )
        given[key] = renamed
    return validate(Goals, given, "")


def _with_conditions_held(goals: Goals, model: SteadyModel | SteadyState) -> Goals:
    """No actuator sets a run's speed and temperatures, so those that no goal names stay at their means."""
    named = {*goals.objectives, *goals.limits, *goals.at, *goals.grid}
    unnamed = {signal.name for signal in model.conditions} - named
    means = {signal.name: signal.mean for signal in model.inputs if signal.name in unnamed}
    return goals.model_copy(update={"at": goals.at | means})


class MapEvaluation:
    """Settings [rows, inputs] and what the model says of them. Each output is predicted once, when needed."""

    def __init__(self, problem: Problem, x: Floats) -> None:
        self.problem = problem
        self.x = x
        self._predictions: dict[str, tuple[Floats, Floats | float]] = {}

    def value(self, name: str, toward: float = 0.0) -> Floats:
        """A signal; moved by its margin `toward` a limit above (1) or below (−1)."""
        problem, goals = self.problem, self.problem.goals
        if name not in problem.maps:
            return self.x[:, problem.inputs.index(name)]
        if name not in self._predictions:
            output = problem.maps[name]
            has_margin = goals.margin and name in goals.limits
            self._predictions[name] = output.with_deviation(self.x) if has_margin else (output(self.x), 0.0)
        predicted, deviation = self._predictions[name]
        return predicted + toward * goals.margin * deviation

    def costs(self) -> Floats:
        """[rows, objectives], each in its measured range and better when less."""
        objectives = self.problem.goals.objectives.items()
        return np.column_stack(
            [sign * self.value(name) / self.problem.span(name) for name, sign in objectives]
        )

    def violations(self, constraint: Constraint) -> Floats:
        """[rows, terms]: positive where an inequality is broken, and not zero where a target is missed."""
        if constraint.kind == "data":
            assert self.problem.data_region
            return self.problem.data_region.constraints(self.x)
        if constraint.kind == "envelope":
            return self.problem.envelope_violations(self.x)
        if constraint.kind == "rule":
            limits = self.problem.command_limits
            return (self.x @ limits.matrix.T - limits.bound)[:, np.equal(limits.rules, constraint.name)]
        if constraint.kind == "steady state":
            assert isinstance(self.problem.model, SteadyState)
            return np.where(self.problem.model.settles(self.x), -1.0, 1.0)[:, None]
        sign = -1.0 if constraint.kind == ">=" else 1.0
        value = self.value(constraint.name, toward=0.0 if constraint.is_target else sign)
        return sign * (value[:, None] - constraint.bound) / self.problem.span(constraint.name)

    def worst_violation(self, constraints: Sequence[Constraint]) -> Floats:
        """For each row; 0 where it keeps all constraints."""
        worst = np.zeros(len(self.x))
        for constraint in constraints:
            violations = self.violations(constraint)
            worst = np.maximum(
                worst, (np.abs(violations) if constraint.is_target else violations).max(axis=1)
            )
        return worst


CostFunction = Callable[[MapEvaluation], Floats]
"""Gives [rows, costs]. A search minimizes the largest cost of a row."""


@dataclass(frozen=True, eq=False)
class TableCell:
    """The problem with the values of --at and of one grid point. Its unknowns z are in the unit `box`."""

    problem: Problem
    held: Mapping[str, float]

    @cached_property
    def constraints(self) -> list[Constraint]:
        """An infeasible cell's status names the first of these that cannot be kept."""
        problem = self.problem
        constraints = []
        if problem.data_region:
            constraints.append(Constraint("data"))
        if problem.envelope:
            constraints.append(Constraint("envelope"))
        constraints += [Constraint("rule", rule) for rule in dict.fromkeys(problem.command_limits.rules)]
        if isinstance(problem.model, SteadyState):
            constraints.append(Constraint("steady state"))
        constraints += [
            Constraint("=", name, self.held[name]) for name in problem.targets if name in self.held
        ]
        for name, limit in problem.goals.limits.items():
            if name in problem.maps and name not in self.held:
                constraints += limit_constraints(name, limit)
        return constraints

    def without_targets(self) -> "TableCell":
        """The same conditions and limits, with every output free."""
        inputs = {name: value for name, value in self.held.items() if name not in self.problem.targets}
        return TableCell(self.problem, inputs)

    @cached_property
    def origin(self) -> Floats:
        """The held inputs, and the others at their lowest."""
        return np.array([self.held.get(name, allowed.low) for name, allowed in self.problem.ranges.items()])

    def evaluate(self, z: Floats) -> MapEvaluation:
        """At z [rows, free inputs], or at one z [free inputs]."""
        z = np.atleast_2d(z)
        x = np.tile(self.origin, (len(z), 1))
        x[:, self.problem.free] = self.problem.box.clip(self.problem.box.from_unit(z))
        return MapEvaluation(self.problem, x)

    def unknowns(self, x: Floats) -> Floats:
        """The z that is nearest to each row of the settings `x`."""
        return self.problem.box.to_unit(x[:, self.problem.free]).clip(0, 1)
