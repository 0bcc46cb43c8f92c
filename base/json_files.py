"""Plain JSON, and the versioned documents in which models and envelopes are stored."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic_core

from hcci.base.errors import InputError
from hcci.base.output import write_text

FORMAT_VERSION = 1
MAX_DOCUMENT_BYTES = 512 * 2**20


def to_json(value: Any, indent: int | None = None) -> str:
    """Plain JSON: arrays become lists, dataclasses objects, and NaN and infinity `null`."""
    return pydantic_core.to_json(
        value, indent=indent, inf_nan_mode="null", fallback=lambda array: array.tolist()
    ).decode()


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
