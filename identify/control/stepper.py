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

    Args:
        model: A dynamic model.

    Attributes:
        inputs: The inputs [nu] of the last cycle, in the model's order.
        state: The model's flat state [nx].

    Example:
        stepper = Stepper(load_model("runs/run-1"))
        ca50 = stepper.step({"evc": -95.0})["ca50"]
    """

    def __init__(self, model: DynamicModel) -> None:
        if not isinstance(model, DynamicModel):
            raise InputError("A steady-state model has no cycles to step. Use a model from `hcci fit`.")
        self.model = model
        self._columns = {signal.name: column for column, signal in enumerate(model.inputs)}
        self._output_names = [signal.name for signal in model.outputs]
        self.inputs: Floats = np.array([signal.mean for signal in model.inputs])
        self.state = model.initial_state(self.inputs[None], np.full((1, len(model.outputs)), np.nan))
        self.settle({})

    def step(
        self, inputs: Mapping[str, float], measured: Mapping[str, float] | None = None
    ) -> dict[str, float]:
        """Run one cycle.

        Args:
            inputs: The cycle's inputs by name, in their own units.
            measured: The outputs that were measured in it, by name. They correct the state for the cycles
                that follow. One that is left out or NaN corrects nothing, nor does one that has a delay.

        Returns:
            The outputs by name, as predicted before this cycle's measurements were read.
        """
        row = self._input_array(inputs)
        outputs, self.state = self.model.step(self.state, row, self._measured_array(measured or {}))
        self.inputs = row
        return dict(zip(self._output_names, outputs.tolist(), strict=True))

    def settle(self, inputs: Mapping[str, float]) -> dict[str, float]:
        """Hold `inputs` until the model is at rest, and return its outputs there by name."""
        self.inputs = self._input_array(inputs)
        outputs, states = self.model.simulate(self.state[None], np.tile(self.inputs, (1, SETTLING_CYCLES, 1)))
        self.state = states[0]
        return dict(zip(self._output_names, outputs[0, -1].tolist(), strict=True))

    def warm_up(self, inputs: ArrayLike, outputs: ArrayLike) -> None:
        """Take the state from the latest cycles.

        Args:
            inputs: What was applied [cycles, nu], oldest first, in the model's order and units.
            outputs: What was measured [cycles, ny], with NaN where nothing was.
        """
        applied, measured = np.asarray(inputs, dtype=float), np.asarray(outputs, dtype=float)
        nu, ny = len(self.model.inputs), len(self.model.outputs)
        if applied.shape[1:] != (nu,) or measured.shape != (len(applied), ny) or not len(applied):
            raise InputError(f"A warm-up needs {nu} inputs and {ny} outputs in each of one or more rows.")
        self.state = self.model.initial_state(_finite(applied), measured)
        self.inputs = applied[-1].copy()

    def roll_out(self, candidates: Mapping[str, ArrayLike]) -> dict[str, Floats]:
        """Try input sequences from the present state, which stays as it is.

        Args:
            candidates: By input, an array that broadcasts to [candidates, cycles], in the input's unit.

        Returns:
            By output, what each sequence would give [candidates, cycles], in the output's unit.
        """
        sequences = self._input_array(candidates)
        if sequences.ndim != 3:
            raise InputError("Give at least one input as an array of [candidates, cycles].")
        outputs, _ = self.model.simulate(np.tile(self.state, (len(sequences), 1)), sequences)
        return {name: outputs[..., j] for j, name in enumerate(self._output_names)}

    def _measured_array(self, given: Mapping[str, float]) -> Floats:
        """A log's whole row may be given. But if an output is missing, an unknown name may be a typo."""
        names = self._output_names
        unknown = [name for name in given if name not in names and name not in self._columns]
        if unknown and not all(name in given for name in names):
            raise InputError(f"The model has no output {unknown[0]!r}. {suggest(unknown[0], names)}")
        values = np.array([given.get(name, np.nan) for name in names], dtype=float)
        return np.where(np.isfinite(values), values, np.nan)

    def _input_array(self, given: Mapping[str, ArrayLike]) -> Floats:
        array = np.empty((*np.broadcast(0, *given.values()).shape, len(self.inputs)))
        array[...] = self.inputs
        for name, values in given.items():
            if name not in self._columns:
                raise InputError(f"The model has no input {name!r}. {suggest(name, self._columns)}")
            array[..., self._columns[name]] = values
        return _finite(array)


def _finite(inputs: Floats) -> Floats:
    if not np.isfinite(inputs).all():
        raise InputError("An input is empty or infinite. A model needs every input in every cycle.")
    return inputs
