"""The envelope that users hold: which settings are stable, by what margin, and under what conditions."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from hcci.base.arrays import Floats, Ints, Mask
from hcci.base.errors import InputError
from hcci.base.json_files import open_document, write_document
from hcci.base.pages.notebook import Summarized
from hcci.data.tables.columns import take_columns
from hcci.data.unit_box import UnitBox
from hcci.identify.data_hull import SlabHull, ranges
from hcci.identify.envelope.conditions import OperatingRange
from hcci.identify.envelope.response import Estimate, ResponseModel
from hcci.identify.envelope.schema import StoredActuator, StoredCondition, StoredEnvelope, StoredResponse

if TYPE_CHECKING:
    import plotly.graph_objects as go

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
CONDITION_DISTANCE = 0.3  # for which a condition's whole range counts


@dataclass(frozen=True)
class ActuatorRange:
    """An actuator and its limits."""

    name: str
    unit: str
    minimum: float
    maximum: float


@dataclass(frozen=True, eq=False, repr=False)
class Envelope(Summarized):
    """Where an engine burns acceptably in steady state.

    Get one from `Envelope.load` or `fit_envelope`, and ask it with `contains` and `margin`. In its other
    methods, `x` is an array [rows, actuators] in the actuators' units, and `u` the same in the unit box. The
    conditions that vary may follow as further columns; without them, they are those in `conditions`.
    """

    actuators: tuple[ActuatorRange, ...]
    operating_range: OperatingRange
    responses: tuple[ResponseModel, ...]
    stable_inputs: Floats
    """[points, actuators and then the conditions that vary]: where the engine burned steadily."""
    failed_inputs: Floats
    """Where it did not, or from where the survey turned back."""
    sigmas: float
    caution: float
    reach: float
    min_hole_radius: float
    """Of its `hull`, like `random_slabs`: within this distance of a stable point, the models decide."""
    random_slabs: int = 0

    @property
    def names(self) -> list[str]:
        """The actuators, in the order in which arrays of settings have them."""
        return [actuator.name for actuator in self.actuators]

    @property
    def conditions(self) -> dict[str, float]:
        """The speed and temperatures at which it was found. Where they vary: its first point's, or `at`'s."""
        return self.operating_range.values

    @property
    def stable(self) -> Floats:
        """The settings [points, actuators] at which the engine burned steadily, at any conditions."""
        return self.stable_inputs[:, : len(self.actuators)]

    @property
    def failed(self) -> Floats:
        """Those at which it did not, or from which the survey turned back."""
        return self.failed_inputs[:, : len(self.actuators)]

    @cached_property
    def box(self) -> Floats:
        """[2, actuators]: their minima and their maxima."""
        return np.array([(actuator.minimum, actuator.maximum) for actuator in self.actuators]).T

    def at(self, conditions: Mapping[str, float] | None = None) -> Self:
        """The envelope at one operating point, which then needs no conditions in `contains` and `margin`.

        Args:
            conditions: Values by name, such as `{"speed": 2600}`. Each condition that varies must be given.

        Raises:
            InputError: If the envelope does not reach these conditions.
        """
        operating_range = self.operating_range.at(conditions or {})
        return replace(self, operating_range=operating_range) if operating_range.varied else self

    def contains(
        self, settings: pd.DataFrame | ArrayLike, conditions: Mapping[str, float] | None = None
    ) -> Mask:
        """Whether each setting is inside.

        Args:
            settings: A table with a column for each actuator, or an array [..., actuators] in the order of
                `names` and in the actuators' units. A table may have columns of conditions too, and a row
                at conditions that the envelope does not reach is outside.
            conditions: For all settings, as `at` takes them. Those that it does not reach are refused.

        Returns:
            A boolean array [...], with a value for each setting.
        """
        return self.margin(settings, conditions) >= 0

    def margin(
        self, settings: pd.DataFrame | ArrayLike, conditions: Mapping[str, float] | None = None
    ) -> Floats:
        """How far each setting is inside.

        Args:
            settings: As for `contains`.
            conditions: As for `contains`.

        Returns:
            An array [...] without unit: 0 on the edge, about 1 at the deepest, and negative outside. It does
            not fall toward the actuators' own limits, and is -1 past them.
        """
        if isinstance(settings, pd.DataFrame):
            return self._table_margin(settings, conditions or {})
        given = np.asarray(settings, dtype=float)
        if given.shape[-1:] != (len(self.actuators),):
            raise InputError(f"each setting needs a value for {', '.join(self.names)}, in that order.")
        chosen = self.operating_range
        if conditions or not chosen.chosen:
            chosen = chosen.at(conditions or {})
        x = _with_conditions(given.reshape(-1, len(self.actuators)), chosen)
        return self.margin_of_inputs(x).reshape(given.shape[:-1])

    def _table_margin(self, table: pd.DataFrame, conditions: Mapping[str, float]) -> Floats:
        known = self.operating_range
        units = {signal.name: signal.unit for signal in self.actuators}
        units |= {signal.name: signal.unit for signal in known.conditions}
        rows = take_columns(table, self.names, optional=list(known.values), units=units)
        in_table = [name for name in known.values if rows[name].notna().any() and name not in conditions]
        known.require_names([*conditions, *in_table])
        defaults = known.values | dict(conditions)
        if conditions:
            known.at(defaults)  # refuses those that it does not reach
        rows = rows.assign(**{name: value for name, value in defaults.items() if name not in in_table})
        rows = rows.fillna({one.name: one.value for one in known.conditions if not one.varies})
        margins = self.margin_of_inputs(rows[[*self.names, *(one.name for one in known.varied)]].to_numpy())
        return np.where(known.reaches({name: rows[name].to_numpy() for name in known.values}), margins, -1.0)

    def margin_of_inputs(self, x: Floats) -> Floats:
        """`margin`, with no check of the conditions."""
        margins = np.full(len(x), -1.0)
        u = self.to_unit(x[:, : len(self.actuators)])
        (in_box,) = ((np.abs(u - 0.5) <= 0.5 + 1e-9).all(axis=1) & np.isfinite(x).all(axis=1)).nonzero()
        for start in range(0, len(in_box), BLOCK_ROWS):
            rows = in_box[start : start + BLOCK_ROWS]
            margins[rows] = self.margins(x[rows]).min(axis=1)
        return margins

    def margins(self, x: Floats) -> Floats:
        """[rows, parts]: the smooth parts whose least is `margin`, for rows inside the box."""
        return self.margins_from(x, *self.slack(x))

    def margins_from(self, x: Floats, slack: Floats, error: Floats) -> Floats:
        """`margins`, for a caller that has the slack already."""
        limits = (slack - np.maximum(self.caution * error, self.floors)) / (1 - self.floors)
        in_hull = self.hull.margin(self.to_unit(x[:, : len(self.actuators)]))
        distances = np.array([in_hull, self.clearance(x, slack)])
        return np.concatenate([limits, MARGIN_PER_DISTANCE * distances]).T

    def inputs(self, x: Floats) -> Floats:
        """`x` with a column for each condition that varies."""
        complete = x.shape[1] == self.stable_inputs.shape[1]
        return x if complete else _with_conditions(x, self.operating_range)

    def estimate(self, x: Floats) -> dict[str, Estimate]:
        """Each limited measurement's settled mean and scatter at the rows of `x`."""
        inputs = self.inputs(x)
        return {response.name: response.estimate(inputs, self.sigmas) for response in self.responses}

    def slack(self, x: Floats) -> tuple[Floats, Floats]:
        """The distance to each limit, and its standard error: both [limits, rows].

        They are shares of `max_slack`.
        """
        slack, error = self._slack_in_units(x)
        return slack / self.max_slack, error / self.max_slack

    def _slack_in_units(self, x: Floats) -> tuple[Floats, Floats]:
        estimates = self.estimate(x).values()
        slacks, errors = [one.slack for one in estimates], [one.error for one in estimates]
        return np.concatenate(slacks), np.concatenate(errors)

    @cached_property
    def _stable_distances(self) -> Floats:
        return self._slack_in_units(self.stable_inputs)[0]

    @cached_property
    def max_slack(self) -> Floats:
        """[limits, 1]: each limit's largest distance at any stable point, in its measurement's unit."""
        return np.asarray(np.maximum(np.abs(self._stable_distances).max(axis=1, keepdims=True), 1e-12))

    @property
    def stable_slack(self) -> Floats:
        """[limits, stable points]."""
        return self._stable_distances / self.max_slack

    @cached_property
    def hull(self) -> SlabHull:
        """How far the stable points have spread in the unit box, extended by `reach`."""
        return SlabHull(self.to_unit(self.stable), self.reach, self.random_slabs, self.min_hole_radius)

    @cached_property
    def failed_slack(self) -> Floats:
        """[limits, failed points]."""
        return self.slack(self.failed_inputs)[0] if len(self.failed) else np.empty((len(self.max_slack), 0))

    @cached_property
    def spans(self) -> Floats:
        """[inputs]: what counts as a distance of 1 in each, for `clearance`."""
        return np.append(np.ptp(self.box, axis=0), ranges(self.operating_range.measured) / CONDITION_DISTANCE)

    @cached_property
    def floors(self) -> Floats:
        """[limits, 1]: the least slack down to which the models are believed.

        That is part of the way from the worst stable point to the limit. But where the engine has failed
        twice with less slack than nearly all stable points have, it has a cliff there, before the limit.
        """
        stable = self.stable_slack
        failed = self.failed_slack
        floors = FLOOR_SHARE * np.maximum(stable.min(axis=1), 0)
        # A failure that no limit explains is put down to one: the tightest of those that were unusually near.
        unexplained = failed.min(axis=0) > EDGE_SLACK
        suspect = unexplained & (failed < np.quantile(stable, CLIFF_QUANTILE, axis=1, keepdims=True))
        suspect &= failed == np.where(suspect, failed, np.inf).min(axis=0)
        for limit in np.flatnonzero(suspect.sum(axis=1) > 1):
            second_highest = np.sort(failed[limit, suspect[limit]])[-2]
            floors[limit] = np.clip(second_highest + MIN_FAILURE_SLACK, floors[limit], MAX_FLOOR)
        return np.asarray(floors[:, None])

    @cached_property
    def failed_limits(self) -> tuple[Ints, Floats]:
        """For each failed point: its tightest limit, and the slack on that which is clear of it."""
        slack = self.failed_slack.min(axis=0)
        required = slack + np.maximum(slack, MIN_FAILURE_SLACK) ** 2 / FAILURE_SLACK_SCALE
        return self.failed_slack.argmin(axis=0), required

    def clearance(self, x: Floats, slack: Floats) -> Floats:
        """[rows]: positive where a setting is clear of every failed point, as a distance in the unit box.

        It is clear of one if it is 1.5 times as far from it as from the nearest stable point, or if its slack
        exceeds s + max(s, 0.02)² / 0.4, where s is the failed point's slack on its tightest limit. So a
        failure that the models foresee (s near 0) excludes little, and one that they cannot explain excludes
        all that is not clearly nearer to a stable point.
        """
        if not len(self.failed):
            return np.ones(len(x))
        scaled = self.inputs(x) / self.spans
        to_stable = cdist(self.stable_inputs / self.spans, scaled).min(axis=0)
        by_distance = cdist(self.failed_inputs / self.spans, scaled) - FAILURE_DISTANCE_RATIO * to_stable
        tightest, required = self.failed_limits
        by_slack = (slack[tightest] - required[:, None]) / MARGIN_PER_DISTANCE
        return np.asarray(np.maximum(by_distance, by_slack).min(axis=0))

    @cached_property
    def share(self) -> float:
        """The envelope's share of the actuators' box at its `conditions`, from 0 to 1, to about 0.01."""
        from scipy.stats import qmc  # slow to import

        probes = qmc.Sobol(len(self.actuators), seed=0).random(4096)
        return float((self.margin_of_inputs(self.from_unit(probes)) >= 0).mean())

    def to_unit(self, x: Floats) -> Floats:
        """Settings with each actuator's range mapped to [0, 1]."""
        return self._unit_box.to_unit(x)

    @cached_property
    def _unit_box(self) -> UnitBox:
        return UnitBox(*self.box)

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

    def plot(self, conditions: Mapping[str, float] | None = None) -> "go.Figure":
        """Draw the envelope in slices, with its stable and its failed points.

        Args:
            conditions: The operating point, where conditions vary. By default, that of `conditions`.

        Returns:
            A plotly figure, which a notebook shows.
        """
        from hcci.base.pages.charts import panels  # plotly is slow to import

        return panels(self.at(conditions or self.conditions).slices())

    def slices(self, safe_point: Floats | None = None) -> "list[go.Figure]":
        """The panels of `plot` as figures of their own, with a star at `safe_point` [actuators]."""
        from hcci.identify.envelope.slices import slice_charts

        actuators = [(actuator.name, actuator.unit) for actuator in self.actuators]
        measured_here = self.stable[self.operating_range.measured_here]
        stable = measured_here if len(measured_here) else self.stable
        return slice_charts(self.margin, actuators, self.box, stable, self.failed, safe_point)

    def _overview(self) -> tuple[str, pd.DataFrame]:
        conditions = ", ".join(f"{name} {value:.4g}" for name, value in self.conditions.items())
        heading = (
            f"Envelope of {len(self.stable):,} stable and {len(self.failed):,} failed points. It covers "
            f"{self.share:.0%} of the actuators' box{f' at {conditions}' if conditions else ''}."
        )
        columns = {
            "unit": [actuator.unit for actuator in self.actuators],
            "minimum": self.box[0],
            "stable from": self.stable.min(axis=0),
            "stable to": self.stable.max(axis=0),
            "maximum": self.box[1],
        }
        return heading, pd.DataFrame(columns, index=self.names)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write the envelope as plain JSON.

        Args:
            path: The file, or an existing folder, which gets an `envelope.json`.
            overwrite: Whether to replace a file that exists.
        """
        stored = StoredEnvelope(
            actuators=[
                StoredActuator(name=one.name, unit=one.unit, minimum=one.minimum, maximum=one.maximum)
                for one in self.actuators
            ],
            conditions=[StoredCondition(**asdict(one)) for one in self.operating_range.conditions],
            responses=[StoredResponse.of(response) for response in self.responses],
            stable=self.stable_inputs,
            failed=self.failed_inputs,
            sigmas=self.sigmas,
            caution=self.caution,
            reach=self.reach,
            min_hole_radius=self.min_hole_radius,
            random_slabs=self.random_slabs,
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
            operating_range=OperatingRange(
                tuple(one.restore() for one in stored.conditions), stored.stable[:, len(stored.actuators) :]
            ),
            responses=tuple(response.restore() for response in stored.responses),
            stable_inputs=stored.stable,
            failed_inputs=stored.failed,
            sigmas=stored.sigmas,
            caution=stored.caution,
            reach=stored.reach,
            min_hole_radius=stored.min_hole_radius,
            random_slabs=stored.random_slabs,
        )


def _with_conditions(x: Floats, operating_range: OperatingRange) -> Floats:
    return np.hstack([x, np.tile([one.value for one in operating_range.varied], (len(x), 1))])
