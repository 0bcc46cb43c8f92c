"""From a file of pressure traces to a table of cycles."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, Literal

import numpy as np
import pandas as pd

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.base.progress import Progress, silent
from hcci.base.settings import validate
from hcci.data.limits import Interval
from hcci.data.pressure.analysis import UNITS, PressureAnalysis, motored_offset, volume
from hcci.data.pressure.grids import TraceSource, open_grid
from hcci.data.pressure.log_join import join_log
from hcci.data.pressure.settings import IndicateSettings
from hcci.data.pressure.traces import Traces, find_traces
from hcci.data.tables.cells import numbers_among
from hcci.data.tables.metadata import metadata
from hcci.data.tables.reader import Source, load_table
from hcci.data.tables.settings import Reading
from hcci.data.tables.units import conversion, is_unit

log = logging.getLogger(__name__)

_MEASURED = {name: unit for name, unit in UNITS.items() if unit}
_BLOCK_SAMPLES = 2**18
"""Samples that are evaluated at once."""
_INTAKE_PRESSURES = Interval(0.17, 8)
"""In bar, from idle to the highest boost."""


def _blocks(traces: Traces) -> list[tuple[int, int]]:
    size = max(_BLOCK_SAMPLES // len(traces.angles), 1)
    return [(start, min(start + size, traces.count)) for start in range(0, traces.count, size)]


def _mean_trace(traces: Traces) -> Floats:
    """The mean of the whole traces in some blocks from all over the file."""
    blocks = _blocks(traces)
    sample = np.concatenate([traces.read(*block) for block in blocks[:: math.ceil(len(blocks) / 4)]])
    whole = np.isfinite(sample).all(axis=1)
    if not whole.any():
        raise InputError(f"{traces.source}: its traces all have empty samples. Export whole cycles.")
    return np.asarray(sample[whole].mean(axis=0))


def _convert_to_bar(traces: Traces, unit: str | None, missing: tuple[str, ...]) -> Traces:
    unit = unit or traces.unit or "bar"
    if not is_unit(unit):
        raise InputError(
            f"{traces.source}: {unit!r} is no unit of pressure. Give --unit bar, kPa, MPa, Pa or psi."
        )
    scale, _ = conversion(unit, "bar", f"{traces.source}: the pressure", "Calibrate it, and give --unit.")
    absent = numbers_among(missing)

    def read(start: int, stop: int) -> Floats:
        block = traces.read(start, stop)
        return np.where(np.isin(block, absent), np.nan, block) * scale if absent else block * scale

    return replace(traces, read=read, unit=unit)


def _firing_tdc(traces: Traces) -> float:
    """The file's angle of firing top dead center: 0, unless the pressure is clearly higher half a turn on."""
    mean = _mean_trace(traces)
    centers = (0, 360, 180, 540)
    peaks = [np.ptp(mean[np.abs((traces.angles - at + 360) % 720 - 360) <= 90]) for at in centers]
    # Recompression can come near the pressure of a cycle that does not fire.
    if max(peaks) <= 1.25 * peaks[0]:
        return 0.0
    center = centers[int(np.argmax(peaks))]
    log.info("%s: firing top dead center is at its %d°. --firing-tdc gives another.", traces.source, center)
    return float(center)


def _align_to_tdc(traces: Traces, shift: float, settings: IndicateSettings) -> Traces:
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
def _open_traces(
    source: TraceSource, settings: IndicateSettings, reading: Reading, offset: float
) -> Iterator[tuple[Traces, PressureAnalysis, Floats]]:
    """A file's traces in bar against true angles, how to evaluate them, and their mean."""
    with open_grid(source, reading, settings.channel) as grid:
        traces = _convert_to_bar(find_traces(grid, settings), settings.unit, reading.missing)
        center = _firing_tdc(traces) if settings.firing_tdc is None else settings.firing_tdc
        traces = _align_to_tdc(traces, offset - center, settings)
        mean = _mean_trace(traces)
        analysis = PressureAnalysis.fitted(settings, traces.angles, mean)
        _, scale = analysis.polytrope(mean[None])
        intake = scale[0] * volume(np.array(180.0), settings) ** -analysis.compression
        if not _INTAKE_PRESSURES.contains(intake):
            raise InputError(
                f"{traces.source}: read in {traces.unit}, its compression would start from {intake:.3g} bar. "
                "Give the pressure's unit with --unit, and check its angles and --compression-ratio."
            )
        yield traces, analysis, mean


def _motored_tdc_offset(
    motored: TraceSource, settings: IndicateSettings, reading: Reading
) -> tuple[float, float]:
    with _open_traces(motored, settings, reading, 0) as (traces, analysis, mean):
        offset, loss = motored_offset(analysis, mean)
        # The exponent was fitted against angles that were off, so fit it once more.
        analysis = PressureAnalysis.fitted(settings, traces.angles + offset, mean)
        correction, loss = motored_offset(analysis, mean)
    # Taking a fired peak for top dead center hides the work, but leaves an expansion that is far too flat.
    fired = analysis(mean[None])["gmep"][0] > 0.2 or analysis.expansion < analysis.compression - 0.1
    if fired or not -0.3 < loss < 3:
        raise InputError(
            f"{traces.source} does not look motored: its expansion does not mirror its compression. "
            "Give --motored traces without combustion, or give --tdc-offset."
        )
    return offset + correction, loss


