"""What commands show: results on stdout, and progress and notes on stderr."""

import logging
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from hcci.base.progress import LineTimer, Progress


class _StderrHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Looked up each time: a progress bar replaces sys.stderr while it is shown.
        print(record.getMessage(), file=sys.stderr)


def show_log() -> None:
    """Print the packages' notes, which they give through `logging`."""
    logger = logging.getLogger("hcci")
    logger.handlers = [_StderrHandler()]
    logger.setLevel(logging.INFO)


def show_result(summary: Mapping[str, Any], lines: Iterable[str], as_json: bool) -> None:
    """Print a command's result, for a program or for a person."""
    from hcci.base.json_files import to_json

    print(to_json(summary, indent=2) if as_json else "\n".join(lines))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each stage on a terminal; elsewhere a plain line now and then."""
    if not sys.stderr.isatty():
        timer = LineTimer()

        def print_line(stage: str, done: int, total: int) -> None:
            if stage and timer.due():
                print(f"{stage}: {done:,} of {total:,}", file=sys.stderr)

        yield print_line
        return

    from rich import console, markup, progress

    tasks: dict[str, progress.TaskID] = {}
    with progress.Progress(console=console.Console(stderr=True), redirect_stdout=False) as bars:

        def move_bar(stage: str, done: int, total: int) -> None:
            if stage:
                if stage not in tasks:
                    tasks[stage] = bars.add_task(markup.escape(stage))
                bars.update(tasks[stage], completed=done, total=total)

        yield move_bar
