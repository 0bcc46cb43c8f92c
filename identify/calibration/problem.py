"""A model and goals as an optimization problem, and that problem in one cell of the grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from hcci.identify.arrays import Floats, Mask
from hcci.identify.calibration.goals import Goals
from hcci.identify.dynamic.signals import Signal
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.errors import InputError, suggest
from hcci.identify.readers.columns import find_name
from hcci.identify.readers.units import conversion
from hcci.identify.settings import validate
from hcci.identify.steady.ground import HULL_SLACK
from hcci.identify.steady.model import SteadyModel

OWN_COLUMNS = ("status", "ramp", "hold", "chosen")


@dataclass(frozen=True)
class Rule:
    """One thing that a setting must keep to."""

    kind: Literal["data", "envelope", "target", "least", "most"]
    name: str = ""
    bound: float = 0.0

    def __str__(self) -> str:
        sign = {"target": "=", "least": ">=", "most": "<="}.get(self.kind)
        return f"{self.name} {sign} {self.bound:g}" if sign else f"the {self.kind}"


class Problem:
    """Checks the goals against the model, and names everything as the model does."""

    def __init__(self, model: SteadyModel, goals: Goals, envelope: Envelope | None) -> None:
        self.model, self.envelope = model, envelope
        self.signals = {signal.name: signal for signal in (*model.inputs, *model.outputs)}
        if taken := self.signals.keys() & {*OWN_COLUMNS, *(f"{one.name}_predicted" for one in model.outputs)}:
            raise InputError(
                f"The model has a signal called {min(taken)!r}, and so is a column that optimize writes. "
                "Map it under another name, with --column."
            )
        self.inputs = [signal.name for signal in model.inputs]
        self.maps = {signal.name: output for signal, output in zip(model.outputs, model.maps, strict=True)}
        self.goals = goals = _renamed(goals, list(self.signals))
        held = [*goals.at, *goals.grid]
        self.ground = None if goals.whole_range else model.ground([*goals.objectives, *goals.limits, *held])
        self._actuators, self._scales, self._offsets = _actuators(envelope, model.inputs)
        self.lowest, self.highest = self._box()
        self.free: Mask = np.array([bool(one.gain) and one.name not in held for one in model.inputs])
        self.targets = [name for name in held if name in self.maps]
        if self.free.sum() < max(len(self.targets), 1):
            raise InputError(
                f"--at and --grid fix {', '.join(held)}, which leaves nothing to choose among "
                f"{', '.join(self.inputs)}. Free an input, or use hcci predict."
            )

    def _box(self) -> Floats:
        """The inputs' measured ranges, cut to their limits and to the envelope's box."""
        box = np.array([(signal.minimum, signal.maximum) for signal in self.model.inputs])
        allowed = {name: (bounds, "its limits") for name, bounds in self.goals.limits.items()}
        cuts = [(self.inputs.index(name), *rest) for name, rest in allowed.items() if name in self.inputs]
        if self.envelope:
            ends = ((self.envelope.box - self._offsets) / self._scales).T
            cuts += [
                (j, (low, high), "the envelope") for j, (low, high) in zip(self._actuators, ends, strict=True)
            ]
        for j, (least, most), cause in cuts:
            signal = self.model.inputs[j]
            box[j] = (
                max(box[j, 0], -np.inf if least is None else least),
                min(box[j, 1], np.inf if most is None else most),
            )
            if box[j, 0] > box[j, 1]:
                raise InputError(
                    f"{signal.name} was measured from {signal.minimum:g} to {signal.maximum:g}, and none of "
                    f"that is within {cause}. Check the unit and the sign, or measure there."
                )
        return box.T

    def span(self, name: str) -> float:
        """The measured range of a signal, in which its misses and gains are counted."""
        return self.signals[name].maximum - self.signals[name].minimum or 1.0

    def envelope_sides(self, x: Floats) -> Floats:
        assert self.envelope
        settings = (x[:, self._actuators] * self._scales + self._offsets).clip(*self.envelope.box)
        return -self.envelope.margins(settings)

    def obstacle(self, held: Mapping[str, float]) -> str:
        """Why these values are out of the question before any search, or an empty text."""
        for name, value in held.items():
            signal, (least, most) = self.signals[name], self.goals.limits.get(name, (None, None))
            if (least is not None and value < least) or (most is not None and value > most):
                return f"{name} = {value:g} breaks its own limits"
            if name not in self.inputs:
                continue
            slack = HULL_SLACK * (signal.maximum - signal.minimum) + 1e-6 * abs(value)
            if not signal.minimum - slack <= value <= signal.maximum + slack:
                return f"{name} was measured only from {signal.minimum:g} to {signal.maximum:g}"
            if self.envelope and (j := self.inputs.index(name)) in self._actuators:
                k = self._actuators.index(j)
                if (
                    not self.envelope.box[0, k]
                    <= value * self._scales[k] + self._offsets[k]
                    <= self.envelope.box[1, k]
                ):
                    return f"{name} = {value:g} is beyond the envelope's actuator limits"
        return ""


def _renamed(goals: Goals, known: Sequence[str]) -> Goals:
    def own(name: str) -> str:
        if (found := find_name(name, known, "the model")) is None:
            raise InputError(f"The model has no input or output {name!r}. {suggest(name, known)}")
        return found

    given = goals.model_dump()
    given |= {key: [own(name) for name in given[key]] for key in ("minimize", "maximize")}
    for key in ("limits", "at", "grid"):
        if len(renamed := {own(name): value for name, value in given[key].items()}) < len(given[key]):
            raise InputError(
                f"{key}: one signal is spelled in two ways among {', '.join(given[key])}. Use one."
            )
        given[key] = renamed
    return validate(Goals, given, "")


def _actuators(envelope: Envelope | None, inputs: Sequence[Signal]) -> tuple[list[int], Floats, Floats]:
    """Where the envelope's actuators stand among the inputs, and the scales and offsets to its units."""
    names, places, conversions = [signal.name for signal in inputs], [], []
    for actuator in envelope.actuators if envelope else ():
        if (name := find_name(actuator.name, names, "the model")) is None:
            raise InputError(
                f"The envelope depends on {actuator.name}, which is not among the model's inputs "
                f"({', '.join(names)}). Map it as an input, or give another envelope."
            )
        places.append(names.index(name))
        conversions.append(conversion(inputs[places[-1]].unit, actuator.unit, f"the envelope's {name}"))
    scales, offsets = np.reshape(conversions, (-1, 2)).T
    return places, scales, offsets


