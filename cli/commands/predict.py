"""hcci predict"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hcci.cli.console import show_result
from hcci.cli.options import AsJson, NoScreen, OutFile, Overwrite
from hcci.cli.reader_options import with_reading

if TYPE_CHECKING:
    from hcci.data.tables.settings import Reading


@with_reading
def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.json, or its folder.")],
    data: Annotated[Path, Argument(metavar="DATA", help="A table or a run folder with the model's inputs.")],
    out: OutFile,
    warmup: Annotated[
        int | None,
        Option(metavar="N", min=0, help="Rows whose outputs a free run may read; as fitted by default."),
    ] = None,
    no_screen: NoScreen = False,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
    *,
    reading: "Reading",
) -> None:
    """Predict the outputs for each row of a table. A dynamic model runs free.

    Example: hcci predict models/fit-1 log.csv --out predicted.csv
    """
    from hcci.data.tables.metadata import metadata
    from hcci.data.tables.writer import check_table_file, write_table
    from hcci.identify.model_loading import load_model
    from hcci.identify.prediction import predict_table

    check_table_file(out, [model, data], overwrite=overwrite)
    loaded = load_model(model)
    table = predict_table(loaded, data, reading, warmup=warmup, screen=False if no_screen else None)
    write_table(table, out, overwrite=overwrite)
    summary = {"file": str(out), **metadata(table)["summary"]}
    lines = [f"Predicted {summary['predicted_rows']:,} of {summary['rows']:,} rows: {out}"]
    for name, score in summary["scores"].items():
        lines.append(f"{name}: off by {score['rmse']:.4g} {score['unit']}".rstrip() + " RMS.")
    if outside := summary["outside_training_range"]:
        lines.append(f"{outside:,} rows lie outside the training range. They are marked.")
    show_result(summary, [*lines, *summary["notes"]], as_json)
