"""From a steady-state model to the best settings, at a point or over a grid."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.progress import Progress, silent
from hcci.base.settings import validate
from hcci.identify.calibration.goals import Goals
from hcci.identify.calibration.problem import Cell, Problem, Trials
from hcci.identify.calibration.search import Infeasible, SettingSearch
from hcci.identify.calibration.smoothing import roughness, smooth
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.models import load_model
from hcci.identify.steady.model import SteadyModel

STATUS, OK = "status", "ok"


@dataclass(frozen=True, eq=False)
class Calibration:
    """The chosen settings. Its tables name an output's prediction `<output>_predicted`."""

    problem: Problem
    settings: pd.DataFrame
    """A row for each cell: what was held, the inputs, the predictions, and the `status`: ok, or why not."""
    front: pd.DataFrame | None
    """With several objectives: each cell's Pareto front, with a 1 under `chosen` for its compromise."""
    smoothing: Mapping[str, Any] | None
    """What smoothing gained and cost."""

    def column(self, name: str) -> str:
        """Where the tables have a signal's value."""
        return f"{name}_predicted" if name in self.problem.maps else name

    @property
    def feasible(self) -> pd.DataFrame:
        """The rows of `settings` that have one."""
        return self.settings[self.settings[STATUS] == OK]

    @cached_property
    def tables(self) -> dict[str, pd.DataFrame]:
        """A look-up table over the grid for each input that was chosen, and for each predicted output."""
        problem = self.problem
        if not (grid := problem.goals.grid):
            return {}
        chosen = itertools.compress(problem.inputs, problem.free)
        names = [*chosen, *(name for name in problem.maps if name not in problem.targets)]
        down, *across = (pd.Index(values, name=name) for name, values in grid.items())
        return {
            name: pd.DataFrame(
                self.settings[self.column(name)].to_numpy().reshape(len(down), -1),
                down,
                across[0] if across else [name],
            )
            for name in names
        }

    @property
    def sequence(self) -> pd.DataFrame:
        """The feasible settings with `ramp` and `hold`, to and fro through the grid in small steps."""
        places = np.arange(len(self.settings)).reshape(
            [*map(len, self.problem.goals.grid.values()), 1, 1][:2]
        )
        places[1::2] = places[1::2, ::-1]
        rows = self.settings.iloc[places.ravel()]
        columns = [*self.problem.inputs, *map(self.column, self.problem.maps)]
        steps = rows.loc[rows[STATUS] == OK, columns].reset_index(drop=True)
        return steps.assign(ramp=self.problem.goals.ramp, hold=self.problem.goals.hold)

    @cached_property
    def summary(self) -> dict[str, Any]:
        """Plain data for `summary.json`."""
        return {
            "goals": self.problem.goals.model_dump(),
            "units": {name: signal.unit for name, signal in self.problem.signals.items()},
            "cells": len(self.settings),
            "feasible_cells": len(self.feasible),
            "settings": self.settings.to_dict("records"),
            "front_points": None if self.front is None else len(self.front),
            "smoothing": self.smoothing,
        }


def optimize(
    model: SteadyModel | str | os.PathLike[str],
    *,
    envelope: Envelope | str | os.PathLike[str] | None = None,
    progress: Progress = silent,
    **goals: Any,
) -> Calibration:
    """The best settings of a map or of its file. `goals` are the keys of `Goals`, as `minimize="bsfc"`."""
    checked = validate(Goals, goals, "")
    loaded = load_model(model) if isinstance(model, str | os.PathLike) else model
    if not isinstance(loaded, SteadyModel):
        raise InputError("This is a dynamic model. Optimize a steady-state one, which hcci map makes.")
    region = Envelope.load(Path(envelope)) if isinstance(envelope, str | os.PathLike) else envelope
    problem = Problem(loaded, checked, region)
    grid, at = problem.goals.grid, problem.goals.at
    cells = [
        Cell(problem, dict(zip(grid, values, strict=True)) | at)
        for values in itertools.product(*grid.values())
    ]
    best, reasons, fronts = np.full((len(cells), problem.free.sum()), np.nan), [], []
    with threadpool_limits(1, "blas"):
        for place, cell in enumerate(cells):
            progress("Optimizing", place, len(cells))
            try:
                options, chosen = _solve(cell)
            except Infeasible as error:
                reasons.append(str(error))
                continue
            best[place] = options[chosen]
            reasons.append(OK)
            if len(checked.objectives) > 1:
                is_chosen = (np.arange(len(options)) == chosen).astype(int)
                fronts.append(_rows([cell] * len(options), options).assign(chosen=is_chosen))
        progress("Optimizing", len(cells), len(cells))
        if OK not in reasons:
            middle = len(cells) // 2
            where = ", ".join(f"{name} = {cells[middle].held[name]:g}" for name in grid)
            raise InputError(
                f"No setting is feasible{f' in any cell. At {where}' if grid else ''}: {reasons[middle]}. "
                "Relax that, lower --margin, or measure more points."
            )
        settings, smoothing = _smoothed(cells, best) if checked.smooth else (_rows(cells, best), None)
    front = pd.concat(fronts, ignore_index=True) if fronts else None
    return Calibration(problem, settings.assign(**{STATUS: reasons}), front, smoothing)


def _solve(cell: Cell) -> tuple[Floats, int]:
    """The settings that none beats, and which of them goes into the tables."""
    if obstacle := cell.problem.obstacle(cell.held):
        raise Infeasible(obstacle)
    if len(cell.problem.goals.objectives) == 1:
        return SettingSearch(cell).best(Trials.costs)[None], 0
    from hcci.identify.calibration.front import compromise, pareto_front

    front = pareto_front(SettingSearch(cell))
    return front, compromise(cell.trials(front).costs())


def _rows(cells: Sequence[Cell], z: Floats) -> pd.DataFrame:
    problem = cells[0].problem
    x = np.vstack([cell.trials(row[None]).x for cell, row in zip(cells, z, strict=True)])
    columns: dict[str, Any] = {name: [cell.held[name] for cell in cells] for name in cells[0].held}
    columns |= dict(zip(problem.inputs, x.T, strict=True))
    for name, output in problem.maps.items():
        columns[f"{name}_predicted"], columns[f"{name}_deviation"] = output.with_deviation(x)
    return pd.DataFrame(columns)


def _smoothed(cells: Sequence[Cell], best: Floats) -> tuple[pd.DataFrame, dict[str, Any]]:
    problem, smoothed = cells[0].problem, smooth(cells, best)
    before, after = _rows(cells, best), _rows(cells, smoothed.z)
    chosen, axes = list(itertools.compress(problem.inputs, problem.free)), list(problem.goals.grid.values())
    bends = np.transpose([roughness(axes, table[chosen].to_numpy()) for table in (before, after)])
    costs = {}
    for name, sign in problem.goals.objectives.items():
        column = f"{name}_predicted" if name in problem.maps else name
        after[f"{name}_smoothing_cost"] = cost = sign * (after[column] - before[column])
        costs[name] = {"mean": cost.mean(), "worst": cost.max()}
    return after, {
        "cost": costs,
        "roughness": {
            name: {"before": pair[0], "after": pair[1]} for name, pair in zip(chosen, bends, strict=True)
        },
        "cells_pulled_back": int(smoothed.pulled_back.sum()),
    }
