"""Which rows of a log are a model's steps: cycles where it counts them, and else its samples in time."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats, Ints, Mask
from hcci.base.errors import InputError
from hcci.data.tables.columns import (
    counter_steps,
    cycle_counter,
    cycle_jumps,
    find_column,
    last_of_each_count,
    source_of,
    take_columns,
)
from hcci.data.tables.cylinders import cylinder_column, refuse_cylinders_in_turn
from hcci.data.tables.time_base import STEP_TOLERANCE, TimeBase, read_times, time_base_of
from hcci.identify.dataset.row_filters import failing, parse_filters

MIN_ROWS = 12
"""Fewer rows do not show how a log was sampled."""
MIN_REPEAT_SHARE = 0.05
"""A log is faster than the engine if this share of its rows repeat a count."""
MIN_SKIP_SHARE = 0.2
"""It is slower if this share skip one."""


@dataclass(frozen=True)
class Sampling:
    """The rows of a log that a model steps through."""

    rows: Ints
    time_base: TimeBase
    """Of those rows."""
    cylinder: tuple[str, ...] = ()
    """The rules that chose one of several cylinders in turn."""

    @classmethod
    def of_points(cls, count: int) -> "Sampling":
        """Every row of a table of steady-state points, which has no time."""
        return cls(np.arange(count), TimeBase(np.zeros(count, bool), None, per_cycle=None))


def find_sampling(
    table: pd.DataFrame,
    outputs: Sequence[str],
    keep: Sequence[str] = (),
    sample_time: float | None = None,
    *,
    prefer_time: bool = False,
) -> Sampling:
    """How a log was sampled, or an error that names what is in the way.

    `sample_time` is the user's word for the seconds from row to row. With it or with `prefer_time`, a log
    that is faster than the engine keeps all its rows; otherwise it gives one for each cycle.
    """
    counter = cycle_counter(table)
    cylinder = _cylinder_rules(table, counter, keep)
    rows = np.flatnonzero(~failing(table, parse_filters(cylinder), 0))
    if cylinder:
        table = table.iloc[rows]
    refuse_cylinders_in_turn(table, counter)
    times = read_times(table) if len(table) >= MIN_ROWS else None
    if counter is None:
        return Sampling(rows, _in_time(table, times, sample_time), cylinder)

    counts = take_columns(table, [counter])[counter].to_numpy()
    steps = counter_steps(counts[np.isfinite(counts)]) - np.diff(np.flatnonzero(np.isfinite(counts))) + 1
    if cylinder and len(steps) and np.median(steps) > 1:  # it counts every cylinder's firings
        jumps = np.r_[False, np.diff(rows) != np.median(np.diff(rows))]
        return Sampling(rows, _by_cycle(jumps, times, sample_time), cylinder)
    in_order = len(steps) >= MIN_ROWS and (steps < 0).mean() < MIN_REPEAT_SHARE
    is_faster = in_order and (steps == 0).sum() > max(MIN_REPEAT_SHARE * len(steps), 3)
    is_slower = in_order and (steps > 1).sum() > max(MIN_SKIP_SHARE * len(steps), 10)
    has_time = times is not None or sample_time is not None
    if is_slower and not has_time:
        raise InputError(
            f"{source_of(table)}: {counter!r} goes up by {np.median(steps):g} or so from row to row, so the "
            "log was sampled in time, more slowly than the engine's cycles. Give the seconds between its "
            "rows with --sample-time, or add a column `time`."
        )
    if is_slower or (is_faster and has_time and (prefer_time or sample_time is not None)):
        return Sampling(rows, replace(_in_time(table, times, sample_time), per_cycle=False), cylinder)
    if is_faster:
        last = last_of_each_count(counts)
        _refuse_unnamed_cylinders(table, counter, last, outputs)
        table, rows, times = table[last], rows[last], None if times is None else times[last]
    return Sampling(rows, _by_cycle(cycle_jumps(table), times, sample_time), cylinder)


def common_step(time_bases: Sequence[TimeBase], sources: Sequence[str]) -> tuple[float | None, bool | None]:
    """The seconds per row of pooled logs, and whether the rows are cycles. Different steps are refused."""
    known = [(base.seconds, source) for base, source in zip(time_bases, sources, strict=True) if base.seconds]
    told = [base.per_cycle for base in time_bases if base.per_cycle is not None]
    per_cycle = all(told) if told else None
    if not known:
        return None, per_cycle
    (shortest, fast), (longest, slow) = min(known), max(known)
    if not per_cycle and longest > STEP_TOLERANCE * shortest:
        raise InputError(
            f"{fast} has a row every {shortest:.3g} s, and {slow} every {longest:.3g} s, but a model has one "
            "step. Resample them at one rate, or give each a column `cycle` if its rows are cycles."
        )
    return float(f"{np.mean([seconds for seconds, _ in known]):.4g}"), per_cycle


def _cylinder_rules(table: pd.DataFrame, counter: str | None, keep: Sequence[str]) -> tuple[str, ...]:
    """Those of the rules that are about a column of cylinders in turn."""
    columns = {rule: find_column(table, parse_filters([rule])[0].name) for rule in keep}
    cylinder = cylinder_column(table, counter, set(filter(None, columns.values()))) if keep else None
    return tuple(rule for rule, column in columns.items() if column and column == cylinder)


def _in_time(table: pd.DataFrame, times: Floats | None, sample_time: float | None) -> TimeBase:
    jumps = np.zeros(len(table), bool)
    if times is not None:
        if sample_time is None or (np.diff(times) < 0).mean() > 0.3:
            return time_base_of(table, times)
        with suppress(InputError):  # The user has said that the rows are evenly spaced.
            jumps = time_base_of(table, times).jumps
    return TimeBase(jumps, sample_time, per_cycle=None if sample_time is None else False)


def _by_cycle(jumps: Mask, times: Floats | None, sample_time: float | None) -> TimeBase:
    if sample_time is None and times is not None:
        steps = np.diff(times)[~jumps[1:]]
        steps = steps[steps >= 0]
        if steps.any():
            sample_time = float(steps[steps < 3 * np.median(steps[steps > 0])].mean())  # without pauses
    return TimeBase(jumps, sample_time, per_cycle=True)


def _refuse_unnamed_cylinders(table: pd.DataFrame, counter: str, last: Mask, outputs: Sequence[str]) -> None:
    """A logger's timer repeats a cycle's results, or at least does not fit into each cycle equally often."""
    rows_per_count = np.diff(np.flatnonzero(last))
    usual = np.median(rows_per_count) if len(rows_per_count) else 0
    values = take_columns(table, [], optional=outputs).dropna(axis=1, how="all").to_numpy()
    always_new = values.size and (np.diff(values, axis=0) != 0).mean(axis=0).min() > 0.9
    if always_new and usual > 1 and (rows_per_count == usual).mean() > 0.98:
        raise InputError(
            f"{source_of(table)}: each count of {counter!r} has {usual:g} rows with different results. If "
            "they are cylinders in turn, add a column `cyl` and give --keep 'cyl==1'. If they are samples "
            f"in time, give --grid {counter!r} or --sample-time."
        )
