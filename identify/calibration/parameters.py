"""A calibration as the parameters of a controller: single values, curves or maps, with no empty cell."""

from dataclasses import dataclass

import numpy as np

from hcci.base.arrays import Floats
from hcci.identify.calibration.calibration import Calibration
from hcci.identify.export.names import identifier

FEASIBLE = "hcci_feasible"
DIGITS = 9  # enough to keep a setting inside the limit that it touches


@dataclass(frozen=True, eq=False)
class Axis:
    unit: str
    breakpoints: tuple[float, ...]


@dataclass(frozen=True, eq=False)
class Parameter:
    name: str
    """An identifier, as a controller's description file has them."""
    description: str
    unit: str
    axes: tuple[Axis, ...]
    """No axis, the x axis, or the x and y axes."""
    values: Floats
    """[y, x], with one row or one column where that axis is missing."""


def parameters(result: Calibration) -> list[Parameter]:
    """One for each input that was chosen.

    Neither DCM nor CDF has an empty value. So a cell whose targets cannot be met holds its `closest` setting,
    and the parameter `FEASIBLE` marks it with a 0. A calibration with `unsafe_cells` has no such form.
    """
    assert result.unsafe_cells.empty
    problem, grid = result.problem, result.problem.goals.grid
    axes = tuple(Axis(problem.signals[name].unit, values) for name, values in grid.items())
    columns = len(axes[0].breakpoints) if axes else 1
    over = f" over {' and '.join(grid)}" if grid else ""
    feasible = result.settings.index.isin(result.feasible.index)
    settings = result.settings[problem.free_inputs].fillna(result.closest).to_numpy(float)

    found = []
    for name, label, values in zip(
        problem.free_inputs, _labels(problem.free_inputs), settings.T, strict=True
    ):
        unit = problem.signals[name].unit
        found.append(Parameter(label, f"{name}{over}", unit, axes, values.reshape(columns, -1).T))
    if not feasible.all():
        description = "0 where a target is missed, so that the limits are kept"
        found.append(
            Parameter(FEASIBLE, description, "", axes, feasible.astype(float).reshape(columns, -1).T)
        )
    return found


def _labels(names: list[str]) -> list[str]:
    """Each name as it is if it is an identifier, and else one like it that no other has."""
    kept = [name for name in names if name.isascii() and name.isidentifier() and name != FEASIBLE]
    labels: list[str] = []
    for name in names:
        label = name
        if name not in kept:
            label = identifier(name)
            label = label if label.isidentifier() else f"input_{label}"
            while label in (FEASIBLE, *kept, *labels):
                label += "_"
        labels.append(label)
    return labels


def format_number(value: float) -> str:
    """With a decimal point and no exponent, which every tool reads."""
    return np.format_float_positional(value, precision=DIGITS, fractional=False, trim="0")
