"""Fits that would cheat: test rows that are training rows, and inputs that answer the output they predict."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from hcci.base.arrays import Floats, Mask
from hcci.base.errors import InputError
from hcci.identify.dataset.dataset import Dataset
from hcci.identify.dataset.records import Record, lagged_regressors, sample_blocks

WINDOW = 16
"""So many equal rows in a row are a copy, and no coincidence."""
MAX_SHARED = 0.05
ORDER = 3
MAX_ROWS = 5000
MAX_LEFT_BY_LEAK = 0.1
"""The share of an output's one-step variance that a leaking input leaves."""
TRIMMED = 0.15
"""The share of rows that a feedback law need not explain: those on which its set point steps."""


def refuse_shared_rows(training: Dataset, test: Dataset, *, in_order: bool) -> None:
    """Refuse test rows that are copies of training rows: whole stretches of a log, or single points."""
    window = WINDOW if in_order else 1
    trained, tested = (_fingerprints(part, window) for part in (training, test))
    # What comes again and again, as at rest in a simulation, is no copy.
    shared = tested.drop_duplicates(keep=False).isin(trained.drop_duplicates(keep=False))
    all_shared = len(tested) and tested.isin(trained).all() and tested.nunique() > 0.5 * len(tested)
    if shared.sum() > MAX_SHARED * len(tested) or all_shared:
        copies = tested.index[tested.isin(trained)]
        raise InputError(
            f"{len(copies) / len(tested):.0%} of the test rows are training rows too, from test row "
            f"{copies[0]} on, so their score would mean nothing. Test on other data, or part one table with "
            "--rows and --test-rows."
        )


def _fingerprints(data: Dataset, window: int) -> pd.Series:
    """A hash of each `window` usable rows, by the number of the first. Single precision survives export."""
    usable = data[data.usable]
    if len(usable) < window:
        return pd.Series(np.empty(0, np.uint64))
    values = np.hstack([usable.inputs, usable.outputs]).clip(-1e38, 1e38).astype(np.float32)
    hashes = pd.util.hash_pandas_object(pd.DataFrame(values), index=False).to_numpy()
    weights = np.arange(1, 2 * window, 2, dtype=np.uint64)
    sums = np.asarray(sliding_window_view(hashes, window) @ weights, np.uint64)
    return pd.Series(sums, usable.numbers[: len(sums)])


def refuse_feedback(records: Sequence[Record], inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Refuse an input that was computed from the output beside it. `records` are aligned by the delays."""
    for j, output in enumerate(outputs):
        alone = sample_blocks([Record(one.inputs, one.outputs[:, [j]]) for one in records], MAX_ROWS)
        regressors, targets = lagged_regressors(alone, ORDER)
        if len(targets) < 10 * regressors.shape[1]:
            continue
        for i, name in enumerate(inputs):
            if _answers_output(regressors, targets[:, 0], i, len(inputs)):
                raise InputError(
                    f"The input {name!r} answers {output!r} of its own row, as a controller's next command "
                    f"does, so a model would only read {output!r} back from it. Move {name!r} down by one "
                    "row, to the cycle in which it acts, or leave it out. If it does cause "
                    f"{output!r}, give --no-screen."
                )


def _answers_output(regressors: Floats, target: Floats, index: int, nu: int) -> bool:
    """Whether an input gives the output away, and cannot be its cause.

    A cause may explain nearly all of an output too. But it does not also carry the other inputs' effects,
    and it has a gain at rest.
    """
    past_inputs = nu + (nu + 1) * np.arange(ORDER)
    own_past, output_past = past_inputs + index, past_inputs + nu
    now, before = regressors[:, index], regressors[:, own_past[0]]
    output_moves = target != regressors[:, output_past[0]]
    if not output_moves.any() or (now != before)[output_moves].mean() < 0.5:
        return False
    past = [*own_past, *output_past]
    others = [column for column in range(regressors.shape[1]) if column not in (index, *past)]
    rows = output_moves
    for _ in range(3):
        errors = abs(_fit(regressors[:, [index, *past]], target, rows)[1])
        rows = output_moves & (errors <= np.quantile(errors[output_moves], 1 - TRIMMED))

    def variance(*columns: int) -> float:
        return float(_fit(regressors[:, [*past, *columns]], target, rows)[1][rows].var())

    with_input = variance(index)
    if with_input > MAX_LEFT_BY_LEAK * variance():
        return False
    alone, with_others = variance(), variance(*others)
    if with_input > MAX_LEFT_BY_LEAK * with_others or with_others < 1e-12 * target.var():
        return False
    by_chance = (3 * len(others) + 20) / rows.sum() * alone
    if alone - with_others > by_chance + 5 * (with_input - variance(index, *others)):
        return True
    # A PI law, solved for the output: y[k] = a y[k-1] + b (u[k] - u[k-1]) + c.
    (_, b_now, b_before, a), errors = _fit(regressors[:, [index, own_past[0], output_past[0]]], target, rows)
    is_exact = errors[rows].var() < MAX_LEFT_BY_LEAK * with_others
    return bool(is_exact and abs(b_now + b_before) < 0.02 * abs(b_now) * (1 - a) and a < 0.9)


def _fit(regressors: Floats, target: Floats, rows: Mask) -> tuple[Floats, Floats]:
    """Least squares on `rows`: the intercept and the weights, and the errors on all rows."""
    columns = np.column_stack([np.ones(len(target)), regressors])
    chosen = columns[rows]
    weights = np.linalg.lstsq(chosen.T @ chosen, chosen.T @ target[rows], rcond=1e-14)[0]
    return weights, target - columns @ weights
