"""The entry point: finds the command, and turns a user's mistake into one message."""

import atexit
import gc
import importlib
import io
import sys
from collections.abc import Sequence

import typer

from hcci.base.errors import InputError
from hcci.cli.console import show_log

COMMANDS = (
    *("run", "init", "check", "survey", "plan", "resume", "replay", "report", "watch", "simulate"),
    *("fit", "map", "predict", "optimize", "export", "convert", "indicate"),
)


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
    atexit.register(gc.freeze)  # spares a last collection, a sixth of a short command's time
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # results hold ν and −, which a legacy code page lacks
            stream.reconfigure(encoding="utf-8", errors=stream.errors)
    # Plain help, and only the command that is asked for, keep start-up short.
    app = typer.Typer(
        callback=_root,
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
