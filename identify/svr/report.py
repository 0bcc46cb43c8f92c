"""The report's section on the SVR: what was chosen, the tuning curves, and which fits were capped."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from hcci.identify.pages.charts import BLUE, GRAY, RED, chart
from hcci.identify.pages.page import Section, Table
from hcci.identify.svr.search import Search
from hcci.identify.svr.trials import Cell, Trial

_COLUMNS = {
    "output": "Output",
    "order": "Order",
    "C": "C",
    "gamma": "gamma",
    "nu": "ν",
    "support_vectors": "Support vectors",
    "sparseness": "Sparseness",
    "scaled_training_mse": "Training MSE",
}


def tuning_section(search: Search, facts: Mapping[str, Any]) -> Section:
    """The section for a search and the facts of its final fit."""
    machines = facts["machines"]
    blocks: list[str | Table | go.Figure] = [
        f"Each output has a ν-SVR with a Gaussian kernel. Of {facts['fits']:,} fits, these were chosen by "
        f"their {'free-run' if search.by_free_run else 'one-step'} validation error, with ν at the knee, and "
        f"then retrained on {facts['rows']:,} rows. Sparseness is support vectors over rows. Each mean "
        "squared error (MSE) here is of one-step predictions, with the output scaled to [−1, 1].",
        Table(list(_COLUMNS.values()), [[machine[key] for key in _COLUMNS] for machine in machines]),
        *_capped(search, [machine["output"] for machine in machines if machine["capped"]]),
        "The curves pass through the chosen settings, which a dotted line marks. Those over order, C and "
        f"gamma come from {facts['grid_rows']:,} training rows, those over ν from {search.curves[0].rows:,}.",
    ]
    for machine, chosen in zip(machines, search.chosen, strict=True):
        name, cell = machine["output"], chosen.cell
        nearest = min((trial.cell.nu for trial in search.grid), key=lambda nu: abs(nu - cell.nu))
        blocks += [
            _curve(name, search.grid, cell._replace(nu=nearest), key) for key in ("order", "C", "gamma")
        ]
        blocks.append(_curve(name, search.curves, cell, "nu"))
    return Section("Tuning of the SVR", blocks)


def _capped(search: Search, outputs: Sequence[str]) -> list[str]:
    capped = Counter(trial.cell.C for trial in search.trials if trial.capped)
    if not capped and not outputs:
        return ["Every fit converged."]
    counts = ", ".join(f"{count:,} with C = {C:g}" for C, count in sorted(capped.items()))
    search_note = f"Some fits reached the solver's cap on steps, and were scored as they stood: {counts}."
    final_note = (
        f"The final fit of {' and '.join(outputs)} reached the cap on steps, and is used as it stood."
    )
    return [note for note, applies in ((search_note, capped), (final_note, outputs)) if applies]


def _curve(name: str, trials: Sequence[Trial], through: Cell, key: str) -> go.Figure:
    """The errors as one setting changes and the others stay."""
    line = [trial for trial in trials if trial.cell._replace(**{key: getattr(through, key)}) == through]
    line.sort(key=lambda trial: trial.cell)
    shared = {
        "x": [getattr(trial.cell, key) for trial in line],
        "text": [f"sparseness {trial.sparseness:.2f}{', capped' * trial.capped}" for trial in line],
        "mode": "lines+markers",
    }
    traces = [
        go.Scatter(y=[trial.training_mse for trial in line], name="training", line_color=BLUE, **shared),
        go.Scatter(y=[trial.validation_mse for trial in line], name="validation", line_color=RED, **shared),
    ]
    axis = {"type": "log" if key in ("C", "gamma") else "linear", "tickvals": shared["x"]}
    mark = {"type": "line", "yref": "paper", "y0": 0, "y1": 1, "line": {"color": GRAY, "dash": "dot"}}
    mark["x0"] = mark["x1"] = getattr(through, key)
    title = f"{name} against {_COLUMNS[key].replace('Order', 'order')}"
    return chart(title, _COLUMNS[key], "MSE", traces, xaxis=axis, yaxis_rangemode="tozero", shapes=[mark])
