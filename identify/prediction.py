"""A model of either kind, applied to a file, a run folder or a table."""

from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hcci.base.errors import InputError
from hcci.data.tables.columns import cycle_counter, source_of, take_columns
from hcci.data.tables.metadata import with_metadata
from hcci.data.tables.reader import Source
from hcci.data.tables.settings import Reading
from hcci.data.tables.unused_options import refuse_unused_options, usable_options
from hcci.identify.dataset.model_rows import ModelRows
from hcci.identify.dataset.source_table import SourceTable
from hcci.identify.dynamic.metrics import rms
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.screening.report import screening_summary, screening_verdict

if TYPE_CHECKING:
    from hcci.identify.steady.model import SteadyModel


def predict_table(
    model: "DynamicModel | SteadyModel",
    data: Source,
    reading: Reading | None = None,
    *,
    warmup: int | None = None,
    screen: bool | None = None,
) -> pd.DataFrame:
    """Predict each row of a log, and score the prediction, as `hcci predict` does.

    Args:
        model: A dynamic model, which runs free, or a steady-state one.
        data: A run folder, a file or a DataFrame with the model's inputs.
        reading: How to read the file, where it differs from those that the model was fitted to.
        warmup: Rows at the start of a record whose outputs a dynamic model may read. By default, as fitted.
        screen: Treat values that cannot be measurements as missing. By default, as fitted.

    Returns:
        For each row of `data`, in the model's units: its number, the model's signals as logged, and the
        columns of `model.predict(details=True)`. `attrs["summary"]` has the counts, what the screening
        found, and the RMSE of each output that `data` has too.
    """
    if warmup is not None and isinstance(model, DynamicModel):
        if warmup < 0:
            raise InputError(f"warmup={warmup}: give a number of rows, 0 or more.")
        model = replace(model, warmup=warmup)
    if screen is not None:
        model = replace(model, data_options=model.data_options.model_copy(update={"screen": screen}))
    inputs = [signal.name for signal in model.inputs]
    outputs = [signal.name for signal in model.outputs]
    units = {signal.name: signal.unit for signal in (*model.inputs, *model.outputs)}
    source_table = _open(model, data, reading or Reading())
    table = source_table.table
    logged = take_columns(table, inputs, optional=outputs, columns=model.columns, units=units)
    removed = source_table.removed_by_cleaning()
    if removed.any():
        table = table.assign(**{name: table[name].mask(removed) for name in outputs if name in table})

    if isinstance(model, DynamicModel):
        rows = ModelRows.of_log(model, table, model.step_time)
    else:
        rows = ModelRows.of_points(model, table)
    details = model.predict_rows(rows, details=True)
    predicted = details[[f"{name}_predicted" for name in outputs]].to_numpy()
    if np.isnan(predicted).all():
        raise InputError(
            f"{source_of(table)}: no row can be predicted. One needs every input, and a dynamic model "
            "needs them through its warm-up rows too."
        )
    errors = rows.outputs - predicted[rows.rows]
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
        "screening": screening_summary(rows.findings),
        "notes": screening_verdict(rows.findings),
    }

    numbers: dict[str, Any] = {"row": np.arange(len(table))}
    counter = cycle_counter(table)
    if counter is not None:
        numbers["cycle"] = table[counter].to_numpy()
    result = pd.DataFrame(numbers | dict(logged.items()) | dict(details.items()), index=table.index)
    return with_metadata(result, summary=summary)


def _open(model: "DynamicModel | SteadyModel", data: Source, given: Reading) -> SourceTable:
    """The data, read with the options that the model remembers. Those that are `given` go first."""
    refuse_unused_options(given, [data])
    remembered = model.data_options.reading.model_dump(include=usable_options(data), exclude_defaults=True)
    missing = (*remembered.get("missing", ()), *given.missing)
    given = given.model_copy(update={"missing": missing})
    outputs = [
        model.columns[one.name].source if one.name in model.columns else one.name for one in model.outputs
    ]

    def read(reading: Reading) -> SourceTable:
        source_table = SourceTable.open(data, reading, outputs)
        units = {signal.name: signal.unit for signal in model.inputs}
        take_columns(source_table.table, list(units), columns=model.columns, units=units)
        return source_table

    remembered.pop("sample_time", None)  # ModelRows takes it where the log has no time of its own
    try:
        return read(Reading(**remembered).updated(given))
    except InputError as error:
        if not remembered.keys() - {"missing"}:
            raise
        # It may be a plain table, such as one that `hcci convert` made of those files.
        with suppress(InputError):
            return read(given)
        options = ", ".join(f"--{name}" for name in remembered)
        raise InputError(f"{error} It was read with the model's own {options}.") from error
