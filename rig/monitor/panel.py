"""A run's status as a panel for a terminal, and as one plain line."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.text import Text

from hcci.base.wording import tally
from hcci.rig.monitor.status import OFFLINE, TRACE_CYCLES, SignalTrace, Status

_BARS = " ▁▂▃▄▅▆▇█"
_MODES = {
    "listen": ("listening", "cyan"),
    "approach": ("ramping to the safe point", "cyan"),
    "prove": ("proving the safe point", "cyan"),
    "recover": ("RECOVERING at the safe point", "yellow"),
    "await": ("WAITING for the conditions", "yellow"),
    "pause": ("PAUSED at the safe point", "yellow"),
    "stop": ("stopping", "yellow"),
    "settle": ("stopping at the safe point", "yellow"),
    "cut": ("FUEL CUT", "red"),
    "release": ("handing back control", "yellow"),
    OFFLINE: ("OFFLINE", "red"),
}
_PHASES = {"survey": "surveying", "track": "tracking", "transit": "changing the conditions"}
_BORDER_LINES = 2
_LABEL_WIDTH = 8
_INCIDENT_LINES = 2
_CONDITION_LINES = 2
_MAX_CHART_ROWS = 5


def headline(status: Status) -> tuple[str, str]:
    """What the rig is doing, and the color for that."""
    activity, color = _MODES.get(status.mode, (_PHASES.get(status.phase, "exciting"), "green"))
    if status.over:
        activity = status.outcome
    if status.outcome in ("aborted", "failed"):
        return (activity.upper() if status.over else f"ABORTING, {activity}"), "red"
    return activity, color


def status_line(status: Status) -> str:
    """The essentials, for a log file."""
    activity, _ = headline(status)
    parts = [f"{activity} ({status.reason})" if status.reason else activity]
    if status.point and not status.over:
        parts.insert(0, status.point)
    if status.cycle >= 0:
        parts += [_progress(status), f"cycle {status.cycle:,}", _counts(status)]
    if status.link:
        parts.append(f"link: {tally(status.link)}")
    line = ", ".join(filter(None, parts))
    return f"{line}; {status.advice}" if status.advice and not status.over else line


def status_panel(status: Status, width: int, height: int, keys: str) -> RenderableType:
    """The whole view, for a terminal of this size. `keys` names those that can be pressed."""
    activity, color = headline(status)
    inner = max(width - 4, 20)
    length = max(inner - 24, 10)
    filled = round((status.progress or 0) * length)
    above = [
        Text.assemble(
            (f" {activity} ", f"bold reverse {color}"),
            f"  cycle {max(status.cycle, 0):,}  step {status.step:,}",
            f"  {status.cycles_per_second:,.1f} cycles/s",
        ),
        Text(status.reason, "bold") if status.reason else Text(status.advice),
        Text.assemble(("━" * filled, color), ("─" * (length - filled), "dim"), f" {_progress(status)}"),
    ]
    below = [
        *_wrapped("set", status.actuators, inner),
        *_wrapped("engine", status.conditions, inner)[:_CONDITION_LINES],
        _labeled("so far", _counts(status)),
        _labeled("link", tally(status.link) or "no faults", "yellow" if status.link else ""),
    ]
    if status.telemetry:
        below.append(_labeled("MQTT", status.telemetry, "" if status.telemetry == "connected" else "yellow"))
    # The charts get the lines that are left. In a small terminal each is reduced to its heading.
    spare = height - _BORDER_LINES - _INCIDENT_LINES - len(above) - len(below)
    rows = min(max(spare // max(len(status.combustion), 1) - 1, 0), _MAX_CHART_ROWS)
    charts = [row for signal in status.combustion for row in _chart(signal, inner, rows)]
    incidents = [Text(str(note), "dim") for note in status.incidents[-_INCIDENT_LINES:]]
    lines = [*above, *charts, *below, *incidents]
    for text in lines:
        text.no_wrap, text.overflow = True, "ellipsis"
    title = Text(" · ".join(filter(None, ["hcci", status.run, status.point])))
    return Panel(Group(*lines), title=title, subtitle=Text(keys), title_align="left", border_style=color)


def _chart(signal: SignalTrace, width: int, rows: int) -> Iterator[Text]:
    """The latest cycles as bars from the lower limit to the upper one. One that is outside is red."""
    values = signal.values[-min(width - 9, TRACE_CYCLES) :]
    valid = [value for value in values if value is not None] or [0.0]
    high = max(*valid, signal.low or 0) if signal.high is None else signal.high
    low = min(*valid, high, 0) if signal.low is None else signal.low

    def is_outside(value: float | None) -> bool:
        return value is None or not low <= value <= high

    limits = [f"{side} {x:g}" for side, x in (("above", signal.low), ("below", signal.high)) if x is not None]
    now = (_reading(signal), "bold red" if values and is_outside(values[-1]) else "bold")
    heading = Text.assemble(now, (f"  must stay {' and '.join(limits)}" if limits else "", "dim"))
    if signal.cylinders:
        each = Text("  cylinders", "dim")
        for value in signal.cylinders:
            each.append(" –" if value is None else f" {value:.3g}", "red" if is_outside(value) else "")
        heading = heading + each if len(heading) + len(each) <= width else Text.assemble(now, each)
    yield heading
    eighths = [
        8 * rows
        if value is None or is_outside(value)
        else max(8 * rows * (value - low) / (high - low or 1), 1)
        for value in values
    ]
    scale = {0: f"{low:.3g}", rows - 1: f"{high:.3g}"}
    for row in reversed(range(rows)):
        text = Text.assemble((f"{scale.get(row, ''):>7} │", "dim"))
        text.append("".join(_BARS[min(max(round(height) - 8 * row, 0), 8)] for height in eighths), "cyan")
        for position, value in enumerate(values, len(text) - len(values)):
            if is_outside(value):
                text.stylize("red", position, position + 1)
        yield text


def _wrapped(label: str, signals: Sequence[SignalTrace], width: int) -> list[Text]:
    """The signals' readings in columns, on as many lines as they need."""
    if not signals:
        return []
    # The columns leave room for most values, so that they stand still.
    column = max(len(signal.name) + len(signal.unit) for signal in signals) + len(" -123.4   ")
    count = max((width - _LABEL_WIDTH + 2) // column, 1)
    cells = [f"{_reading(signal)} ".ljust(column) for signal in signals]
    lines = ["".join(cells[start : start + count]).rstrip() for start in range(0, len(cells), count)]
    return [_labeled("" if index else label, line) for index, line in enumerate(lines)]


def _labeled(label: str, text: str, style: str = "") -> Text:
    return Text.assemble((label.ljust(_LABEL_WIDTH), "dim"), (text, style))


def _reading(signal: SignalTrace) -> str:
    if not signal.values or signal.values[-1] is None:
        return f"{signal.name} –"
    return f"{signal.name} {signal.values[-1]:.4g} {signal.unit}"


def _progress(status: Status) -> str:
    if status.progress is None:
        return ""
    left = "" if status.seconds_left is None else f", {timedelta(seconds=round(status.seconds_left))} left"
    return f"{status.progress:.0%}{left}"


def _counts(status: Status) -> str:
    return f"misfires {status.misfires:,}, skips {status.skips:,}, recoveries {status.recoveries:,}"
