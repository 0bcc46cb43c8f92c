"""What a steady-state fit found, in plain words."""

import numpy as np

from hcci.base.pages.page import format_cell
from hcci.identify.steady.fitting import MapFit, OutputFit

POOR_NMSE = 0.7  # more than half of the variance is left
LISTED_ROWS = 8


def verdict(result: MapFit) -> list[str]:
    """The scores, and then whatever the user should look into."""
    summary, counts = result.summary, result.points.counts
    names = ", ".join(summary["inputs"])
    lines = [f"Mapped {counts['training']:,} points over {names}."]
    unused = {
        "left_out": "left out by --keep or as not stable"
        if result.settings.keep
        else "left out as not stable",
        "empty_inputs": "left out for an empty input",
        "empty_outputs": "with an empty output, which count for the other outputs",
    }
    if parts := [f"{counts[key]:,} {text}" for key, text in unused.items() if counts[key]]:
        lines[0] += f" Of {counts['total']:,} rows: {'; '.join(parts)}."
    for signal, fit in zip(result.model.outputs, result.outputs, strict=True):
        score = summary["scores"][signal.name]
        if score["points"]:
            where = f"on {score['points']:,} test points" if result.tested else "in cross-validation"
            error = f"{score['rmse']:.3g} {signal.unit}".rstrip()
            text = f"off by {error} RMS {where} (NMSE {format_cell(round(score['nmse'], 3))})"
        else:
            text = "not scored, since no point is left to test it"
        poor = " That is poor: an input may be missing, or the points too few." * (score["nmse"] > POOR_NMSE)
        lines.append(f"{signal.name}: {text}, with {recipe(fit)}.{poor}")
    for signal in result.model.inputs:
        if not signal.gain:
            lines.append(
                f"{signal.name} is constant ({signal.mean:g}), so the map knows nothing of its effect."
            )
    if drifting := [
        name for name, fit in zip(summary["outputs"], result.outputs, strict=True) if drifts(fit)
    ]:
        lines.append(
            f"The errors of {', '.join(drifting)} are alike from row to row. The engine may have drifted, or "
            "something that is not among the inputs has changed."
        )
    return lines + _outliers(result)


def recipe(fit: OutputFit) -> str:
    """An output's family, or its blend."""
    shares = fit.choice.shares
    return fit.map.family if len(shares) == 1 else " + ".join(f"{s:.0%} {name}" for name, s in shares.items())


def drifts(fit: OutputFit) -> bool:
    """Whether neighboring rows have similar errors though their inputs are far apart."""
    errors = fit.measured - fit.predicted
    if len(errors) < 30 or not np.isfinite(errors).all() or errors.std() < 0.02 * fit.measured.std():
        return False
    u = fit.x / np.where(np.ptp(fit.x, axis=0) > 0, np.ptp(fit.x, axis=0), 1.0)
    apart = np.abs(np.diff(u, axis=0)).max(axis=1) > 0.25
    signs = np.sign(errors - np.median(errors))
    return bool((signs[1:] * signs[:-1])[apart].sum() > 4 * np.sqrt(apart.sum()))


def _outliers(result: MapFit) -> list[str]:
    parts = []
    for name, found in result.summary["outliers"].items():
        if found:
            rows = ", ".join(str(one["row"]) for one in found[:LISTED_ROWS])
            more = f" and {len(found) - LISTED_ROWS} more" * (len(found) > LISTED_ROWS)
            parts.append(f"{name} on row{'s' * (len(found) > 1)} {rows}{more}")
    fate = "They were dropped." if result.settings.drop_outliers else "They were kept; see --drop-outliers."
    return [f"Suspected outliers, with rows counted from 0: {'; '.join(parts)}. {fate}"] if parts else []
