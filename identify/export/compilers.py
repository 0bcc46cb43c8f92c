"""The C compilers of this machine, and the FMI 2.0 platform that each one builds for."""

import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from hcci.base.errors import InputError

NATIVE_COMPILERS = ("cc", "gcc", "clang")
WINDOWS_COMPILER = "x86_64-w64-mingw32-gcc"


@dataclass(frozen=True)
class _System:
    name: str
    suffix: str
    flags: tuple[str, ...]


_SYSTEMS = {
    # Linked statically, since the importing PC has none of MinGW's own DLLs.
    "_WIN32": _System("win", ".dll", ("-static",)),
    "__APPLE__": _System("darwin", ".dylib", ("-fPIC", "-lm")),
    "__linux__": _System("linux", ".so", ("-fPIC", "-lm")),
}
"""By the macro that a compiler predefines for it."""


class Compiler:
    """GCC or Clang, with any options of the user's.

    Attributes:
        platform: The folder of its binaries in an FMU, such as `win64`.
        suffix: That of a shared library there.
    """

    def __init__(self, command: list[str]) -> None:
        self._command = command
        # Unlike -dumpmachine, the macros follow options such as -m32.
        definitions = self._run(["-dM", "-E", "-x", "c", "-"]).splitlines()
        macros = {words[1]: words[2] for words in map(str.split, definitions) if len(words) == 3}
        system = next((system for macro, system in _SYSTEMS.items() if macro in macros), None)
        if not system:
            raise InputError(
                f"{command[0]} builds for none of Windows, Linux and macOS. Set CC to a compiler that does."
            )
        self.platform = f"{system.name}{8 * int(macros['__SIZEOF_POINTER__'])}"
        self.suffix = system.suffix
        self._flags = system.flags

    def build_library(self, sources: Mapping[str, str]) -> bytes:
        """The shared library of these files, which are given by name."""
        with tempfile.TemporaryDirectory() as folder:
            for file, text in sources.items():
                Path(folder, file).write_text(text, "ascii")
            library = Path(folder, f"unit{self.suffix}")
            options = ["-std=c99", "-O2", "-shared", "-DWITHOUT_FMI_HEADERS", "-o", library.name]
            self._run([*options, *(file for file in sources if file.endswith(".c")), *self._flags], folder)
            return library.read_bytes()

    def _run(self, arguments: list[str], folder: str | None = None) -> str:
        command = [*self._command, *arguments]
        done = subprocess.run(command, cwd=folder, input="", capture_output=True, errors="replace")
        if done.returncode:
            raise InputError(
                f"{command[0]} cannot build the FMU. Set CC to GCC or Clang.\n{done.stderr[-1000:]}"
            )
        return done.stdout


def find_compilers() -> list[Compiler]:
    """The compiler that CC names. Without CC, this machine's own and one for Windows, if they exist."""
    if chosen := os.environ.get("CC", "").strip():
        commands = [[chosen] if shutil.which(chosen) else shlex.split(chosen, posix=os.name != "nt")]
    else:
        commands = [[WINDOWS_COMPILER], [next(filter(shutil.which, NATIVE_COMPILERS), "cc")]]
    compilers = {}
    for program, *options in commands:
        if path := shutil.which(program.strip('"')):
            compiler = Compiler([str(Path(path).absolute()), *options])
            compilers[compiler.platform] = compiler
    return [compilers[platform] for platform in sorted(compilers)]
