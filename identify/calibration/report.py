"""The report of a calibration."""

import itertools
import re

import numpy as np
import plotly.graph_objects as go

from hcci.base.pages.charts import BLUE, RED, chart, label
from hcci.base.pages.page import Section, Table
from hcci.identify.calibration.optimize import OK, STATUS, Calibration
from hcci.identify.calibration.problem import Cell

LABELED_CELLS = 100  # with more, a map's numbers no longer fit into its cells


def verdict(result: Calibration) -> list[str]:
    """What was sought, what was found, and what was not."""
    problem, goals, feasible = result.problem, result.problem.goals, result.feasible
    aims = " and ".join(
        f"{'least' if sign > 0 else 'most'} {name}" for name, sign in goals.objectives.items()
    )
    at = ", ".join(f"{name} = {value:g}" for name, value in goals.at.items())
    limits = [
        f"{name} {sign} {bound:g}"
        for name, bounds in goals.limits.items()
        for sign, bound in zip((">=", "<="), bounds, strict=True)
        if bound is not None
    ]
    regions = ["the data" if problem.ground else "the inputs' measured ranges"]
    regions += ["the envelope"] * bool(problem.envelope)
    text = f"The {aims}{f' at {at}' if at else ''}, within {' and '.join(regions)}"
    text += f", with {' and '.join(limits)}." if limits else "."
    if goals.limits.keys() & problem.maps.keys():
        text += f" Limits on outputs hold by {goals.margin:g} standard errors of the map."
    lines = [text]
    if result.front is not None:
        lines.append(
            f"The Pareto front has {len(result.front):,} points{' over all cells' * bool(goals.grid)}. "
            "The chosen setting is the one nearest to the best of every objective."
        )
    if goals.grid:
        lines.append(
            f"{len(feasible):,} of {len(result.settings):,} cells of {' × '.join(goals.grid)} have a setting."
        )
        if len(failed := result.settings[result.settings[STATUS] != OK]):
            where = ", ".join(f"{name} = {failed[name].iloc[0]:g}" for name in goals.grid)
            lines[-1] += f" The others are left empty. The first, at {where}: {failed[STATUS].iloc[0]}."
    else:
        row = feasible.iloc[0]
        chosen = itertools.compress(problem.inputs, problem.free)
        lines.append(
            "Set " + ", ".join(_amount(result, name, f"{name} to {row[name]:.5g}") for name in chosen) + "."
        )
        expected = (
            _amount(result, name, f"{name} {row[f'{name}_predicted']:.4g} ± {row[f'{name}_deviation']:.2g}")
            for name in problem.maps
        )
        lines.append(f"The map expects {', '.join(expected)}.")
    if smoothing := result.smoothing:
        costs = (
            _amount(result, name, f"{cost['mean']:.2g}")
            + f" of {name} on average ({cost['worst']:.2g} at worst)"
            for name, cost in smoothing["cost"].items()
        )
        lines.append(
            f"Smoothing costs {', and '.join(costs)}. Every cell was checked again, and "
            f"{smoothing['cells_pulled_back']:,} were pulled back within the limits."
        )
    return lines


def _amount(result: Calibration, name: str, text: str) -> str:
    return f"{text} {result.problem.signals[name].unit}".rstrip()


def _label(result: Calibration, name: str) -> str:
    return label(name, result.problem.signals[name].unit)


def sections(result: Calibration) -> list[Section]:
    """The tables as maps, the front, the cost of smoothing, and every setting."""
    found = []
    if result.tables:
        found.append(Section("Tables", [_map(result, name) for name in result.tables]))
    if result.front is not None:
        pairs = itertools.combinations(result.problem.goals.objectives, 2)
        found.append(Section("Pareto front", [_front(result, *pair) for pair in pairs]))
    if not result.tables:
        found.append(Section("Around the setting", _slices(result)))
    if result.smoothing:
        rows = [
            (_label(result, name), *pair.values()) for name, pair in result.smoothing["roughness"].items()
        ]
        text = "Roughness is the root mean square second difference between neighboring cells."
        found.append(Section("Smoothing", [text, Table(("table", "roughness before", "after"), rows)]))
    if len(failed := result.settings.drop(result.feasible.index)[[*result.problem.goals.grid, STATUS]]):
        found.append(
            Section("Cells with no setting", [Table(list(failed.columns), failed.to_numpy().tolist())])
        )
    chosen = result.feasible.drop(columns=STATUS)
    header = [re.sub("_(predicted|deviation|smoothing_cost)$", r" \1", column) for column in chosen.columns]
    return [*found, Section("Settings", [Table(header, chosen.to_numpy().tolist())])]


