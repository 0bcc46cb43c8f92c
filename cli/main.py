"""The entry point: finds the command, and turns a user's mistake into one message."""

import importlib
import io
import sys
from collections.abc import Sequence
from typing import Any

import typer
from typer.core import TyperGroup

from hcci.base.errors import InputError
from hcci.cli.console import show_log
from hcci.cli.start_up import collect_garbage_rarely

JOBS = {
    "Run an experiment": ("run", "survey", "plan", "watch", "resume", "report", "replay"),
    "Set up a test cell": ("init", "simulate", "check"),
    "Model your own data": ("convert", "indicate", "fit", "map"),
    "Use a model": ("predict", "optimize", "export"),
}
COMMANDS = tuple(name for names in JOBS.values() for name in names)


class _CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        """List each job's commands, with the whole first paragraph of their help."""
        width = max(map(len, COMMANDS))
        summaries = {name: (command.help or "").split("\n\n")[0] for name, command in self.commands.items()}
        for job, names in JOBS.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summaries[name]) for name in names])


def _version(wanted: bool) -> None:
    if wanted:
        from importlib import metadata

        print(f"hcci {metadata.version('hcci')}")
        raise typer.Exit


def _root(
    version: bool = typer.Option(False, "--version", callback=_version, help="Show the version and exit."),
) -> None:
    """Run identification experiments on an engine, and turn the data into models.

    Example: hcci run simulated
    """


def main(arguments: Sequence[str] | None = None) -> None:
    """Run one command. Exits with 2 for a user's mistake and 3 for an aborted run."""
    arguments = sys.argv[1:] if arguments is None else arguments
    collect_garbage_rarely()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # results hold ν and −, which a legacy code page lacks
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    # Plain help, and only the command that is asked for, keep start-up short.
    app = typer.Typer(
        cls=_CommandsByJob,
        callback=_root,
        epilog="hcci COMMAND --help gives that command's options and an example.",
        add_completion=False,
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    requested = [name for name in arguments[:1] if name in COMMANDS]
    for name in requested or COMMANDS:
        app.command(name)(importlib.import_module(f"hcci.cli.commands.{name}").command)
    show_log()
    try:
        app(arguments, prog_name="hcci")
    except (InputError, OSError) as error:
        message = str(error)
        if isinstance(error, OSError) and error.filename:
            message = f"{error.filename}: {error.strerror}."
        print(f"Error: {message}", file=sys.stderr)
        sys.exit(2)
