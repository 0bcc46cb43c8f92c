"""A model of either kind, applied to a file, a run folder or a table."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hcci.base.errors import InputError
from hcci.data.tables.columns import cycle_counter, source_of, take_columns
from hcci.data.tables.metadata import with_metadata
from hcci.data.tables.reader import Source
from hcci.data.tables.settings import Reading
from hcci.identify.dataset.sources import SourceTable
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.model import DynamicModel

if TYPE_CHECKING:
    from hcci.identify.steady.model import SteadyModel


def predict_table(
    model: "DynamicModel | SteadyModel",
    data: Source,
    reading: Reading | None = None,
    *,
    warmup: int | None = None,
) -> pd.DataFrame:
    """Predict each row of a log, and score the prediction, as `hcci predict` does.

    Args:
        model: A dynamic model, which runs free, or a steady-state one.
        data: A run folder, a file or a DataFrame with the model's inputs.
        reading: How to read the file, where that cannot be told from it.
        warmup: Rows at the start of a record whose outputs a dynamic model may read. By default, as fitted.

    Returns:
        For each row of `data`, in the model's units: its number, the model's signals as logged, and the
        columns of `model.predict(details=True)`. `attrs["summary"]` has the counts, and the RMSE of each
        output that `data` has too.
    """
    if warmup is not None and isinstance(model, DynamicModel):
        if warmup < 0:
            raise InputError(f"warmup={warmup}: give a number of rows, 0 or more.")
        model = replace(model, warmup=warmup)
    inputs = [signal.name for signal in model.inputs]
    outputs = [signal.name for signal in model.outputs]
    units = {signal.name: signal.unit for signal in (*model.inputs, *model.outputs)}
    output_columns = [model.columns[name].source if name in model.columns else name for name in outputs]
    source_table = SourceTable.open(data, reading, output_columns)
    table = source_table.table
    logged = take_columns(table, inputs, optional=outputs, columns=model.columns, units=units)
    removed = source_table.removed_by_cleaning()
    if removed.any():
        table = table.assign(**{name: table[name].mask(removed) for name in outputs if name in table})

    details = model.predict(table, details=True)
    predicted = details[[f"{name}_predicted" for name in outputs]].to_numpy()
    if np.isnan(predicted).all():
        raise InputError(
            f"{source_of(table)}: no row can be predicted. One needs every input, and a dynamic model "
            "needs them through its warm-up rows too."
        )
    errors = np.where(removed[:, None], np.nan, logged[outputs].to_numpy() - predicted)
    scores = {}
    for name, column in zip(outputs, errors.T, strict=True):
        scored_rows = int((~np.isnan(column)).sum())
        if scored_rows:
            scores[name] = {"rmse": float(rms(column)), "unit": units[name], "scored_rows": scored_rows}
    summary = {
        "rows": len(table),
        "predicted_rows": int((~np.isnan(predicted)).any(axis=1).sum()),
        "outside_training_range": int(details["outside_training_range"].sum()),
        "scores": scores,
    }

    numbers: dict[str, Any] = {"row": np.arange(len(table))}
    counter = cycle_counter(table)
    if counter is not None:
        numbers["cycle"] = table[counter].to_numpy()
    result = pd.DataFrame(numbers | dict(logged.items()) | dict(details.items()), index=table.index)
    return with_metadata(result, summary=summary)
