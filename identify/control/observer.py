"""The state of a model's form and the offsets of its outputs, estimated from each cycle's measurements."""

from collections import deque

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
        inputs: The scaled inputs [nu] at which it is at rest to begin with.
        offset_gain: The share of each prediction error that goes into the offset.
    """

    def __init__(self, model: DynamicModel, inputs: Floats, offset_gain: float) -> None:
        assert isinstance(model.form, StateSpace)
        self._form = model.form
        self._offset_gain = offset_gain
        self._max_errors = MAX_ERROR * np.array(model.noise)
        self._centers, self._gains = np.array([(one.center, one.gain) for one in model.outputs]).T
        self._delays = np.array(model.delays)
        self._unmeasured = np.empty((1, 0, len(model.outputs)))
        outputs, self.state = self._run(self._form.initial, np.tile(inputs, (SETTLING_CYCLES, 1)))
        self._latest = deque(outputs[-max(model.delays) - 1 :], maxlen=max(model.delays) + 1)
        """The form's outputs, as far back as the longest delay."""
        self.offsets = np.zeros(len(model.outputs))
        """What to add to the model's outputs, in their units."""

    def update(self, inputs: Floats, measured: Floats) -> None:
        """Take in one cycle's scaled inputs [1, nu], and its measured outputs [ny], NaN where invalid."""
        outputs, _ = self._run(self.state, inputs)
        self._latest.append(outputs[0])
        due = [self._latest[-1 - delay][j] for j, delay in enumerate(self._delays)]
        errors = measured - self.offsets - (due / self._gains + self._centers)
        errors = np.minimum(np.maximum(errors, -self._max_errors), self._max_errors)
        # A delayed output answers an earlier cycle, so it corrects only its offset.
        corrected = np.where(self._delays, np.nan, outputs + errors * self._gains)
        _, self.state = self._run(self.state, inputs, corrected[None])
        self.offsets += self._offset_gain * np.where(np.isnan(errors), 0, errors)

    def state_after(self, inputs: Floats) -> Floats:
        """The form's state [members, nx] as it will be after these scaled inputs [cycles, nu]."""
        return self._run(self.state, inputs)[1] if len(inputs) else self.state

    def _run(self, state: Floats, inputs: Floats, measured: Floats | None = None) -> tuple[Floats, Floats]:
        read = self._unmeasured if measured is None else measured
        outputs, states = self._form.run(state.reshape(1, -1), inputs[None], read)
        return outputs[0], states.reshape(state.shape)
