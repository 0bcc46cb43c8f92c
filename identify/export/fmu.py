"""A model as an FMI 2.0 co-simulation unit, around its exported C."""

import hashlib
import io
import os
import shutil
import subprocess
import sys
import tempfile
import uuid
import zipfile
from importlib import metadata
from pathlib import Path

from hcci.base.errors import InputError
from hcci.identify.control.stepper import SETTLING_CYCLES
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.export.c_source import TEMPLATES, CSource
from hcci.identify.steady.model import SteadyModel

_BINARIES = {"linux": "linux64/{}.so", "darwin": "darwin64/{}.dylib", "win32": "win64/{}.dll"}


def find_compiler() -> str | None:
    """The C compiler that CC names, or else the first of the usual ones."""
    choices = [os.environ["CC"]] if os.environ.get("CC") else ["cc", "gcc", "clang"]
    if sys.platform not in _BINARIES:
        return None
    return next(filter(None, map(shutil.which, choices)), None)


def pack_fmu(
    model: DynamicModel | SteadyModel, source: CSource, name: str, cycle_time: float, compiler: str | None
) -> bytes:
    """The FMU's archive. It holds the sources, and a binary for this machine if there is a compiler."""
    signals = [*model.inputs, *model.outputs]
    variables: list[str] = []
    for variable in [*(_printable(signal.name) for signal in signals), "cycle_time"]:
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
        "units": [_printable(signal.unit) for signal in signals],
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
        if compiler:
            archive.writestr(f"binaries/{_BINARIES[sys.platform].format(name)}", _compile(compiler, sources))
    return buffer.getvalue()


def _compile(compiler: str, sources: dict[str, str]) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        for file, text in sources.items():
            Path(folder, file).write_text(text, "ascii")
        flags = ["-std=c99", "-O2", "-shared", "-fPIC", "-DWITHOUT_FMI_HEADERS", "-o", "unit.bin"]
        command = [compiler, *flags, *(file for file in sources if file.endswith(".c")), "-lm"]
        process = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if process.returncode:
            raise InputError(
                f"{compiler} cannot build the FMU. Set CC to GCC or Clang.\n{process.stderr[-1000:]}"
            )
        return Path(folder, "unit.bin").read_bytes()


def _printable(text: str) -> str:
    """XML has no way to hold control characters."""
    return "".join(character if character.isprintable() else " " for character in text).strip()
