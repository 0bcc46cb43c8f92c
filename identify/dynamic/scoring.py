"""A finished model against logged rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.signals import scaled
from hcci.identify.dataset.dataset import Dataset
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.diagnostics import noise_floor
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.model import DynamicModel


@dataclass(frozen=True)
class Evaluation:
    """A model's predictions for every row of a dataset.

    Attributes:
        model: The model.
        data: The rows, with their `inputs` [T, nu] and measured `outputs` [T, ny].
        free_run: The free run [T, ny], in the outputs' units. It is NaN in gaps and warm-ups.
        one_step: The one-step predictions [T, ny], likewise.
    """

    model: DynamicModel
    data: Dataset
    free_run: Floats
    one_step: Floats

    @classmethod
    def of(cls, model: DynamicModel, data: Dataset) -> Self:
        outputs, spans = data.kept_outputs(), data.spans()
        free_run = model.run(data.inputs, outputs, spans)
        one_step = model.run(data.inputs, outputs, spans, one_step=True)
        return cls(model, data, free_run, one_step)

    @property
    def errors(self) -> Floats:
        """Measured less the free run, on the rows that are scored, and NaN on the others."""
        return self.data.kept_outputs() - self.free_run

    @property
    def residuals(self) -> Floats:
        """Measured less the one-step prediction, on the same rows."""
        return self.data.kept_outputs() - self.one_step

    def aligned_errors(self) -> Floats:
        """The free run's errors, each beside the inputs that its output answers."""
        return Record(self.data.inputs, self.errors).aligned(self.model.delays).outputs

    def noise_floor(self) -> Floats:
        return noise_floor(scaled(self.data.inputs, self.model.inputs), self.aligned_errors())

    def scores(self) -> dict[str, dict[str, float]]:
        """Each output's figures, in its own unit."""
        errors = self.errors
        scored = (~np.isnan(errors)).sum(axis=0)
        lower, upper = np.array(self.model.intervals).T
        columns = {
            "one_step_rmse": rms(self.residuals),
            "free_run_rmse": rms(errors),
            "noise_floor": self.noise_floor(),
            "spread": np.nanstd(np.where(np.isnan(errors), np.nan, self.data.outputs), axis=0),
            "interval_coverage": ((errors >= lower) & (errors <= upper)).sum(axis=0) / scored,
            "scored_rows": scored,
            "rows_left_out": np.full_like(scored, self.data.counts()["left_out"]),
        }
        return {
            signal.name: {key: values[j].item() for key, values in columns.items()}
            for j, signal in enumerate(self.model.outputs)
        }
