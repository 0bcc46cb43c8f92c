"""What a run's files are called, and its table of cycles, which is read like any other table."""

import io
import re
from pathlib import Path
from typing import Any

import pandas as pd

from hcci.base.errors import InputError
from hcci.base.migrations import migrate
from hcci.base.yaml_loader import read_yaml
from hcci.data.wiring import Wiring

CONFIG = "config.yaml"
CYCLES = "cycles.csv"
EVENTS = "events.jsonl"
POINTS = "points.csv"
MODEL = "model.json"
ENVELOPE = "envelope.json"
RISK = "risk.json"
USING = "using"
"""In a closed-loop run: the folder with the controller's model.json and risk.json."""
_LOGS = re.compile(
    r"config\.yaml|cycles\.csv|events\.jsonl|frames(-\d+)?\.log|points\.csv|sequence\.\w+|.+\.dbc",
    re.IGNORECASE,
)
"""The files of a run folder that only the engine could give again."""


def target_column(output: str) -> str:
    """The column of cycles.csv with an output's targets in a closed-loop run."""
    return f"{output}_target"


def is_run_folder(folder: Path) -> bool:
    return (folder / CONFIG).is_file() and (folder / CYCLES).is_file()


def refuse_run_log(out: Path) -> None:
    """No option lets a result replace a log of a run."""
    target = out.resolve()
    if target.exists() and _LOGS.fullmatch(target.name) and is_run_folder(target.parent):
        raise InputError(f"{out} is a log of a run, which is never replaced. Choose another --out.")


def check_run_folder(folder: Path) -> None:
    for name in (CYCLES, CONFIG):
        if not (folder / name).is_file():
            raise InputError(f"{folder}: no {name} here. Give the folder that `hcci run` wrote.")


def read_config(path: Path) -> dict[str, Any]:
    """A run's config.yaml as plain data, in today's format."""
    return migrate(read_yaml(path), "run", path)


def read_wiring(config: Path) -> Wiring:
    """The wiring in a resolved config, such as a run's own."""
    return Wiring.from_config(read_config(config), str(config))


def whole_lines(path: Path) -> bytes:
    """A log without its last line, if a crash or a full disk tore that."""
    content = path.read_bytes()
    return content[: content.rfind(b"\n") + 1]


def read_cycles(folder: Path, wiring: Wiring) -> pd.DataFrame:
    """Every whole row of cycles.csv. Where `doubt` is not empty, the actuators are NaN."""
    kinds = {"cycle": int, "time": float, "phase": str, "step": int, "doubt": str}
    kinds |= dict.fromkeys(wiring.units, float)
    path = folder / CYCLES
    content = whole_lines(path)
    header = content.partition(b"\n")[0].decode(errors="replace").split(",")
    kinds |= {column: float for column in map(target_column, wiring.units) if column in header}
    try:
        table = pd.read_csv(io.BytesIO(content), dtype=kinds, usecols=list(kinds))
    except ValueError as error:
        raise InputError(f"{path}: damaged ({error}). Restore it from a copy.") from error
    return table.fillna({"doubt": ""})
