"""The filter-bank form: a function of the inputs' past alone, which therefore cannot diverge."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.jit import kernel
from hcci.identify.dynamic.bank.features import Bank
from hcci.identify.dynamic.bank.network import Network
from hcci.identify.dynamic.bank.trees import Forest

BLOCK_ROWS = 1000
"""Rows whose features are held at once, so that they stay in the processor's cache."""


@dataclass(frozen=True)
class FilterBank:
    """Each output is its forest, or the mean of the networks, on the bank's features, plus an offset:

        y = clip(readout(features), limits) + offset
        offset_next = pole * (offset + gain * (measured - y))       the gain only where y is measured

    The state is the bank's, and then the offsets.
    """

    name: ClassVar[str] = "filter_bank"

    bank: Bank
    forests: tuple[Forest, ...]
    """One for each output, or none."""
    networks: tuple[Network, ...]
    limits: Floats
    """[ny, 2]: the lowest and the highest readout."""
    observer: Floats
    """[ny, 2]: each offset's pole and gain, both from 0 to 1."""

    @property
    def start(self) -> Floats:
        return np.zeros(self.bank.states + len(self.limits))

    @property
    def size(self) -> int:
        readout = sum(one.size for one in self.forests) + sum(one.size for one in self.networks)
        return readout + self.limits.size + self.observer.size

    @property
    def operations(self) -> tuple[int, int]:
        """A tree's comparison counts as a multiply-add."""
        comparisons = sum(forest.thresholds.size + len(forest.leaves) for forest in self.forests)
        return self.bank.features + comparisons + sum(network.size for network in self.networks), 0

    def run(self, states: Floats, inputs: Floats, measured: Floats) -> tuple[Floats, Floats]:
        runs, rows, _ = inputs.shape
        memory, offsets = (part.copy() for part in np.hsplit(states, [self.bank.states]))
        outputs = np.empty((runs, rows, len(self.limits)))
        block = max(BLOCK_ROWS // max(runs, 1), 1)
        for start in range(0, rows, block):
            span = np.s_[:, start : start + block]
            outputs[span] = self.readout(self.bank.advance(memory, inputs[span])).reshape(outputs[span].shape)
        add_offsets(self.observer, offsets, measured, outputs)
        return outputs, np.hstack([memory, offsets])

    def readout(self, features: Floats) -> Floats:
        """The outputs [rows, ny] without their offsets, for features [features, rows]."""
        if self.forests:
            outputs = np.column_stack([forest(features) for forest in self.forests])
        else:
            outputs = np.mean([network(features) for network in self.networks], axis=0)
        return np.asarray(np.clip(outputs, *self.limits.T))

    def only(self, columns: Sequence[int]) -> "FilterBank":
        """The form that gives just these outputs."""
        kept = list(columns)
        forests = tuple(self.forests[j] for j in kept) if self.forests else ()
        networks = tuple(Network((*one.layers[:-1], one.layers[-1][:, kept])) for one in self.networks)
        return replace(
            self, forests=forests, networks=networks, limits=self.limits[kept], observer=self.observer[kept]
        )


@kernel
def add_offsets(observer: Floats, offsets: Floats, measured: Floats, outputs: Floats) -> None:
    """Add the offsets [B, ny] to `outputs` [B, T, ny] as they follow `measured`. Both change in place."""
    for b in range(outputs.shape[0]):
        for k in range(outputs.shape[1]):
            for j in range(outputs.shape[2]):
                outputs[b, k, j] += offsets[b, j]
                if k < measured.shape[1] and not np.isnan(measured[b, k, j]):
                    offsets[b, j] += observer[j, 1] * (measured[b, k, j] - outputs[b, k, j])
                # An offset that died away would become denormal, which is slow.
                offsets[b, j] *= observer[j, 0] if abs(offsets[b, j]) > 1e-30 else 0.0
