"""The report of a calibration."""

import pandas as pd
import plotly.graph_objects as go

from hcci.base.pages.page import Section, Table
from hcci.identify.calibration import charts
from hcci.identify.calibration.calibration import Calibration
from hcci.identify.calibration.problem import BINDING, CHOSEN, STATUS, limit_constraints

MAX_FRONT_ROWS = 500


def sections(result: Calibration) -> list[Section]:
    """The tables as maps, the front, the cost of smoothing, the limits that bind, and every setting."""
    problem = result.problem
    found = []
    if result.tables:
        found.append(Section("Tables", [result.plot(name) for name in result.tables]))
    if result.front is not None:
        found.append(
            Section(
                "Pareto front", [*charts.front_charts(problem, result.front), *_front(result, result.front)]
            )
        )
    if not result.tables:
        text = (
            "Each input is moved alone, and the line is dotted where the setting would not be feasible. "
            "A dashed line is a limit, and a gray one is the prediction with its margin."
        )
        found.append(Section("Around the setting", [text, *charts.slice_charts(problem, result.settings)]))
    if result.smoothing:
        rows = [(problem.label(name), *pair.values()) for name, pair in result.smoothing["roughness"].items()]
        text = "Roughness is the root mean square second difference between neighboring cells."
        found.append(Section("Smoothing", [text, Table(("table", "roughness before", "after"), rows)]))
    if len(result.closest):
        found.append(Section("Cells with no setting", _infeasible_cells(result)))
    settings = _table(result, result.feasible.drop(columns=[STATUS, BINDING]))
    return [*found, Section("Limits that bind", _binding(result)), Section("Settings", [settings])]


def _table(result: Calibration, rows: pd.DataFrame, highlight: int | None = None) -> Table:
    """A cell's breakpoints share the first column, which each part of a table that is too wide repeats."""
    problem, grid = result.problem, list(result.problem.goals.grid)
    shown = rows.drop(columns=grid).rename(columns=problem.label)
    if grid:
        cells = [" / ".join(f"{value:g}" for value in cell) for cell in rows[grid].to_numpy()]
        shown.insert(0, " / ".join(map(problem.label, grid)), cells, allow_duplicates=True)
    return Table(list(shown.columns), shown.to_numpy().tolist(), highlight)


def _infeasible_cells(result: Calibration) -> list[str | Table]:
    reasons = result.settings.loc[result.closest.index, [*result.problem.goals.grid, STATUS]]
    closest = result.closest.drop(result.unsafe_cells.index).drop(columns=STATUS)
    if closest.empty:
        return [_table(result, reasons)]
    text = "These settings keep every limit, and come closest to the targets."
    return [_table(result, reasons), text, _table(result, closest)]


def _front(result: Calibration, front: pd.DataFrame) -> list[str | Table]:
    problem, goals = result.problem, result.problem.goals
    named = map(problem.column, [*goals.objectives, *goals.limits])
    columns = [*dict.fromkeys([*goals.grid, *problem.free_inputs, *named]), BINDING, CHOSEN]
    rows = front[columns].assign(**{CHOSEN: front[CHOSEN].map({1: "yes", 0: ""})})
    if len(rows) > MAX_FRONT_ROWS:
        text = f"These are the first {MAX_FRONT_ROWS} of {len(rows):,} points. All of them are in front.csv."
        return [text, _table(result, rows[:MAX_FRONT_ROWS])]
    return [_table(result, rows, None if goals.grid else int(front[CHOSEN].argmax()))]


def _binding(result: Calibration) -> list[str | Table | go.Figure]:
    """Each cell's binding limits, and how near each limited output comes to its own."""
    problem, goals, feasible = result.problem, result.problem.goals, result.feasible
    columns = {name: feasible[name] for name in goals.grid}
    columns[BINDING] = charts.binding_texts(feasible)
    text = "A limit binds where the setting touches it, and so stands in the way of a better one."
    limited = [name for name in goals.limits if name in problem.maps and name not in problem.targets]
    for name in limited:
        predicted, margin = feasible[f"{name}_predicted"], goals.margin * feasible[f"{name}_deviation"]
        columns[f"{name}_predicted"] = predicted
        columns[f"{name} margin"] = margin
        for limit in limit_constraints(name, goals.limits[name]):
            distance = limit.bound - predicted if limit.kind == "<=" else predicted - limit.bound
            room = distance - margin
            columns[f"room to {limit}"] = room.where(room > 1e-4 * problem.span(name), 0.0)
    if limited:
        text += (
            f" An output touches its limit when no room is left beyond its margin of {goals.margin:g} "
            "standard errors."
        )
    table = _table(result, pd.DataFrame(columns))
    return (
        [text, charts.binding_chart(problem, result.settings), table]
        if len(goals.grid) == 2
        else [text, table]
    )
