"""A finished model against logged rows."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.pages.notebook import Summarized
from hcci.data.signals import scaled
from hcci.identify.dataset.dataset import Dataset
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.diagnostics import noise_floor
from hcci.identify.dynamic.metrics import column_mean, rms
from hcci.identify.dynamic.model import DynamicModel


@dataclass(frozen=True, repr=False)
class Evaluation(Summarized):
    """A model's predictions for every row of a dataset.

    Attributes:
        model: The model.
        data: The rows, with their `inputs` [T, nu] and measured `outputs` [T, ny].
        free_run: The free run [T, ny], in the outputs' units. It is NaN in gaps and warm-ups.
    """

    model: DynamicModel
    data: Dataset
    free_run: Floats

    @classmethod
    def of(cls, model: DynamicModel, data: Dataset) -> Self:
        return cls(model, data, model.run(data.inputs, data.kept_outputs(), data.spans()))

    @cached_property
    def one_step(self) -> Floats:
        """The one-step predictions [T, ny], with NaN where the free run has it."""
        return self.model.run(self.data.inputs, self.data.kept_outputs(), self.data.spans(), one_step=True)

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The lower and the upper ends [T, ny] of the free run's 95% intervals."""
        return self.model.bounds(self.data.inputs, self.free_run)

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

    def inside(self) -> Floats:
        """[T, ny]: 1 where a measurement is in its interval, 0 where it is not, and NaN where unscored."""
        lower, upper = self.bounds
        measured = self.data.outputs
        return np.where(np.isnan(self.errors), np.nan, (measured >= lower) & (measured <= upper))

    def coverage_by_level(self) -> Floats:
        """[ny, 5]: the share inside the intervals, in each fifth of the rows from low predictions to high."""
        coverage = []
        for predicted, inside in zip(self.free_run.T, self.inside().T, strict=True):
            rising = inside[np.argsort(predicted, kind="stable")]
            coverage.append([column_mean(fifth) for fifth in np.array_split(rising[~np.isnan(rising)], 5)])
        return np.array(coverage)

    def scores_by_record(self, record_names: Sequence[str]) -> list[dict[str, Any]]:
        """Each record's rows, and its outputs' free-run RMSE and bias in their own units."""
        names, errors = [signal.name for signal in self.model.outputs], self.errors
        scores = []
        for number in np.unique(self.data.record_numbers):
            rows = self.data.record_numbers == number
            scores.append(
                {
                    "record": record_names[number],
                    "rows": int(rows.sum()),
                    "free_run_rmse": dict(zip(names, rms(errors[rows]).tolist(), strict=True)),
                    "bias": dict(zip(names, (-column_mean(errors[rows])).tolist(), strict=True)),
                }
            )
        return scores

    def scores(self) -> dict[str, dict[str, float]]:
        """Each output's figures, in its own unit."""
        errors = self.errors
        scored = (~np.isnan(errors)).sum(axis=0)
        columns = {
            "one_step_rmse": rms(self.residuals),
            "free_run_rmse": rms(errors),
            "bias": -column_mean(errors),
            "noise_floor": self.noise_floor(),
            "spread": np.nanstd(np.where(np.isnan(errors), np.nan, self.data.outputs), axis=0),
            "interval_coverage": column_mean(self.inside()),
            "scored_rows": scored,
            "rows_left_out": np.full_like(scored, self.data.counts()["left_out"]),
        }
        return {
            signal.name: {key: values[j].item() for key, values in columns.items()}
            for j, signal in enumerate(self.model.outputs)
        }

    def score_table(self) -> pd.DataFrame:
        """The main `scores`, with a row for each output."""
        table = pd.DataFrame.from_dict(self.scores(), orient="index")
        table["unit"] = [signal.unit for signal in self.model.outputs]
        return table[["unit", "free_run_rmse", "one_step_rmse", "noise_floor", "spread", "interval_coverage"]]

    def _overview(self) -> tuple[str, pd.DataFrame]:
        return f"A dynamic model ({self.model.family}) on {len(self.data):,} rows:", self.score_table()
