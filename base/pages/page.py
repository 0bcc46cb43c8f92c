"""A report as data, and its rendering into one page that opens with no network."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
import plotly.graph_objects as go
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from hcci.base.output import write_text


@dataclass(frozen=True)
class Table:
    """Rows under a header. Numbers are rounded for reading, and `None` or NaN shows as a dash."""

    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    highlight: int | None = None


@dataclass(frozen=True)
class Section:
    """A heading over paragraphs, tables and figures. Adjacent figures with no fixed height share a row."""

    title: str
    blocks: Sequence[str | Table | go.Figure]


def write_page(path: Path, title: str, verdict: Sequence[str], sections: Sequence[Section]) -> None:
    """Write a report that starts with the paragraphs of `verdict`. All text, in figures too, stays text."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(cell=format_cell, figure=_figure_json)
    environment.tests["table"] = lambda block: isinstance(block, Table)
    template = resources.files(__package__).joinpath("page.html.jinja").read_text("utf-8")
    page = environment.from_string(template).render(
        title=title,
        verdict=verdict,
        sections=sections,
        plotly=get_plotlyjs(),
        version=metadata.version("hcci"),
    )
    write_text(path, page)


def format_cell(value: Any) -> str:
    """A value as it is shown to a reader: four significant digits, and separators in long counts."""
    if value is None or value != value:
        return "–"
    if isinstance(value, str | bool):
        return str(value)
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e9 else f"{value:.4g}"


def _figure_json(figure: go.Figure) -> str:
    # Plotly's encoder writes "<" as an escape sequence, so nothing in here can close the script element.
    return str(to_json_plotly(_escaped(figure.to_plotly_json())))


def _escaped(value: Any) -> Any:
    """Plotly draws some HTML in labels, links included, and labels hold the user's column names.

    A hover template is our own markup: see `charts.hover`.
    """
    if isinstance(value, str):
        return html.escape(value, quote=False)
    if isinstance(value, dict):
        return {key: item if key == "hovertemplate" else _escaped(item) for key, item in value.items()}
    if isinstance(value, list | tuple) or (hasattr(value, "dtype") and value.dtype.kind in "OU"):
        return [_escaped(item) for item in value]
    return value
