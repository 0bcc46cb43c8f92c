"""Write commands.md from the command line's help, and api.md from the docstrings.

Run `python docs/make_reference.py` after changing either. A test fails while the pages are out of date.
"""

import ast
import importlib
import inspect
import re
import sys
import textwrap
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import typer.main
from pydantic import BaseModel

from hcci.cli.main import JOBS
from hcci.cli.reader_options import with_reading
from hcci.identify.control.settings import TrackingSettings
from hcci.identify.envelope.settings import StabilityLimit
from hcci.rig.config.excitation import ExcitationSettings
from hcci.rig.config.survey import SurveySettings
from hcci.rig.config.telemetry import TelemetrySettings
from hcci.simulator.settings import SimulatorSettings

PACKAGES = ("hcci.data", "hcci.identify", "hcci.rig", "hcci.simulator")
CONFIG_SECTIONS = {
    "survey": SurveySettings,
    "survey.limits": StabilityLimit,
    "excitation": ExcitationSettings,
    "tracking": TrackingSettings,
    "telemetry": TelemetrySettings,
    "simulator": SimulatorSettings,
}
NOTICE = "<!-- Written by docs/make_reference.py. Change the source, and run that again. -->"


def pages() -> dict[str, str]:
    """The text of each generated page, by its file name."""
    blocks = {"commands.md": _command_page(), "api.md": _api_page()}
    return {name: "\n\n".join(filter(None, page)) + "\n" for name, page in blocks.items()}


def _command_page() -> Iterator[str]:
    yield from ("# Command reference", NOTICE)
    yield (
        "`hcci COMMAND --help` prints the same. Results go to stdout, and progress and notes to stderr. "
        "The exit status is 2 after a mistake in the input, and 3 after an aborted or failed run."
    )
    reading_options = _as_command(with_reading(lambda *, reading: None)).params
    shared = {option.name for option in reading_options}
    for job, names in JOBS.items():
        yield f"## {job}"
        for name in names:
            command = _as_command(importlib.import_module(f"hcci.cli.commands.{name}").command)
            reads_files = shared <= {option.name for option in command.params}
            description, example = command.help.split("Example: ")
            yield from (f"### hcci {name}", _escape(description.strip()), f"```sh\n{example}\n```")
            yield _option_table(
                [option for option in command.params if not (reads_files and option.name in shared)]
            )
            if reads_files:
                yield "It also takes the [reading options](#reading-options)."
    yield from ("## Reading options", "[File formats](file-formats.md) shows them in use.")
    yield _option_table(reading_options)


def _as_command(function: Any) -> Any:
    app = typer.Typer(add_completion=False, rich_markup_mode=None)
    app.command()(function)
    return typer.main.get_command(app)


def _option_table(options: list[Any]) -> str:
    rows = []
    for option in options:
        flags = [flag for flag in (*option.opts, *option.secondary_opts) if flag.startswith("-")]
        usage = f"{' / '.join(flags)} {option.metavar or ''}".strip()
        default = "" if option.default is None or option.default is False else str(option.default)
        rows.append((f"`{usage}`", "required" if option.required else default, option.help))
    return _table(("Argument or option", "Default", "Meaning"), rows)


def _api_page() -> Iterator[str]:
    yield from ("# API reference", NOTICE)
    yield "These are the public names of each package, followed by the [config sections](#config-sections)."
    homes: dict[Any, str] = {}
    for package in map(importlib.import_module, PACKAGES):
        names = sorted(package.__all__, key=str.lower)
        yield from (f"## {package.__name__}", _prose(package.__doc__))
        yield ", ".join(f"[`{name}`](#{name.lower()})" for name in names)
        for name in names:
            member = getattr(package, name)
            if member not in homes:
                homes[member] = package.__name__
                yield f"### {name}"
                yield from _describe(member, f"{package.__name__}.{name}")
    yield "## Config sections"
    yield (
        "[Configuration](configuration.md) explains the other sections. "
        "The keys of `simulator.engine` are those of [`EngineSettings`](#enginesettings)."
    )
    for key, section in CONFIG_SECTIONS.items():
        yield from (f"### The section {key}", _prose(section.__doc__), _attribute_table(section))


