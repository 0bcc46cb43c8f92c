"""How the starts of the neural family fared."""

from collections.abc import Mapping, Sequence

import plotly.graph_objects as go

from hcci.base.pages.charts import chart
from hcci.base.pages.page import Section


def tuning_section(
    rounds: Mapping[str, Sequence[tuple[int, float, bool]]], members: int, outputs: Sequence[str]
) -> Section:
    """A round lists each start's number of states, its validation error and whether it is multistable."""
    traces = []
    for name, starts in rounds.items():
        states, errors, multistable = zip(*starts, strict=True)
        marker = {"size": 9, "symbol": ["x" if flagged else "circle" for flagged in multistable]}
        traces.append(go.Scatter(x=states, y=errors, name=name, mode="markers", marker=marker))
    text = (
        "Small networks start from different layouts, and the best go on. A cross marks one that can be "
        f"caught in a false resting point or oscillation. The model is the average of {members}."
    )
    title = "Free-run error on the validation blocks, with the outputs scaled to [−1, 1]"
    return Section(
        f"Tuning of the neural model of {', '.join(outputs)}",
        [text, chart(title, "states", "RMSE", traces, xaxis_dtick=1)],
    )
