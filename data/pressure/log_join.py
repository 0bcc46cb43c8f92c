"""Results per cycle beside the log of what the actuators did."""

import logging

import numpy as np
import pandas as pd

from hcci.base.errors import InputError
from hcci.data.tables.columns import counter_steps, cycle_counter, normalize_name, source_of, take_columns
from hcci.data.tables.metadata import metadata, with_metadata

log = logging.getLogger(__name__)


def _by_cycle(logged: pd.DataFrame, counter: str) -> pd.DataFrame:
    """The log, indexed by a counter that does not wrap."""
    counts = take_columns(logged, [counter])[counter].to_numpy()
    known = np.isfinite(counts)
    steps = counter_steps(counts[known])
    if not known.any() or (steps <= 0).any() or (counts[known] % 1).any():
        raise InputError(
            f"{source_of(logged)}: {counter!r} must be a whole number that rises from row to row, "
            f"to join by it. If each cycle has several rows, give --grid {counter!r}."
        )
    numbers = counts[known][0] + np.append(0, np.cumsum(steps))
    return logged[known].drop(columns=counter).set_axis(numbers.astype(int))


def join_log(results: pd.DataFrame, logged: pd.DataFrame, *, by_file: bool, by_user: bool) -> pd.DataFrame:
    """A row for each cycle from the first trace to the last that either table has.

    The traces' `cycle` was numbered `by_file` or `by_user`, or else counts from 0.
    """
    source, cycles = source_of(logged), results["cycle"].to_numpy()
    advice = "Give the log's number for the first trace with --first-cycle."
    if (counter := cycle_counter(logged)) is not None:
        logged = _by_cycle(logged, counter)
    elif by_user:
        logged = logged.reset_index(drop=True)
    elif len(logged) == len(results):
        logged = logged.set_axis(cycles)
    else:
        raise InputError(
            f"{source} counts no cycles, and has {len(logged):,} rows for {len(results):,} traces. Name its "
            "counter with --column cycle=NAME, or give the first trace's row (from 0) with --first-cycle."
        )
    first, last = logged.index[0], logged.index[-1]
    if not (by_user or by_file) and last - first + 1 == len(cycles):
        cycles = cycles + first
    # A file that counts its traces from 0 or 1 says nothing of how the log counts them.
    elif not by_user and (not by_file or (cycles[0] <= 1 and cycles[0] != first)):
        raise InputError(
            f"{source} has cycles {first} to {last}, and there are {len(cycles):,} traces. {advice}"
        )
    matched = int(np.isin(cycles, logged.index).sum())
    if not matched:
        raise InputError(
            f"{source} has cycles {first} to {last}, the traces {cycles[0]} to {cycles[-1]}. {advice}"
        )
    if matched < len(cycles):
        log.info(
            "%s lacks %d of the traces' cycles. Their inputs are left empty.", source, len(cycles) - matched
        )
    taken = set(map(normalize_name, results.columns))
    renamed = {
        name: f"{name}_logged" if normalize_name(str(name)) in taken else name for name in logged.columns
    }
    stated = metadata(logged).get("units", {})
    units = {renamed[name]: unit for name, unit in stated.items() if name in renamed}
    left = logged.rename(columns=renamed).loc[cycles[0] : cycles[-1]]
    joined = left.join(results.drop(columns="cycle").set_axis(cycles), how="outer")
    joined = joined.rename_axis("cycle").reset_index()
    joined.attrs = results.attrs
    return with_metadata(joined, units=units | metadata(results)["units"])