def indicate(
    traces: TraceSource,
    *,
    bore: float,
    stroke: float,
    rod: float,
    compression_ratio: float,
    motored: TraceSource | None = None,
    join: Source | None = None,
    channel: str | None = None,
    unit: str | None = None,
    start: float | None = None,
    step: float | None = None,
    first_cycle: int | None = None,
    firing_tdc: float | None = None,
    tdc_offset: float | None = None,
    loss_angle: float | None = None,
    peg: Literal["polytropic", "none"] | float = "polytropic",
    smoothing: float = 3.0,
    gamma: float | None = None,
    compression: tuple[float, float] = (-90.0, -40.0),
    expansion: tuple[float, float] = (70.0, 105.0),
    misfire_below: float = 1.0,
    reading: Reading | None = None,
    progress: Progress = silent,
) -> pd.DataFrame:
    """Mean effective pressures, burn angles, peaks and misfires for each cycle of pressure traces.

    Angles are crank degrees after firing top dead center (TDC).

    Args:
        traces: A file, a table or an array, with a cycle in each row or column, or all in one column.
        bore: Cylinder bore in mm.
        stroke: Piston stroke in mm.
        rod: Length of the connecting rod between centers, in mm.
        compression_ratio: Geometric compression ratio.
        motored: Traces without combustion, from which the offset of TDC is found.
        join: A log whose columns are set beside the results, cycle by cycle.
        channel: The pressure's column or variable, where a file has several.
        unit: The pressure's unit. By default the file's, or else bar.
        start: The angle of the first sample, if the file has no angles.
        step: Degrees between samples, if the file is one long column of pressures.
        first_cycle: The number of the first trace, in place of the file's.
        firing_tdc: The file's angle of firing TDC. By default 0, or the 180 or 360 that the pressure shows.
        tdc_offset: Degrees to add to the file's angles, in place of `motored`.
        loss_angle: Degrees by which a motored peak leads TDC. By default, estimated from the heat loss.
        peg: How the pressure is made absolute. A number is that at the intake's bottom dead center, in bar.
        smoothing: The low-pass filter halves waves of this length in degrees. 0 turns it off.
        gamma: The polytropic exponent. By default, one is fitted to the compression and one to the expansion.
        compression: Two angles between which the valves are shut and nothing burns yet.
        expansion: Two angles between which the burn is over and the valves are still shut.
        misfire_below: The gross mean effective pressure, in bar, below which a cycle has misfired.
        reading: How to read the files, if they are ambiguous.
        progress: Called with the stage, the cycles done and their total.

    Returns:
        A row per cycle: `cycle`; `nmep`, `gmep`, `pmep` and `peak_pressure` in bar; `ca10`, `ca50`, `ca90`
        and `peak_pressure_angle` in degrees; `max_pressure_rise` in bar/deg; `heat_release` in J; `misfire`.
        `attrs["evaluation"]` has the offset of TDC and the exponents that were applied.

    Example:
        >>> indicate("traces.txt", bore=86, stroke=86, rod=145, compression_ratio=11.25)
    """
    options = {name: value for name, value in locals().items() if name in IndicateSettings.model_fields}
    settings = validate(IndicateSettings, options, "")
    reading = reading or Reading()
    if motored is not None and settings.tdc_offset is not None:
        raise InputError("Give --motored or --tdc-offset, not both.")
    logged = None
    if join is not None:  # what describes the layout of the traces' file does not hold for the log
        logged = load_table(join, reading.model_copy(update=dict.fromkeys(("separator", "header", "sheet"))))
    reading = reading.model_copy(update={"columns": {}, "grid": None, "dbc": (), "wiring": None})
    if motored is None:
        offset, loss = settings.tdc_offset or 0.0, None
    else:
        offset, loss = _motored_tdc_offset(motored, settings, reading)
    with _open_traces(traces, settings, reading, offset) as (found, analysis, _):
        parts = []
        for first, stop in _blocks(found):
            parts.append(analysis(found.read(first, stop)))
            progress("Cycles", stop, found.count)
    cycles = np.arange(found.count) if found.cycles is None else found.cycles
    if settings.first_cycle is not None:
        cycles = cycles - cycles[0] + settings.first_cycle
    results = {name: np.concatenate([part[name] for part in parts]).round(5) for name in UNITS}
    table = pd.DataFrame({"cycle": cycles, **results})
    table["misfire"] = table["misfire"].astype("Int8")
    metadata(table)["units"] = dict(_MEASURED)
    metadata(table)["evaluation"] = {
        "tdc_offset": offset,
        "loss_angle": loss,
        "compression_exponent": analysis.compression,
        "expansion_exponent": analysis.expansion,
    }
    if logged is None:
        return table
    return join_log(table, logged, by_file=found.cycles is not None, by_user=settings.first_cycle is not None)


def summarize_cycles(cycles: pd.DataFrame) -> dict[str, Any]:
    """Summarize a result of `indicate`, as `hcci indicate --json` does.

    Args:
        cycles: The table that `indicate` returned.

    Returns:
        The counts of `cycles`, `misfires` and `incomplete` traces; the entries of `attrs["evaluation"]`; and
        each result's `mean` and standard `deviation`, in its unit.
    """
    complete = int(cycles["nmep"].count())
    return {
        "cycles": complete,
        "misfires": int(cycles["misfire"].sum()),
        "incomplete": len(cycles) - complete,
        **metadata(cycles)["evaluation"],
        "mean": cycles[list(_MEASURED)].mean().to_dict(),
        "deviation": cycles[list(_MEASURED)].std().to_dict(),
    }
