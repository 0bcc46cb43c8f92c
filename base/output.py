"""Writing without loss: paths that hold no earlier work, and files that are written whole or not at all."""

import errno
import itertools
import os
import re
import time
import uuid
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from hcci.base.errors import InputError

REPLACE_ATTEMPTS = 10
REPLACE_INTERVAL_S = 0.05

_FILE_SUFFIX = re.compile(
    r"\.(c|cc|cdfx|cpp|csv|dcm|dll|fmu|h|html|json|m|mat|mf4|onnx|parquet|pdf|pkl|py|slx|so|txt|xlsx|ya?ml|zip)",
    re.IGNORECASE,
)


def check_folder_name(out: Path) -> None:
    """Refuse a path that cannot be a folder, or whose suffix asks for a file."""
    if any(path.is_file() for path in (out, *out.parents)):
        raise InputError(f"{out}: a file is in the way. Give --out a folder.")
    if _FILE_SUFFIX.fullmatch(out.suffix) and not out.is_dir():
        raise InputError(f"{out}: no {out.suffix} file can be written here. Give --out a folder.")


def check_new_folder(out: Path) -> None:
    """Refuse a folder for new results, unless it is absent or empty."""
    check_folder_name(out)
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} already holds files. Give --out a new or empty folder.")


def make_numbered_folder(stem: str) -> Path:
    """Make the first unused of `stem-1`, `stem-2`, …, so that no other job can take it."""
    for number in itertools.count(1):
        folder = Path(f"{stem}-{number}")
        folder.parent.mkdir(parents=True, exist_ok=True)
        with suppress(FileExistsError):
            folder.mkdir()
            break
    return folder


@contextmanager
def new_folder(out: str | Path | None, stem: str) -> Iterator[Path]:
    """`out`, once checked; or else a numbered folder, which is removed if the block leaves it empty."""
    if out:
        check_new_folder(Path(out))
        yield Path(out)
        return
    had_parent = Path(stem).parent.exists()
    folder = make_numbered_folder(stem)
    try:
        yield folder
    finally:
        with suppress(OSError):
            folder.rmdir()
            if not had_parent:
                folder.parent.rmdir()


def check_output_file(
    out: Path, suffixes: Collection[str], *, inputs: Iterable[Path | None] = (), overwrite: bool = False
) -> None:
    """Refuse a file that must not be written.

    Args:
        out: The file.
        suffixes: Those of the formats that can be written. A name without a suffix promises no format.
        inputs: The files that the job reads, which `overwrite` does not release.
        overwrite: Whether another file at `out` may be replaced.
    """
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file name.")
    if out.exists() and any(source and source.exists() and out.samefile(source) for source in inputs):
        raise InputError(f"{out} is the file that is being read. Choose another --out.")
    if out.suffix and out.suffix.lower() not in suffixes:
        choices = " or ".join(suffixes)
        raise InputError(f"{out}: cannot be written as {out.suffix}. Give a name that ends in {choices}.")
    if out.exists() and not overwrite:
        raise InputError(
            f"{out} already exists. Choose another name, or pass --overwrite (in Python, overwrite=True)."
        )


def check_written_by_hcci(path: Path, signature: str) -> None:
    """Refuse to replace a file, unless it has the lower-case `signature` of ours near its start."""
    if path.is_file():
        with path.open("rb") as file:
            if signature.encode() not in file.read(1000).lower():
                raise foreign_file_error(path)


def foreign_file_error(path: Path) -> InputError:
    return InputError(
        f"{path} is not an earlier result of this kind, so it stays. Move it, or give another --out."
    )


def write_text(path: Path, text: str) -> None:
    """`write_bytes` for text, in UTF-8."""
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    """Write a whole file or none of it, so that a crash or a full disk leaves the old one intact."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        with partial.open("xb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while any program has either file open, as a virus scanner does for a moment."""
    for _ in range(REPLACE_ATTEMPTS):
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(REPLACE_INTERVAL_S)
    reason = "it cannot be replaced. Close any program that has it open"
    raise PermissionError(errno.EACCES, reason, str(path))
