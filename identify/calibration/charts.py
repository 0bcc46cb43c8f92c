"""A calibration's charts: its tables, the limits that bind, its front, and slices through a setting."""

import itertools
from typing import Any

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from hcci.base.pages.charts import BLUE, GRAY, PALETTE, RED, chart, hover
from hcci.identify.calibration.problem import (
    BINDING,
    CHOSEN,
    OK,
    STATUS,
    Problem,
    TableCell,
    inequalities,
    limit_constraints,
)

MAX_LABELED_CELLS = 100  # with more, a map's numbers no longer fit into its cells
SLICE_POINTS = 101
NO_LIMIT = "none"
NO_SETTING = "no setting"


def binding_texts(settings: pd.DataFrame) -> "pd.Series[str]":
    """For each cell, in words also where no limit binds and where there is no setting."""
    return settings[BINDING].replace("", NO_LIMIT).where(settings[STATUS] == OK, NO_SETTING)


def table_chart(problem: Problem, settings: pd.DataFrame, name: str, table: pd.DataFrame) -> go.Figure:
    """The look-up `table` of the signal `name`."""
    title = problem.label(problem.column(name))
    down, *across = map(problem.label, problem.goals.grid)
    binding = binding_texts(settings).to_numpy().reshape(table.shape)
    if not across:
        texts = hover({"x": down, "y": title, "text": BINDING})
        curve = go.Scatter(x=table.index, y=table[name], text=binding[:, 0], mode="lines+markers", **texts)
        return _with_limits(chart(title, down, "", [curve]), problem, name)
    cells = go.Heatmap(
        z=table.to_numpy(),
        customdata=np.dstack(np.meshgrid(table.index, table.columns, indexing="ij")),
        text=binding.tolist(),
        texttemplate="%{z:.3~r}" if table.size <= MAX_LABELED_CELLS else "",
        colorscale="Viridis",
        colorbar_thickness=10,
        hoverongaps=False,
        **hover({"customdata[0]": down, "customdata[1]": across[0], "z": title, "text": BINDING}),
    )
    return chart(title, across[0], down, [cells]).update_layout(_breakpoint_axes(problem))


def _breakpoint_axes(problem: Problem) -> dict[str, Any]:
    """Evenly spaced, as the cells of a table are."""
    return {
        f"{axis}axis": {
            "tickvals": list(range(len(values))),
            "ticktext": [f"{value:.4g}" for value in values],
            "showgrid": False,
        }
        for axis, values in zip("yx", problem.goals.grid.values(), strict=True)
    }


def _with_limits(figure: go.Figure, problem: Problem, name: str) -> go.Figure:
    """With a line at each limit of the signal on its y axis."""
    limits = problem.goals.limits
    for limit in limit_constraints(name, limits[name]) if name in limits else ():
        figure.add_hline(limit.bound, line={"color": RED, "dash": "dash", "width": 1})
    return figure


def binding_chart(problem: Problem, settings: pd.DataFrame) -> go.Figure:
    """The cells of a grid with two axes, marked by the limits that bind there."""
    grid = problem.goals.grid
    down, across = map(problem.label, grid)
    texts = binding_texts(settings)
    rows, columns = np.unravel_index(np.arange(len(texts)), [len(values) for values in grid.values()])
    breakpoints = settings[list(grid)].to_numpy()
    styles = itertools.cycle(itertools.product(("square", "diamond", "circle", "triangle-up"), PALETTE))
    neutral = {NO_LIMIT: ("square-open", GRAY), NO_SETTING: ("x-thin-open", GRAY)}
    size = float(np.clip(200 / max(map(len, grid.values())), 3, 22))
    traces = []
    for text in texts.value_counts().index:
        symbol, color = neutral.get(text) or next(styles)
        cells = (texts == text).to_numpy()
        trace = go.Scatter(
            x=columns[cells],
            y=rows[cells],
            customdata=breakpoints[cells],
            text=text,
            name=text,
            mode="markers",
            marker={"symbol": symbol, "color": color, "size": size},
            **hover({"customdata[0]": down, "customdata[1]": across, "text": BINDING}),
        )
        traces.append(trace)
    legend = {"orientation": "v", "x": 1.02, "y": 1, "yanchor": "top", "itemsizing": "constant"}
    figure = chart("In each cell", across, down, traces, height=420, legend=legend, showlegend=True)
    return figure.update_layout(_breakpoint_axes(problem))


def front_charts(problem: Problem, front: pd.DataFrame) -> list[go.Figure]:
    """One for each pair of objectives."""
    objectives = [problem.column(name) for name in problem.goals.objectives]
    shown = list(dict.fromkeys([*problem.goals.grid, *problem.free_inputs, *objectives]))
    texts = hover({f"customdata[{j}]": problem.label(column) for j, column in enumerate(shown)})
    parts = [
        ("front", front[front[CHOSEN] == 0], {"size": 5, "color": BLUE}),
        ("chosen", front[front[CHOSEN] == 1], {"size": 10, "color": RED}),
    ]
    figures = []
    for x, y in itertools.combinations(objectives, 2):
        traces = [
            go.Scatter(
                x=rows[x],
                y=rows[y],
                customdata=rows[shown],
                mode="markers",
                marker=marker,
                name=name,
                **texts,
            )
            for name, rows, marker in parts
        ]
        height = 420 if len(objectives) == 2 else None
        title = "The best trade-offs"
        figures.append(chart(title, problem.label(x), problem.label(y), traces, height=height))
    return figures


def slice_charts(problem: Problem, settings: pd.DataFrame) -> list[go.Figure]:
    """With no grid: what moving one input would do to the objectives and the limited outputs."""
    goals = problem.goals
    cell = TableCell(problem, goals.at)
    chosen = cell.unknowns(settings[problem.inputs].to_numpy(float))
    limits = inequalities(cell.constraints)
    named = dict.fromkeys([*goals.objectives, *goals.limits, *problem.targets])
    figures = []
    for name in [name for name in named if name in problem.maps] or list(problem.maps)[:1]:
        sides = [1.0 if limit.kind == "<=" else -1.0 for limit in limits if limit.name == name]
        for unknown, moved in enumerate(problem.free_inputs):
            z = np.tile(chosen, (SLICE_POINTS, 1))
            z[:, unknown] = np.linspace(0, 1, SLICE_POINTS)
            line = cell.evaluate(z)
            x, y = line.value(moved), line.value(name)
            labels = problem.label(moved), problem.label(name)
            texts = hover(dict(zip("xy", labels, strict=True)))
            allowed = np.where(line.worst_violation(limits) <= 0, y, np.nan)
            setting = {"x": settings[moved], "y": settings[problem.column(name)]}
            traces = [
                go.Scatter(x=x, y=y, line={"color": BLUE, "dash": "dot", "width": 1}, **texts),
                go.Scatter(x=x, y=allowed, line_color=BLUE, hoverinfo="skip"),
                *(
                    go.Scatter(
                        x=x, y=line.value(name, toward), line={"color": GRAY, "width": 1}, hoverinfo="skip"
                    )
                    for toward in sides
                ),
                go.Scatter(**setting, mode="markers", marker={"color": RED, "size": 9}, **texts),
            ]
            figure = chart(f"Along {moved}", *labels, traces, showlegend=False)
            figures.append(_with_limits(figure, problem, name))
    return figures
