"""From a map, or a dynamic model's steady state, to the best settings, at a point or over a grid."""

import itertools
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from threadpoolctl import threadpool_limits

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.progress import Progress, silent
from hcci.base.settings import validate
from hcci.data.limits import Interval
from hcci.identify.calibration.binding import binding_limits
from hcci.identify.calibration.calibration import Calibration
from hcci.identify.calibration.goals import Goals
from hcci.identify.calibration.problem import (
    BINDING,
    CHOSEN,
    OK,
    STATUS,
    MapEvaluation,
    Problem,
    TableCell,
    equalities,
)
from hcci.identify.calibration.search import Infeasible, SettingSearch
from hcci.identify.calibration.smoothing import roughness, smooth_tables
from hcci.identify.calibration.steady_state import SteadyState
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.model_loading import load_model
from hcci.identify.steady.model import SteadyModel


def optimize(
    model: SteadyModel | DynamicModel | str | os.PathLike[str],
    *,
    minimize: str | Sequence[str] = (),
    maximize: str | Sequence[str] = (),
    limits: Mapping[str, Interval | tuple[float | None, float | None]] | None = None,
    at: Mapping[str, float] | None = None,
    grid: Mapping[str, ArrayLike] | None = None,
    envelope: Envelope | str | os.PathLike[str] | None = None,
    constraints: str | Sequence[str] = (),
    rates: Mapping[str, float] | None = None,
    allow_poor: bool = False,
    margin: float = 2.0,
    smooth: float = 0.0,
    whole_range: bool = False,
    front_points: int = 40,
    hold: int = 300,
    ramp: int = 100,
    seed: int = 0,
    progress: Progress = silent,
) -> Calibration:
    """Find the best settings in a map or in a dynamic model's steady state, at a point or over a grid.

    Any name may be an input or an output of the map. Values are in the map's units.

    Args:
        model: The model, or its file or folder.
        minimize: The objectives to lower. Two to four, with those of `maximize`, give a Pareto front.
        maximize: The objectives to raise.
        limits: By name, (low, high) with None for no bound, or an `Interval`.
        at: By name, the value at which an input is held, or which an output must hit.
        grid: The same for each breakpoint of the tables: one or two names, with up to 100 values each.
        envelope: An envelope to stay inside, or its file or survey folder.
        constraints: Linear rules between inputs, such as "main - pilot >= 8". Those of the runs that the
            model was fitted to hold too.
        rates: By input, the largest change per cycle in the `sequence`. By default, those of these runs.
        allow_poor: Go on though an output that the goals name is known to be mapped poorly.
        margin: Standard errors of the map between a predicted output and its limits.
        smooth: The penalty on the tables' second differences: 0.3 is gentle, and 10 is strong.
        whole_range: Allow any mix of the inputs' measured ranges, also where there is no data.
        front_points: About how many points a Pareto front has.
        hold: Cycles at each step of the result's `sequence`.
        ramp: Cycles on the way to each of those steps.
        seed: The seed of the screened candidates and of the front's population.
        progress: Called with a stage's name, the cells that are done, and all cells.

    Returns:
        The `settings` of each cell, the look-up `tables`, the `front`, and a `sequence` to prove them with.

    Raises:
        InputError: If the goals do not fit the model, the model is poor, or no cell has a feasible setting.

    Example:
        optimize("map", minimize="bsfc", limits={"nox": (None, 4)}, grid={"speed": [1500, 2000]}).tables
    """
    given = {
        "minimize": minimize,
        "maximize": maximize,
        "limits": limits or {},
        "at": at or {},
        "grid": grid or {},
        "constraints": constraints,
        "rates": rates or {},
        "allow_poor": allow_poor,
        "margin": margin,
        "smooth": smooth,
        "whole_range": whole_range,
        "front_points": front_points,
        "hold": hold,
        "ramp": ramp,
        "seed": seed,
    }
    goals = validate(Goals, given, "")
    loaded = load_model(model) if isinstance(model, str | os.PathLike) else model
    if isinstance(envelope, str | os.PathLike):
        envelope = Envelope.load(Path(envelope))
    problem = Problem(SteadyState(loaded) if isinstance(loaded, DynamicModel) else loaded, goals, envelope)
    with threadpool_limits(1, "blas"):  # the matrices are too small to share out
        return _calibrate(problem, progress)


