"""envelope.json. `Envelope` and `ResponseModel` say what its numbers mean."""

from dataclasses import asdict, replace
from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from hcci.base.schema import Array, Schema
from hcci.identify.envelope.conditions import Condition, usual_tolerance
from hcci.identify.envelope.response import ResponseModel
from hcci.identify.envelope.scale import Scale, Trend
from hcci.identify.envelope.settings import StabilityLimit
from hcci.identify.gp.regression import Posterior
from hcci.identify.gp.schema import StoredPosterior


class StoredActuator(Schema):
    name: str
    unit: str
    minimum: float
    maximum: float


class StoredCondition(Schema):
    name: str
    unit: str
    value: float
    tolerance: PositiveFloat | None
    """None stands for the usual one."""
    varies: bool

    def restore(self) -> Condition:
        tolerance = self.tolerance or usual_tolerance(self.name, self.unit, self.value)
        return Condition(self.name, self.unit, self.value, tolerance, self.varies)


class StoredWeightedPosterior(StoredPosterior):
    errors: Array

    @classmethod
    def of(cls, gp: Posterior) -> Self:
        return cls(**dict(StoredPosterior.of(gp)), errors=np.broadcast_to(gp.errors, gp.values.shape))

    def restore(self) -> Posterior:
        return replace(super().restore(), errors=self.errors)


class StoredScale(Schema):
    logarithmic: bool
    growth: float
    center: float


class StoredTrend(Schema):
    slope: float
    bend: float
    center: float


class StoredResponse(Schema):
    name: str
    unit: str
    limit: StabilityLimit
    scale: StoredScale
    means: list[StoredWeightedPosterior] = Field(min_length=1)
    trend: StoredTrend
    steadiness: StoredWeightedPosterior | None

    def check(self, inputs: int) -> None:
        for mean in self.means:
            mean.require_shapes(lengths=(inputs,), errors=mean.values.shape)
        if self.steadiness:
            self.steadiness.require_shapes(lengths=(inputs + 1,), errors=self.steadiness.values.shape)

    @classmethod
    def of(cls, response: ResponseModel) -> Self:
        return cls(
            name=response.name,
            unit=response.unit,
            limit=response.limit,
            scale=StoredScale(**asdict(response.scale)),
            means=[StoredWeightedPosterior.of(mean) for mean in response.means],
            trend=StoredTrend(**asdict(response.trend)),
            steadiness=StoredWeightedPosterior.of(response.steadiness) if response.steadiness else None,
        )

    def restore(self) -> ResponseModel:
        means = tuple(mean.restore() for mean in self.means)
        steadiness = self.steadiness.restore() if self.steadiness else None
        scale, trend = Scale(**dict(self.scale)), Trend(**dict(self.trend))
        return ResponseModel(self.name, self.unit, self.limit, scale, means, trend, steadiness)


class StoredEnvelope(Schema):
    actuators: list[StoredActuator]
    conditions: list[StoredCondition]
    responses: list[StoredResponse] = Field(min_length=1)
    stable: Array
    failed: Array
    sigmas: NonNegativeFloat
    caution: NonNegativeFloat
    reach: PositiveFloat
    random_slabs: int = Field(ge=0, le=10_000)
    min_hole_radius: NonNegativeFloat

    @model_validator(mode="after")
    def _fits_the_actuators(self) -> Self:
        count = len(self.actuators) + sum(condition.varies for condition in self.conditions)
        self.require_shapes(stable=(-1, count), failed=(-1, count))
        if self.stable.size == 0 or any(one.minimum >= one.maximum for one in self.actuators):
            raise ValueError("expected stable points, and a range for each actuator")
        for response in self.responses:
            response.check(count)
        return self
