"""A fit's result in plain words, for the terminal and the top of the report."""

from collections.abc import Iterator, Mapping, Sequence

from hcci.base.arrays import Floats
from hcci.base.pages.verdict import Concern, Verdict, worst
from hcci.data.signals import scaled
from hcci.identify.dataset.summary_text import data_verdict
from hcci.identify.dynamic.diagnostics import noise_floor
from hcci.identify.dynamic.fitting import Identification
from hcci.identify.dynamic.selection import COMBINED

EXPLAINED_SHARES = {"doubtful": 0.8, "bad": 0.5}
"""Of an output's variance above its noise floor: a model that explains less gets that grade."""
MIN_EXPLAINED_WITH_NOISE = 0.25
MIN_INTERVAL_COVERAGE = 0.85
MIN_SCORED_ROWS = 50
MAX_REASONS, MAX_NAMED = 2, 3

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


def fit_verdict(result: Identification, about_data: Sequence[Concern] = ()) -> Verdict:
    """Whether the model can be used and why, how far it is off, and what was fitted."""
    concerns = [*about_data, *_concerns(result)]
    grade = worst(concern.grade for concern in concerns)
    reasons = "; ".join([concern.text for concern in concerns if concern.grade == grade][:MAX_REASONS])
    scores = result.summary["scores"]
    errors = [
        f"{_amount(scores[output.name]['free_run_rmse'], output.unit)} on {output.name}"
        for output in result.model.outputs
    ]
    accuracy = f"free run is off by {_first_few(errors)} (RMS, on test rows)."
    if grade == "good":
        lines = [f"The model is good and can be used: a {accuracy}"]
    elif grade == "doubtful":
        lines = [f"The model is doubtful, so use it with care: {reasons}.", f"A {accuracy}"]
    else:
        lines = [f"The model is bad, so do not use it: {reasons}.", f"A {accuracy}"]
    fitted, *details = _details(result)
    return Verdict(grade, [*lines, fitted], details)


def _concerns(result: Identification) -> Iterator[Concern]:
    for (name, score), noise in zip(result.summary["scores"].items(), _noise(result), strict=True):
        error, spread = score["free_run_rmse"], score["spread"]
        if not error < spread:
            yield Concern("bad", f"for {name} it is no better than a constant")
            continue
        explained = 1 - (error / spread) ** 2
        floor = min(noise, error) if noise > 0 else 0.0
        of_the_possible = explained / (1 - (floor / spread) ** 2)
        if of_the_possible < EXPLAINED_SHARES["doubtful"] or explained < MIN_EXPLAINED_WITH_NOISE:
            text = f"it explains only {explained:.0%} of the variance of {name}"
            yield Concern("bad" if of_the_possible < EXPLAINED_SHARES["bad"] else "doubtful", text)
        if score["interval_coverage"] < MIN_INTERVAL_COVERAGE:
            yield Concern("doubtful", f"its intervals for {name} are too narrow")
    rows = min(score["scored_rows"] for score in result.summary["scores"].values())
    if rows < MIN_SCORED_ROWS:
        yield Concern("doubtful", f"it was tested on only {rows} rows")
    weak = [one["name"] for one in result.summary["weak_inputs"] if not _is_condition(result, one["name"])]
    if weak:
        yield Concern("doubtful", f"the data hardly shows the effect of {_first_few(weak)}")


def _noise(result: Identification) -> Floats:
    """The noise floor while all but the conditions are held: a temperature's jitter can fill its range."""
    inputs, test = result.model.inputs, result.test
    commanded = [not _is_condition(result, signal.name) for signal in inputs]
    if not any(commanded):
        return test.noise_floor()
    return noise_floor(scaled(test.data.inputs, inputs)[:, commanded], test.aligned_errors())


def _is_condition(result: Identification, name: str) -> bool:
    """A speed or a temperature, which an experiment holds or leaves alone, and does not excite."""
    return name in result.sources.conditions or name in result.sources.added_inputs


def _first_few(texts: list[str]) -> str:
    more = [f"and {len(texts) - MAX_NAMED} more"] if len(texts) > MAX_NAMED else []
    return ", ".join([*texts[:MAX_NAMED], *more])


def _details(result: Identification) -> list[str]:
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
        if score["interval_coverage"] < MIN_INTERVAL_COVERAGE:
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
    for weak in summary["weak_inputs"]:
        if _is_condition(result, weak["name"]):
            lines.append(f"{weak['name']} is a condition, whose own effect is uncertain: {weak['reason']}.")
        else:
            lines.append(f"{weak['name']} was too little excited: {weak['reason']}.")
    return lines


def blend(shares: Mapping[str, float]) -> str:
    """An output's families in words, the weightiest first."""
    ranked = sorted(shares, key=lambda family: -shares[family])
    return ranked[0] if len(ranked) == 1 else ", ".join(f"{shares[family]:.0%} {family}" for family in ranked)


def _amount(value: float, unit: str = "") -> str:
    return f"{value:,.0f} {unit}".strip() if 1e3 <= value < 1e9 else f"{value:.3g} {unit}".strip()
