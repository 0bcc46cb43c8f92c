"""The look that all figures share, and thinning that keeps long records quick to draw."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Floats, Ints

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


def thinned(values: Floats, max_samples: int = 4000) -> Ints:
    """The indices of about `max_samples` samples, which keep the lowest and highest of each stretch."""
    width = math.ceil(2 * len(values) / max_samples)
    if width <= 2:
        return np.arange(len(values))
    stretches = np.pad(values, (0, -len(values) % width), mode="edge").reshape(-1, width)
    missing = np.isnan(stretches)
    lowest = np.where(missing, np.inf, stretches).argmin(axis=1)
    highest = np.where(missing, -np.inf, stretches).argmax(axis=1)
    starts = width * np.arange(len(stretches))
    return np.union1d(starts + lowest, starts + highest)
