"""The errors of a form's runs, and the figures that models are ranked by."""

from collections.abc import Sequence

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.dataset.records import Record
from hcci.identify.dynamic.form import Form

DIVERGED = 20.0
"""A scaled output this large lies ten training ranges away."""


def free_run_errors(form: Form, records: Sequence[Record], warmup: int, *, one_step: bool = False) -> Floats:
    """Measured less predicted, for the rows after each record's warm-up. A diverged run is infinitely off."""
    errors = []
    for record in records:
        read = record.outputs if one_step else record.outputs[:warmup]
        outputs, _ = form.run(form.start[None], record.inputs[None], read[None])
        predicted = np.where(abs(outputs[0]) < DIVERGED, outputs[0], np.inf)
        errors.append((record.outputs - predicted)[warmup:])
    return np.vstack(errors)


@np.errstate(invalid="ignore", over="ignore")
def column_mean(values: Floats) -> Floats:
    """The mean of each column, leaving out NaN. Unlike `np.nanmean`, it does not warn of an empty one."""
    return np.asarray(np.nansum(values, axis=0) / (~np.isnan(values)).sum(axis=0))


@np.errstate(over="ignore")
def rms(values: Floats) -> Floats:
    """The root mean square of each column, leaving out NaN."""
    return np.asarray(np.sqrt(column_mean(values**2)))


def rms_uncertainty(errors: Floats, blocks: int = 12) -> float:
    """The relative standard error of the RMS of errors [T] in logged order, from its scatter among blocks."""
    errors = errors[np.isfinite(errors)]
    if len(errors) < blocks:
        return 0.0
    squares = np.array([np.mean(block**2) for block in np.array_split(errors, blocks)])
    return float(squares.std(ddof=1) / (2 * squares.mean() + 1e-300) / np.sqrt(blocks))


def geometric_mean(errors: Floats) -> float:
    """The outputs' errors as one figure, in which 1% counts the same on every output."""
    return float(np.exp(np.nanmean(np.log(errors + 1e-12))))
