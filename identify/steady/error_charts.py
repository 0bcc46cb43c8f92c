"""A map's errors at the points that it was scored on."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Floats, Mask
from hcci.base.pages.charts import BLUE, GRAY, RED, chart, hover, label
from hcci.data.signals import Signal


def error_charts(
    title: str, inputs: Sequence[Signal], output: Signal, points: Floats, suspected: Mask
) -> list[go.Figure]:
    """Each of `points` has its row, its inputs, and its measured and predicted value. Outliers are red."""
    name = label(output.name, output.unit)
    as_measured, as_predicted = f"{name}, measured", f"{name}, predicted"
    fields = ["row", *(label(signal.name, signal.unit) for signal in inputs), as_measured, as_predicted]
    texts = hover({f"customdata[{column}]": field for column, field in enumerate(fields)})
    rows, *_, measured, predicted = points.T
    details = points.astype(np.float32)

    def dots(x: Floats, y: Floats) -> list[go.Scatter]:
        style = {"mode": "markers", "marker_size": 5, "opacity": 0.7, **texts}
        return [
            go.Scatter(x=x[shown], y=y[shown], customdata=details[shown], marker_color=color, **style)
            for shown, color in ((~suspected, BLUE), (suspected, RED))
            if shown.any()
        ]

    ends = [output.minimum, output.maximum]
    diagonal = go.Scatter(x=ends, y=ends, mode="lines", line={"color": GRAY, "width": 1}, hoverinfo="skip")
    residual = label("measured − predicted", output.unit)
    figures = [
        (title, as_predicted, as_measured, [diagonal, *dots(predicted, measured)]),
        ("Residuals by level", as_predicted, residual, dots(predicted, measured - predicted)),
        ("Residuals by row", "row", residual, dots(rows, measured - predicted)),
    ]
    return [chart(*figure, showlegend=False) for figure in figures]
