"""How well a closed-loop run followed its targets, in numbers and in words."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from hcci.base.wording import counted
from hcci.data.run_files import USING, target_column
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.model_loading import load_model
from hcci.rig.report.run_summary import CleanedRun

BAND_SIGMAS = 2.0
BAND_SHARE = 0.05
"""An output has settled within that many standard deviations of its noise, or this share of its step."""
SETTLED_CYCLES = 3
"""Cycles in a row within that band."""
MIN_JUDGED_CYCLES = 10
"""A target that stands for fewer cycles is not expected to be reached."""
MAX_NAMED = 5


def score_tracking(run: CleanedRun) -> dict[str, Any]:
    """The `tracking` part of summary.json. Errors count in every valid cycle, after a misfire too."""
    names = run.tracked
    cycles = run.folder.cycles[run.folder.cycles["phase"] == "track"]
    model = load_model(run.folder.path / USING)
    assert isinstance(model, DynamicModel)
    noise = {signal.name: sigma for signal, sigma in zip(model.outputs, model.noise, strict=True)}
    answers = run.events("answer")
    limits = {
        event["cycle"]: event["reason"].split("; ")
        for event in answers
        if event["levels"] and event["reason"]
    }
    targets = cycles[[target_column(name) for name in names]]
    # A hold is a stretch of consecutive cycles in which all targets stand.
    begins = (targets.diff() != 0).any(axis=1) | (cycles["cycle"].diff() != 1)
    holds = begins.astype(int).cumsum()
    rows = {event["number"]: event["reason"] for event in run.events("step")}
    outputs, not_reached = {}, []
    for name in names:
        scores = _score_holds(cycles, holds, name, noise[name])
        errors = cycles[name] - cycles[target_column(name)]
        outputs[name] = {
            "unit": run.config.units[name],
            "rmse": float(np.sqrt((errors**2).mean())),
            "settled_rmse": float(np.sqrt(scores["late_square"].mean())),
            "settled_bias": float(scores["late_error"].mean()),
            "noise": noise[name],
            "settling_cycles": float(scores["settling"].median()),
        }
        for hold in scores[scores["late_error"].abs() > scores["band"]].to_dict("records"):
            late = range(int(hold["middle"]), int(hold["end"]))
            bound_by = Counter(limit for cycle in late for limit in limits.get(cycle, ()))
            not_reached.append(
                {
                    "row": rows.get(hold["step"], ""),
                    "cycle": int(hold["start"]),
                    "output": name,
                    "target": hold["target"],
                    "reached": hold["target"] + hold["late_error"],
                    "limits": [limit for limit, _ in bound_by.most_common(3)],
                }
            )
    return {
        "cycles": len(cycles),
        "outputs": outputs,
        "not_reached": sorted(not_reached, key=lambda entry: entry["cycle"]),
        "binding": dict(Counter(limit for bound in limits.values() for limit in bound).most_common()),
        "missed_answers": sum(event["levels"] is None for event in answers),
    }


def _score_holds(cycles: pd.DataFrame, holds: "pd.Series[int]", name: str, noise: float) -> pd.DataFrame:
    """A row for each hold that is long enough to judge. Its second half counts as settled."""
    numbers, steps = cycles["cycle"].to_numpy(), cycles["step"].to_numpy()
    targets = cycles[target_column(name)].to_numpy()
    errors = cycles[name].to_numpy() - targets
    scores = []
    for rows in cycles.groupby(holds).indices.values():
        late = errors[rows[len(rows) // 2 :]]
        if len(rows) < MIN_JUDGED_CYCLES or np.isnan(late).all():
            continue
        first, target = rows[0], targets[rows[0]]
        change = abs(target - targets[first - 1]) if first else 0.0
        band = max(BAND_SIGMAS * noise, BAND_SHARE * change)
        within = np.convolve(np.abs(errors[rows]) <= band, np.ones(SETTLED_CYCLES), "valid") == SETTLED_CYCLES
        settling = within.argmax() if within.any() and change > band else np.nan
        place = steps[first], numbers[first], numbers[rows[len(rows) // 2]], numbers[rows[-1]]
        scores.append((*place, target, band, settling, np.nanmean(late), np.nanmean(late**2)))
    columns = ["step", "start", "middle", "end", "target", "band", "settling", "late_error", "late_square"]
    return pd.DataFrame(scores, columns=columns, dtype=float)


def describe_tracking(tracking: Mapping[str, Any]) -> list[str]:
    """Sentences for the run's verdict."""
    lines = []
    for name, scores in tracking["outputs"].items() if tracking["cycles"] else ():
        line = f"{name} followed its target to {scores['rmse']:.3g} {scores['unit']}".rstrip() + " RMS"
        if np.isfinite(scores["settled_rmse"]):
            line += (
                f" ({scores['settled_rmse']:.3g} once settled; the model's noise is {scores['noise']:.3g})"
            )
        if np.isfinite(scores["settling_cycles"]):
            cycles = counted(round(scores["settling_cycles"]), "cycle")
            line += f". The steps that settled took a median of {cycles}"
        lines.append(f"{line}.")
    if missed := tracking["not_reached"]:
        named = [
            f"{one['output']} {one['target']:.4g} in {one['row']} stayed at {one['reached']:.4g}"
            + (f" ({one['limits'][0]})" if one["limits"] else "")
            for one in missed[:MAX_NAMED]
        ]
        more = f"; and {len(missed) - MAX_NAMED:,} more" if len(missed) > MAX_NAMED else ""
        lines.append(f"Targets out of reach, or not reached within their hold: {'; '.join(named)}{more}.")
    if tracking["missed_answers"]:
        lines.append(f"The controller was late or failed in {tracking['missed_answers']:,} cycles.")
    return lines
