"""How model.json stores each form. The forms' own classes say what their arrays mean."""

from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, ValidationInfo, field_validator

from hcci.base.schema import Array, Schema
from hcci.identify.dynamic.bank.features import Bank
from hcci.identify.dynamic.bank.form import FilterBank
from hcci.identify.dynamic.bank.network import Network
from hcci.identify.dynamic.bank.trees import Forest
from hcci.identify.dynamic.combination import Combination, Part
from hcci.identify.dynamic.form import Form
from hcci.identify.dynamic.settings import Delay
from hcci.identify.dynamic.state_space import StateSpace
from hcci.identify.dynamic.svr.form import KernelNarx
from hcci.identify.dynamic.svr.machine import Machine


class StoredStateSpace(Schema):
    hidden: Array
    weights: Array
    observer: Array
    initial: Array
    shares: Array = Field(default_factory=lambda: np.empty(0))
    later_keys = ("shares",)

    def check(self, inputs: int, outputs: int) -> None:
        members, states = self.initial.shape
        self.require_shapes(hidden=(members, -1, states + inputs + 1), observer=(members, states, outputs))
        _, units, width = self.hidden.shape
        self.require_shapes(weights=(members, states + outputs, width + units))
        if self.shares.size:
            self.require_shapes(shares=(members, outputs))

    @classmethod
    def of(cls, form: StateSpace) -> Self:
        return cls(
            hidden=form.hidden,
            weights=form.weights,
            observer=form.observer,
            initial=form.initial,
            shares=np.empty(0) if (form.shares == 1 / len(form.shares)).all() else form.shares,
        )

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

    @classmethod
    def of(cls, form: KernelNarx) -> Self:
        machines = [
            StoredMachine(support=one.support, weights=one.weights, gamma=one.gamma, intercept=one.intercept)
            for one in form.machines
        ]
        return cls(inputs=form.inputs, machines=machines)

    def restore(self) -> KernelNarx:
        machines = (Machine(one.support, one.weights, one.gamma, one.intercept) for one in self.machines)
        return KernelNarx(self.inputs, tuple(machines))


class StoredForest(Schema):
    features: list[list[NonNegativeInt]] = Field(min_length=1)
    thresholds: Array
    leaves: Array

    def check(self, features: int) -> None:
        trees, depth = np.array(self.features).shape
        self.require_shapes(thresholds=(trees, depth), leaves=(trees, 2**depth))
        if max(map(max, self.features)) >= features:
            raise ValueError(f"a tree asks for a feature beyond the {features} that there are")

    @classmethod
    def of(cls, forest: Forest) -> Self:
        return cls(features=forest.features.tolist(), thresholds=forest.thresholds, leaves=forest.leaves)

    def restore(self) -> Forest:
        return Forest(np.array(self.features), self.thresholds, self.leaves)


class StoredFilterBank(Schema):
    inputs: int
    lags: tuple[Delay, ...] = Field(min_length=1)
    time_constants: tuple[Annotated[float, Field(ge=1)], ...]
    forests: list[StoredForest]
    networks: list[list[Array]]
    limits: Array
    observer: Array

    def check(self, inputs: int, outputs: int) -> None:
        self.require_shapes(limits=(outputs, 2), observer=(outputs, 2))
        if self.inputs != inputs or len(self.forests) != (0 if self.networks else outputs):
            raise ValueError(
                "expected the model's number of inputs, and networks or a forest for each output"
            )
        features = Bank(inputs, self.lags, self.time_constants).features
        for forest in self.forests:
            forest.check(features)
        for layers in self.networks:
            shapes = [layer.shape for layer in layers]
            widths = [features, *(columns for _, columns in shapes)]
            if widths != [*(rows - 1 for rows, _ in shapes), outputs]:
                raise ValueError(f"layers of the shapes {shapes} do not fit the signals")

    @classmethod
    def of(cls, form: FilterBank) -> Self:
        return cls(
            inputs=form.bank.inputs,
            lags=form.bank.lags,
            time_constants=form.bank.time_constants,
            forests=[StoredForest.of(forest) for forest in form.forests],
            networks=[list(network.layers) for network in form.networks],
            limits=form.limits,
            observer=form.observer,
        )

    def restore(self) -> FilterBank:
        forests = tuple(forest.restore() for forest in self.forests)
        networks = tuple(Network(tuple(layers)) for layers in self.networks)
        bank = Bank(self.inputs, self.lags, self.time_constants)
        return FilterBank(bank, forests, networks, self.limits, self.observer)


class StoredPart(Schema):
    form_name: str
    form: StoredStateSpace | StoredKernelNarx | StoredFilterBank
    columns: tuple[NonNegativeInt, ...] = Field(min_length=1)
    shares: tuple[float, ...]

    @field_validator("form", mode="before")
    @classmethod
    def _form_as_named(cls, form: Any, info: ValidationInfo) -> "StoredForm":
        return form_as_named(form, info.data.get("form_name"))


class StoredCombination(Schema):
    parts: list[StoredPart]
    input_delays: tuple[Delay, ...]
    floors: tuple[float | None, ...]

    def check(self, inputs: int, outputs: int) -> None:
        if (len(self.input_delays), len(self.floors)) != (inputs, outputs):
            raise ValueError("expected a delay for each input, and a floor for each output")
        if {column for part in self.parts for column in part.columns} != set(range(outputs)):
            raise ValueError("expected parts that give just the model's outputs")
        for part in self.parts:
            if not len(part.shares) == len(part.columns) == len(set(part.columns)):
                raise ValueError("expected one share for each of a part's outputs")
            part.form.check(inputs, len(part.columns))

    @classmethod
    def of(cls, form: Combination) -> Self:
        parts = [
            {
                "form_name": one.form.name,
                "form": store_form(one.form),
                "columns": one.columns,
                "shares": one.shares,
            }
            for one in form.parts
        ]
        return cls.model_validate({"parts": parts, "input_delays": form.input_delays, "floors": form.floors})

    def restore(self) -> Combination:
        parts = tuple(Part(part.form.restore(), part.columns, part.shares) for part in self.parts)
        return Combination(parts, self.input_delays, self.floors)


StoredForm = StoredStateSpace | StoredKernelNarx | StoredFilterBank | StoredCombination
FORMS: dict[str, type[StoredForm]] = {
    "state_space": StoredStateSpace,
    "kernel_narx": StoredKernelNarx,
    "filter_bank": StoredFilterBank,
    "combination": StoredCombination,
}


def form_as_named(form: Any, name: str | None) -> StoredForm:
    if name not in FORMS:
        raise ValueError(f"form_name must be one of {', '.join(FORMS)}")
    return FORMS[name].model_validate(form)


def store_form(form: Form) -> StoredForm:
    return FORMS[form.name].of(form)  # type: ignore[arg-type]  # the name tells the class
