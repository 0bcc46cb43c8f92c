"""Plain JSON, and the versioned documents in which models and envelopes are stored."""

import json
import textwrap
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pydantic_core

from hcci.base.errors import InputError
from hcci.base.migrations import format_version, migrate
from hcci.base.output import check_output_file, check_written_by_hcci, write_text

MAX_DOCUMENT_BYTES = 512 * 2**20


def to_json(value: Any, indent: int | None = None) -> str:
    """Plain JSON: arrays become lists, dataclasses objects, and NaN and infinity `null`."""
    return pydantic_core.to_json(
        value, indent=indent, inf_nan_mode="null", fallback=lambda array: array.tolist()
    ).decode()


def write_document(path: Path, content: str, body: Mapping[str, Any], *, overwrite: bool) -> None:
    """Store `body` as a "model" or an "envelope": in the file `path`, or `<content>.json` in that folder."""
    if path.is_dir():
        path /= f"{content}.json"
        check_written_by_hcci(path, f'"hcci-{content}"')
    check_output_file(path, (".json",), overwrite=overwrite)
    header = {"format": f"hcci-{content}", "format_version": format_version(content)}
    write_text(path, to_json({**header, **body}) + "\n")


@contextmanager
def open_document(path: Path, content: str) -> Iterator[dict[str, Any]]:
    """The body of `path`, or of `<content>.json` in that folder.

    It is in today's format. Validate it inside the block, where any error is reported as a damaged file.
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
        yield migrate(body, content, path)
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError) as error:
        problem = f"this {content} file is damaged ({_cause(error)})"
        raise InputError(f"{path}: {problem}. Restore it from a copy, or make it again.") from error


def _cause(error: Exception) -> str:
    if isinstance(error, KeyError):
        return f"no entry {error}"
    text = str(error)
    if isinstance(error, pydantic_core.ValidationError):
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        problem = first["msg"].removeprefix("Value error, ")
        text = f"{key}: {problem}" if key else problem
    return textwrap.shorten(text, 200)
