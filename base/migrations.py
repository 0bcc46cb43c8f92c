"""The format versions of stored files: the one place where a new version adds its migration."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from hcci.base.errors import InputError

Migration = Callable[[dict[str, Any]], dict[str, Any]]


def _envelope_with_conditions(body: dict[str, Any]) -> dict[str, Any]:
    """Version 1 held at one operating point, within a hull of 400 slabs, and weighed all points alike."""
    for response in body["responses"]:
        response["scale"] = {"logarithmic": False, "growth": 0.0, "center": 0.0}
        response["trend"] = {"slope": response.pop("slope"), "bend": 0.0, "center": 0.0}
        for process in filter(None, [*response["means"], response["steadiness"]]):
            process["errors"] = [0.0] * len(process["values"])
    conditions = [
        {"name": name, "unit": "", "value": value, "tolerance": None, "varies": False}
        for name, value in body["conditions"].items()
    ]
    return body | {"conditions": conditions, "random_slabs": 400, "min_hole_radius": 0.0}


MIGRATIONS: dict[str, list[Migration]] = {
    "model": [],
    "envelope": [_envelope_with_conditions],
    "risk": [],
    "run": [],
}
"""By content, the steps from format version 1 to 2, from 2 to 3, and so on.

A run's steps are given its config. With the first of them, the recorder must begin to write `format_version`.
"""


def format_version(content: str) -> int:
    """The version in which a "model", an "envelope" or a "run" is written."""
    return 1 + len(MIGRATIONS[content])


def migrate(body: dict[str, Any], content: str, path: Path) -> dict[str, Any]:
    """Bring what `path` holds up to today's format. Without a `format_version`, it is of version 1."""
    version = body.pop("format_version", 1)
    if not isinstance(version, int) or version < 1:
        raise InputError(f"{path}: damaged (format_version is {version!r:.40}). Restore it from a copy.")
    if version > format_version(content):
        raise InputError(f"{path}: written by a later hcci (format {version}). Upgrade hcci to read it.")
    for migration in MIGRATIONS[content][version - 1 :]:
        body = migration(body)
    return body
