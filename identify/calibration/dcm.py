"""Parameters in ETAS's data conservation format, DCM 2.0."""

import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from hcci.base.output import write_text
from hcci.identify.calibration.parameters import Parameter, format_number
from hcci.identify.export.names import comment

KEYWORDS = ("FESTWERT", "KENNLINIE", "KENNFELD")  # by the number of axes
LINE_WIDTH = 120  # the format allows 132 characters


def write_dcm(parameters: Sequence[Parameter], path: Path) -> None:
    """In ASCII, since the format states no encoding. A text keeps no character that could end it."""
    lines = ["* Written by hcci optimize", "", "KONSERVIERUNG_FORMAT 2.0", ""]
    for parameter in parameters:
        sizes = [str(len(axis.breakpoints)) for axis in parameter.axes]
        lines.append(" ".join([KEYWORDS[len(sizes)], parameter.name, *sizes]))
        lines += [f"   {line}" for line in _body(parameter)]
        lines += ["END", ""]
    write_text(path, "\r\n".join(lines))


def _body(parameter: Parameter) -> list[str]:
    axes = parameter.axes
    lines = [f'LANGNAME "{comment(parameter.description)}"']
    lines += [f'EINHEIT_{letter} "{comment(axis.unit)}"' for letter, axis in zip("XY", axes, strict=False)]
    lines.append(f'EINHEIT_W "{comment(parameter.unit)}"')
    if axes:
        lines += _numbers("ST/X", axes[0].breakpoints)
    for row, values in enumerate(parameter.values):
        if len(axes) == 2:
            lines += _numbers("ST/Y", [axes[1].breakpoints[row]])
        lines += _numbers("WERT", values)
    return lines


def _numbers(keyword: str, values: Iterable[float]) -> list[str]:
    lines = textwrap.wrap(" ".join(map(format_number, values)), LINE_WIDTH, break_long_words=False)
    return [f"{keyword} {line}" for line in lines]
