"""From a file of pressure traces to a table of cycles."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.progress import Progress, silent
from hcci.base.settings import validate
from hcci.data.pressure.analysis import UNITS, PressureAnalysis, motored_offset, volume
from hcci.data.pressure.grids import TraceSource, open_grid
from hcci.data.pressure.log_join import join_log
from hcci.data.pressure.settings import IndicateSettings
from hcci.data.pressure.traces import Traces, find_traces
from hcci.data.tables.cells import spelled
from hcci.data.tables.reader import Source, load_table
from hcci.data.tables.settings import Reading
from hcci.data.tables.units import conversion, is_unit

log = logging.getLogger(__name__)

_BLOCK_SAMPLES = 2**18
"""Samples that are evaluated at once."""
_INTAKE_PRESSURES = 0.17, 8
"""In bar, from idle to the highest boost."""


def _blocks(traces: Traces) -> list[tuple[int, int]]:
    size = max(_BLOCK_SAMPLES // len(traces.angles), 1)
    return [(start, min(start + size, traces.count)) for start in range(0, traces.count, size)]


def _mean(traces: Traces) -> Floats:
    """The mean of the whole traces in some blocks from all over the file."""
    blocks = _blocks(traces)
    sample = np.concatenate([traces.read(*block) for block in blocks[:: -(-len(blocks) // 4)]])
    if not (whole := np.isfinite(sample).all(axis=1)).any():
        raise InputError(f"{traces.source}: its traces all have empty samples. Export whole cycles.")
    return np.asarray(sample[whole].mean(axis=0))


def _in_bar(traces: Traces, unit: str | None, missing: tuple[str, ...]) -> Traces:
    unit = unit or traces.unit or "bar"
    if not is_unit(unit):
        raise InputError(
            f"{traces.source}: {unit!r} is no unit of pressure. Give --unit bar, kPa, MPa, Pa or psi."
        )
    scale, _ = conversion(unit, "bar", f"{traces.source}: the pressure", "Calibrate it, and give --unit.")
    absent = [number.value(".") for text in missing if (number := spelled(text))]

    def read(start: int, stop: int) -> Floats:
        block = traces.read(start, stop)
        return np.where(np.isin(block, absent), np.nan, block) * scale if absent else block * scale

    return replace(traces, read=read, unit=unit)


def _firing_tdc(traces: Traces) -> float:
    """The file's angle of firing top dead center: 0, unless the pressure is clearly higher half a turn on."""
    mean = _mean(traces)
    centers = (0, 360, 180, 540)
    peaks = [np.ptp(mean[np.abs((traces.angles - at + 360) % 720 - 360) <= 90]) for at in centers]
    # Recompression can come near the pressure of a cycle that does not fire.
    if max(peaks) <= 1.25 * peaks[0]:
        return 0.0
    center = centers[int(np.argmax(peaks))]
    log.info("%s: firing top dead center is at its %d°. --firing-tdc gives another.", traces.source, center)
    return float(center)


def _phased(traces: Traces, shift: float, settings: IndicateSettings) -> Traces:
    """With `shift` added to the angles, and with each compression and its expansion in one trace."""
    angles = traces.angles + shift
    angles = angles - 720 * np.ceil((angles[0] - settings.compression[0]) / 720)
    if angles[-1] >= settings.expansion[1]:
        return replace(traces, angles=angles)
    if traces.count < 2:
        raise InputError(f"{traces.source}: its one trace starts during combustion. Export more cycles.")
    log.info("%s: the traces start in the closed part, so each cycle runs on into the next.", traces.source)
    cut = int(np.searchsorted(angles, -360))
    follows = np.ones(traces.count - 1, bool) if traces.cycles is None else np.diff(traces.cycles) == 1

    def read(start: int, stop: int) -> Floats:
        block = traces.read(start, stop + 1)
        return np.where(follows[start:stop, None], np.hstack([block[:-1, cut:], block[1:, :cut]]), np.nan)

    # A cycle has the number of the trace in which its piston passes top dead center.
    late = int(angles[-1] < 0)
    cycles = None if traces.cycles is None else traces.cycles[:-1] + late
    angles = np.append(angles[cut:], angles[:cut] + 720)
    return replace(traces, angles=angles, count=traces.count - 1, read=read, cycles=cycles)


