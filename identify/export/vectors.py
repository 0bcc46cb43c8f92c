"""Inputs with the outputs that Python gives for them, for checking an exported model on its target."""

from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.control.stepper import Stepper
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.steady.model import SteadyModel

STEPS = 40
HOLD_CYCLES = 5


@dataclass(frozen=True)
class Vectors:
    """Rows of inputs and outputs. For a dynamic model they are cycles, from its state at rest."""

    inputs: Floats
    outputs: Floats


def make_vectors(model: DynamicModel | SteadyModel) -> Vectors:
    """The same vectors each time. They keep near the training data, where the model will be used."""
    random = np.random.default_rng(0)
    if isinstance(model, SteadyModel):
        pairs = random.choice(model.points, (2, STEPS * HOLD_CYCLES))
        inputs = 0.9 * pairs[0] + 0.1 * pairs[1]
        return Vectors(inputs, np.column_stack([output(inputs) for output in model.maps]))
    low, mean, high = np.array([(signal.minimum, signal.mean, signal.maximum) for signal in model.inputs]).T
    inputs = np.repeat((mean + random.uniform(low, high, (STEPS, len(mean)))) / 2, HOLD_CYCLES, axis=0)
    outputs, _ = model.simulate(Stepper(model).state[None], inputs[None])
    return Vectors(inputs, outputs[0])