def _map(result: Calibration, name: str) -> go.Figure:
    table, title = result.tables[name], _label(result, name)
    title += ", predicted" * (name in result.problem.maps)
    down = _label(result, str(table.index.name))
    if table.columns.name is None:
        return chart(title, down, "", [go.Scatter(x=table.index, y=table[name], mode="lines+markers")])
    across, rows = ([f"{value:.4g}" for value in axis] for axis in (table.columns, table.index))
    texts = table.map(lambda value: f"{value:.3g}" if np.isfinite(value) else "")
    cells = go.Heatmap(
        z=table.to_numpy(),
        text=texts.to_numpy().tolist(),
        texttemplate="%{text}" * (table.size <= LABELED_CELLS),
        colorscale="Viridis",
        colorbar_thickness=10,
    )
    axes = {
        f"{axis}axis": {"tickvals": list(range(len(ticks))), "ticktext": ticks, "showgrid": False}
        for axis, ticks in (("x", across), ("y", rows))
    }
    return chart(title, _label(result, str(table.columns.name)), down, [cells]).update_layout(axes)


def _front(result: Calibration, first: str, second: str) -> go.Figure:
    assert result.front is not None
    front, grid = result.front, list(result.problem.goals.grid)
    x, y = result.column(first), result.column(second)
    names = front[list(dict.fromkeys([*grid, *result.problem.inputs]))]
    texts = [
        ", ".join(f"{name} {value:.4g}" for name, value in row.items()) for row in names.to_dict("records")
    ]
    chosen = front[front["chosen"] == 1]
    traces = [
        go.Scatter(x=front[x], y=front[y], text=texts, mode="markers", marker_size=5, name="front"),
        go.Scatter(
            x=chosen[x], y=chosen[y], mode="markers", marker={"size": 10, "color": RED}, name="chosen"
        ),
    ]
    return chart(f"{second} against {first}", _label(result, first), _label(result, second), traces)


def _slices(result: Calibration) -> list[str | Table | go.Figure]:
    """What moving one input would do to the objectives and the limited outputs."""
    problem, goals = result.problem, result.problem.goals
    cell = Cell(problem, goals.at)
    setting = result.settings[problem.inputs].to_numpy(float)
    limits = [rule for rule in cell.rules if rule.kind != "target"]
    figures: list[str | Table | go.Figure] = [
        "Each input is moved alone. The line is dotted where a limit, the data or the envelope forbids it."
    ]
    for name in dict.fromkeys([*goals.objectives, *goals.limits, *problem.targets]):
        for place, j in enumerate(np.flatnonzero(problem.free) if name in problem.maps else ()):
            z = np.tile(cell.scaled(setting), (101, 1))
            z[:, place] = np.linspace(0, 1, len(z))
            trials, moved = cell.trials(z), problem.inputs[j]
            x, y = trials.x[:, j], trials.value(name)
            traces = [
                go.Scatter(x=x, y=y, line={"color": BLUE, "dash": "dot", "width": 1}),
                go.Scatter(x=x, y=np.where(trials.breach(limits) <= 0, y, np.nan), line_color=BLUE),
                go.Scatter(x=setting[:, j], y=result.settings[result.column(name)], marker_color=RED),
            ]
            titles = f"Along {moved}", _label(result, moved), _label(result, name)
            figures.append(chart(*titles, traces, showlegend=False))
    return figures
