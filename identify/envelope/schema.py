"""envelope.json. `Envelope` and `ResponseModel` say what its numbers mean."""

from typing import Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from hcci.base.schema import Array, Schema
from hcci.identify.envelope.response import ResponseModel
from hcci.identify.envelope.settings import StabilityLimit
from hcci.identify.gp.schema import StoredPosterior


class StoredActuator(Schema):
    name: str
    unit: str
    minimum: float
    maximum: float


class StoredResponse(Schema):
    name: str
    unit: str
    limit: StabilityLimit
    means: list[StoredPosterior] = Field(min_length=1)
    slope: float
    steadiness: StoredPosterior | None

    def check(self, actuators: int) -> None:
        for mean in self.means:
            mean.require_shapes(lengths=(actuators,))
        if self.steadiness:
            self.steadiness.require_shapes(lengths=(actuators + 1,))

    @classmethod
    def of(cls, response: ResponseModel) -> Self:
        return cls(
            name=response.name,
            unit=response.unit,
            limit=response.limit,
            means=[StoredPosterior.of(mean) for mean in response.means],
            slope=response.slope,
            steadiness=StoredPosterior.of(response.steadiness) if response.steadiness else None,
        )

    def restore(self) -> ResponseModel:
        means = tuple(mean.restore() for mean in self.means)
        steadiness = self.steadiness.restore() if self.steadiness else None
        return ResponseModel(self.name, self.unit, self.limit, means, self.slope, steadiness)


class StoredEnvelope(Schema):
    actuators: list[StoredActuator]
    conditions: dict[str, float]
    responses: list[StoredResponse] = Field(min_length=1)
    stable: Array
    failed: Array
    sigmas: NonNegativeFloat
    caution: NonNegativeFloat
    reach: PositiveFloat

    @model_validator(mode="after")
    def _fits_the_actuators(self) -> Self:
        count = len(self.actuators)
        self.require_shapes(stable=(-1, count), failed=(-1, count))
        if self.stable.size == 0 or any(one.minimum >= one.maximum for one in self.actuators):
            raise ValueError("expected stable points, and a range for each actuator")
        for response in self.responses:
            response.check(count)
        return self
