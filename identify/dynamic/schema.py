"""The model.json of a dynamic model. The forms' own classes say what their arrays mean."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, ValidationInfo, field_validator, model_validator

from hcci.base.schema import Array, Schema
from hcci.data.tables.settings import Column
from hcci.identify.dataset.schema import StoredSignal
from hcci.identify.dynamic.form import Form
from hcci.identify.dynamic.settings import MAX_DELAY
from hcci.identify.dynamic.state_space import StateSpace
from hcci.identify.dynamic.svr.form import KernelNarx
from hcci.identify.dynamic.svr.machine import Machine


class StoredStateSpace(Schema):
    hidden: Array
    weights: Array
    observer: Array
    initial: Array
    shares: Array = Field(default_factory=lambda: np.empty(0))

    def check(self, inputs: int, outputs: int) -> None:
        members, states = self.initial.shape
        self.require_shapes(hidden=(members, -1, states + inputs + 1), observer=(members, states, outputs))
        _, units, width = self.hidden.shape
        self.require_shapes(weights=(members, states + outputs, width + units))
        if self.shares.size:
            self.require_shapes(shares=(members, outputs))

    def restore(self) -> StateSpace:
        return StateSpace(self.hidden, self.weights, self.observer, self.initial, self.shares)


class StoredMachine(Schema):
    support: Array
    weights: Array
    gamma: PositiveFloat
    intercept: float

    def check(self, inputs: int, outputs: int) -> None:
        columns = self.support.shape[-1] if self.support.size else 2 * inputs + outputs
        order, remainder = divmod(columns - inputs, inputs + outputs)
        if order < 1 or remainder:
            raise ValueError(f"support vectors of {columns} columns do not fit the signals")
        self.require_shapes(support=(-1, columns))
        self.require_shapes(weights=(len(self.support),))


class StoredKernelNarx(Schema):
    inputs: int
    machines: list[StoredMachine]

    def check(self, inputs: int, outputs: int) -> None:
        if (self.inputs, len(self.machines)) != (inputs, outputs):
            raise ValueError("expected the model's number of inputs, and one machine for each output")
        for machine in self.machines:
            machine.check(inputs, outputs)

    def restore(self) -> KernelNarx:
        machines = (Machine(one.support, one.weights, one.gamma, one.intercept) for one in self.machines)
        return KernelNarx(self.inputs, tuple(machines))


StoredForm = StoredStateSpace | StoredKernelNarx
FORMS: dict[str, type[StoredForm]] = {"state_space": StoredStateSpace, "kernel_narx": StoredKernelNarx}


def store_form(form: Form) -> StoredForm:
    if isinstance(form, StateSpace):
        return StoredStateSpace(
            hidden=form.hidden,
            weights=form.weights,
            observer=form.observer,
            initial=form.initial,
            shares=form.shares,
        )
    assert isinstance(form, KernelNarx)
    machines = [
        StoredMachine(support=one.support, weights=one.weights, gamma=one.gamma, intercept=one.intercept)
        for one in form.machines
    ]
    return StoredKernelNarx(inputs=form.inputs, machines=machines)


class StoredDynamicModel(Schema):
    kind: Literal["dynamic"] = "dynamic"
    form_name: str
    """A key of `FORMS`."""
    family: str
    inputs: list[StoredSignal]
    outputs: list[StoredSignal] = Field(min_length=1)
    delays: tuple[Annotated[int, Field(ge=0, le=MAX_DELAY)], ...]
    form: StoredForm
    noise: tuple[float, ...]
    intervals: tuple[tuple[float, float], ...]
    warmup: NonNegativeInt
    conditions: list[StoredSignal]
    columns: dict[str, Column]

    @field_validator("form", mode="before")
    @classmethod
    def _form_as_named(cls, form: Any, info: ValidationInfo) -> StoredForm:
        if info.data.get("form_name") not in FORMS:
            raise ValueError(f"form_name must be one of {', '.join(FORMS)}")
        return FORMS[info.data["form_name"]].model_validate(form)

    @model_validator(mode="after")
    def _fits_the_signals(self) -> Self:
        if not len(self.outputs) == len(self.delays) == len(self.noise) == len(self.intervals):
            raise ValueError("expected a delay, a noise and an interval for each output")
        if any(output.gain == 0 for output in self.outputs):
            raise ValueError("an output's gain is zero")
        self.form.check(len(self.inputs), len(self.outputs))
        return self
