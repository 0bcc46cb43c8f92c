"""The next command as a function of the next cycle's measurements, so that a report is answered at once.

The plans are made beforehand, for the predicted outputs and for a large error of each output either way. This
is the advanced-step scheme of Zavala and Biegler (2009), with interpolation in place of sensitivities.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats

SCENARIO_SIGMAS = 4.0
"""The errors that are planned for, in standard deviations of the noise. Larger ones count as these."""


def scenario_errors(noise: Floats) -> Floats:
    """[1 + 2 ny, ny]: no error, then each output's above the prediction, then each one's below it."""
    errors = SCENARIO_SIGMAS * np.diag(noise)
    return np.vstack([np.zeros(len(noise)), errors, -errors])


@dataclass(frozen=True)
class FeedbackLaw:
    """What it gives is a convex combination of `levels`, and so keeps any linear limit that they all keep."""

    outputs: Sequence[str]
    predicted: Sequence[float]
    noise: Sequence[float]
    levels: Floats
    """[1 + 2 ny, na]: the command for each of `scenario_errors`, in the actuators' units."""
    binding: frozenset[str]
    """The limits that kept the plan from a lower cost."""

    def command(self, measured: Mapping[str, float]) -> Floats:
        """The levels [na] after a cycle with these outputs by name. One that is absent is as predicted."""
        errors = [
            (measured.get(name, predicted) - predicted) / (SCENARIO_SIGMAS * noise)
            for name, predicted, noise in zip(self.outputs, self.predicted, self.noise, strict=True)
        ]
        weights = [max(sign * error, 0.0) for sign in (1, -1) for error in errors]
        change = np.dot(weights, self.levels[1:] - self.levels[0]) / max(sum(weights), 1.0)
        return np.asarray(self.levels[0] + change)
