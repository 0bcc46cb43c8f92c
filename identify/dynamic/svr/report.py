"""The report's section on the SVR: what was chosen, the tuning curves, and which fits were capped."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import plotly.graph_objects as go

from hcci.base.pages.charts import BLUE, GRAY, RED, chart
from hcci.base.pages.page import Section, Table
from hcci.identify.dynamic.svr.search import SvrSearch
from hcci.identify.dynamic.svr.trials import SvrSetting, SvrTrial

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


def tuning_section(search: SvrSearch, facts: Mapping[str, Any]) -> Section:
    """The section for a search and the facts of its final fit."""
    machines = facts["machines"]
    blocks: list[str | Table | go.Figure] = [
        f"Each output has a ν-SVR with a Gaussian kernel. Of {facts['fits']:,} fits, these were chosen by "
        f"their {'free-run' if search.by_free_run else 'one-step'} validation error, with ν at the knee, and "
        f"then retrained on {facts['rows']:,} rows. Sparseness is support vectors over rows. Each mean "
        "squared error (MSE) here is of one-step predictions, with the output scaled to [−1, 1].",
        Table(list(_COLUMNS.values()), [[machine[key] for key in _COLUMNS] for machine in machines]),
        *_notes_on_capped_fits(search, [machine["output"] for machine in machines if machine["capped"]]),
        "The curves pass through the chosen settings, which a dotted line marks. Those over order, C and "
        f"gamma come from {facts['grid_rows']:,} training rows, those over ν from {search.curves[0].rows:,}.",
    ]
    for machine, chosen in zip(machines, search.chosen, strict=True):
        name, setting = machine["output"], chosen.setting
        nearest = min((trial.setting.nu for trial in search.grid), key=lambda nu: abs(nu - setting.nu))
        lines = {
            key: _trials_along(search.grid, setting._replace(nu=nearest), key)
            for key in ("order", "C", "gamma")
        }
        blocks.append(f"{name}: {_note_on_grid_edges(lines, setting)}")
        lines["nu"] = _trials_along(search.curves, setting, "nu")
        blocks += [_error_chart(name, line, setting, key) for key, line in lines.items()]
        sparseness = _trace(lines["nu"], "nu", "sparseness", "sparseness", BLUE)
        blocks.append(_chart(f"{name}: sparseness against ν", "Sparseness", [sparseness], setting, "nu"))
    return Section("Tuning of the SVR", blocks)


def _notes_on_capped_fits(search: SvrSearch, outputs: Sequence[str]) -> list[str]:
    capped = Counter(trial.setting.C for trial in search.trials if trial.capped)
    notes = []
    if capped:
        counts = ", ".join(f"{count:,} with C = {C:g}" for C, count in sorted(capped.items()))
        notes.append(f"Some fits reached the solver's cap on steps, and were scored as they stood: {counts}.")
    if outputs:
        names = " and ".join(outputs)
        notes.append(f"The final fit of {names} reached the cap on steps, and is used as it stood.")
    return notes or ["Every fit converged."]


def _trials_along(trials: Sequence[SvrTrial], through: SvrSetting, key: str) -> list[SvrTrial]:
    """The trials along which one setting rises and the others stay."""
    line = [trial for trial in trials if trial.setting._replace(**{key: getattr(through, key)}) == through]
    return sorted(line, key=lambda trial: trial.setting)


def _note_on_grid_edges(lines: Mapping[str, Sequence[SvrTrial]], setting: SvrSetting) -> str:
    ends = {key: [getattr(lines[key][end].setting, key) for end in (0, -1)] for key in ("C", "gamma")}
    if keys := [key for key, values in ends.items() if getattr(setting, key) in values]:
        return f"the choice of {' and '.join(keys)} lies at the grid's edge, so a wider grid may do better."
    return "the chosen C and gamma lie inside the grid."


def _error_chart(name: str, line: Sequence[SvrTrial], setting: SvrSetting, key: str) -> go.Figure:
    traces = [
        _trace(line, key, "training_mse", "training", BLUE),
        _trace(line, key, "validation_mse", "validation", RED),
    ]
    return _chart(f"{name}: error against {'ν' if key == 'nu' else key}", "MSE", traces, setting, key)


def _trace(line: Sequence[SvrTrial], key: str, measure: str, name: str, color: str) -> go.Scatter:
    return go.Scatter(
        x=[getattr(trial.setting, key) for trial in line],
        y=[getattr(trial, measure) for trial in line],
        text=["capped" if trial.capped else "" for trial in line],
        name=name,
        mode="lines+markers",
        line_color=color,
    )


def _chart(
    title: str, y_label: str, traces: Sequence[go.Scatter], setting: SvrSetting, key: str
) -> go.Figure:
    scale = "log" if key in ("C", "gamma") else "linear"
    chosen = getattr(setting, key)
    mark = {"type": "line", "x0": chosen, "x1": chosen, "yref": "paper", "y0": 0, "y1": 1}
    mark["line"] = {"color": GRAY, "dash": "dot"}
    x_axis = {"type": scale, "tickvals": traces[0].x}
    y_axis = {"type": scale, "exponentformat": "none"}
    return chart(title, _COLUMNS[key], y_label, traces, xaxis=x_axis, yaxis=y_axis, shapes=[mark])
