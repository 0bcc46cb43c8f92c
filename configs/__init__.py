"""Bundled configurations and the reference DBC."""

from pathlib import Path


def bundled(file_name: str) -> Path:
    """The path of a file that comes with hcci, such as `cell.yaml`."""
    return Path(__file__).with_name(file_name)
