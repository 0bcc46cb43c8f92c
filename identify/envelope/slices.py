"""An envelope drawn in planes of two actuators."""

from collections.abc import Callable, Sequence

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Floats
from hcci.base.pages.charts import BLUE, GREEN, RED, chart, label

SLICES = 6
GRID_POINTS = 41


def slice_charts(
    margin: Callable[[Floats], Floats],
    actuators: Sequence[tuple[str, str]],
    box: Floats,
    stable: Floats,
    failed: Floats,
    safe: Floats | None,
) -> list[go.Figure]:
    """Planes of the second and third actuator, along the first. Any others stay amid the stable points.

    `actuators` has each one's name and unit, and `box` [2, actuators] their minima and maxima.
    """
    width, (lows, highs) = len(actuators), box
    if width == 1:
        line = np.linspace(lows, highs, GRID_POINTS)
        trace = go.Scatter(x=line[:, 0], y=margin(line), name="margin")
        return [chart("The envelope, where the margin is above 0", label(*actuators[0]), "margin", [trace])]
    x_axis, y_axis = (1, 2) if width > 2 else (0, 1)
    levels = np.linspace(lows[0], highs[0], 2 * SLICES + 1)[1::2] if width > 2 else lows[:1]
    xs, ys = (np.linspace(lows[axis], highs[axis], GRID_POINTS) for axis in (x_axis, y_axis))
    middle = np.median(stable, axis=0)
    plane = np.tile(middle, (GRID_POINTS, GRID_POINTS, 1))
    plane[..., x_axis], plane[..., y_axis] = np.meshgrid(xs, ys)
    marks = [
        ("steady", stable, {"color": BLUE, "size": 6}),
        ("turned back", failed, {"color": RED, "symbol": "x", "size": 9}),
    ]
    if safe is not None and np.isfinite(safe).all():
        marks.append(("safe point", safe[None], {"color": "black", "symbol": "star", "size": 12}))
    figures = []
    for number, level in enumerate(levels):
        if width > 2:
            plane[..., 0] = level
        margins = margin(plane)
        traces = [
            go.Contour(
                x=xs,
                y=ys,
                z=np.clip(margins, -1, 1).round(3),
                contours={"start": 0, "end": 0, "size": 1},
                colorscale=[[0, "rgba(255, 255, 255, 0)"], [1, "rgba(0, 158, 115, 0.2)"]],
                showscale=False,
                line={"color": GREEN, "width": 1.5},
                showlegend=False,
                hoverinfo="skip",
            )
        ]
        for name, points, marker in marks:
            near = points[np.abs(points[:, :1] - levels).argmin(axis=1) == number]
            traces.append(
                go.Scatter(x=near[:, x_axis], y=near[:, y_axis], mode="markers", name=name, marker=marker)
            )
        fixed = [(*actuators[k], plane[0, 0, k]) for k in range(width) if k not in (x_axis, y_axis)]
        title = ", ".join(f"{name} {value:.4g} {unit}".strip() for name, unit, value in fixed)
        if title and margins.max() < 0:
            title += ": all outside"
        x, y = label(*actuators[x_axis]), label(*actuators[y_axis])
        ranges = {"xaxis_range": [xs[0], xs[-1]], "yaxis_range": [ys[0], ys[-1]]}
        figures.append(chart(title or "The envelope", x, y, traces, showlegend=True, **ranges))
    return figures
