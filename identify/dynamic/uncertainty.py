"""A fitted model's noise and prediction intervals, from its errors on the training rows."""

from dataclasses import replace

import numpy as np

from hcci.base.arrays import Floats
from hcci.data.signals import scaled
from hcci.identify.dynamic.intervals import fit_scatter
from hcci.identify.dynamic.metrics import column_mean, rms
from hcci.identify.dynamic.scoring import Evaluation


def with_uncertainty(training: Evaluation, validation_errors: Floats) -> Evaluation:
    """The evaluation with its model's `noise`, `scatter` and `intervals` filled in.

    `validation_errors` are those of `FamilyChoice`.
    """
    model = training.model
    inputs, predicted = scaled(training.data.inputs, model.inputs), scaled(training.free_run, model.outputs)
    errors = training.errors * [signal.gain for signal in model.outputs]
    held_out = _on_logged_rows(validation_errors, training)
    by_output = zip(predicted.T, errors.T, held_out.T, strict=True)
    model = replace(
        model,
        noise=tuple(np.fmin(training.noise_floor(), rms(training.residuals)).tolist()),
        intervals=((0.0, 0.0),) * len(model.outputs),
        scatter=tuple(fit_scatter(inputs, *columns) for columns in by_output),
    )
    ends = model.bounds(training.data.inputs, training.free_run)
    lower, upper = (column_mean(end - training.free_run).tolist() for end in ends)
    return replace(training, model=replace(model, intervals=tuple(zip(lower, upper, strict=True))))


def _on_logged_rows(errors: Floats, training: Evaluation) -> Floats:
    """A form's errors after each record's warm-up, moved to the rows [T, ny] on which they were logged."""
    logged, done = np.full(training.free_run.shape, np.nan), 0
    for span in training.data.spans():
        rows = logged[span][training.model.warmup :]
        for j, delay in enumerate(training.model.delays):
            rows[delay:, j] = errors[done : done + max(len(rows) - delay, 0), j]
        done += len(rows)
    return logged
