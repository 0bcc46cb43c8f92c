"""Signals over time, in strips under one another. A page draws as many samples as its zoom can show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Floats, Ints
from hcci.base.pages.charts import BLUE, RED, chart

STRIP_PIXELS = 115
LANE_PIXELS = 24
GAP_PIXELS = 26
"""Above each strip, for its title."""
MARGINS = {"l": 60, "r": 15, "t": 20, "b": 45}


@dataclass(frozen=True)
class Series:
    """A value for each step of a timeline, with NaN where there is none."""

    name: str
    values: Floats
    color: str = BLUE
    held: bool = False
    """Drawn as a staircase, as a set value is."""
    dots: bool = False
    width: float = 1.0


@dataclass(frozen=True)
class Strip:
    """Series that share a scale."""

    title: str
    series: Sequence[Series]
    limits: Sequence[float] = ()
    weight: float = 1.0
    """Its height, as a multiple of the usual one."""


@dataclass(frozen=True)
class Lane:
    """The steps at which something happened. Each is drawn at any zoom."""

    name: str
    steps: Ints
    color: str


@dataclass(frozen=True)
class Timeline:
    """A block of a report. Those on a page with the same `x_label` share their cursor and their zoom."""

    title: str
    x_label: str
    x: Ints
    """The rising numbers of its steps, such as cycles."""
    strips: Sequence[Strip]
    lanes: Sequence[Lane] = ()
    marks: Sequence[tuple[str, int]] = ()
    """A vertical line at each of these steps, with its text."""
    bands: Sequence[tuple[str, int, int]] = ()
    """A shaded stretch from each first to each last step, with its text."""
    views: Mapping[str, tuple[int, int]] = field(default_factory=dict)
    """Stretches that a button zooms to, by its text."""
    first_view: str | None = None
    strip_pixels: int = STRIP_PIXELS

    @property
    def series(self) -> list[Series]:
        return [series for strip in self.strips for series in strip.series]

    @property
    def span(self) -> tuple[int, int]:
        return int(self.x[0]), int(self.x[-1]) + 1

    def figure(self) -> go.Figure:
        """The figure with every sample, for a notebook."""
        figure = self.frame().update_layout(title_text=self.title, margin_t=55)
        for trace, series in zip(figure.data, self.series, strict=False):
            trace.update(x=self.x, y=series.values)
        return figure.update_xaxes(showspikes=True, spikemode="across", spikethickness=1)

    def frame(self) -> go.Figure:
        """The figure without its series' samples. Their traces come first, in the order of `series`."""
        lanes_height = LANE_PIXELS * len(self.lanes) + GAP_PIXELS if self.lanes else 0
        heights = [round(self.strip_pixels * strip.weight) for strip in self.strips]
        height = lanes_height + sum(heights)
        traces = []
        shapes = [_band(first, last) for _, first, last in self.bands] + [_mark(x) for _, x in self.marks]
        titles = [_heading(text, (first + last) / 2, "center") for text, first, last in self.bands]
        titles += [_heading(text, step, "right") for text, step in self.marks]
        axes: dict[str, Any] = {}
        for number, strip in enumerate(self.strips, 1):
            axis = f"y{number}" if number > 1 else "y"
            bottom = sum(heights[number:])
            domain = [bottom / height, (bottom + heights[number - 1] - GAP_PIXELS) / height]
            axes[f"yaxis{number}"] = {"domain": domain, "fixedrange": True, "hoverformat": ".5~g"}
            traces += [_trace(series, axis) for series in strip.series]
            shapes += [_limit(limit, axis) for limit in strip.limits]
            corner = {"xref": "paper", "x": 0, "yref": f"{axis} domain", "y": 1, "yanchor": "bottom"}
            titles.append({"text": strip.title, "showarrow": False, **corner})
        if self.lanes:
            number = len(self.strips) + 1
            traces += [_lane(lane, self.span, level, f"y{number}") for level, lane in enumerate(self.lanes)]
            axes[f"yaxis{number}"] = {
                "domain": [1 - (lanes_height - GAP_PIXELS / 4) / height, 1 - GAP_PIXELS * 0.75 / height],
                "tickvals": np.arange(len(self.lanes)) + 0.4,
                "ticktext": [f"{lane.name}: {len(lane.steps):,}" for lane in self.lanes],
                "range": [-0.1, len(self.lanes)],
                "showgrid": False,
                "fixedrange": True,
            }
        return chart(
            self.title,
            self.x_label,
            "",
            traces,
            height=height + MARGINS["t"] + MARGINS["b"],
            margin=MARGINS,
            showlegend=False,
            hovermode="x",
            hoversubplots="axis",
            shapes=shapes,
            annotations=titles,
            xaxis_anchor="free",
            xaxis_position=0,
            xaxis_range=self.views[self.first_view] if self.first_view else self.span,
            xaxis_tickformat=",d",
            **axes,
        )


def _trace(series: Series, axis: str) -> go.Scatter:
    if series.dots:
        marker = {"color": series.color, "size": 3 * series.width}
        return go.Scatter(name=series.name, yaxis=axis, mode="markers", marker=marker)
    line = {"color": series.color, "width": series.width, "shape": "hv" if series.held else "linear"}
    return go.Scatter(name=series.name, yaxis=axis, mode="lines", line=line)


def _limit(limit: float, axis: str) -> dict[str, Any]:
    ends = {"xref": "paper", "x0": 0, "x1": 1, "yref": axis, "y0": limit, "y1": limit}
    return {"type": "line", "line": {"color": RED, "width": 1, "dash": "dash"}, **ends}


def _mark(step: int) -> dict[str, Any]:
    ends = {"x0": step, "x1": step, "yref": "paper", "y0": 0, "y1": 1}
    return {"type": "line", "line": {"color": "black", "width": 1.5}, **ends}


def _band(first: int, last: int) -> dict[str, Any]:
    ends = {"x0": first, "x1": last, "yref": "paper", "y0": 0, "y1": 1}
    return {"fillcolor": "#f1f3f5", "line_width": 0, "layer": "below", **ends}


def _heading(text: str, step: float, side: str) -> dict[str, Any]:
    place = {"x": step, "xanchor": side, "yref": "paper", "y": 1, "yanchor": "bottom"}
    return {"text": text, "showarrow": False, **place}


def _lane(lane: Lane, span: tuple[int, int], level: int, axis: str) -> go.Scatter:
    """One line with a pulse for each stretch of steps: quick to draw, and exact at any zoom."""
    steps = np.unique(lane.steps)
    starts = np.setdiff1d(steps, steps + 1)
    ends = np.setdiff1d(steps + 1, steps)
    x = np.r_[span[0], np.column_stack([starts, starts, ends, ends]).ravel(), span[1]].astype(np.int32)
    y = (level + np.r_[0, np.tile([0, 0.8, 0.8, 0], len(starts)), 0]).astype(np.float32)
    line = {"color": lane.color, "width": 1}
    return go.Scatter(x=x, y=y, name=lane.name, yaxis=axis, mode="lines", line=line, hoverinfo="skip")