def _calibrate(problem: Problem, progress: Progress) -> Calibration:
    goals = problem.goals
    cells = [
        TableCell(problem, dict(zip(goals.grid, values, strict=True)) | goals.at)
        for values in itertools.product(*goals.grid.values())
    ]
    best = np.full((len(cells), len(problem.free_inputs)), np.nan)
    statuses = [OK] * len(cells)
    fronts = []
    for index, cell in enumerate(cells):
        progress("Optimizing", index, len(cells))
        try:
            optima, chosen = _solve(cell)
        except Infeasible as error:
            statuses[index] = str(error)
            continue
        best[index] = optima[chosen]
        if len(goals.objectives) > 1:
            is_chosen = (np.arange(len(optima)) == chosen).astype(int)
            marks = {CHOSEN: is_chosen, BINDING: binding_limits(cell, optima)}
            fronts.append(_settings_table(problem, [cell] * len(optima), optima).assign(**marks))
    progress("Optimizing", len(cells), len(cells))
    if OK not in statuses:
        middle = len(cells) // 2
        where = ", ".join(f"{name} = {cells[middle].held[name]:g}" for name in goals.grid)
        scope = f" in any cell. At {where}" if where else ""
        raise InputError(
            f"No setting is feasible{scope}: {statuses[middle]}. Relax that, lower --margin, or measure "
            "more points."
        )
    settings, smoothing = (
        _smoothed(cells, best) if goals.smooth else (_settings_table(problem, cells, best), None)
    )
    front = pd.concat(fronts, ignore_index=True) if fronts else None
    binding = [
        binding_limits(cell, cell.unknowns(x[None]))[0] if status == OK else ""
        for cell, x, status in zip(cells, settings[problem.inputs].to_numpy(float), statuses, strict=True)
    ]
    settings = settings.assign(**{STATUS: statuses, BINDING: binding})
    infeasible = {index: status for index, status in enumerate(statuses) if status != OK}
    return Calibration(problem, settings, _closest_table(cells, infeasible), front, smoothing)


def _solve(cell: TableCell) -> tuple[Floats, int]:
    """The settings that none beats, and which of them goes into the tables."""
    if len(cell.problem.goals.objectives) == 1:
        return SettingSearch(cell).best(MapEvaluation.costs)[None], 0
    from hcci.identify.calibration.front import compromise, pareto_front  # pymoo is slow to import

    front = pareto_front(SettingSearch(cell))
    return front, compromise(cell.evaluate(front).costs())


def _closest_table(cells: Sequence[TableCell], infeasible: Mapping[int, str]) -> pd.DataFrame:
    """`Calibration.closest`, from the status of each cell that has no setting."""
    problem = cells[0].problem
    z = np.full((len(infeasible), len(problem.free_inputs)), np.nan)
    statuses = list(infeasible.values())
    for row, index in enumerate(infeasible if problem.targets else ()):
        cell = cells[index]
        try:
            z[row] = SettingSearch(cell.without_targets()).closest(equalities(cell.constraints))
            statuses[row] = OK
        except Infeasible as error:
            statuses[row] = str(error)
    table = _settings_table(problem, [cells[index] for index in infeasible], z)
    return table.assign(**{STATUS: statuses}).set_axis(list(infeasible))


def _settings_table(problem: Problem, cells: Sequence[TableCell], z: Floats) -> pd.DataFrame:
    settings = [cell.evaluate(row).x for cell, row in zip(cells, z, strict=True)]
    x = np.reshape(settings, (len(cells), len(problem.inputs)))
    held = [*problem.goals.grid, *problem.goals.at]
    columns: dict[str, Any] = {name: [cell.held[name] for cell in cells] for name in held}
    columns |= dict(zip(problem.inputs, x.T, strict=True))
    for name, output in problem.maps.items():
        columns[f"{name}_predicted"], columns[f"{name}_deviation"] = output.with_deviation(x)
    return pd.DataFrame(columns)


def _smoothed(cells: Sequence[TableCell], best: Floats) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The smoothed settings, and what smoothing gained and cost."""
    problem = cells[0].problem
    smoothed, moved_back = smooth_tables(cells, best)
    before, after = _settings_table(problem, cells, best), _settings_table(problem, cells, smoothed)
    costs = {}
    for name, sign in problem.goals.objectives.items():
        cost = sign * (after[problem.column(name)] - before[problem.column(name)])
        after[f"{name}_smoothing_cost"] = cost
        costs[name] = {"mean": cost.mean(), "worst": cost.max()}
    axes = list(problem.goals.grid.values())
    rough, smooth = (roughness(axes, table[problem.free_inputs].to_numpy()) for table in (before, after))
    gains = {name: {"before": rough[j], "after": smooth[j]} for j, name in enumerate(problem.free_inputs)}
    return after, {"cost": costs, "roughness": gains, "cells_moved_back": int(moved_back.sum())}
