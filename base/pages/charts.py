"""The look that all figures share."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go
from plotly.subplots import make_subplots

# The Okabe–Ito colors, which readers with any common color blindness can tell apart.
BLUE, RED, GREEN, ORANGE, PURPLE, SKY = "#0072b2", "#d55e00", "#009e73", "#e69f00", "#cc79a7", "#56b4e9"
GRAY = "#8a939e"
PALETTE = (BLUE, RED, GREEN, ORANGE, PURPLE, SKY)

_AXIS = {"gridcolor": "#e8ebef", "zeroline": False, "automargin": True}
_TEMPLATE = go.layout.Template(
    layout={
        "colorway": PALETTE,
        "font": {"family": "system-ui, sans-serif", "size": 12, "color": "#1f2933"},
        "title": {"x": 0.01, "y": 0.98, "yanchor": "top", "font": {"size": 14}},
        "margin": {"l": 55, "r": 15, "t": 30, "b": 45},
        "hoverlabel": {"namelength": -1},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "xaxis": _AXIS,
        "yaxis": _AXIS,
    }
)


def chart(title: str, x_label: str, y_label: str, traces: Sequence[Any], **layout: Any) -> go.Figure:
    """A figure of plotly traces. Giving it a `height` also gives it the page's whole width."""
    labels = {"title_text": title, "xaxis_title_text": x_label, "yaxis_title_text": y_label}
    return go.Figure(list(traces), go.Layout(template=_TEMPLATE, **labels, **layout))


def label(name: str, unit: str | None) -> str:
    """A signal's name with its unit, if it has one."""
    return f"{name} ({unit})" if unit else name


def hover(labels: Mapping[str, str]) -> dict[str, Any]:
    """A trace's keywords for a hover text with a line for each of its fields, such as "x" or "text".

    The labels go through `meta`, since plotly would expand a user's name that stood in the template.
    """
    lines = [f"%{{meta[{line}]}}: %{{{field}:.5~r}}" for line, field in enumerate(labels)]
    template = "<br>".join(lines).replace("text:.5~r", "text")
    return {"meta": list(labels.values()), "hovertemplate": f"{template}<extra></extra>"}


def panels(figures: Sequence[go.Figure], columns: int = 3) -> go.Figure:
    """Charts of one panel each, side by side in one figure with one legend, as a notebook needs them."""
    columns = min(columns, len(figures))
    rows = math.ceil(len(figures) / columns)
    titles = ["<br>".join(textwrap.wrap(figure.layout.title.text, 40)) for figure in figures]
    joined = make_subplots(rows, columns, subplot_titles=titles)
    named = set()
    for number, figure in enumerate(figures):
        place = {"row": number // columns + 1, "col": number % columns + 1}
        for trace in figure.data:
            in_legend = trace.showlegend is not False and trace.name not in named and len(trace.x) > 0
            named |= {trace.name} if in_legend else set()
            joined.add_trace(trace.update(showlegend=in_legend, legendgroup=trace.name), **place)
        joined.update_xaxes(figure.layout.xaxis, **place).update_yaxes(figure.layout.yaxis, **place)
    legend = {"y": 1, "yref": "container", "yanchor": "top"}
    joined.update_annotations(font_size=13)
    return joined.update_layout(template=_TEMPLATE, height=60 + 340 * rows, margin_t=90, legend=legend)
