"""The envelope that users hold: which settings are stable, by what margin, and under what conditions."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import TypeAdapter
from scipy.stats import qmc

from hcci.identify.arrays import Floats, Mask
from hcci.identify.documents import open_document, write_document
from hcci.identify.dynamic.form import stored_array
from hcci.identify.envelope.reach import Reach
from hcci.identify.envelope.response import Estimate, Response
from hcci.identify.envelope.settings import EnvelopeSettings
from hcci.identify.errors import InputError
from hcci.identify.readers.columns import take_columns

BLOCK = 1024  # settings judged at once, so that memory does not grow with their number
REACH_GAIN = 5.0  # a fifth of the box inside the reached ground counts as a margin of 1


@dataclass(frozen=True)
class Span:
    """An actuator and its limits."""

    name: str
    unit: str
    minimum: float
    maximum: float


@dataclass(frozen=True, eq=False)
class Envelope:
    """Where an engine burns acceptably in steady state.

    Settings are a table with a column for each actuator, or an array with them on its last axis.
    """

    actuators: tuple[Span, ...]
    conditions: Mapping[str, float]
    """The speed and temperatures at which it was found."""
    responses: tuple[Response, ...]
    stable: Floats
    """The points [points, actuators] at which the engine burned steadily."""
    failed: Floats
    """Those at which it did not, or from which the survey turned back."""
    sigmas: float
    caution: float
    reach: float

    @property
    def names(self) -> list[str]:
        return [actuator.name for actuator in self.actuators]

    @cached_property
    def box(self) -> Floats:
        """The actuators' minima, and their maxima."""
        return np.array([(actuator.minimum, actuator.maximum) for actuator in self.actuators]).T

    def contains(self, settings: pd.DataFrame | ArrayLike) -> Mask:
        """Whether each setting is inside."""
        return self.margin(settings) >= 0

    def margin(self, settings: pd.DataFrame | ArrayLike) -> Floats:
        """0 on the edge, about 1 at the deepest, negative outside. The actuators' limits are no edge."""
        if isinstance(settings, pd.DataFrame):
            units = {actuator.name: actuator.unit for actuator in self.actuators}
            settings = take_columns(settings, self.names, units=units)
        given = np.asarray(settings, dtype=float)
        if given.shape[-1:] != (len(self.actuators),):
            raise InputError(f"each setting needs a value for {', '.join(self.names)}, in that order.")
        x = given.reshape(-1, len(self.actuators))
        margins = np.full(len(x), -1.0)
        (in_box,) = np.nonzero((np.abs(self.to_unit(x) - 0.5) <= 0.5 + 1e-9).all(axis=1))
        for start in range(0, len(in_box), BLOCK):
            rows = in_box[start : start + BLOCK]
            u, (slack, error) = self.to_unit(x[rows]), self.slack(x[rows])
            ground = REACH_GAIN * np.minimum(self.ground.covered(u), self.ground.clear(u))
            margins[rows] = np.vstack([slack - self.caution * error, ground]).min(axis=0)
        return margins.reshape(given.shape[:-1])

    def estimate(self, x: Floats) -> dict[str, Estimate]:
        """Each limited measurement's settled mean and scatter at the rows of `x`."""
        return {response.name: response.estimate(x, self.sigmas) for response in self.responses}

    def slack(self, x: Floats) -> tuple[Floats, Floats]:
        """[limits, rows]: the share that is left of the most slack at any point, and its standard error."""
        slack, error = self._stacked(x)
        return slack / self._most_slack, error / self._most_slack

    def _stacked(self, x: Floats) -> tuple[Floats, Floats]:
        estimates = self.estimate(x).values()
        return np.vstack([e.slack for e in estimates]), np.vstack([e.error for e in estimates])

    @cached_property
    def _most_slack(self) -> Floats:
        return np.asarray(np.maximum(np.abs(self._stacked(self.stable)[0]).max(axis=1, keepdims=True), 1e-12))

    @cached_property
    def ground(self) -> Reach:
        """What the points cover. A failure that the models already exclude takes nothing further away."""
        failed = self.failed
        if len(failed):
            slack, error = self.slack(failed)
            failed = failed[(slack + error).min(axis=0, initial=1) > 0]
        return Reach(self.to_unit(self.stable), self.to_unit(failed), self.reach)

    @cached_property
    def share(self) -> float:
        """Of the actuators' box, to about a percent."""
        return float(self.contains(self.from_unit(qmc.Sobol(len(self.actuators), seed=0).random(4096))).mean())

    def to_unit(self, x: Floats) -> Floats:
        """Settings with each actuator's range mapped to [0, 1]."""
        return np.asarray((x - self.box[0]) / (self.box[1] - self.box[0]))

    def from_unit(self, u: Floats) -> Floats:
        """The inverse of `to_unit`."""
        return np.asarray(self.box[0] * (1 - u) + self.box[1] * u)

    def order_of(self, names: Iterable[str], source: object = "the envelope") -> list[int]:
        """Where its actuators stand among `names`, which must be the same: `x[:, order]` suits `contains`."""
        given = list(names)
        if sorted(given) != sorted(self.names):
            raise InputError(
                f"{source} is for {', '.join(self.names)}, but the actuators are {', '.join(given)}. "
                "Give an envelope of this engine, or survey it."
            )
        return [given.index(name) for name in self.names]

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the envelope as plain JSON."""
        body = {name: getattr(self, name) for name in self.__dataclass_fields__}
        write_document(Path(path), "envelope", body)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read an envelope.json, or the one in a folder."""
        with open_document(Path(path), "envelope") as body:
            actuators = TypeAdapter(tuple[Span, ...]).validate_python(body["actuators"])
            responses = tuple(Response.from_document(one, len(actuators)) for one in body["responses"])
            stable, failed = (stored_array(body[key], -1, len(actuators)) for key in ("stable", "failed"))
            if not (responses and len(stable) and all(0 < a.maximum - a.minimum < np.inf for a in actuators)):
                raise ValueError("it lacks measurements, points or ranges")
            conditions = {str(name): float(value) for name, value in body["conditions"].items()}
            rules = EnvelopeSettings(sigmas=body["sigmas"], caution=body["caution"], reach=body["reach"])
            return cls(
                actuators, conditions, responses, stable, failed, rules.sigmas, rules.caution, rules.reach
            )
