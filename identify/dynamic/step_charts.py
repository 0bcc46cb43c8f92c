"""A model's step responses as figures."""

from collections.abc import Sequence

import numpy as np
import plotly.graph_objects as go

from hcci.base.arrays import Floats
from hcci.base.pages.charts import PALETTE, chart, label
from hcci.data.signals import Signal

DASHES = "solid", "dash", "dot"


def step_charts(inputs: Sequence[Signal], outputs: Sequence[Signal], responses: Floats) -> list[go.Figure]:
    """A figure for each output, with a line for each input. `responses` is [input, cycle, output]."""
    cycles = np.arange(responses.shape[1]) + 1
    figures = []
    for j, output in enumerate(outputs):
        traces = []
        for i, signal in enumerate(inputs):
            turn, color = divmod(i, len(PALETTE))
            line = {"color": PALETTE[color], "dash": DASHES[turn % len(DASHES)]}
            change = responses[i, :, j].astype(np.float32)
            traces.append(go.Scatter(x=cycles, y=change, name=signal.name, mode="lines", line=line))
        title = label(output.name, output.unit)
        figures.append(
            chart(title, "cycle of the new level", "change", traces, xaxis_type="log", xaxis_dtick=1)
        )
    return figures
