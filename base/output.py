"""Writing without loss: paths that hold no earlier work, and files that are written whole or not at all."""

import os
from pathlib import Path

from hcci.base.errors import InputError


def reserve_output_folder(out: Path | None, default: str, *, overwrite: bool = False) -> Path:
    """A folder for new results: `out` if it holds nothing, or the first unused of `default-1`, `-2`, …

    It is not created, so that a job which fails early leaves nothing behind.
    """
    if out is None:
        number = 1
        while Path(f"{default}-{number}").exists():
            number += 1
        return Path(f"{default}-{number}")
    if any(path.is_file() for path in (out, *out.parents)):
        raise InputError(f"{out}: a file is in the way. Give --out a folder.")
    if overwrite and (out / "config.yaml").exists():
        raise InputError(f"{out} is a run folder, whose results are never replaced. Give --out another.")
    if out.exists() and any(out.iterdir()) and not overwrite:
        raise InputError(f"{out} already holds files. Give --out a new or empty folder.")
    return out


def reserve_output_file(out: Path, *, overwrite: bool = False) -> Path:
    """Check that `out` may be written, and make its folder."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out a file name.")
    if out.exists() and not overwrite:
        raise InputError(f"{out} already exists. Choose another name, or pass --overwrite.")
    out.parent.mkdir(parents=True, exist_ok=True)
    return out


def write_text(path: Path, text: str) -> None:
    """`write_bytes` for text, in UTF-8."""
    write_bytes(path, text.encode())


def write_bytes(path: Path, content: bytes) -> None:
    """Write a whole file or none of it, so that a crash or a full disk leaves the old one intact."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
