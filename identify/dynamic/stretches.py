"""A free run along its rows, and the stretches in which it is furthest off."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats, Ints
from hcci.base.pages.charts import BLUE, GRAY, GREEN, label
from hcci.base.pages.timeline import Series, Strip, Timeline
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.scoring import Evaluation

STRETCH_ROWS = 40
MAX_STRETCHES = 5
VIEW_ROWS = 400
MAX_INPUT_STRIPS = 12
INTERVAL_COLOR = "#a9cde3"


@dataclass(frozen=True)
class Stretch:
    """Consecutive rows of one record."""

    rows: slice
    rmse: Floats
    """Of each output's free run, in its own unit."""


def worst_stretches(evaluation: Evaluation) -> list[Stretch]:
    """Those with the largest shares of the outputs' squared errors, the worst first."""
    errors = evaluation.errors
    squares = np.nansum((errors / (rms(errors) + 1e-300)) ** 2, axis=1)
    length = int(np.clip(len(errors) // (2 * MAX_STRETCHES), 1, STRETCH_ROWS))
    blocks = [
        slice(first, min(first + length, span.stop))
        for span in evaluation.data.spans()
        for first in range(span.start, span.stop, length)
    ]
    sums = np.array([squares[rows].sum() for rows in blocks])
    ranked = [blocks[index] for index in np.argsort(-sums)[:MAX_STRETCHES] if sums[index] > 0]
    return [Stretch(rows, rms(errors[rows])) for rows in ranked]


def row_axis(evaluation: Evaluation, cycles: Ints | None = None) -> tuple[str, Ints]:
    """The name and the values of a rising axis. `cycles` are those of all rows, if they are one run's."""
    numbers = evaluation.data.numbers
    if (np.diff(numbers) <= 0).any():
        return "test row", np.arange(len(numbers))
    return ("row", numbers) if cycles is None else ("cycle", cycles[numbers])


def free_run_timeline(
    evaluation: Evaluation, importance: Mapping[str, Mapping[str, float]], cycles: Ints | None = None
) -> Timeline:
    """Each output against its free run, over the inputs. Of many inputs, the most important are drawn."""
    model, data = evaluation.model, evaluation.data
    measured, (lower, upper) = data.kept_outputs(), evaluation.bounds
    strips = []
    for j, output in enumerate(model.outputs):
        series = [
            Series("95% from", lower[:, j], INTERVAL_COLOR, width=0.7),
            Series("95% to", upper[:, j], INTERVAL_COLOR, width=0.7),
            Series("measured", measured[:, j], GRAY, dots=True),
            Series("free run", evaluation.free_run[:, j], BLUE, width=1.5),
        ]
        strips.append(Strip(label(output.name, output.unit), series, weight=1.7))
    largest_shares = np.max([list(shares.values()) for shares in importance.values()], axis=0)
    for i in sorted(np.argsort(largest_shares)[-MAX_INPUT_STRIPS:]):
        signal = model.inputs[i]
        series = [Series(signal.name, data.inputs[:, i], GREEN, held=True)]
        strips.append(Strip(label(signal.name, signal.unit), series))

    x_label, x = row_axis(evaluation, cycles)
    bands, views = [], {}
    for rank, stretch in enumerate(worst_stretches(evaluation), 1):
        bands.append((str(rank), int(x[stretch.rows.start]), int(x[stretch.rows.stop - 1])))
        first = max(min(stretch.rows.start - VIEW_ROWS // 2, len(x) - VIEW_ROWS), 0)
        shown = x[first : first + VIEW_ROWS]
        views[f"Stretch {rank}"] = (int(shown[0]), int(shown[-1]) + 1)
    return Timeline(
        "The free run in blue, between the ends of its 95% interval; measurements in gray; inputs in green",
        x_label,
        x,
        strips,
        bands=bands,
        views=views,
        first_view=next(iter(views), None),
        strip_pixels=95,
    )
