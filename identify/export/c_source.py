"""A model as C99: a header, a source file and a self-test."""

import textwrap
from dataclasses import dataclass
from typing import Literal

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from hcci.identify.control.stepper import Stepper
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.errors import InputError
from hcci.identify.export import names
from hcci.identify.export.vectors import make_vectors
from hcci.identify.steady.model import SteadyModel
from hcci.identify.steady.units import UNITS

Precision = Literal["double", "float"]

TOLERANCES = {"double": 1e-9, "float": 1e-3}
"""How far the self-test lets C differ from Python, as a share of an output's training range."""

TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("hcci.identify.export"),
    autoescape=jinja2.select_autoescape(["xml.jinja"]),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
TEMPLATES.filters.update(comment=names.comment)


@dataclass(frozen=True)
class CSource:
    """The files by name, and what one step needs."""

    files: dict[str, str]
    constant_bytes: int
    state_bytes: int
    multiply_adds: int
    math_calls: int


class _Numbers:
    """Writes numbers in one precision, and counts them."""

    def __init__(self, precision: Precision) -> None:
        self.type = np.dtype(np.float32 if precision == "float" else np.float64)
        self.suffix = "f" * (precision == "float")
        self.count = 0

    def literal(self, value: float) -> str:
        return self._braced(self._rounded(value))

    def table(self, name: str, values: ArrayLike) -> str:
        """The definition of a constant array."""
        array = self._rounded(values)
        self.count += array.size
        shape = "".join(f"[{length}]" for length in array.shape)
        return f"static const real {name}{shape} = {self._braced(array)};"

    def _rounded(self, values: ArrayLike) -> np.ndarray:
        if not (np.abs(values) <= np.finfo(self.type).max).all():
            raise InputError("This model has numbers beyond the range of this precision. Use double.")
        return np.asarray(values, dtype=self.type)

    def _braced(self, array: np.ndarray) -> str:
        if array.ndim > 1:
            rows = ",\n".join(map(self._braced, array))
        else:
            # NumPy prints the fewest digits that give the same number back.
            literals = [str(value) + self.suffix for value in array.reshape(-1)]
            rows = ",\n".join(", ".join(literals[i : i + 6]) for i in range(0, len(literals), 6))
        if array.ndim and "\n" in rows:
            return "{\n" + textwrap.indent(rows, "    ") + "\n}"
        return "{" + rows + "}" if array.ndim else rows


def render_c(model: DynamicModel | SteadyModel, name: str, precision: Precision) -> CSource:
    """The C for a model. Every public identifier in it starts with `name`."""
    numbers = _Numbers(precision)
    context = {
        "model": model,
        "name": name,
        "NAME": name.upper(),
        "precision": precision,
        "f": numbers.suffix,
        "literal": numbers.literal,
        "table": numbers.table,
        "input_constants": names.constants(signal.name for signal in model.inputs),
        "output_constants": names.constants(signal.name for signal in model.outputs),
    }
    if isinstance(model, DynamicModel):
        kind, rest, (multiply_adds, math_calls) = "dynamic", Stepper(model).state, model.form.operations
        if not np.isfinite(rest).all():
            raise InputError("This model diverges at its mean inputs. Fit another, with --model auto.")
    else:
        kind, rest, (multiply_adds, math_calls) = "steady", np.zeros(0), _steady_operations(model)
    context |= {"kind": kind, "rest": rest, "units": UNITS}
    files = {
        f"{name}.h": TEMPLATES.get_template("model.h.jinja").render(context),
        f"{name}.c": TEMPLATES.get_template(f"{kind}.c.jinja").render(context),
    }
    constant_bytes = numbers.count * numbers.type.itemsize
    tolerances = [TOLERANCES[precision] * (signal.maximum - signal.minimum) for signal in model.outputs]
    test = TEMPLATES.get_template("test.c.jinja")
    files[f"{name}_test.c"] = test.render(context, vectors=make_vectors(model), tolerances=tolerances)
    return CSource(
        files, constant_bytes, max(len(rest), 1) * numbers.type.itemsize, multiply_adds, math_calls
    )


def _steady_operations(model: SteadyModel) -> tuple[int, int]:
    multiply_adds = math_calls = 0
    for surface in (surface for output in model.maps for surface in output.surfaces):
        multiply_adds += surface.quadratic.size + 2 * surface.linear.size + 1
        math_calls += np.count_nonzero([*surface.input_bends, surface.output_bend])
        for layer in surface.layers:
            multiply_adds += 2 * layer.centers.size + layer.weights.size
            math_calls += layer.centers.size if UNITS[layer.unit].shape == "bar" else layer.weights.size
    return multiply_adds, int(math_calls)
