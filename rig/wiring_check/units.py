"""Whether the units in a config are what its scales and offsets make of the DBC's."""

import math

from hcci.base.errors import InputError
from hcci.data.can.dbc_binding import DbcBinding
from hcci.data.tables.units import conversion, is_unit
from hcci.data.wiring import Scaling

SCALE_TOLERANCE = 0.1
"""The share by which a scale may differ from the ratio of two units, as a sensor's calibration would."""
OFFSET_TOLERANCE_K = 10.0


def check_units(binding: DbcBinding) -> tuple[list[str], list[str]]:
    """The problems and the warnings, with one for each actuator or measurement at most."""
    wiring = binding.wiring
    dbc_units = {
        f"{name}.{signal.name}": signal.unit or ""
        for name, codec in (binding.commands | binding.reports).items()
        for signal in codec.message.signals
    }
    uses: list[tuple[str, Scaling, str | None]] = []
    for name, actuator in wiring.actuators.items():
        for drive in wiring.drives(name).values():
            uses += [(f"actuators.{name}", actuator, source) for source in (drive.signal, drive.echo)]
    for name, measurement in wiring.measurements.items():
        uses += [(f"measurements.{name}", measurement, source) for source in wiring.sources(name).values()]

    problems: dict[str, str] = {}
    warnings: dict[str, str] = {}
    for key, scaling, source in uses:
        dbc_unit = dbc_units[source] if source else ""
        if advice := _advice(dbc_unit, scaling):
            found = problems if is_unit(dbc_unit) and is_unit(scaling.unit) else warnings
            found.setdefault(
                key, f"{key} is in {scaling.unit}, but the DBC has {source} in {dbc_unit}. {advice}"
            )
    return list(problems.values()), list(warnings.values())


def _advice(dbc_unit: str, scaling: Scaling) -> str:
    """What to do about a mismatch. Empty if there is none."""
    if dbc_unit.strip() in ("", "-"):
        return ""
    try:
        scale, offset = conversion(dbc_unit, scaling.unit, "")
    except InputError:
        converted = (scaling.scale, scaling.offset) != (1, 0)  # as from a volume to a mass
        return "" if converted else "If these differ, correct the unit or give a scale."
    if (scale, offset) == (1, 0):
        return ""
    # A turned sign, or an offset between two zeros of an angle or a pressure, is the user's own.
    scale_fits = math.isclose(abs(scaling.scale), scale, rel_tol=SCALE_TOLERANCE)
    offset_fits = not offset or abs(scaling.offset - offset) <= OFFSET_TOLERANCE_K
    if scale_fits and offset_fits:
        return ""
    return f"Correct the unit, or set scale: {scale:.6g}{f' and offset: {offset:.6g}' if offset else ''}."
