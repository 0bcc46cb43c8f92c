"""A model and goals as an optimization problem, and that problem in one cell of the grid."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError, suggest
from hcci.base.settings import validate
from hcci.data.signals import Signal
from hcci.data.tables.columns import find_name
from hcci.data.tables.units import conversion
from hcci.identify.calibration.goals import Goals
from hcci.identify.data_hull import HULL_SLACK
from hcci.identify.envelope.envelope import Envelope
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
        self.ground = (
            None if goals.whole_range else model.data_region([*goals.objectives, *goals.limits, *held])
        )
        self._actuators, self._scales, self._offsets = _actuators(envelope, model.inputs)
        self.lowest, self.highest = np.transpose([self._range(signal) for signal in model.inputs])
        self.free: Mask = np.array([bool(one.gain) and one.name not in held for one in model.inputs])
        self.targets = [name for name in held if name in self.maps]
        if self.free.sum() < max(len(self.targets), 1):
            raise InputError(
                f"--at and --grid fix {', '.join(held)}, which leaves nothing to choose among "
                f"{', '.join(self.inputs)}. Free an input, or use hcci predict."
            )

    @cached_property
    def _fences(self) -> list[tuple[str, float, float, str]]:
        """The plain bounds on signals, each as a name, the least, the most, and who sets it."""
        fences = [
            (name, -np.inf if least is None else least, np.inf if most is None else most, "its limits")
            for name, (least, most) in self.goals.limits.items()
        ]
        if self.envelope:
            ends = (self.envelope.box - self._offsets) / self._scales
            for j, least, most in zip(self._actuators, ends[0], ends[1], strict=True):
                fences.append((self.inputs[j], least, most, "the envelope"))
        return fences

    def _range(self, signal: Signal) -> tuple[float, float]:
        """An input's measured range, cut to its fences."""
        lowest, highest = signal.minimum, signal.maximum
        for name, least, most, cause in self._fences:
            if name == signal.name and (lowest := max(lowest, least)) > (highest := min(highest, most)):
                raise InputError(
                    f"{name} was measured from {signal.minimum:g} to {signal.maximum:g}, and none of "
                    f"that is within {cause}. Check the unit and the sign, or measure there."
                )
        return lowest, highest

    def span(self, name: str) -> float:
        """The measured range of a signal, in which its misses and gains are counted."""
        return self.signals[name].maximum - self.signals[name].minimum or 1.0

    def envelope_sides(self, x: Floats) -> Floats:
        assert self.envelope
        settings = (x[:, self._actuators] * self._scales + self._offsets).clip(*self.envelope.box)
        return -self.envelope.margins(settings)

    def obstacle(self, held: Mapping[str, float]) -> str:
        """Why these values are out of the question before any search, or an empty text."""
        for name, least, most, cause in self._fences:
            if name in held and not least <= held[name] <= most:
                return f"{name} = {held[name]:g} is outside {cause}"
        for signal in self.model.inputs:
            value = held.get(signal.name, signal.minimum)
            slack = HULL_SLACK * (signal.maximum - signal.minimum) + 1e-6 * abs(value)
            if not signal.minimum - slack <= value <= signal.maximum + slack:
                return f"{signal.name} was measured only from {signal.minimum:g} to {signal.maximum:g}"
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
            return self.problem.ground.constraints(self.x)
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
