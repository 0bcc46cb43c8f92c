"""A model as an FMI 2.0 co-simulation unit, around its exported C."""

import hashlib
import io
import uuid
import zipfile
from collections.abc import Sequence
from importlib import metadata

from hcci.base.wording import printable
from hcci.identify.control.stepper import SETTLING_CYCLES
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.export.c_source import TEMPLATES, CSource
from hcci.identify.export.compilers import Compiler
from hcci.identify.steady.model import SteadyModel


def pack_fmu(
    model: DynamicModel | SteadyModel,
    source: CSource,
    name: str,
    cycle_time: float,
    compilers: Sequence[Compiler],
) -> bytes:
    """The FMU's archive. It holds the sources, and a binary from each compiler."""
    signals = [*model.inputs, *model.outputs]
    variables: list[str] = []
    for variable in [*(printable(signal.name).strip() for signal in signals), "cycle_time"]:
        while not variable or variable in variables:
            variable += "_"
        variables.append(variable)
    sources = {file: source.files[file] for file in (f"{name}.h", f"{name}.c")}
    digest = hashlib.sha256(repr((sources, variables, cycle_time)).encode()).digest()
    context = {
        "model": model,
        "dynamic": isinstance(model, DynamicModel),
        "name": name,
        "NAME": name.upper(),
        "variables": variables,
        "units": [printable(signal.unit).strip() for signal in signals],
        # Rounding can leave the mean of a constant input just outside its range.
        "starts": [min(max(signal.mean, signal.minimum), signal.maximum) for signal in model.inputs],
        "guid": f"{{{uuid.UUID(bytes=digest[:16])}}}",
        "cycle_time": float(cycle_time),
        "settling_cycles": SETTLING_CYCLES,
        "version": metadata.version("hcci"),
    }
    sources[f"{name}_fmu.c"] = TEMPLATES.get_template("fmu.c.jinja").render(context)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("modelDescription.xml", TEMPLATES.get_template("fmu.xml.jinja").render(context))
        for file, text in sources.items():
            archive.writestr(f"sources/{file}", text)
        archive.writestr("documentation/index.html", TEMPLATES.get_template("fmu.html.jinja").render(context))
        for compiler in compilers:
            binary = f"binaries/{compiler.platform}/{name}{compiler.suffix}"
            archive.writestr(binary, compiler.build_library(sources))
    return buffer.getvalue()