class Trials:
    """Settings [rows, inputs] and what the model says of them. Each output is predicted once, when needed."""

    def __init__(self, problem: Problem, x: Floats) -> None:
        self.problem, self.x = problem, x
        self._predictions: dict[str, tuple[Floats, Floats]] = {}

    def value(self, name: str, toward: float = 0.0) -> Floats:
        """A signal; moved by its margin `toward` a limit above (1) or below (−1)."""
        problem = self.problem
        if name not in problem.maps:
            return self.x[:, problem.inputs.index(name)]
        if name not in self._predictions:
            output, limited = problem.maps[name], problem.goals.margin and name in problem.goals.limits
            plain = None if limited else output(self.x)
            self._predictions[name] = output.with_deviation(self.x) if plain is None else (plain, 0 * plain)
        predicted, deviation = self._predictions[name]
        return predicted + toward * problem.goals.margin * deviation

    def costs(self) -> Floats:
        """[rows, objectives], each in its measured range and better when less."""
        objectives = self.problem.goals.objectives.items()
        return np.column_stack(
            [sign * self.value(name) / self.problem.span(name) for name, sign in objectives]
        )

    def misses(self, rule: Rule) -> Floats:
        """[rows, sides]: positive where the rule is broken. A target is missed by any but zero."""
        if rule.kind == "data":
            assert self.problem.ground
            return self.problem.ground.sides(self.x)
        if rule.kind == "envelope":
            return self.problem.envelope_sides(self.x)
        toward = {"target": 0.0, "least": -1.0, "most": 1.0}[rule.kind]
        miss = (self.value(rule.name, toward) - rule.bound) / self.problem.span(rule.name)
        return (toward or 1.0) * miss[:, None]

    def breach(self, rules: Sequence[Rule]) -> Floats:
        """The worst miss of each row, or 0."""
        misses = [np.abs(self.misses(rule)) if rule.kind == "target" else self.misses(rule) for rule in rules]
        return np.asarray(np.max([np.zeros(len(self.x)), *(miss.max(axis=1) for miss in misses)], axis=0))


Costs = Callable[[Trials], Floats]
"""[rows, costs] of some settings."""


@dataclass(frozen=True, eq=False)
class Cell:
    """The problem with the values of --at and of one grid point. A search moves the free inputs in [0, 1]."""

    problem: Problem
    held: Mapping[str, float]

    @cached_property
    def rules(self) -> list[Rule]:
        """In the order in which they take the blame."""
        problem = self.problem
        rules = [Rule("data")] * bool(problem.ground) + [Rule("envelope")] * bool(problem.envelope)
        rules += [Rule("target", name, self.held[name]) for name in problem.targets]
        for name, (least, most) in problem.goals.limits.items():
            if name in problem.maps and name not in self.held:
                rules += [Rule("least", name, least)] if least is not None else []
                rules += [Rule("most", name, most)] if most is not None else []
        return rules

    @cached_property
    def origin(self) -> Floats:
        """The held inputs, and the others at their lowest."""
        return np.array(
            [self.held.get(*one) for one in zip(self.problem.inputs, self.problem.lowest, strict=True)]
        )

    def trials(self, z: Floats) -> Trials:
        problem, x = self.problem, np.tile(self.origin, (len(z), 1))
        lowest, highest = problem.lowest[problem.free], problem.highest[problem.free]
        x[:, problem.free] = (lowest + z * (highest - lowest)).clip(lowest, highest)
        return Trials(problem, x)

    def scaled(self, x: Floats) -> Floats:
        """The inverse of `trials`, for settings within the box."""
        problem = self.problem
        spans = np.where(problem.highest > problem.lowest, problem.highest - problem.lowest, 1.0)
        return np.asarray(((x - problem.lowest) / spans)[..., problem.free].clip(0, 1))
