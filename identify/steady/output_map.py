"""The map of one output, with its uncertainty."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.gp.regression import Posterior
from hcci.identify.gp.schema import StoredPosterior
from hcci.identify.steady.schema import StoredOutputMap, StoredSurface
from hcci.identify.surface.form import Surface

BLOCK_ROWS = 128  # whose deviations are computed at once, which bounds the memory


@dataclass(frozen=True, eq=False)
class OutputMap:
    """One output: the sum of its surfaces."""

    family: str
    surfaces: tuple[Surface, ...]
    reference: Posterior
    """Gives the surfaces' uncertainty, whatever their family. It has no part in the prediction."""
    missing: tuple[int, ...]
    """The model's points at which this output was not measured."""
    nmse: float | None = None
    """Its score on points that it has not seen, if there is one."""

    def store(self) -> StoredOutputMap:
        surfaces = [StoredSurface.of(surface) for surface in self.surfaces]
        reference = StoredPosterior.of(self.reference)
        return StoredOutputMap(
            family=self.family, surfaces=surfaces, reference=reference, missing=self.missing, nmse=self.nmse
        )

    @classmethod
    def restore(cls, stored: StoredOutputMap) -> Self:
        surfaces = tuple(surface.restore() for surface in stored.surfaces)
        return cls(stored.family, surfaces, stored.reference.restore(), stored.missing, stored.nmse)

    def __call__(self, x: Floats) -> Floats:
        return np.asarray(sum(surface(x) for surface in self.surfaces))

    def with_deviation(self, x: Floats) -> tuple[Floats, Floats]:
        """The prediction, and the root mean square of its error if the engine is drawn from `reference`."""
        predicted, deviations = self(x), np.empty(len(x))
        for start in range(0, len(x), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            expected, deviation = self.reference.predict(x[rows])
            deviations[rows] = np.hypot(deviation, predicted[rows] - expected)
        return predicted, deviations
