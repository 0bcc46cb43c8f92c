"""The NARX form: one support-vector machine for each output, run together."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.identify.dynamic.svr.kernels import embed, narx_recursion
from hcci.identify.dynamic.svr.machine import Machine


@dataclass(frozen=True)
class KernelNarx:
    """Output j is `machines[j]` at the regressor [u[k], state], with the state

        u[k-1], y[k-1], ..., u[k-order], y[k-order]

    A machine of a lower order has fewer columns, and reads only the start of the regressor. The state takes
    in the measured output where there is one, and else the predicted one.
    """

    name: ClassVar[str] = "kernel_narx"

    inputs: int
    """How many there are."""
    machines: tuple[Machine, ...]

    @property
    def start(self) -> Floats:
        return np.zeros(max(machine.support.shape[1] for machine in self.machines) - self.inputs)

    @property
    def size(self) -> int:
        return sum(machine.support.size + machine.weights.size + 2 for machine in self.machines)

    @property
    def operations(self) -> tuple[int, int]:
        kernels = sum(len(machine.weights) for machine in self.machines)
        return sum(machine.support.size for machine in self.machines) + 2 * kernels, kernels

    def run(self, states: Floats, inputs: Floats, measured: Floats) -> tuple[Floats, Floats]:
        final, outputs = states.copy(), np.empty((*inputs.shape[:2], len(self.machines)))
        narx_recursion(*self._packed, final, inputs, measured, outputs)
        return outputs, final

    @cached_property
    def _packed(self) -> tuple[Floats, Floats, Ints, Floats, Ints, Floats]:
        """All machines side by side, as `narx_recursion` takes them."""
        points = [embed(machine.support, machine.gamma) for machine in self.machines]
        widths = np.array([len(part) for part in points])
        bounds = np.cumsum([0, *(part.shape[1] for part in points)])
        support, scales = np.zeros((widths.max(), bounds[-1])), np.zeros((len(points), widths.max()))
        for j, machine in enumerate(self.machines):
            support[: widths[j], bounds[j] : bounds[j + 1]] = points[j]
            scales[j, : widths[j]] = embed(np.ones((1, machine.support.shape[1])), machine.gamma)[:, 0]
        weights = np.concatenate([machine.weights for machine in self.machines])
        intercepts = np.array([machine.intercept for machine in self.machines])
        return support, weights, bounds, scales, widths, intercepts
