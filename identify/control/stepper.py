"""A dynamic model that keeps its state from one cycle to the next."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from hcci.base.arrays import Floats
from hcci.base.errors import InputError, suggest
from hcci.identify.dynamic.model import DynamicModel

SETTLING_CYCLES = 3000
"""Long enough for cylinder walls, which take some hundred cycles."""


class Stepper:
    """Runs a model a cycle at a time, in physical units. It starts at rest at the training means.

    Inputs are given by name, and one that is left out keeps its last value.
    """

    def __init__(self, model: DynamicModel) -> None:
        if not isinstance(model, DynamicModel):
            raise InputError("A steady-state model has no cycles to step. Use a model from `hcci fit`.")
        self.model = model
        self._columns = {signal.name: column for column, signal in enumerate(model.inputs)}
        self.inputs: Floats = np.array([signal.mean for signal in model.inputs])
        self.state = model.initial_state(self.inputs[None], np.full((1, len(model.outputs)), np.nan))
        self.settle({})

    def step(self, inputs: Mapping[str, float]) -> dict[str, float]:
        """Run one cycle, and return its outputs."""
        return self._hold(inputs, 1)

    def settle(self, inputs: Mapping[str, float]) -> dict[str, float]:
        """Hold `inputs` until the model is at rest, and return its outputs there."""
        return self._hold(inputs, SETTLING_CYCLES)

    def warm_up(self, inputs: ArrayLike, outputs: ArrayLike) -> None:
        """Take the state from the latest cycles: inputs [cycles, nu] and measured outputs [cycles, ny]."""
        applied, measured = np.asarray(inputs, dtype=float), np.asarray(outputs, dtype=float)
        nu, ny = len(self.model.inputs), len(self.model.outputs)
        if applied.shape[1:] != (nu,) or measured.shape != (len(applied), ny) or not len(applied):
            raise InputError(f"A warm-up needs {nu} inputs and {ny} outputs in each of one or more rows.")
        self.state = self.model.initial_state(_finite(applied), measured)
        self.inputs = applied[-1].copy()

    def roll_out(self, candidates: Mapping[str, ArrayLike]) -> dict[str, Floats]:
        """The outputs [candidates, cycles] that each input sequence would give from the present state.

        The inputs' arrays broadcast to [candidates, cycles]. The state stays as it is.
        """
        sequences = self._filled(candidates)
        if sequences.ndim != 3:
            raise InputError("Give at least one input as an array of [candidates, cycles].")
        outputs, _ = self.model.simulate(np.tile(self.state, (len(sequences), 1)), sequences)
        return {signal.name: outputs[..., j] for j, signal in enumerate(self.model.outputs)}

    def _hold(self, inputs: Mapping[str, float], cycles: int) -> dict[str, float]:
        self.inputs = self._filled(inputs)
        outputs, states = self.model.simulate(self.state[None], np.tile(self.inputs, (1, cycles, 1)))
        self.state = states[0]
        return dict(zip((signal.name for signal in self.model.outputs), outputs[0, -1].tolist(), strict=True))

    def _filled(self, given: Mapping[str, ArrayLike]) -> Floats:
        filled = np.empty((*np.broadcast(0, *given.values()).shape, len(self.inputs)))
        filled[...] = self.inputs
        for name, values in given.items():
            if name not in self._columns:
                raise InputError(f"The model has no input {name!r}. {suggest(name, self._columns)}")
            filled[..., self._columns[name]] = values
        return _finite(filled)


def _finite(inputs: Floats) -> Floats:
    if not np.isfinite(inputs).all():
        raise InputError("An input is empty or infinite. A model needs every input in every cycle.")
    return inputs
