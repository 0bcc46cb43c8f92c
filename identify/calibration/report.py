"""The report of a calibration."""

import itertools
import re

import numpy as np
import plotly.graph_objects as go

from hcci.base.pages.charts import BLUE, RED, chart, label
from hcci.base.pages.page import Section, Table
from hcci.identify.calibration.optimize import Calibration
from hcci.identify.calibration.problem import CHOSEN, STATUS, TableCell, inequalities

MAX_LABELED_CELLS = 100  # with more, a map's numbers no longer fit into its cells


def _label(result: Calibration, name: str) -> str:
    return label(name, result.problem.signals[name].unit)


def sections(result: Calibration) -> list[Section]:
    """The tables as maps, the front, the cost of smoothing, and every setting."""
    found = []
    if result.tables:
        found.append(Section("Tables", [_table_chart(result, name) for name in result.tables]))
    if result.front is not None:
        pairs = itertools.combinations(result.problem.goals.objectives, 2)
        found.append(Section("Pareto front", [_front_chart(result, *pair) for pair in pairs]))
    if not result.tables:
        found.append(Section("Around the setting", _slices(result)))
    if result.smoothing:
        rows = [
            (_label(result, name), *pair.values()) for name, pair in result.smoothing["roughness"].items()
        ]
        text = "Roughness is the root mean square second difference between neighboring cells."
        found.append(Section("Smoothing", [text, Table(("table", "roughness before", "after"), rows)]))
    failed = result.settings.drop(result.feasible.index)[[*result.problem.goals.grid, STATUS]]
    if len(failed):
        found.append(
            Section("Cells with no setting", [Table(list(failed.columns), failed.to_numpy().tolist())])
        )
    chosen = result.feasible.drop(columns=STATUS)
    header = [re.sub("_(predicted|deviation|smoothing_cost)$", r" \1", column) for column in chosen.columns]
    return [*found, Section("Settings", [Table(header, chosen.to_numpy().tolist())])]


def _table_chart(result: Calibration, name: str) -> go.Figure:
    table = result.tables[name]
    title = _label(result, name)
    if name in result.problem.maps:
        title += ", predicted"
    down = _label(result, str(table.index.name))
    if table.columns.name is None:
        return chart(title, down, "", [go.Scatter(x=table.index, y=table[name], mode="lines+markers")])
    across, rows = ([f"{value:.4g}" for value in axis] for axis in (table.columns, table.index))
    texts = table.map(lambda value: f"{value:.3g}" if np.isfinite(value) else "")
    cells = go.Heatmap(
        z=table.to_numpy(),
        text=texts.to_numpy().tolist(),
        texttemplate="%{text}" if table.size <= MAX_LABELED_CELLS else "",
        colorscale="Viridis",
        colorbar_thickness=10,
    )
    axes = {
        f"{axis}axis": {"tickvals": list(range(len(ticks))), "ticktext": ticks, "showgrid": False}
        for axis, ticks in (("x", across), ("y", rows))
    }
    return chart(title, _label(result, str(table.columns.name)), down, [cells]).update_layout(axes)


def _front_chart(result: Calibration, first: str, second: str) -> go.Figure:
    assert result.front is not None
    front, grid = result.front, list(result.problem.goals.grid)
    x, y = result.problem.column(first), result.problem.column(second)
    names = front[list(dict.fromkeys([*grid, *result.problem.inputs]))]
    texts = [
        ", ".join(f"{name} {value:.4g}" for name, value in row.items()) for row in names.to_dict("records")
    ]
    chosen = front[front[CHOSEN] == 1]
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
    cell = TableCell(problem, goals.at)
    setting = result.settings[problem.inputs].to_numpy(float)
    limits = inequalities(cell.constraints)
    figures: list[str | Table | go.Figure] = [
        "Each input is moved alone. The line is dotted where a limit, the data or the envelope forbids it."
    ]
    named = dict.fromkeys([*goals.objectives, *goals.limits, *problem.targets])
    for name in [name for name in named if name in problem.maps]:
        for unknown, moved in enumerate(problem.free_inputs):
            z = np.tile(cell.unknowns(setting), (101, 1))
            z[:, unknown] = np.linspace(0, 1, len(z))
            line = cell.evaluate(z)
            x, y = line.value(moved), line.value(name)
            traces = [
                go.Scatter(x=x, y=y, line={"color": BLUE, "dash": "dot", "width": 1}),
                go.Scatter(x=x, y=np.where(line.worst_violation(limits) <= 0, y, np.nan), line_color=BLUE),
                go.Scatter(
                    x=result.settings[moved], y=result.settings[problem.column(name)], marker_color=RED
                ),
            ]
            titles = f"Along {moved}", _label(result, moved), _label(result, name)
            figures.append(chart(*titles, traces, showlegend=False))
    return figures
