"""A fit's result in plain words, for the terminal and the top of the report."""

from collections.abc import Mapping

from hcci.identify.dataset.summary_text import data_verdict
from hcci.identify.dynamic.fitting import Identification
from hcci.identify.dynamic.selection import COMBINED

TITLES = {
    "arx": "linear ARX",
    "subspace": "linear subspace",
    "neural": "neural state space",
    "trees": "boosted trees",
    "mlp": "filter-bank networks",
    "svr": "ν-SVR NARX",
    "paper": "the 2012 paper's ν-SVR NARX",
    "combined": "a blend for each output",
}


def verdict(result: Identification) -> list[str]:
    """What was fitted, how well it does, and what to beware of."""
    model, summary = result.model, result.summary
    rows, families = summary["rows"], len(summary["ranking"])
    chosen = f", chosen among {families} families" if families > 1 else ""
    lines = [
        f"Model: {TITLES[model.family]}{chosen}. Trained on {rows['training']:,} rows, "
        f"and tested on {rows['test']:,} that were kept apart."
    ]
    for signal, delay in zip(model.outputs, model.delays, strict=True):
        score = summary["scores"][signal.name]
        error, floor, spread = score["free_run_rmse"], score["noise_floor"], score["spread"]
        line = f"{signal.name}: a free run is off by {_amount(error, signal.unit)} RMS"
        line += f" (one step ahead {_amount(score['one_step_rmse'])}"
        if floor > 0:
            line += f", noise floor {_amount(floor)}"
        line += f", delay {delay})"
        if error < spread:
            line += f". It explains {1 - (error / spread) ** 2:.1%} of the variance."
        else:
            line += ". That is no better than a constant: do not use it."
        if score["interval_coverage"] < 0.85:
            line += f" Its 95% interval holds only {score['interval_coverage']:.0%} of the test rows."
        if model.family == COMBINED:
            line += f" Made of {blend(summary['families'][signal.name])}."
        lines.append(line)
    lines += data_verdict(result.sources)
    if rows["left_out"] or rows["gaps"] or rows["empty_outputs"]:
        lines.append(
            f"Rows left out by cleaning or filters: {rows['left_out']:,}. With an empty output: "
            f"{rows['empty_outputs']:,}. Gaps: {rows['gaps']:,}."
        )
    outside = model.outside(result.test.data.inputs).mean()
    if outside > 0.05:
        lines.append(f"{outside:.0%} of the test rows have an input outside its training range.")
    lines += [f"{weak['name']} was too little excited: {weak['reason']}." for weak in summary["weak_inputs"]]
    return lines


def blend(shares: Mapping[str, float]) -> str:
    """An output's families in words, the weightiest first."""
    ranked = sorted(shares, key=lambda family: -shares[family])
    return ranked[0] if len(ranked) == 1 else ", ".join(f"{shares[family]:.0%} {family}" for family in ranked)


def _amount(value: float, unit: str = "") -> str:
    return f"{value:,.0f} {unit}".strip() if 1e3 <= value < 1e9 else f"{value:.3g} {unit}".strip()
