"""How model.json and envelope.json store a Gaussian process."""

from typing import Self

from pydantic import PositiveFloat, model_validator

from hcci.base.schema import Array, Schema
from hcci.identify.gp.regression import Posterior


class StoredPosterior(Schema):
    points: Array
    values: Array
    lengths: Array
    signal: PositiveFloat
    noise: PositiveFloat

    @model_validator(mode="after")
    def _is_a_process(self) -> Self:
        count, inputs = self.values.size, self.lengths.size
        self.require_shapes(points=(count, inputs), values=(count,), lengths=(inputs,))
        if count == 0 or (self.lengths <= 0).any():
            raise ValueError("a process needs points and positive length scales")
        return self

    @classmethod
    def of(cls, gp: Posterior) -> Self:
        return cls(points=gp.points, values=gp.values, lengths=gp.lengths, signal=gp.signal, noise=gp.noise)

    def restore(self) -> Posterior:
        return Posterior(self.points, self.values, self.lengths, self.signal, self.noise)
