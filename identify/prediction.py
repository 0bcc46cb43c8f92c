"""A model of either kind, applied to a file, a run folder or a table."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hcci.base.errors import InputError
from hcci.data.tables.columns import cycle_counter, source_of, take_columns
from hcci.data.tables.reader import Source
from hcci.data.tables.settings import Reading
from hcci.identify.dataset.sources import Recording
from hcci.identify.dynamic.metrics import rms

if TYPE_CHECKING:
    from hcci.identify.dynamic.model import DynamicModel
    from hcci.identify.steady.model import SteadyModel


def predict_table(
    model: "DynamicModel | SteadyModel", data: Source, reading: Reading | None = None
) -> pd.DataFrame:
    """For each row of `data`: its number, the model's signals as logged, and the detailed prediction.

    `attrs["summary"]` has the counts, and the error of each output that `data` has too.
    """
    inputs, outputs = ([signal.name for signal in part] for part in (model.inputs, model.outputs))
    own_names = [model.columns[name].source if name in model.columns else name for name in outputs]
    recording = Recording.open(data, reading, own_names)
    table, units = recording.table, {one.name: one.unit for one in (*model.inputs, *model.outputs)}
    logged = take_columns(table, inputs, optional=outputs, columns=model.columns, units=units)
    removed = recording.cleaned_out()
    if removed.any():
        table = table.assign(**{name: table[name].mask(removed) for name in outputs if name in table})
    predicted = model.predict(table, details=True)
    runs = predicted[[f"{name}_predicted" for name in outputs]].to_numpy()
    if np.isnan(runs).all():
        raise InputError(
            f"{source_of(table)}: no row can be predicted. One needs every input, and a dynamic model "
            "needs them through its warm-up rows too."
        )
    errors = np.where(removed[:, None], np.nan, logged[outputs].to_numpy() - runs)
    places: dict[str, Any] = {"row": np.arange(len(table))}
    if (counter := cycle_counter(table)) is not None:
        places["cycle"] = table[counter].to_numpy()
    result = pd.DataFrame(places | dict(logged.items()) | dict(predicted.items()), index=table.index)
    result.attrs["summary"] = {
        "rows": len(table),
        "predicted_rows": int((~np.isnan(runs)).any(axis=1).sum()),
        "outside_training_range": int(predicted["outside_training_range"].sum()),
        "scores": {
            name: {"rmse": float(rms(misses)), "unit": units[name], "scored_rows": int(scored)}
            for name, misses in zip(outputs, errors.T, strict=True)
            if (scored := (~np.isnan(misses)).sum())
        },
    }
    return result
