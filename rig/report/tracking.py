"""The report's section on a closed-loop run: errors, settling, and the limits that bound."""

from collections.abc import Mapping
from typing import Any

from hcci.base.pages.page import Section, Table
from hcci.rig.report.tracking_scores import BAND_SHARE, BAND_SIGMAS, SETTLED_CYCLES

MAX_ROWS = 100


def report_sections(tracking: Mapping[str, Any] | None) -> list[Section]:
    """From the `tracking` part of the run's summary, if it has one."""
    if not tracking or not tracking["cycles"]:
        return []
    keys = "unit", "rmse", "settled_rmse", "settled_bias", "noise", "settling_cycles"
    scores = [(name, *(one[key] for key in keys)) for name, one in tracking["outputs"].items()]
    header = ["Output", "Unit", "RMS error", "Once settled", "Mean error then", "Noise", "Cycles to settle"]
    blocks: list[str | Table] = [
        "The second half of each hold counts as settled. The cycles to settle pass until "
        f"{SETTLED_CYCLES} in a row lie within {BAND_SIGMAS:g} standard deviations of the noise or "
        f"{BAND_SHARE:.0%} of the step. They are the median of the steps that got there. The figures below "
        "show each target, in orange, beside its output.",
        Table(header, scores),
    ]
    if tracking["binding"]:
        shares = [
            (name, count, f"{count / tracking['cycles']:.1%}") for name, count in tracking["binding"].items()
        ]
        blocks += [
            "A limit binds when it holds the controller back, at once or within its horizon.",
            Table(["Limit", "Cycles in which it bound", "Share"], shares),
        ]
    if missed := tracking["not_reached"]:
        rows = [
            (one["row"], one["cycle"], one["output"], one["target"], one["reached"], ", ".join(one["limits"]))
            for one in missed[:MAX_ROWS]
        ]
        blocks += [
            f"Targets that were out of reach, or not reached within their hold: {len(missed):,}. "
            "summary.json lists them all.",
            Table(["Row", "From cycle", "Output", "Target", "Reached", "Limits that bound"], rows),
        ]
    return [Section("Tracking", blocks)]
