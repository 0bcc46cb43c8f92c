"""Stored files: versioned JSON documents, and output paths that never overwrite earlier work."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic_core

from hcci.base.errors import InputError

FORMAT_VERSION = 1
MAX_DOCUMENT_BYTES = 512 * 2**20


def to_json(value: Any, indent: int | None = None) -> str:
    """Plain JSON: arrays become lists, dataclasses objects, and NaN and infinity `null`."""
    return pydantic_core.to_json(
        value, indent=indent, inf_nan_mode="null", fallback=lambda array: array.tolist()
    ).decode()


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


def write_document(path: Path, content: str, body: Mapping[str, Any]) -> None:
    """Store `body` as an hcci `content` file, such as a "model" or an "envelope"."""
    write_text(path, to_json({"format": f"hcci-{content}", "format_version": FORMAT_VERSION, **body}) + "\n")


@contextmanager
def open_document(path: Path, content: str) -> Iterator[dict[str, Any]]:
    """The body of `path`, or of `<content>.json` in that folder.

    Build the object inside the block: a missing key or a wrong shape there is reported as a damaged file.
    """
    if path.is_dir():
        path /= f"{content}.json"
    if not path.is_file():
        raise InputError(f"{path}: no such file. Give the path of a {content}.json or of its folder.")
    if path.stat().st_size > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_DOCUMENT_BYTES >> 20} MB for a {content}.")
    try:
        body = json.loads(path.read_bytes())
        if not isinstance(body, dict) or body.pop("format", None) != f"hcci-{content}":
            raise InputError(f"{path}: not an hcci {content} file. Give the path of a {content}.json.")
        if (version := body.pop("format_version")) > FORMAT_VERSION:
            raise InputError(f"{path}: written by a later hcci (format {version}). Upgrade hcci to read it.")
        yield body
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        cause = f"no entry {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise InputError(
            f"{path}: this {content} file is damaged ({cause}). Restore it from a copy, or make it again."
        ) from error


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
        raise InputError(f"{out} already exists. Choose another --out, or pass --overwrite.")
    out.parent.mkdir(parents=True, exist_ok=True)
    return out