def _describe(member: Any, name: str) -> Iterator[str]:
    if inspect.isfunction(member):
        yield from (_signature(member, name), _prose(member.__doc__))
        return
    constructor = _own_attributes(member).get("__init__")
    if inspect.isfunction(constructor) and constructor.__module__.startswith("hcci."):
        yield _signature(constructor, name)
    else:
        yield f"```py\nclass {name}\n```"
    yield from (_prose(member.__doc__), _attribute_table(member))
    for method_name, method in _own_attributes(member).items():
        function = getattr(method, "__func__", method)
        if inspect.isfunction(function) and function.__doc__ and not method_name.startswith("_"):
            yield f"#### {member.__name__}.{method_name}"
            yield from (_signature(function, method_name), _prose(function.__doc__))


def _own_classes(cls: type) -> list[type]:
    return [base for base in reversed(cls.__mro__) if base.__module__.startswith("hcci.")]


def _own_attributes(cls: type) -> dict[str, Any]:
    return {name: value for base in _own_classes(cls) for name, value in vars(base).items()}


def _attribute_table(cls: type) -> str:
    """Fields, with the string under each as its meaning, and then the documented properties."""
    meanings: dict[str, str] = {}
    for base in _own_classes(cls):
        body = ast.parse(inspect.getsource(base)).body[0].body
        for node, below in pairwise([*body, None]):
            if isinstance(node, ast.AnnAssign) and "ClassVar" not in ast.unparse(node.annotation):
                meaning = ast.literal_eval(below.value) if isinstance(below, ast.Expr) else ""
                meanings[ast.unparse(node.target)] = meaning
    for name, value in _own_attributes(cls).items():
        if isinstance(value, property | cached_property) and value.__doc__:
            meanings[name] = value.__doc__
    described = re.findall(r"^ +(\w+):", inspect.cleandoc(cls.__doc__ or ""), re.MULTILINE)
    names = [name for name in meanings if not name.startswith("_") and name not in described]
    rows = [(f"`{name}`", _default(cls, name), meanings[name]) for name in names]
    table = _table(("Name", "Default", "Meaning"), [row for row in rows if any(row[1:])])
    others = ", ".join(row[0] for row in rows if not any(row[1:]))
    return f"{table}\n\nIt also has {others}.".strip() if others else table


def _default(cls: type, name: str) -> str:
    if issubclass(cls, BaseModel):
        value = getattr(cls.model_fields.get(name), "default", None)
    else:
        value = getattr(cls, name, None)
    return f"`{value!r}`" if isinstance(value, str | int | float) else ""


def _signature(function: Any, name: str) -> str:
    """Without annotations, whose spelling differs between versions of Python and NumPy."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name not in ("self", "cls")
    ]
    text = re.sub(r"<function (\S+) at \w+>", r"\1", f"{name}{inspect.Signature(parameters)}")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        text = f"async {text}"
    return "```py\n" + textwrap.fill(text, 110, subsequent_indent="    ", break_on_hyphens=False) + "\n```"


def _prose(docstring: str | None) -> str:
    """A docstring in Google's style as Markdown."""
    text = inspect.cleandoc(docstring or "")
    parts = re.split(r"^([A-Z][a-z]+):\n((?:    .*\n?|\n(?=    ))+)", text, flags=re.MULTILINE)
    blocks = [_escape(parts[0])]
    for title, indented, after in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        body = textwrap.dedent(indented).strip()
        if title.startswith("Example"):
            blocks.append(f"```py\n{body}\n```")
        elif title in ("Args", "Attributes", "Raises"):
            entries = re.sub(r"^(\S[^:\n]*):", r"- `\1`:", body, flags=re.MULTILINE)
            blocks.append(f"**{title.replace('Args', 'Parameters')}**\n\n{_escape(entries)}")
        else:
            blocks.append(f"**{title}.** {_escape(body)}")
        blocks.append(_escape(after))
    return "\n\n".join(block.strip() for block in blocks if block.strip())


def _escape(text: str) -> str:
    """Outside code spans, Markdown would take <name> for a tag."""
    return re.sub(r"(`[^`]*`)|<(?=\w)", lambda match: match[1] or r"\<", text)


def _table(header: tuple[str, ...], rows: Sequence[tuple[str, ...]]) -> str:
    if not rows:
        return ""
    lines = []
    for row in (header, ("---",) * len(header), *rows):
        cells = [_escape(" ".join(cell.split())).replace("|", r"\|") for cell in row]
        lines.append(f"| {' | '.join(cells)} |")
    return "\n".join(lines)


if __name__ == "__main__":
    for file_name, page_text in pages().items():
        Path(__file__).with_name(file_name).write_text(page_text, "utf-8", newline="\n")
        print(f"Wrote docs/{file_name}", file=sys.stderr)
