"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, how many of its jobs are done, and how many it has."""


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""
