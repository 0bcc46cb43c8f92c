"""The run folder: what its files are called, and how to read them, even after a crash."""

import io
import json
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from hcci.identify.errors import InputError
from hcci.identify.runs.wiring import Wiring
from hcci.identify.yaml_text import read_yaml

CONFIG = "config.yaml"
CYCLES = "cycles.csv"
EVENTS = "events.jsonl"
EVENT_KEYS = {"cycle", "event", "reason", "phase", "source"}


def whole_lines(path: Path) -> bytes:
    """A log without its last line, if a crash or a full disk tore that."""
    content = path.read_bytes()
    return content[: content.rfind(b"\n") + 1]


class RunFolder:
    """A recorded run. Each file is read when it is first needed."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        for name in (CYCLES, CONFIG):
            if not (self.path / name).is_file():
                raise InputError(f"{self.path}: no {name} here. Give the folder that `hcci run` wrote.")

    @cached_property
    def config(self) -> dict[str, Any]:
        """The resolved configuration, as plain data."""
        return read_yaml(self.path / CONFIG)

    @cached_property
    def wiring(self) -> Wiring:
        """The actuators with their limits, the measurements, and every column's unit."""
        return Wiring.from_config(self.config, str(self.path / CONFIG))

    @cached_property
    def cycles(self) -> pd.DataFrame:
        """Every row of cycles.csv. Where `doubt` is not empty, the actuators are NaN."""
        kinds = {"cycle": int, "time": float, "phase": str, "step": int, "doubt": str}
        kinds |= dict.fromkeys(self.wiring.units, float)
        path = self.path / CYCLES
        try:
            table = pd.read_csv(io.BytesIO(whole_lines(path)), dtype=kinds, usecols=list(kinds))
        except ValueError as error:
            raise InputError(f"{path}: damaged ({error}). Restore it from a copy.") from error
        return table.fillna({"doubt": ""})

    @cached_property
    def events(self) -> list[dict[str, Any]]:
        """Each decision and fault in order, with its `cycle`, its kind as `event`, and its `reason`."""
        path = self.path / EVENTS
        try:
            events = [json.loads(line) for line in whole_lines(path).splitlines()] if path.exists() else []
            if not all(isinstance(event, dict) and event.keys() >= EVENT_KEYS for event in events):
                raise ValueError(f"an entry lacks one of {', '.join(sorted(EVENT_KEYS))}")
        except ValueError as error:
            raise InputError(f"{path}: damaged ({error}). Restore it from a copy.") from error
        return events

    @property
    def ending(self) -> tuple[str, str]:
        """The run's outcome and the reason for it."""
        for event in reversed(self.events):
            if event["event"] == "end":
                return event["outcome"], event["reason"]
            if event["event"] == "start":
                break
        return "failed", "the log has no end: the rig was killed or could not write"

    def records(self) -> list[pd.DataFrame]:
        """The stretches of consecutive cycles whose commands are known. No model may reach across two."""
        known = self.cycles.dropna(subset=list(self.wiring.actuators))
        return [record for _, record in known.groupby((known["cycle"].diff() != 1).cumsum())]
