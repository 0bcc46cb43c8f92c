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
from scipy.spatial.distance import cdist
from scipy.stats import qmc

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError
from hcci.base.json_files import open_document, write_document
from hcci.data.tables.columns import take_columns
from hcci.identify.envelope.reach import Reach
from hcci.identify.envelope.response import Estimate, Response
from hcci.identify.envelope.schema import StoredActuator, StoredEnvelope, StoredResponse

BLOCK = 1024  # settings judged at once, so that memory does not grow with their number
GAIN = 5.0  # a distance of a fifth of the box counts as a margin of 1
UNSEEN = 0.6  # the share of the worst stable point's slack that stays outside
AT_EDGE = 0.1  # slack below which a failure is no surprise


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
            margins[rows] = self.margins(x[rows]).min(axis=1)
        return margins.reshape(given.shape[:-1])

    def margins(self, x: Floats) -> Floats:
        """[rows, conditions]: the smooth parts whose least is `margin`, for rows inside the box."""
        return self.margins_from(self.to_unit(x), *self.slack(x))

    def margins_from(self, u: Floats, slack: Floats, error: Floats) -> Floats:
        """`margins` in the unit box, for a caller that has the slack already."""
        limits = (slack - np.maximum(self.caution * error, self.floors)) / (1 - self.floors)
        return np.vstack([limits, GAIN * self.ground.covered(u), GAIN * self.clearance(u, slack)]).T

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
        """What the stable points cover."""
        return Reach(self.to_unit(self.stable), self.reach)

    @cached_property
    def _failed_slack(self) -> Floats:
        return self.slack(self.failed)[0] if len(self.failed) else np.empty((len(self._most_slack), 0))

    @cached_property
    def floors(self) -> Floats:
        """[limits, 1]: the least slack down to which the models are believed.

        That is part of the way from the worst stable point to the limit. But where the engine has failed
        twice with less slack than nearly all stable points have, it has a cliff there, before the limit.
        """
        stable, failed = self.slack(self.stable)[0], self._failed_slack
        floors = UNSEEN * np.maximum(stable.min(axis=1), 0)
        suspect = (failed < np.quantile(stable, 0.15, axis=1, keepdims=True)) & (failed.min(axis=0) > AT_EDGE)
        suspect &= failed == np.where(suspect, failed, np.inf).min(axis=0)
        for limit in np.flatnonzero(suspect.sum(axis=1) > 1):
            cliff = np.sort(failed[limit, suspect[limit]])[-2]
            floors[limit] = np.clip(cliff + 0.02, floors[limit], 0.9)
        return np.asarray(floors[:, None])

    def clearance(self, u: Floats, slack: Floats) -> Floats:
        """Negative in the shadow of a failure: near it, and with hardly more slack than it had.

        So a failure that the models foresee takes nothing further away, and one that they cannot explain
        takes everything that is not clearly nearer to a stable point.
        """
        if not len(self.failed):
            return np.ones(len(u))
        further = cdist(self.to_unit(self.failed), u) - 1.5 * cdist(self.ground.stable, u).min(axis=0)
        tightest, least = self._failed_slack.argmin(axis=0), self._failed_slack.min(axis=0)
        deeper = slack[tightest] - (least + np.maximum(least, 0.02) ** 2 / 0.4)[:, None]
        return np.asarray(np.maximum(further, deeper / GAIN).min(axis=0))

    @cached_property
    def share(self) -> float:
        """Of the actuators' box, to about a percent."""
        return float(
            self.contains(self.from_unit(qmc.Sobol(len(self.actuators), seed=0).random(4096))).mean()
        )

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
        """Write the envelope as plain JSON to the file `path`, or to envelope.json if that is a folder."""
        stored = StoredEnvelope(
            actuators=[
                StoredActuator(name=one.name, unit=one.unit, minimum=one.minimum, maximum=one.maximum)
                for one in self.actuators
            ],
            conditions=dict(self.conditions),
            responses=[StoredResponse.of(response) for response in self.responses],
            stable=self.stable,
            failed=self.failed,
            sigmas=self.sigmas,
            caution=self.caution,
            reach=self.reach,
        )
        write_document(Path(path), "envelope", stored.model_dump())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read an envelope.json, or the one in a folder."""
        with open_document(Path(path), "envelope") as body:
            stored = StoredEnvelope.model_validate(body)
        return cls(
            actuators=tuple(Span(one.name, one.unit, one.minimum, one.maximum) for one in stored.actuators),
            conditions=stored.conditions,
            responses=tuple(response.restore() for response in stored.responses),
            stable=stored.stable,
            failed=stored.failed,
            sigmas=stored.sigmas,
            caution=stored.caution,
            reach=stored.reach,
        )
