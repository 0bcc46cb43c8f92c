"""What a steady-state fit found, in plain words."""

import numpy as np

from hcci.base.pages.page import format_cell
from hcci.base.pages.verdict import Grade, Verdict
from hcci.data.signals import Signal
from hcci.identify.data_hull import ranges
from hcci.identify.dataset.summary_text import data_verdict
from hcci.identify.steady.fitting import MapFit, OutputFit
from hcci.identify.steady.settings import POOR_NMSE

MAX_LISTED_ROWS = 8
MAX_SCORE_LINES = 2  # the scores of more outputs go into the details


def verdict(result: MapFit) -> Verdict:
    """Whether the map can be used and how accurate it is, and then whatever the user should look into."""
    outputs = list(zip(result.model.outputs, result.outputs, strict=True))
    drifted = [signal.name for signal, fit in outputs if _has_drifted(fit)]
    grade, lines = _grade(result, drifted)
    scores = [_score(result, signal, fit) for signal, fit in outputs]
    details = [_row_counts(result), *data_verdict(result.points.sources)]
    if len(scores) <= MAX_SCORE_LINES:
        lines += scores
    else:
        lines += _score_range(result)
        details = scores + details
    details += [
        f"{signal.name} is constant ({signal.mean:g}), so the map knows nothing of its effect."
        for signal in result.model.inputs
        if not signal.gain
    ]
    if drifted:
        details.append(
            f"The errors of {', '.join(drifted)} are alike from row to row. The engine may have drifted, or "
            "something that is not among the inputs has changed."
        )
    return Verdict(grade, lines, details + _outliers(result))


def _grade(result: MapFit, drifted: list[str]) -> tuple[Grade, list[str]]:
    """With a line that gives the reasons, and one that says what the map can be used for."""
    scores = {name: score["nmse"] for name, score in result.summary["scores"].items()}
    poor = [name for name, nmse in scores.items() if nmse > POOR_NMSE]
    if len(poor) == len(scores):
        reason = f"Bad: the map explains less than half of the variance of {', '.join(poor)}."
        return "bad", [reason, "Do not use it. Look for a missing input or bad points, or measure more."]
    unscored = [name for name, nmse in scores.items() if np.isnan(nmse)]
    kept = (
        [] if result.settings.drop_outliers else [name for name in scores if result.summary["outliers"][name]]
    )
    doubts = {
        "the map of {} is poor": poor,
        "the accuracy of {} is unknown": unscored,
        "{} may have drifted": drifted,
        "there are suspected outliers in {}": kept,
    }
    reasons = [text.format(", ".join(names)) for text, names in doubts.items() if names]
    use = "The map can be used where there is data"
    if poor:
        use += f", but not for {', '.join(poor)}"
    if reasons:
        return "doubtful", [f"Doubtful: {'; '.join(reasons)}.", f"{use}. Check the details first."]
    return "good", ["Good: the map predicts points that it has not seen.", f"{use}."]


def _score_range(result: MapFit) -> list[str]:
    scores = result.summary["scores"]
    known = sorted((score["nmse"], name) for name, score in scores.items() if np.isfinite(score["nmse"]))
    if not known:
        return []
    where = "on the test points" if result.tested else "in cross-validation"
    best, worst = (f"{nmse:.3f} for {name}" for nmse, name in (known[0], known[-1]))
    return [f"The NMSE {where} runs from {best} to {worst}, where 1 is no better than the mean."]


def _row_counts(result: MapFit) -> str:
    counts = result.points.counts
    text = f"Mapped {counts['training']:,} points over {', '.join(result.summary['inputs'])}."
    cause = "by --keep or as not stable" if result.settings.keep else "as not stable"
    labels = {
        "left_out": f"left out {cause}",
        "empty_inputs": "left out for an empty input",
        "empty_outputs": "with an empty output, which count for the other outputs",
    }
    if parts := [f"{counts[key]:,} {label}" for key, label in labels.items() if counts[key]]:
        text += f" Of {counts['total']:,} rows: {'; '.join(parts)}."
    return text


def _score(result: MapFit, signal: Signal, fit: OutputFit) -> str:
    score = result.summary["scores"][signal.name]
    if score["points"]:
        where = f"on {score['points']:,} test points" if result.tested else "in cross-validation"
        error = f"{score['rmse']:.3g} {signal.unit}".rstrip()
        accuracy = f"off by {error} RMS {where} (NMSE {format_cell(round(score['nmse'], 3))})"
    else:
        accuracy = "not scored, since no point is left to test it"
    text = f"{signal.name}: {accuracy}, with {describe_blend(fit)}."
    if score["nmse"] > POOR_NMSE:
        text += " That is poor: an input may be missing, or the points too few."
    return text


def describe_blend(fit: OutputFit) -> str:
    """An output's family, or its blend."""
    shares = fit.choice.shares
    return fit.map.family if len(shares) == 1 else " + ".join(f"{s:.0%} {name}" for name, s in shares.items())


def _has_drifted(fit: OutputFit) -> bool:
    """Whether neighboring rows have similar errors though their inputs are far apart."""
    errors = fit.measured - fit.predicted
    if len(errors) < 30 or not np.isfinite(errors).all() or errors.std() < 0.02 * fit.measured.std():
        return False
    u = fit.x / ranges(fit.x)
    apart = np.abs(np.diff(u, axis=0)).max(axis=1) > 0.25
    signs = np.sign(errors - np.median(errors))
    # A sign test: by chance, the sum has a deviation of the root of its count.
    return bool((signs[1:] * signs[:-1])[apart].sum() > 4 * np.sqrt(apart.sum()))


def _outliers(result: MapFit) -> list[str]:
    parts = []
    for name, found in result.summary["outliers"].items():
        if found:
            rows = ", ".join(str(outlier["row"]) for outlier in found[:MAX_LISTED_ROWS])
            if len(found) > MAX_LISTED_ROWS:
                rows += f" and {len(found) - MAX_LISTED_ROWS} more"
            parts.append(f"{name} on {'rows' if len(found) > 1 else 'row'} {rows}")
    handling = (
        "They were dropped." if result.settings.drop_outliers else "They were kept; see --drop-outliers."
    )
    return [f"Suspected outliers, with rows counted from 0: {'; '.join(parts)}. {handling}"] if parts else []
