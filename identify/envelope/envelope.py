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
from hcci.data.unit_box import UnitBox
from hcci.identify.data_hull import SlabHull
from hcci.identify.envelope.response import Estimate, ResponseModel
from hcci.identify.envelope.schema import StoredActuator, StoredEnvelope, StoredResponse

BLOCK_ROWS = 1024  # settings judged at once, so that memory does not grow with their number
MARGIN_PER_DISTANCE = 5.0  # a fifth of the box counts as a margin of 1

# The rules of `floors` and `clearance`. Slack is a share of the largest, as `Envelope.slack` gives it.
FLOOR_SHARE = 0.6  # of the worst stable point's slack
MAX_FLOOR = 0.9
EDGE_SLACK = 0.1  # below it, a failure is explained by the limit itself
CLIFF_QUANTILE = 0.15  # of the stable points' slack
MIN_FAILURE_SLACK = 0.02
FAILURE_SLACK_SCALE = 0.4
FAILURE_DISTANCE_RATIO = 1.5


@dataclass(frozen=True)
class ActuatorRange:
    """An actuator and its limits."""

    name: str
    unit: str
    minimum: float
    maximum: float


@dataclass(frozen=True, eq=False)
class Envelope:
    """Where an engine burns acceptably in steady state.

    Get one from `Envelope.load` or `fit_envelope`, and ask it with `contains` and `margin`. In its other
    methods, `x` is an array [rows, actuators] in the actuators' units, and `u` the same in the unit box.
    """

    actuators: tuple[ActuatorRange, ...]
    conditions: Mapping[str, float]
    """The speed and temperatures at which it was found."""
    responses: tuple[ResponseModel, ...]
    stable: Floats
    """The points [points, actuators] at which the engine burned steadily."""
    failed: Floats
    """Those at which it did not, or from which the survey turned back."""
    sigmas: float
    caution: float
    reach: float

    @property
    def names(self) -> list[str]:
        """The actuators, in the order in which arrays of settings have them."""
        return [actuator.name for actuator in self.actuators]

    @cached_property
    def box(self) -> Floats:
        """[2, actuators]: their minima and their maxima."""
        return np.array([(actuator.minimum, actuator.maximum) for actuator in self.actuators]).T

    def contains(self, settings: pd.DataFrame | ArrayLike) -> Mask:
        """Whether each setting is inside.

        Args:
            settings: A table with a column for each actuator, or an array [..., actuators] in the order of
                `names` and in the actuators' units.

        Returns:
            A boolean array [...], with a value for each setting.
        """
        return self.margin(settings) >= 0

    def margin(self, settings: pd.DataFrame | ArrayLike) -> Floats:
        """How far each setting is inside.

        Args:
            settings: As for `contains`.

        Returns:
            An array [...] without unit: 0 on the edge, about 1 at the deepest, and negative outside. It does
            not fall toward the actuators' own limits, and is -1 past them.
        """
        if isinstance(settings, pd.DataFrame):
            units = {actuator.name: actuator.unit for actuator in self.actuators}
            settings = take_columns(settings, self.names, units=units)
        given = np.asarray(settings, dtype=float)
        if given.shape[-1:] != (len(self.actuators),):
            raise InputError(f"each setting needs a value for {', '.join(self.names)}, in that order.")
        x = given.reshape(-1, len(self.actuators))
        margins = np.full(len(x), -1.0)
        in_box = np.flatnonzero((np.abs(self.to_unit(x) - 0.5) <= 0.5 + 1e-9).all(axis=1))
        for start in range(0, len(in_box), BLOCK_ROWS):
            rows = in_box[start : start + BLOCK_ROWS]
            margins[rows] = self.margins(x[rows]).min(axis=1)
        return margins.reshape(given.shape[:-1])

    def margins(self, x: Floats) -> Floats:
        """[rows, parts]: the smooth parts whose least is `margin`, for rows inside the box."""
        return self.margins_from(self.to_unit(x), *self.slack(x))

    def margins_from(self, u: Floats, slack: Floats, error: Floats) -> Floats:
        """`margins` in the unit box, for a caller that has the slack already."""
        limits = (slack - np.maximum(self.caution * error, self.floors)) / (1 - self.floors)
        distances = np.vstack([self.hull.margin(u), self.clearance(u, slack)])
        return np.vstack([limits, MARGIN_PER_DISTANCE * distances]).T

    def estimate(self, x: Floats) -> dict[str, Estimate]:
        """Each limited measurement's settled mean and scatter at the rows of `x`."""
        return {response.name: response.estimate(x, self.sigmas) for response in self.responses}

    def slack(self, x: Floats) -> tuple[Floats, Floats]:
        """The distance to each limit, and its standard error: both [limits, rows].

        They are shares of that limit's largest distance at any stable point.
        """
        slack, error = self._slack_in_units(x)
        return slack / self._max_slack, error / self._max_slack

    def _slack_in_units(self, x: Floats) -> tuple[Floats, Floats]:
        estimates = self.estimate(x).values()
        return np.vstack([one.slack for one in estimates]), np.vstack([one.error for one in estimates])

    @cached_property
    def _max_slack(self) -> Floats:
        slack, _ = self._slack_in_units(self.stable)
        return np.asarray(np.maximum(np.abs(slack).max(axis=1, keepdims=True), 1e-12))

    @cached_property
    def hull(self) -> SlabHull:
        """The hull of the stable points in the unit box, extended by `reach`."""
        return SlabHull(self.to_unit(self.stable), self.reach)

    @cached_property
    def _failed_slack(self) -> Floats:
        return self.slack(self.failed)[0] if len(self.failed) else np.empty((len(self._max_slack), 0))

    @cached_property
    def floors(self) -> Floats:
        """[limits, 1]: the least slack down to which the models are believed.

        That is part of the way from the worst stable point to the limit. But where the engine has failed
        twice with less slack than nearly all stable points have, it has a cliff there, before the limit.
        """
        stable, _ = self.slack(self.stable)
        failed = self._failed_slack
        floors = FLOOR_SHARE * np.maximum(stable.min(axis=1), 0)
        # A failure that no limit explains is put down to one: the tightest of those that were unusually near.
        unexplained = failed.min(axis=0) > EDGE_SLACK
        suspect = unexplained & (failed < np.quantile(stable, CLIFF_QUANTILE, axis=1, keepdims=True))
        suspect &= failed == np.where(suspect, failed, np.inf).min(axis=0)
        for limit in np.flatnonzero(suspect.sum(axis=1) > 1):
            second_highest = np.sort(failed[limit, suspect[limit]])[-2]
            floors[limit] = np.clip(second_highest + MIN_FAILURE_SLACK, floors[limit], MAX_FLOOR)
        return np.asarray(floors[:, None])

    def clearance(self, u: Floats, slack: Floats) -> Floats:
        """[rows]: positive where a setting is clear of every failed point, as a distance in the unit box.

        It is clear of one if it is 1.5 times as far from it as from the nearest stable point, or if its slack
        exceeds s + max(s, 0.02)² / 0.4, where s is the failed point's slack on its tightest limit. So a
        failure that the models foresee (s near 0) excludes little, and one that they cannot explain excludes
        all that is not clearly nearer to a stable point.
        """
        if not len(self.failed):
            return np.ones(len(u))
        to_stable = cdist(self.hull.points, u).min(axis=0)
        by_distance = cdist(self.to_unit(self.failed), u) - FAILURE_DISTANCE_RATIO * to_stable
        tightest = self._failed_slack.argmin(axis=0)
        failed_slack = self._failed_slack.min(axis=0)
        required = failed_slack + np.maximum(failed_slack, MIN_FAILURE_SLACK) ** 2 / FAILURE_SLACK_SCALE
        by_slack = (slack[tightest] - required[:, None]) / MARGIN_PER_DISTANCE
        return np.asarray(np.maximum(by_distance, by_slack).min(axis=0))

    @cached_property
    def share(self) -> float:
        """The envelope's share of the actuators' box, from 0 to 1, to about 0.01."""
        probes = qmc.Sobol(len(self.actuators), seed=0).random(4096)
        return float(self.contains(self.from_unit(probes)).mean())

    def to_unit(self, x: Floats) -> Floats:
        """Settings with each actuator's range mapped to [0, 1]."""
        return UnitBox(*self.box).to_unit(x)

    def from_unit(self, u: Floats) -> Floats:
        """The inverse of `to_unit`. As a weighted mean, it gives the actuators' limits exactly at 0 and 1."""
        low, high = self.box
        return np.asarray(low * (1 - u) + high * u)

    def order_of(self, names: Iterable[str], source: object = "the envelope") -> list[int]:
        """Where its actuators stand among `names`, which must be the same: `x[:, order]` suits `contains`."""
        given = list(names)
        if sorted(given) != sorted(self.names):
            raise InputError(
                f"{source} is for {', '.join(self.names)}, but the actuators are {', '.join(given)}. "
                "Give an envelope of this engine, or survey it."
            )
        return [given.index(name) for name in self.names]

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the envelope as plain JSON.

        Args:
            path: The file, or an existing folder, which gets a `envelope.json`.
            overwrite: Whether to replace a file that exists.
        """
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
        write_document(Path(path), "envelope", stored.model_dump(), overwrite=overwrite)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The envelope in the file `path`, or in the envelope.json of that folder."""
        with open_document(Path(path), "envelope") as body:
            stored = StoredEnvelope.model_validate(body)
        return cls(
            actuators=tuple(
                ActuatorRange(one.name, one.unit, one.minimum, one.maximum) for one in stored.actuators
            ),
            conditions=stored.conditions,
            responses=tuple(response.restore() for response in stored.responses),
            stable=stored.stable,
            failed=stored.failed,
            sigmas=stored.sigmas,
            caution=stored.caution,
            reach=stored.reach,
        )
