"""The state of a model's form and the offsets of its outputs, estimated from each cycle's measurements."""

import math
from collections import deque
from collections.abc import Mapping, Sequence

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.control.stepper import SETTLING_CYCLES
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.state_space import StateSpace

MAX_ERROR = 6.0
"""Standard deviations of the noise. One odd cycle moves the estimates no further than such an error would."""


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
        self._conditions = [(i, one) for i, one in enumerate(model.inputs) if one.name not in actuators]
        self._inputs = np.array([signal.mean for signal in model.inputs])
        self._input_centers, self._input_gains = np.array([(one.center, one.gain) for one in model.inputs]).T

        self._outputs = [signal.name for signal in model.outputs]
        self._offset_gain = offset_gain
        self._max_errors = MAX_ERROR * np.array(model.noise)
        self._centers, self._gains = np.array([(one.center, one.gain) for one in model.outputs]).T
        self._delays = np.array(model.delays)
        self._unmeasured = np.empty((1, 0, len(model.outputs)))
        inputs = self.scaled_inputs(np.tile(levels, (SETTLING_CYCLES, 1)))
        outputs, self.state = self._run(self._form.initial, inputs)
        self._latest = deque(outputs[-max(model.delays) - 1 :], maxlen=max(model.delays) + 1)
        """The form's outputs, as far back as the longest delay."""
        self.offsets = np.zeros(len(model.outputs))
        """What to add to the model's outputs, in their units."""

    def update(self, values: Mapping[str, float], *, burned: bool) -> None:
        """Take in one cycle.

        Args:
            values: Its command and its measurements by name. Any measurement may be NaN or absent.
            burned: False for a misfire, whose outputs the model cannot explain.
        """
        for column, signal in self._conditions:
            # The offsets take up what lies beyond the training range, where the model is not to be trusted.
            if math.isfinite(value := values.get(signal.name, math.nan)):
                self._inputs[column] = min(max(value, signal.minimum), signal.maximum)
        inputs = self.scaled_inputs(np.array([[values[name] for name in self._actuators]]))
        measured = np.array([values.get(name, math.nan) if burned else math.nan for name in self._outputs])
        outputs, _ = self._run(self.state, inputs)
        self._latest.append(outputs[0])
        due = [self._latest[-1 - delay][j] for j, delay in enumerate(self._delays)]
        errors = measured - self.offsets - (due / self._gains + self._centers)
        errors = np.minimum(np.maximum(errors, -self._max_errors), self._max_errors)
        # A delayed output answers an earlier cycle, so it corrects only its offset.
        corrected = np.where(self._delays, np.nan, outputs + errors * self._gains)
        _, self.state = self._run(self.state, inputs, corrected[None])
        self.offsets += self._offset_gain * np.where(np.isnan(errors), 0, errors)

    def state_after(self, commands: Floats) -> Floats:
        """The form's state [members, nx] as it will be after these commands [cycles, na]."""
        return self._run(self.state, self.scaled_inputs(commands))[1] if len(commands) else self.state

    def scaled_inputs(self, commands: Floats) -> Floats:
        """The form's inputs [cycles, nu] for commands [cycles, na] at the present conditions."""
        inputs = np.empty((len(commands), len(self._inputs)))
        inputs[:] = self._inputs
        inputs[:, self.columns] = commands
        return np.asarray((inputs - self._input_centers) * self._input_gains)

    def _run(self, state: Floats, inputs: Floats, measured: Floats | None = None) -> tuple[Floats, Floats]:
        read = self._unmeasured if measured is None else measured
        outputs, states = self._form.run(state.reshape(1, -1), inputs[None], read)
        return outputs[0], states.reshape(state.shape)
