"""The one rule that says which cycles misfired, and which are left out of a fit. The log is never changed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hcci.base.arrays import Mask
from hcci.base.settings import validate
from hcci.data.run_files import CONFIG
from hcci.data.wiring import FRAME_LOST, Wiring
from hcci.identify.runs.cleaning_settings import CleaningSettings
from hcci.identify.runs.folder import RunFolder

MISFIRE = "misfire"
AFTER_MISFIRE = "after a misfire"
OUTSIDE_LIMITS = "outside the actuator limits"
UNCERTAIN = "uncertain pairing"
LIMIT_SLACK = 0.02
"""Of an actuator's span: an echo may be rounded more coarsely than the command."""

Cycles = pd.DataFrame | Mapping[str, Any]
"""Columns of cycles.csv by name. `doubt` may be missing."""


def misfired(cycles: Cycles, wiring: Wiring, settings: CleaningSettings) -> Mask:
    """Which cycles misfired, on any cylinder."""
    found = np.zeros(len(cycles["cycle"]), bool)
    for _, struck in _misfires(cycles, wiring, settings):
        found |= struck
    return found


def reasons(cycles: pd.DataFrame, wiring: Wiring, settings: CleaningSettings) -> "pd.Series[str]":
    """For each row, why it is left out; empty for a usable one. A misfire's reason starts with `misfire`."""
    number = cycles["cycle"].to_numpy()
    last_misfire = np.maximum.accumulate(np.where(misfired(cycles, wiring, settings), number, -np.inf))
    doubt = cycles["doubt"]
    causes = [
        *_misfires(cycles, wiring, settings),
        *((f"{UNCERTAIN}: {kind}", (doubt == kind).to_numpy()) for kind in doubt.unique() if kind),
        (OUTSIDE_LIMITS, _outside_limits(cycles, wiring)),
        (AFTER_MISFIRE, number - last_misfire <= settings.after),
    ]
    first = np.select([struck for _, struck in causes], list(range(len(causes))), -1)
    texts = np.array([*(text for text, _ in causes), ""], dtype=object)
    return pd.Series(texts[first], cycles.index, name="reason")


def rule_of(run: RunFolder) -> CleaningSettings:
    """The rule in a run's own config."""
    return validate(CleaningSettings, run.config.get("cleaning", {}), f"{run.path / CONFIG}: cleaning")


def clean(run: RunFolder) -> "pd.Series[str]":
    """`reasons` for the rows of a run's cycles.csv."""
    return reasons(run.cycles, run.wiring, rule_of(run))


def _misfires(cycles: Cycles, wiring: Wiring, settings: CleaningSettings) -> Iterator[tuple[str, Mask]]:
    ours = ~_outside_limits(cycles, wiring)
    if "doubt" in cycles:
        received = np.asarray(cycles["doubt"] != FRAME_LOST)
    else:  # a doubt empties the actuators
        received = np.isfinite(np.asarray(cycles[next(iter(wiring.actuators))]))
    for name, bounds in settings.misfire.items():
        for column in wiring.sources(name) if name in wiring.measurements else ():
            values = np.asarray(cycles[column])
            yield f"{MISFIRE}: {column} invalid", ours & received & np.isnan(values)
            if bounds.above is not None:
                yield f"{MISFIRE}: {column} above {bounds.above:g}", ours & (values > bounds.above)
            if bounds.below is not None:
                yield f"{MISFIRE}: {column} below {bounds.below:g}", ours & (values < bounds.below)


def _outside_limits(cycles: Cycles, wiring: Wiring) -> Mask:
    """The controller's own doing, such as a fuel cut, which is no misfire."""
    outside = np.zeros(len(cycles["cycle"]), bool)
    for name, actuator in wiring.actuators.items():
        values, slack = np.asarray(cycles[name]), LIMIT_SLACK * (actuator.max - actuator.min)
        outside |= (values < actuator.min - slack) | (values > actuator.max + slack)
    return outside
