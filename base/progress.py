"""How long jobs tell their caller where they are."""

import time
from collections.abc import Callable

Progress = Callable[[str, int, int], None]
"""Called with a stage's name, how many of its jobs are done, and how many it has."""


def silent(stage: str, done: int, total: int) -> None:
    """Show no progress."""


class LineTimer:
    """Spaces the progress lines of a log: the wait starts at ten seconds, and doubles up to five minutes."""

    FIRST_WAIT_S = 10.0
    MAX_WAIT_S = 300.0

    def __init__(self) -> None:
        self._wait = 0.0
        self._next_time = time.monotonic()

    def due(self) -> bool:
        """Whether to write a line now. The first one is due at once."""
        now = time.monotonic()
        if now < self._next_time:
            return False
        self._wait = min(2 * self._wait or self.FIRST_WAIT_S, self.MAX_WAIT_S)
        self._next_time = now + self._wait
        return True