@contextmanager
def _opened(
    source: TraceSource, settings: IndicateSettings, reading: Reading, offset: float
) -> Iterator[tuple[Traces, PressureAnalysis, Floats]]:
    """A file's traces in bar against true angles, how to evaluate them, and their mean."""
    with open_grid(source, reading, settings.channel) as grid:
        traces = _in_bar(find_traces(grid, settings), settings.unit, reading.missing)
        center = _firing_tdc(traces) if settings.firing_tdc is None else settings.firing_tdc
        traces = _phased(traces, offset - center, settings)
        evaluation = PressureAnalysis.fitted(settings, traces.angles, mean := _mean(traces))
        intake = (
            evaluation.polytrope(mean[None])[1][0]
            * volume(np.array(180.0), settings) ** -evaluation.compression
        )
        if not _INTAKE_PRESSURES[0] < intake < _INTAKE_PRESSURES[1]:
            raise InputError(
                f"{traces.source}: read in {traces.unit}, its compression would start from {intake:.3g} bar. "
                "Give the pressure's unit with --unit, and check its angles and --compression-ratio."
            )
        yield traces, evaluation, mean


def _offset(motored: TraceSource, settings: IndicateSettings, reading: Reading) -> tuple[float, float]:
    with _opened(motored, settings, reading, 0) as (traces, evaluation, mean):
        offset, loss = motored_offset(evaluation, mean)
        # The exponent was fitted against angles that were off, so go round once more.
        evaluation = PressureAnalysis.fitted(settings, traces.angles + offset, mean)
        again, loss = motored_offset(evaluation, mean)
    # Taking a fired peak for top dead center hides the work, but leaves an expansion that is far too flat.
    fired = evaluation(mean[None])["gmep"][0] > 0.2 or evaluation.expansion < evaluation.compression - 0.1
    if fired or not -0.3 < loss < 3:
        raise InputError(
            f"{traces.source} does not look motored: its expansion does not mirror its compression. "
            "Give --motored traces without combustion, or give --tdc-offset."
        )
    return offset + again, loss


def indicate(
    traces: TraceSource,
    *,
    motored: TraceSource | None = None,
    join: Source | None = None,
    reading: Reading | None = None,
    progress: Progress = silent,
    **options: Any,
) -> pd.DataFrame:
    """Mean effective pressures, burn angles, peaks and misfires for each cycle of a file or an array.

    `options` are the fields of `Indicating`. `motored` traces give the offset of top dead center, and `join`
    is a log whose columns are set beside the results. `attrs["evaluation"]` says what was applied.
    """
    settings, reading = validate(IndicateSettings, options, ""), reading or Reading()
    if motored is not None and settings.tdc_offset is not None:
        raise InputError("Give --motored or --tdc-offset, not both.")
    logged = None
    if join is not None:  # what describes the layout of the traces' file does not hold for the log
        logged = load_table(join, reading.model_copy(update=dict.fromkeys(("separator", "header", "sheet"))))
    reading = reading.model_copy(update={"columns": {}, "grid": None, "dbc": (), "wiring": None})
    offset, loss = (
        (settings.tdc_offset or 0.0, None) if motored is None else _offset(motored, settings, reading)
    )
    with _opened(traces, settings, reading, offset) as (found, evaluation, _):
        parts = []
        for start, stop in _blocks(found):
            parts.append(evaluation(found.read(start, stop)))
            progress("Cycles", stop, found.count)
    cycles = np.arange(found.count) if found.cycles is None else found.cycles
    if settings.first_cycle is not None:
        cycles = cycles - cycles[0] + settings.first_cycle
    table = pd.DataFrame(
        {"cycle": cycles} | {n: np.concatenate([part[n] for part in parts]).round(5) for n in UNITS}
    )
    table["misfire"] = table["misfire"].astype("Int8")
    table.attrs = {
        "units": {name: unit for name, unit in UNITS.items() if unit},
        "evaluation": {
            "tdc_offset": offset,
            "loss_angle": loss,
            "compression_exponent": evaluation.compression,
            "expansion_exponent": evaluation.expansion,
        },
    }
    if logged is None:
        return table
    return join_log(table, logged, numbered=found.cycles is not None, told=settings.first_cycle is not None)
