"""Writing a model as C or as an FMU."""

import logging
import math
import os
import re
from pathlib import Path
from typing import Any, Literal

from hcci.base.errors import InputError
from hcci.base.output import check_folder_name, check_output_file, check_written_by_hcci, write_bytes
from hcci.data.cycles import mean_cycle_period
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.export.c_source import TOLERANCES, Precision, render_c
from hcci.identify.export.compilers import find_compilers
from hcci.identify.export.envelope_source import render_envelope
from hcci.identify.export.fmu import pack_fmu
from hcci.identify.export.names import identifier
from hcci.identify.steady.model import SteadyModel

log = logging.getLogger(__name__)

# A header of such a name would hide the compiler's own.
_STANDARD_HEADERS = re.compile("assert|features|float|limits|math|stddef|stdint|stdio|stdlib|string")


def export_model(
    model: DynamicModel | SteadyModel | Envelope,
    out: str | os.PathLike[str],
    *,
    format: Literal["c", "fmu"] = "c",
    precision: Precision = "double",
    cycle_time: float | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Write a model as C or as an FMU, as `hcci export` does.

    Args:
        model: A dynamic or a steady-state model; or an envelope, which becomes C only.
        out: A file such as `engine.c` or `engine.fmu`, or a folder, in which it is `model` or `envelope`.
        format: "c" for a header, a source file and a self-test in C99; "fmu" for an FMI 2.0 unit.
        precision: The type of the numbers in C.
        cycle_time: An FMU's seconds per step. By default, those of the training data.
        overwrite: Whether to replace files that exist.

    Returns:
        The paths under `files`, and what one step needs: `constant_bytes`, `state_bytes`, `multiply_adds`
        and `math_calls`. For an FMU, `platforms` names its binaries, such as `win64`.
    """
    if format not in ("c", "fmu") or precision not in TOLERANCES:
        raise InputError("The format is c or fmu, and the precision is double or float.")
    if isinstance(model, Envelope) and format != "c":
        raise InputError("An envelope becomes C only. Use --format c.")
    path = Path(out)
    if path.suffix.lower() not in (".c", ".h", ".fmu"):
        check_folder_name(path)
        path /= "envelope.c" if isinstance(model, Envelope) else f"model.{format}"
    elif (path.suffix.lower() == ".fmu") != (format == "fmu"):
        raise InputError(f"{path} does not suit --format {format}. Give --out a folder or a .{format} file.")
    name = identifier(path.stem)
    if not re.match("[A-Za-z]", name) or _STANDARD_HEADERS.fullmatch(name.lower()):
        name = f"model_{name}".rstrip("_")
    if format == "c" and name != path.stem:
        raise InputError(f"{path}: C identifiers start with this name. Choose one such as {name}.c.")

    if isinstance(model, Envelope):
        source = render_envelope(model, name, precision)
    else:
        source = render_c(model, name, precision)
    if source.arithmetic != precision:
        log.warning("This computes in double behind its float interface, since its terms nearly cancel.")
    summary: dict[str, Any] = {"name": name, "precision": precision}
    summary |= {key: value for key, value in vars(source).items() if key != "files"}
    if format == "c" or isinstance(model, Envelope):
        contents = {path.with_name(file): text.encode("ascii") for file, text in source.files.items()}
    else:
        compilers = find_compilers()
        summary |= {"cycle_time": _cycle_time(model, cycle_time), "binary": bool(compilers)}
        summary["platforms"] = [compiler.platform for compiler in compilers]
        contents = {path: pack_fmu(model, source, name, summary["cycle_time"], compilers)}
        if not compilers:
            log.warning("No C compiler was found, so the FMU holds only sources. Build it before you run it.")
    for file in contents:
        check_output_file(file, (".c", ".h", ".fmu"), overwrite=overwrite)
        if format == "c":
            check_written_by_hcci(file, "exported by hcci")
    for file, content in contents.items():
        write_bytes(file, content)
    return {"files": [str(file) for file in contents], **summary}


def _cycle_time(model: DynamicModel | SteadyModel, given: float | None) -> float:
    if given is not None:
        if not 0 < given < math.inf:
            raise InputError(f"--cycle-time {given:g}: give the seconds per cycle, above zero.")
        return given
    if not isinstance(model, DynamicModel):
        return mean_cycle_period((*model.conditions, *model.inputs)) or 1.0
    if model.step_time is None:
        log.warning("The data had no time and no speed in rpm, so a step lasts 1 s. See --cycle-time.")
    return model.step_time or 1.0
