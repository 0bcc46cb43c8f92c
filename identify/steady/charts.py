"""A map's shape: contours, a surface and slices through its most central point."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Floats
from hcci.base.pages.charts import BLUE, RED, chart, hover, label
from hcci.data.signals import Signal, scaled
from hcci.identify.data_hull import DataRegion
from hcci.identify.steady.output_map import OutputMap

AXIS_POINTS = 41
MAX_CONTOURS = 2
MAX_SLICES = 8
IMPORTANCE_POINTS = 200


class MapCharts:
    """Of one output, over the inputs that matter most to it."""

    def __init__(
        self, inputs: Sequence[Signal], signal: Signal, output: OutputMap, points: Floats, region: DataRegion
    ) -> None:
        self.inputs = inputs
        self._points = points
        self._region = region
        self._output = output
        self._name = label(signal.name, signal.unit)
        self._labels = [label(each.name, each.unit) for each in inputs]
        self._axes = [np.linspace(each.minimum, each.maximum, AXIS_POINTS) for each in inputs]
        u = scaled(points, inputs)
        self.center = points[np.square(u - np.median(u, axis=0)).sum(axis=1).argmin()]
        moving = [j for j, each in enumerate(inputs) if each.gain]
        self._order = sorted(moving, key=self._permutation_importance, reverse=True)
        first, *others = self._order[: MAX_CONTOURS + 1]
        self.pairs = [(min(first, other), max(first, other)) for other in others]

    def _permutation_importance(self, j: int) -> float:
        some = self._points[:: math.ceil(len(self._points) / IMPORTANCE_POINTS)]
        shuffled = some.copy()
        shuffled[:, j] = np.random.default_rng(0).permutation(some[:, j])
        return float(np.std(self._output(shuffled) - self._output(some)))

    @cached_property
    def _meshes(self) -> dict[tuple[int, int], dict[str, Any]]:
        """For each pair of inputs, a trace's keywords. The heights are NaN where there is no data."""
        meshes = {}
        for x, y in self.pairs:
            mesh = np.tile(self.center, (AXIS_POINTS**2, 1))
            mesh[:, [x, y]] = np.reshape(np.meshgrid(self._axes[x], self._axes[y]), (2, -1)).T
            has_data = self._region.excess(mesh) <= 0
            heights = np.full(len(mesh), np.nan)
            heights[has_data] = self._output(mesh[has_data])
            meshes[x, y] = {
                "x": self._axes[x],
                "y": self._axes[y],
                "z": heights.reshape(AXIS_POINTS, AXIS_POINTS),
                "colorscale": "Viridis",
                **hover({"x": self._labels[x], "y": self._labels[y], "z": self._name}),
            }
        return meshes

    def contours(self) -> list[go.Figure]:
        """One for each of `pairs`, with the places of the measured points."""
        figures = []
        for (x, y), mesh in self._meshes.items():
            lines = {"showlabels": True, "labelfont": {"color": "white", "size": 10}}
            points = self._points
            marker = {"size": 3, "color": "black", "opacity": 0.35}
            traces = [
                go.Contour(
                    **mesh, contours=lines, line_color="white", colorbar_thickness=10, hoverongaps=False
                ),
                go.Scatter(x=points[:, x], y=points[:, y], mode="markers", marker=marker, hoverinfo="skip"),
            ]
            figures.append(chart(self._name, self._labels[x], self._labels[y], traces, showlegend=False))
        return figures

    def surface(self, measured: Floats) -> go.Figure:
        """Over the first pair. Each `measured` value is moved to the held inputs, and keeps its residual."""
        x, y = pair = self.pairs[0]
        points = self._points
        moved = np.tile(self.center, (len(points), 1))
        moved[:, pair] = points[:, pair]
        levels = measured - self._output(points) + self._output(moved)
        titles = {"x": self._labels[x], "y": self._labels[y], "z": self._name}
        style = {"mode": "markers", "marker": {"size": 1.8, "color": RED}, **hover(titles)}
        traces = [
            go.Surface(**self._meshes[pair], showscale=False),
            go.Scatter3d(x=points[:, x], y=points[:, y], z=levels, **style),
        ]
        scene: dict[str, Any] = {f"{axis}axis_title_text": title for axis, title in titles.items()}
        scene |= {
            "aspectmode": "cube",
            "camera": {"eye": {"x": -1.5, "y": -1.5, "z": 0.7}, "center": {"z": -0.2}},
        }
        margin = {"l": 0, "r": 0, "t": 25, "b": 0}
        return chart(
            "The surface, with each point's residual",
            "",
            "",
            traces,
            scene=scene,
            margin=margin,
            font_size=10,
        )

    def slices(self) -> list[go.Figure]:
        """One along each input, with two standard errors of the map."""
        return [self._slice(j) for j in self._order[:MAX_SLICES]]

    def _slice(self, j: int) -> go.Figure:
        x = self._axes[j]
        line = np.tile(self.center, (AXIS_POINTS, 1))
        line[:, j] = x
        y, deviation = self._output.with_deviation(line)
        band = {"x": np.append(x, x[::-1]), "y": np.append(y + 2 * deviation, (y - 2 * deviation)[::-1])}
        texts = hover({"x": self._labels[j], "y": self._name, "customdata": "standard error"})
        in_data = np.where(self._region.excess(line) <= 0, y, np.nan)
        dotted = {"color": BLUE, "dash": "dot", "width": 1}
        traces = [
            go.Scatter(**band, mode="none", fill="toself", fillcolor=BLUE, opacity=0.2, hoverinfo="skip"),
            go.Scatter(x=x, y=y, customdata=deviation, mode="lines", line=dotted, **texts),
            go.Scatter(x=x, y=in_data, mode="lines", line_color=BLUE, hoverinfo="skip"),
        ]
        return chart(f"Along {self.inputs[j].name}", self._labels[j], self._name, traces, showlegend=False)
