"""Run folders, files and tables as one log."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from hcci.identify.dynamic.log import Log
from hcci.identify.dynamic.settings import ModelSettings
from hcci.identify.runs.folder import RunFolder

Source = pd.DataFrame | str | os.PathLike[str]


@dataclass(frozen=True)
class Sources:
    data: Log
    test: Log | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    conditions: tuple[str, ...]
    units: dict[str, str]
    delay: int | None

    @classmethod
    def read(cls, data, test, settings: ModelSettings, keep: Sequence[str]) -> Self:
        def one(source):
            table = (
                source
                if isinstance(source, pd.DataFrame)
                else RunFolder(Path(source)).cycles
                if Path(source).is_dir()
                else pd.read_csv(source)
            )
            n = np.arange(len(table))
            return Log(
                table[list(settings.inputs)].to_numpy(float),
                table[list(settings.outputs)].to_numpy(float),
                np.empty((len(n), 0)),
                n < 0,
                n == 0,
                n < 0,
                n,
            )

        data, test = ([x] if isinstance(x, pd.DataFrame | str | os.PathLike) else x for x in (data, test))
        return cls(
            Log.joined([one(x) for x in data]),
            Log.joined([one(x) for x in test]) if test else None,
            settings.inputs,
            settings.outputs,
            (),
            {},
            settings.delay,
        )
