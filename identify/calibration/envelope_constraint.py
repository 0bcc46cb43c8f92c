"""An envelope as a constraint on a map's inputs: on its actuators, and on its conditions."""

from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.data.limits import Interval
from hcci.data.tables.columns import find_name
from hcci.data.tables.units import conversion
from hcci.identify.calibration.steady_state import SteadyState
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.steady.model import SteadyModel


class EnvelopeConstraint:
    """Matches an envelope's signals to a map's inputs.

    A condition that is no input has its value in `at`, or else the one at which the map was measured.
    """

    def __init__(self, envelope: Envelope, model: SteadyModel | SteadyState, at: Mapping[str, float]) -> None:
        self._envelope = envelope
        operating_range = envelope.operating_range
        names = [signal.name for signal in model.inputs]
        signals = [*names, *(signal.name for signal in model.outputs)]
        self.remaining_at: dict[str, float] = {}
        """What of `at` concerns the map."""
        given = _measured_conditions(envelope, model, signals)
        for name, value in at.items():
            condition = find_name(name, list(envelope.conditions), "the envelope")
            if condition and not find_name(name, signals, "the model"):
                given[condition] = value
            else:
                self.remaining_at[name] = value

        self.bounds: list[tuple[str, Interval, str]] = []
        """On single inputs: the name, the interval in the map's unit, and what sets it."""
        self._columns: dict[str, tuple[int, float, float]] = {}
        """By the envelope's name: the input's index, and the scale and offset to the envelope's unit."""
        intervals = {one.name: Interval(one.minimum, one.maximum) for one in envelope.actuators}
        intervals |= operating_range.intervals
        units = {one.name: one.unit for one in envelope.actuators}
        units |= {one.name: one.unit for one in operating_range.conditions}
        for name, interval in intervals.items():
            is_actuator = name in envelope.names
            if found := find_name(name, names, "the model"):
                index = names.index(found)
                scale, offset = conversion(model.inputs[index].unit, units[name], f"the envelope's {name}")
                self._columns[name] = index, scale, offset
                low, high = (interval.low - offset) / scale, (interval.high - offset) / scale
                source = (
                    "the envelope" if is_actuator else f"the envelope's conditions, {low:.4g} to {high:.4g}"
                )
                self.bounds.append((found, Interval(low, high), source))
            elif is_actuator:
                raise InputError(
                    f"The envelope depends on {name}, which is not among the model's inputs "
                    f"({', '.join(names)}). Map it as an input, or give another envelope."
                )
        operating_range.require_names([*given, *self._columns.keys() & envelope.conditions.keys()])
        self._values = envelope.conditions | given
        if given:
            operating_range.at(self._values)  # refuses those that it does not reach

    @cached_property
    def limited_signals(self) -> list[str]:
        """The measurement whose limit each of the first terms of `violations` stands for."""
        estimates = self._envelope.estimate(self._envelope.stable_inputs[:1])
        return [name for name, estimate in estimates.items() for _ in estimate.slack]

    def violations(self, x: Floats) -> Floats:
        """[rows, terms] for the map's inputs `x` [rows, inputs]: positive outside the envelope."""
        envelope, operating_range = self._envelope, self._envelope.operating_range
        settings = np.column_stack([self._column(name, x) for name in envelope.names]).clip(*envelope.box)
        if not operating_range.varied:
            return -envelope.margins(settings)
        conditions = np.column_stack([self._column(one.name, x) for one in operating_range.varied])
        margins = envelope.margins(np.hstack([settings, conditions]))
        return -np.column_stack([margins, operating_range.margin(conditions)])

    def _column(self, name: str, x: Floats) -> Floats:
        if name not in self._columns:
            return np.full(len(x), self._values[name])
        index, scale, offset = self._columns[name]
        return x[:, index] * scale + offset


def _measured_conditions(
    envelope: Envelope, model: SteadyModel | SteadyState, signals: Sequence[str]
) -> dict[str, float]:
    """The model's mean in each condition of the envelope that is none of its `signals`, and not chosen."""
    operating_range = envelope.operating_range
    known = {signal.name: signal for signal in model.conditions if signal.name not in signals}
    values = {}
    for condition in operating_range.conditions:
        found = find_name(condition.name, list(known), "the model")
        if found and not (condition.varies and operating_range.chosen):
            scale, offset = conversion(known[found].unit, condition.unit, f"the envelope's {condition.name}")
            values[condition.name] = known[found].mean * scale + offset
    return values
