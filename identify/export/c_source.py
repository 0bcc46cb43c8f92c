"""A model as C99: a header, a source file and a self-test."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from hcci.base.arrays import Floats
from hcci.base.errors import InputError
from hcci.identify.control.stepper import Stepper
from hcci.identify.dynamic.combination import has_trees
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.export import names
from hcci.identify.export.vectors import make_vectors
from hcci.identify.steady.model import SteadyModel
from hcci.identify.surface.activations import ACTIVATIONS, activations
from hcci.identify.surface.form import warp

Precision = Literal["double", "float"]

TOLERANCES = {"double": 1e-9, "float": 1e-3}
"""How far the self-test lets C differ from Python, as a share of an output's training range."""

_TREE_TOLERANCE_FACTOR = 20  # in float, rounding now and then puts a feature past a threshold
_MAX_ROUNDINGS = 20  # a sum's error, in roundings of its terms: up to 6 were seen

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
    arithmetic: Precision
    """Double, whatever the interface's type, for a map whose terms nearly cancel."""
    constant_bytes: int
    state_bytes: int
    multiply_adds: int
    math_calls: int


class NumberWriter:
    """Writes numbers in one precision, and counts their bytes."""

    def __init__(self, precision: Precision) -> None:
        self.type: np.dtype[np.floating] = np.dtype(np.float32 if precision == "float" else np.float64)
        self.suffix = "f" if precision == "float" else ""
        self.bytes = 0

    def literal(self, value: float) -> str:
        return self._braced(self._rounded(value))

    def table(self, name: str, values: ArrayLike, *, integers: bool = False) -> str:
        """The definition of a constant array."""
        array = np.asarray(values, np.int16) if integers else self._rounded(values)
        self.bytes += array.nbytes
        shape = "".join(f"[{length}]" for length in array.shape)
        return f"static const {'short' if integers else 'real'} {name}{shape} = {self._braced(array)};"

    def _rounded(self, values: ArrayLike) -> np.ndarray:
        if not (np.abs(values) <= np.finfo(self.type).max).all():
            raise InputError("This model has numbers beyond the range of this precision. Use double.")
        return np.asarray(values, dtype=self.type)

    def _braced(self, array: np.ndarray) -> str:
        if array.ndim > 1:
            rows = ",\n".join(map(self._braced, array))
        else:
            # NumPy prints the fewest digits that give the same number back.
            suffix = self.suffix if array.dtype.kind == "f" else ""
            literals = [str(value) + suffix for value in array.reshape(-1)]
            rows = ",\n".join(", ".join(literals[i : i + 6]) for i in range(0, len(literals), 6))
        if array.ndim and "\n" in rows:
            return "{\n" + textwrap.indent(rows, "    ") + "\n}"
        return "{" + rows + "}" if array.ndim else rows


def render(template: str, context: Mapping[str, Any], numbers: NumberWriter) -> str:
    """The text of one file."""
    writers = {"f": numbers.suffix, "literal": numbers.literal, "table": numbers.table}
    return TEMPLATES.get_template(f"{template}.jinja").render(context, **writers)


def render_c(model: DynamicModel | SteadyModel, name: str, precision: Precision) -> CSource:
    """The C for a model. Every public identifier in it starts with `name`."""
    vectors = make_vectors(model)
    arithmetic = precision
    if not np.isfinite(vectors.outputs).all():
        raise InputError("This model diverges within its training range. Fit another, with --model auto.")
    tolerances = TOLERANCES[precision] * np.array(
        [signal.maximum - signal.minimum for signal in model.outputs]
    )
    if isinstance(model, DynamicModel):
        kind = "dynamic"
        rest = Stepper(model).state
        multiply_adds, math_calls = model.form.operations
        if precision == "float" and has_trees(model.form):
            tolerances *= _TREE_TOLERANCE_FACTOR
    else:
        kind = "steady"
        rest = np.zeros(1)
        multiply_adds, math_calls = _steady_operations(model)
        rounding = _MAX_ROUNDINGS * _term_sizes(model, vectors.inputs)
        if (rounding * np.finfo(np.float32).eps > tolerances).any():
            arithmetic = "double"
        tolerances = np.maximum(tolerances, rounding * np.finfo(np.float64).eps)
    context = {
        "model": model,
        "kind": kind,
        "name": name,
        "NAME": name.upper(),
        "precision": precision,
        "arithmetic": arithmetic,
        "rest": rest,
        "units": ACTIVATIONS,
        "vectors": vectors,
        "tolerances": tolerances,
        "input_constants": names.constants(signal.name for signal in model.inputs),
        "output_constants": names.constants(signal.name for signal in model.outputs),
    }

    arithmetic_writer, interface_writer = NumberWriter(arithmetic), NumberWriter(precision)
    files = {
        f"{name}.h": render("model.h", context, interface_writer),
        f"{name}.c": render(f"{kind}.c", context, arithmetic_writer),
        f"{name}_test.c": render("test.c", context, interface_writer),
    }
    constant_bytes = arithmetic_writer.bytes
    state_bytes = max(len(rest), 1) * interface_writer.type.itemsize
    return CSource(files, arithmetic, constant_bytes, state_bytes, multiply_adds, math_calls)


def _term_sizes(model: SteadyModel, x: Floats) -> Floats:
    """How large the terms of each output's sum are. Those of a smooth Gaussian process dwarf the sum."""
    sizes = np.zeros(len(model.maps))
    for j, output in enumerate(model.maps):
        for surface in output.surfaces:
            u = warp((x - surface.input_centers) * surface.input_gains, surface.input_bends)
            for layer in surface.layers:
                terms = activations(ACTIVATIONS[layer.unit], u, layer.centers, layer.gains) * layer.weights
                sizes[j] += abs(surface.scale) * np.linalg.norm(terms, axis=1).max()
    return sizes


def _steady_operations(model: SteadyModel) -> tuple[int, int]:
    multiply_adds = math_calls = 0
    for surface in (surface for output in model.maps for surface in output.surfaces):
        multiply_adds += surface.quadratic.size + 2 * surface.linear.size + 1
        math_calls += int(np.count_nonzero([*surface.input_bends, surface.output_bend]))
        for layer in surface.layers:
            multiply_adds += 2 * layer.centers.size + layer.weights.size
            math_calls += layer.centers.size if ACTIVATIONS[layer.unit].shape == "bar" else layer.weights.size
    return multiply_adds, int(math_calls)
