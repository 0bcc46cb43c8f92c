"""risk.json. `RiskModel` and `FeatureBank` say what its numbers mean."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat

from hcci.base.schema import Array, Schema
from hcci.identify.risk.exceedance import ScatterModel
from hcci.identify.risk.features import FeatureBank
from hcci.identify.risk.guard_limit import GuardLimit


class StoredActuator(Schema):
    name: str
    minimum: float
    maximum: float
    safe_level: float


class StoredCondition(Schema):
    name: str
    nominal: float | None
    tolerance: PositiveFloat


class StoredLimit(Schema):
    guard: str
    signal: str
    sign: Literal[1, -1]
    value: float
    columns: tuple[str, ...]
    invalid_crosses: bool
    safe_distance: PositiveFloat | None

    def restore(self) -> GuardLimit:
        return GuardLimit(self.guard, self.signal, self.sign, self.value, self.columns, self.invalid_crosses)


class StoredScatter(Schema):
    weights: Array
    threshold: Array
    mean_excess: Array

    def restore(self) -> ScatterModel:
        return ScatterModel(self.weights, self.threshold, self.mean_excess)


class StoredRisk(Schema):
    actuators: list[StoredActuator] = Field(min_length=1, max_length=200)
    conditions: list[StoredCondition] = Field(max_length=200)
    limits: list[StoredLimit]
    cycles_after_misfire: NonNegativeInt
    frequencies: Array
    phases: Array
    growth: Array
    weights: Array
    covariance_root: Array
    drift: Array
    scatter: StoredScatter | None
    crossing_rates: list[Array | None]
    """For each limit, if it has been crossed."""

    def check(self, bank: FeatureBank, design_size: int) -> None:
        limits = len(self.limits)
        self.require_shapes(
            frequencies=bank.frequencies.shape,
            phases=bank.phases.shape,
            weights=(bank.size, limits),
            covariance_root=(bank.size, bank.size),
            growth=(limits,),
            drift=(limits,),
        )
        if self.scatter:
            self.scatter.require_shapes(
                weights=(design_size, limits), threshold=(limits,), mean_excess=(limits,)
            )
        shapes = {rate.shape for rate in self.crossing_rates if rate is not None}
        if len(self.crossing_rates) != limits or shapes - {(design_size,)}:
            raise ValueError(f"crossing_rates needs null or {design_size} numbers for each limit")
