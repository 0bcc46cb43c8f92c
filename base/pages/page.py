"""A report as data, and its rendering into one page that opens with no network."""

import base64
import html
import textwrap
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata, resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import plotly.graph_objects as go
from plotly.io.json import to_json_plotly
from plotly.offline import get_plotlyjs

from hcci.base.output import write_text
from hcci.base.pages.timeline import Timeline
from hcci.base.pages.verdict import Verdict

FIGURE_PIXELS, LEGEND_ROW_PIXELS = 290, 20
MAX_LABEL_CHARACTERS = 40
"""In one line of an axis title or a legend entry: what fits into the smallest figure."""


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
    blocks: Sequence[str | Table | Timeline | go.Figure]


def write_page(path: Path, title: str, verdict: Verdict, sections: Sequence[Section]) -> None:
    """Write a report that starts with its verdict. All text, in figures too, stays text."""
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters.update(cell=format_cell, figure=_drawing)
    environment.tests["table"] = lambda block: isinstance(block, Table)
    page = environment.from_string(_resource("page.html.jinja")).render(
        title=title,
        verdict=verdict,
        sections=sections,
        style=_resource("page.css"),
        scripts=[get_plotlyjs(), *map(_resource, ("tables.js", "timelines.js", "page.js"))],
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


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def _drawing(block: Timeline | go.Figure) -> dict[str, Any]:
    """What the template needs of a figure. Its title becomes a caption, which a browser can wrap."""
    figure = (block.frame() if isinstance(block, Timeline) else block).to_plotly_json()
    caption = figure["layout"].pop("title", {}).get("text", "")
    wide = "height" in figure["layout"]
    legend_entries = sum(trace.get("showlegend", True) for trace in figure["data"])
    height = figure["layout"].pop("height", FIGURE_PIXELS + LEGEND_ROW_PIXELS * (legend_entries // 2))
    figure = _escaped(figure)
    for key, axis in figure["layout"].items():
        if key[1:].startswith("axis") and "text" in axis.get("title", {}):
            axis["title"]["text"] = _wrapped(axis["title"]["text"])
    for trace in figure["data"]:
        if "name" in trace:
            trace["name"] = _wrapped(trace["name"])
    views = {}
    if isinstance(block, Timeline):
        columns = [_packed(series.values, "<f4") for series in block.series]
        figure["samples"] = {"steps": _packed(np.diff(block.x, prepend=0), "<i4"), "columns": columns}
        views = {"All": block.span, **block.views} if block.views else {}
    # Plotly's encoder writes "<" as an escape sequence, so nothing in here can close the script element.
    encoded = to_json_plotly(figure)
    return {"caption": caption, "wide": wide, "height": height, "views": views, "json": encoded}


def _packed(values: Any, dtype: str) -> str:
    return base64.b64encode(zlib.compress(np.asarray(values, dtype).tobytes(), 1)).decode()


def _wrapped(escaped: str) -> str:
    lines = textwrap.wrap(html.unescape(escaped), MAX_LABEL_CHARACTERS)
    return "<br>".join(map(_escaped, lines))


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
