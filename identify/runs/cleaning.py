"""The one rule that says which cycles misfired, and which are left out of a fit. The log is never changed."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from hcci.base.arrays import Mask
from hcci.base.settings import validate
from hcci.data.cycles import cycles_since
from hcci.data.run_files import CONFIG
from hcci.data.wiring import FRAME_LOST, Wiring
from hcci.identify.runs.cleaning_settings import CleaningSettings
from hcci.identify.runs.folder import RunFolder

MISFIRE = "misfire"
AFTER_MISFIRE = "after a misfire"
RELIGHTING = "relighting"
OUTSIDE_LIMITS = "outside the actuator limits"
UNCERTAIN = "uncertain pairing"
LIMIT_SLACK = 0.02
"""A share of an actuator's range: an echo may be rounded more coarsely than the command."""

Cycles = pd.DataFrame | Mapping[str, Any]
"""Columns of cycles.csv by name. `doubt` may be missing."""


def misfired(cycles: Cycles, wiring: Wiring, settings: CleaningSettings) -> Mask:
    """Which cycles misfired, on any cylinder."""
    found = np.zeros(len(cycles["cycle"]), bool)
    for _, rows in _misfires(cycles, wiring, settings):
        found |= rows
    return found


def reasons(
    cycles: pd.DataFrame, wiring: Wiring, settings: CleaningSettings, *, relights: bool = False
) -> "pd.Series[str]":
    """For each row, why it is left out; empty for a usable one. A misfire's reason starts with `misfire`.

    `relights`: the run's config has levels for relighting, which may lie far outside the envelope.
    """
    misfires = misfired(cycles, wiring, settings)
    since_misfire = cycles_since(misfires, cycles["cycle"].to_numpy())
    doubt = cycles["doubt"]
    causes = [
        *_misfires(cycles, wiring, settings),
        *((f"{UNCERTAIN}: {kind}", (doubt == kind).to_numpy()) for kind in doubt.unique() if kind),
        (OUTSIDE_LIMITS, _outside_limits(cycles, wiring)),
        (AFTER_MISFIRE, since_misfire <= settings.after),
    ]
    if relights:
        causes.append((RELIGHTING, _recovering_from_flame_out(cycles, misfires)))
    first = np.select([rows for _, rows in causes], list(range(len(causes))), -1)
    texts = np.array([*(text for text, _ in causes), ""], dtype=object)
    return pd.Series(texts[first], cycles.index, name="reason")


def clean(run: RunFolder) -> "pd.Series[str]":
    """Say which of a run's cycles are fitted, by the `cleaning` section of its own config.

    Args:
        run: A recorded run.

    Returns:
        For each row of `run.cycles`, why it is left out, or an empty text if it is usable.
    """
    settings = validate(CleaningSettings, run.config.get("cleaning", {}), f"{run.path / CONFIG}: cleaning")
    relights = bool(run.config.get("recovery", {}).get("relight"))
    return reasons(run.cycles, run.wiring, settings, relights=relights)


def _recovering_from_flame_out(cycles: pd.DataFrame, misfires: Mask) -> Mask:
    """The rest of each recovery, from two misfires in a row on."""
    recovering = (cycles["phase"] == "recover").to_numpy()
    flame_out = recovering & misfires & np.append(False, misfires[:-1])
    return pd.Series(flame_out).groupby(np.cumsum(~recovering)).cummax().to_numpy()


def _misfires(cycles: Cycles, wiring: Wiring, settings: CleaningSettings) -> Iterator[tuple[str, Mask]]:
    commanded = ~_outside_limits(cycles, wiring)
    if "doubt" in cycles:
        received = np.asarray(cycles["doubt"] != FRAME_LOST)
    else:  # a doubt empties the actuators
        received = np.isfinite(np.asarray(cycles[next(iter(wiring.actuators))]))
    for name, limits in settings.misfire.items():
        for column in wiring.sources(name) if name in wiring.measurements else ():
            values = np.asarray(cycles[column])
            yield f"{MISFIRE}: {column} invalid", commanded & received & np.isnan(values)
            if limits.above is not None:
                yield f"{MISFIRE}: {column} above {limits.above:g}", commanded & (values > limits.above)
            if limits.below is not None:
                yield f"{MISFIRE}: {column} below {limits.below:g}", commanded & (values < limits.below)


def _outside_limits(cycles: Cycles, wiring: Wiring) -> Mask:
    """Cycles in which the controller overrode the rig, as in a fuel cut. They are no misfires."""
    outside = np.zeros(len(cycles["cycle"]), bool)
    for name, actuator in wiring.actuators.items():
        values = np.asarray(cycles[name])
        slack = LIMIT_SLACK * actuator.limits.width
        outside |= (values < actuator.min - slack) | (values > actuator.max + slack)
    return outside
