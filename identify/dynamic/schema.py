"""The model.json of a dynamic model."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeInt, ValidationInfo, field_validator, model_validator

from hcci.base.schema import Array, Schema
from hcci.data.tables.settings import Column
from hcci.identify.dataset.data_options import DataOptions
from hcci.identify.dataset.schema import StoredSignal
from hcci.identify.dataset.steady_evidence import SteadyEvidence
from hcci.identify.dynamic.form_schema import StoredForest, StoredForm, form_as_named
from hcci.identify.dynamic.intervals import MOTION_FEATURES, Scatter
from hcci.identify.dynamic.settings import Delay


class StoredScatter(Schema):
    log_size: StoredForest
    levels: Array
    quantiles: Array

    def check(self, inputs: int) -> None:
        self.log_size.check(MOTION_FEATURES + inputs)
        self.require_shapes(levels=(max(self.levels.size, 1),), quantiles=(2, self.levels.size))

    @classmethod
    def of(cls, scatter: Scatter) -> Self:
        return cls(
            log_size=StoredForest.of(scatter.log_size), levels=scatter.levels, quantiles=scatter.quantiles
        )

    def restore(self) -> Scatter:
        return Scatter(self.log_size.restore(), self.levels, self.quantiles)


class StoredDynamicModel(Schema):
    kind: Literal["dynamic"] = "dynamic"
    form_name: str
    """A key of `form_schema.FORMS`."""
    family: str
    inputs: list[StoredSignal]
    outputs: list[StoredSignal] = Field(min_length=1)
    delays: tuple[Delay, ...]
    form: StoredForm
    noise: tuple[float, ...]
    intervals: tuple[tuple[float, float], ...]
    scatter: list[StoredScatter] = Field(default_factory=list)
    warmup: NonNegativeInt
    conditions: list[StoredSignal]
    columns: dict[str, Column]
    data_options: DataOptions = Field(default_factory=DataOptions)
    steady_evidence: SteadyEvidence | None = None
    later_keys = ("scatter", "data_options", "steady_evidence")

    @field_validator("form", mode="before")
    @classmethod
    def _form_as_named(cls, form: Any, info: ValidationInfo) -> StoredForm:
        return form_as_named(form, info.data.get("form_name"))

    @model_validator(mode="after")
    def _fits_the_signals(self) -> Self:
        if not len(self.outputs) == len(self.delays) == len(self.noise) == len(self.intervals):
            raise ValueError("expected a delay, a noise and an interval for each output")
        if any(output.gain == 0 for output in self.outputs):
            raise ValueError("an output's gain is zero")
        if self.steady_evidence:
            self.steady_evidence.check(len(self.inputs), len(self.outputs))
        self.form.check(len(self.inputs), len(self.outputs))
        if self.scatter and len(self.scatter) != len(self.outputs):
            raise ValueError("expected a scatter for each output")
        for scatter in self.scatter:
            scatter.check(len(self.inputs))
        return self
