"""The state of a model's form and the offsets of its outputs, estimated from each cycle's measurements."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.control.stepper import SETTLING_CYCLES
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.state_space import StateSpace

MAX_ERROR = 6.0
"""Standard deviations of the noise. One odd cycle moves the estimates no further than such an error would."""
SCATTER_CYCLES = 10
"""The time constant over which the scatter of the errors is estimated."""


class Scenarios(NamedTuple):
    """What the observer would hold after each of S prediction errors in the next cycle."""

    predicted: list[float]
    """[ny]: that cycle's outputs, in their units."""
    states: Floats
    """[S, members, nx]"""
    offset_changes: Floats
    """[S, ny]"""


class Observer:
    """The model's own observer, with an integrating disturbance on each output.

    At rest its prediction errors average zero, and so do a controller's (Pannocchia and Rawlings, 2003).

    Args:
        model: Its form is a `StateSpace`.
        actuators: Those of its inputs that are commanded. The others are conditions.
        levels: The command [na] at which it is at rest to begin with.
        offset_gain: The share of each prediction error that goes into the offset.
    """

    def __init__(
        self, model: DynamicModel, actuators: Sequence[str], levels: Floats, offset_gain: float
    ) -> None:
        assert isinstance(model.form, StateSpace)
        self._form = model.form
        self._actuators = actuators
        names = [signal.name for signal in model.inputs]
        self.columns = np.array([names.index(name) for name in actuators])
        """Where each actuator stands among the model's inputs."""
        self._conditions = [(i, name) for i, name in enumerate(names) if name not in actuators]
        self._inputs = np.array([signal.mean for signal in model.inputs])
        self._input_centers, self._input_gains = np.array([(one.center, one.gain) for one in model.inputs]).T

        self.outputs = [signal.name for signal in model.outputs]
        self._offset_gain = offset_gain
        self._max_errors = MAX_ERROR * np.array(model.noise)
        self._centers, self._gains = np.array([(one.center, one.gain) for one in model.outputs]).T
        self._delays = np.array(model.delays)
        self._unmeasured = np.empty((1, 0, len(model.outputs)))
        inputs = self.scaled_inputs(np.tile(levels, (SETTLING_CYCLES, 1)))
        outputs, state = self._form.run(self._form.start[None], inputs[None], self._unmeasured)
        self.state = state.reshape(self._form.initial.shape)
        self._earlier = deque(outputs[0], maxlen=max(model.delays))
        """The form's outputs, as far back as the longest delay."""
        self.offsets = np.zeros(len(model.outputs))
        """What to add to the model's outputs, in their units."""
        self.variances = np.square(model.noise)
        """Of the latest prediction errors."""

    def update(self, values: Mapping[str, float], *, burned: bool) -> None:
        """Take in one cycle.

        Args:
            values: Its command and its measurements by name. Any measurement may be NaN or absent.
            burned: False for a misfire, whose outputs the model cannot explain.
        """
        for column, name in self._conditions:
            if math.isfinite(value := values.get(name, math.nan)):
                self._inputs[column] = value
        inputs = self.scaled_inputs(np.array([[values[name] for name in self._actuators]]))
        measured = np.array([values.get(name, math.nan) if burned else math.nan for name in self.outputs])
        outputs, predicted = self._predict(inputs)
        errors = np.minimum(np.maximum(measured - predicted, -self._max_errors), self._max_errors)
        self.state = self._corrected_states(inputs, outputs, errors[None])[0]
        self._earlier.append(outputs)
        self.offsets += self._offset_gain * np.where(np.isnan(errors), 0, errors)
        self.variances += np.where(np.isnan(errors), 0, errors**2 - self.variances) / SCATTER_CYCLES

    def scenarios(self, commands: Floats, errors: Floats) -> Scenarios:
        """After `commands` [cycles, na], for each of the prediction `errors` [S, ny] in the first cycle."""
        inputs = self.scaled_inputs(commands)
        outputs, predicted = self._predict(inputs[:1])
        states = self._corrected_states(inputs, outputs, errors)
        return Scenarios(predicted.tolist(), states, self._offset_gain * errors)

    def scaled_inputs(self, commands: Floats) -> Floats:
        """The form's inputs [cycles, nu] for commands [cycles, na] at the present conditions."""
        inputs = np.empty((len(commands), len(self._inputs)))
        inputs[:] = self._inputs
        inputs[:, self.columns] = commands
        return np.asarray((inputs - self._input_centers) * self._input_gains)

    def _predict(self, inputs: Floats) -> tuple[Floats, Floats]:
        """For one cycle's `inputs` [1, nu]: the form's outputs [ny], and what should be measured."""
        outputs = self._form.run(self.state.reshape(1, -1), inputs[None], self._unmeasured)[0][0, 0]
        latest = [*self._earlier, outputs]
        due = [latest[-1 - delay][j] for j, delay in enumerate(self._delays)]
        return outputs, due / self._gains + self._centers + self.offsets

    def _corrected_states(self, inputs: Floats, outputs: Floats, errors: Floats) -> Floats:
        """[S, members, nx] after `inputs` [cycles, nu], whose first `outputs` are off by `errors` [S, ny]"""
        # A delayed output answers an earlier cycle, so it corrects only its offset.
        corrected = np.where(self._delays, np.nan, outputs + errors * self._gains)
        states = np.repeat(self.state.reshape(1, -1), len(errors), axis=0)
        _, states = self._form.run(states, np.repeat(inputs[None], len(errors), axis=0), corrected[:, None])
        return states.reshape(len(errors), *self.state.shape)
