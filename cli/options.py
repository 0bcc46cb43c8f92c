"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

AsJson = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results at --out.")]
OutFolder = Annotated[
    Path | None, Option("--out", metavar="DIR", help="Folder for the results; a new numbered one by default.")
]
OutFile = Annotated[Path, Option("--out", metavar="FILE.csv", help="The table to write.")]
NoScreen = Annotated[
    bool, Option("--no-screen", help="Take every value as it is, also sentinels and frozen readings.")
]
NoAddConditions = Annotated[
    bool, Option("--no-add-conditions", help="Make no input of a condition in which the data differ.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run the search on this Dask cluster.")]


def names(text: str | None) -> list[str] | None:
    """The names in a comma-separated option."""
    return None if text is None else [name.strip() for name in text.split(",") if name.strip()]
