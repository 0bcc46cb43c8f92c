"""The result of `optimize`: its settings, look-up tables, front and sequence."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hcci.base.errors import InputError, suggest
from hcci.base.pages.notebook import Summarized
from hcci.data.sequence_format import HOLD, MAX_RAMP, RAMP
from hcci.identify.calibration.problem import BINDING, OK, STATUS, Problem

if TYPE_CHECKING:
    import plotly.graph_objects as go


@dataclass(frozen=True, eq=False, repr=False)
class Calibration(Summarized):
    """What `optimize` chose. Its tables name an output's prediction `<output>_predicted`."""

    problem: Problem
    settings: pd.DataFrame
    """A row for each cell: what was held, the inputs, the predictions, the limits that are `binding` there,
    and the `status`: ok, or why not."""
    closest: pd.DataFrame
    """For each cell with no setting, under its index in `settings`: the setting that keeps every limit there
    and comes closest to the targets. Its `status` is ok, or why no setting keeps the limits."""
    front: pd.DataFrame | None
    """With several objectives: each cell's Pareto front, with a 1 under `chosen` for its compromise."""
    smoothing: Mapping[str, Any] | None
    """What smoothing gained and cost."""

    @property
    def feasible(self) -> pd.DataFrame:
        """The rows of `settings` whose cell has a setting."""
        return self.settings[self.settings[STATUS] == OK]

    @property
    def unsafe_cells(self) -> pd.DataFrame:
        """The rows of `closest` in whose cell no setting is known to keep the limits."""
        return self.closest[self.closest[STATUS] != OK]

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """A look-up table over the grid for each input that was chosen, and for each predicted output."""
        problem = self.problem
        if not problem.goals.grid:
            return {}
        names = [*problem.free_inputs, *(name for name in problem.maps if name not in problem.targets)]
        down, *across = (pd.Index(values, name=name) for name, values in problem.goals.grid.items())
        tables = {}
        for name in names:
            values = self.settings[problem.column(name)].to_numpy().reshape(len(down), -1)
            tables[name] = pd.DataFrame(values, index=down, columns=across[0] if across else [name])
        return tables

    @property
    def sequence(self) -> pd.DataFrame:
        """The feasible settings with `ramp` and `hold`, to and fro through the grid in small steps."""
        problem, goals = self.problem, self.problem.goals
        table_rows = next(map(len, goals.grid.values()), 1)
        order = np.arange(len(self.settings)).reshape(table_rows, -1)
        order[1::2] = order[1::2, ::-1]
        rows = self.settings.iloc[order.ravel()]
        columns = [*problem.inputs, *map(problem.column, problem.maps)]
        steps = rows.loc[rows[STATUS] == OK, columns].reset_index(drop=True)
        limits, levels = problem.command_limits, steps[problem.inputs].to_numpy(float)
        travel = limits.travel_cycles(np.vstack([limits.low, levels[:-1]]), levels)
        travel[0] = np.maximum(travel[0], limits.travel_cycles(limits.high, levels[0]))  # from anywhere
        slowest = np.where(np.isfinite(limits.rate), travel, 0).max(axis=1)
        return steps.assign(**{RAMP: slowest.clip(goals.ramp, MAX_RAMP), HOLD: goals.hold})

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Plain data for `summary.json`."""
        return {
            "goals": self.problem.goals.model_dump(),
            "units": {name: signal.unit for name, signal in self.problem.signals.items()},
            "cells": len(self.settings),
            "feasible_cells": len(self.feasible),
            "unsafe_cells": len(self.unsafe_cells),
            "settings": self.settings.to_dict("records"),
            "front_points": None if self.front is None else len(self.front),
            "smoothing": self.smoothing,
        }

    def plot(self, table: str | None = None) -> "go.Figure":
        """Draw a look-up table, the front, or the objective along an input.

        Args:
            table: A name in `tables`. Without it, the front is drawn if there is one, and else the first
                table if there is a grid.

        Returns:
            A plotly figure.
        """
        from hcci.identify.calibration import charts  # plotly is slow to import

        if table is None and self.front is not None:
            return charts.front_charts(self.problem, self.front)[0]
        if table is None and not self.tables:
            return charts.slice_charts(self.problem, self.settings)[0]
        name = table or next(iter(self.tables))
        if name not in self.tables:
            raise InputError(f"The calibration has no table {name!r}. {suggest(name, list(self.tables))}")
        return charts.table_chart(self.problem, self.settings, name, self.tables[name])

    def _overview(self) -> tuple[str, pd.DataFrame]:
        problem, goals = self.problem, self.problem.goals
        heading = f"A calibration for the {goals.aims}."
        if goals.grid:
            heading += f" {len(self.feasible):,} of {len(self.settings):,} cells have a setting."
        if self.front is not None:
            heading += f" Its front has {len(self.front):,} points."
        columns = [*goals.grid, *problem.free_inputs, *map(problem.column, goals.objectives), BINDING]
        return heading, self.feasible[list(dict.fromkeys(columns))]
