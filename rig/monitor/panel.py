"""A run's status as a panel for a terminal, and as one plain line."""

from collections.abc import Iterator, Sequence
from datetime import timedelta

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.text import Text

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
_FIXED_LINES = 14
"""The panel's lines besides its charts."""


def headline(status: Status) -> tuple[str, str]:
    """What the rig is doing, and the color for that."""
    stepping = {"survey": "surveying", "track": "tracking"}.get(status.phase, "exciting")
    activity, color = _MODES.get(status.mode, (stepping, "green"))
    if status.over:
        activity = status.outcome
    if status.outcome in ("aborted", "failed"):
        return (activity.upper() if status.over else f"ABORTING, {activity}"), "red"
    return activity, color


def status_line(status: Status) -> str:
    """The essentials, for a log file."""
    activity, _ = headline(status)
    parts = [f"{activity} ({status.reason})" if status.reason else activity]
    if status.cycle >= 0:
        parts += [_progress(status), f"cycle {status.cycle:,}", _counts(status)]
    if status.link:
        parts.append(f"link: {_faults(status)}")
    line = ", ".join(filter(None, parts))
    return f"{line}; {status.advice}" if status.advice and not status.over else line


def status_panel(status: Status, width: int, height: int, keys: str) -> RenderableType:
    """The whole view, for a terminal of this size. `keys` names those that can be pressed."""
    activity, color = headline(status)
    inner = max(width - 4, 20)
    length = max(inner - 24, 10)
    filled = round((status.progress or 0) * length)
    lines_per_chart = (height - _FIXED_LINES) // max(len(status.combustion), 1)
    rows = min(max(lines_per_chart - 1, 1), 5)
    lines = [
        Text.assemble(
            (f" {activity} ", f"bold reverse {color}"),
            f"  cycle {max(status.cycle, 0):,}  step {status.step:,}",
            f"  {status.cycles_per_second:,.1f} cycles/s",
        ),
        Text(status.reason, "bold") if status.reason else Text(status.advice),
        Text.assemble(("━" * filled, color), ("─" * (length - filled), "dim"), f" {_progress(status)}"),
        *(row for signal in status.combustion for row in _chart(signal, inner, rows)),
        _labeled("set", _readings(status.actuators)),
        *(_labeled("engine", _readings(some)) for some in _batches(status.conditions, max(inner // 27, 1))),
        _labeled("so far", _counts(status)),
        _labeled("link", _faults(status) or "no faults", "yellow" if status.link else ""),
    ]
    if status.telemetry:
        lines.append(_labeled("MQTT", status.telemetry, "" if status.telemetry == "connected" else "yellow"))
    lines += [Text(str(note), "dim") for note in status.incidents[-2:]]
    for text in lines:
        text.no_wrap, text.overflow = True, "ellipsis"
    title = Text(f"hcci · {status.run}")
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
    now = (_readings([signal]), "bold red" if values and is_outside(values[-1]) else "bold")
    yield Text.assemble(now, (f"  must stay {' and '.join(limits)}" if limits else "", "dim"))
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


def _batches(signals: Sequence[SignalTrace], size: int) -> list[Sequence[SignalTrace]]:
    """As many signals as fit on two lines of `size` each."""
    return [signals[start : start + size] for start in range(0, len(signals), size)][:2]


def _labeled(label: str, text: str, style: str = "") -> Text:
    return Text.assemble((f"{label:<8}", "dim"), (text, style))


def _readings(signals: Sequence[SignalTrace]) -> str:
    return "   ".join(
        f"{s.name} –" if not s.values or s.values[-1] is None else f"{s.name} {s.values[-1]:.4g} {s.unit}"
        for s in signals
    )


def _progress(status: Status) -> str:
    if status.progress is None:
        return ""
    left = "" if status.seconds_left is None else f", {timedelta(seconds=round(status.seconds_left))} left"
    return f"{status.progress:.0%}{left}"


def _counts(status: Status) -> str:
    return f"misfires {status.misfires:,}, skips {status.skips:,}, recoveries {status.recoveries:,}"


def _faults(status: Status) -> str:
    return ", ".join(f"{count:,} × {fault}" for fault, count in status.link.items())
