"""MAT files: the vectors in them, also inside structs."""

import logging
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hcci.base.errors import InputError, import_extra, suggest, wrap_read_errors
from hcci.data.tables.cleanup import named_table
from hcci.data.tables.columns import find_name
from hcci.data.tables.metadata import with_metadata
from hcci.data.tables.size_limits import MAX_COLUMNS, check_shape

log = logging.getLogger(__name__)

MAX_DEPTH = 16
_NUMERIC = {"double", "single", "logical", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))}
_NAME_FIELDS, _VALUE_FIELDS = ("name", "label"), ("data", "values")
"""As dSPACE ControlDesk and Simulink store a signal."""


@dataclass(frozen=True)
class Variable:
    """A numeric array of a MAT file."""

    path: tuple[str, ...]
    unit: str
    stored: Any
    """An array, or an HDF5 data set that is read when it is sliced. Its axes are the reverse of MATLAB's."""

    @property
    def name(self) -> str:
        return self.path[-1]

    @property
    def shape(self) -> tuple[int, ...]:
        """Without the axes of length 1."""
        return tuple(length for length in reversed(self.stored.shape) if length != 1)

    def values(self) -> Any:
        return np.asarray(self.stored).T.reshape(self.shape)


def _from_hdf5(node: Any, h5py: Any, visited: set[Any], depth: int = 0) -> Any:
    """A v7.3 variable in the form that `loadmat` gives, but with its numbers left on the disk."""
    if depth > MAX_DEPTH or (node.id in visited and isinstance(node, h5py.Group)):
        return None
    visited.add(node.id)
    matlab_class = node.attrs.get("MATLAB_class", b"double")
    matlab_class = matlab_class.decode() if isinstance(matlab_class, bytes) else matlab_class
    if isinstance(node, h5py.Group):
        # Links and external storage would read other files.
        inside = [
            name
            for name in node
            if name[0] != "#" and isinstance(node.get(name, getlink=True), h5py.HardLink)
        ]
        fields = {name: _from_hdf5(node[name], h5py, visited, depth + 1) for name in inside}
        if fields and all(isinstance(field, list) for field in fields.values()):
            return [dict(zip(fields, row, strict=True)) for row in zip(*fields.values(), strict=False)]
        return None if "MATLAB_sparse" in node.attrs else fields
    if node.external or node.is_virtual or node.attrs.get("MATLAB_empty"):
        return None
    if node.dtype.kind == "O" and node.size <= MAX_COLUMNS and depth < 4:
        return [_from_hdf5(node.file[element], h5py, visited, depth + 1) for element in node[()].ravel()]
    if matlab_class == "char" and node.size < 1000:
        return "".join(map(chr, node[()].ravel()))
    return node if matlab_class in _NUMERIC else None


def _from_version_5(path: Path, matlab: Any) -> dict[str, Any]:
    """The variables of a file up to v7, without MATLAB's objects, such as a `datetime` or a `string`."""
    try:
        listed = matlab.whosmat(path, appendmat=False)
    except TypeError:  # an object has no shape, so the variables are listed one by one
        listed = []
        with path.open("rb") as file:
            for _, variable in matlab.varmats_from_mat(file):
                with suppress(TypeError):
                    listed += matlab.whosmat(variable)
    for name, shape, _ in listed:
        check_shape(math.prod(shape), 1, f"{path}: {name}")
    names = [name for name, _, _ in listed]
    return dict(matlab.loadmat(path, appendmat=False, simplify_cells=True, variable_names=names))


def _variables(value: Any, path: tuple[str, ...], unit: str = "") -> Iterator[Variable]:
    if len(path) > MAX_DEPTH:
        return
    if isinstance(value, dict):
        fields = {key.lower(): field for key, field in value.items()}
        name = next((text for text in map(fields.get, _NAME_FIELDS) if isinstance(text, str) and text), "")
        data = next((key for key in _VALUE_FIELDS if key in fields), None)
        if name and data and path:
            stated = fields.get("unit", fields.get("units"))
            yield from _variables(fields[data], (*path[:-1], name), stated if isinstance(stated, str) else "")
        else:
            for key, field in value.items():
                if not key.startswith("__"):
                    yield from _variables(field, (*path, key))
    elif isinstance(value, list) or (isinstance(value, np.ndarray) and value.dtype.kind == "O"):
        for number, element in enumerate(value if isinstance(value, list) else value.ravel(), 1):
            yield from _variables(element, (*path[:-1], f"{path[-1]}_{number}"))
    elif hasattr(value, "shape") and not hasattr(value, "nnz") and value.dtype.kind in "fiub":
        variable = Variable(path, unit, value.T if isinstance(value, np.ndarray) else value)
        if len(variable.shape) in (1, 2) and value.size:
            yield variable


def mat_variables(path: Path, within: str | None) -> list[Variable]:
    """The vectors and matrices of a file, or of its variable `within`."""
    from scipy.io import matlab

    with wrap_read_errors(path, "a MAT file"):
        if matlab.matfile_version(path, appendmat=False)[0] == 2:
            h5py = import_extra("h5py", "mat", f"{path}: a MAT file of version 7.3")
            # The file closes when the last of its data sets is dropped.
            content = _from_hdf5(h5py.File(path, "r")["/"], h5py, set()) or {}
        else:
            content = _from_version_5(path, matlab)
        variables = list(_variables(content, ()))
    if within is not None:
        paths = {variable.path[:depth] for variable in variables for depth in range(1, MAX_DEPTH + 1)}
        known = sorted(map(".".join, paths))
        if (chosen := find_name(within, known, str(path))) is None:
            raise InputError(f"{path}: no variable {within!r} with numbers in it. {suggest(within, known)}")
        variables = [var for var in variables if f"{'.'.join(var.path)}.".startswith(f"{chosen}.")]
    if not variables:
        raise InputError(
            f"{path} has no numeric vectors. Only MATLAB can open its tables and timeseries: save them as "
            "s = table2struct(t, 'ToScalar', true), or with writetable."
        )
    return variables


def read_mat(path: Path, within: str | None, wanted: Sequence[str]) -> pd.DataFrame:
    """The vectors that are as long as the first of `wanted`, or else those of the commonest length.

    A vector goes by its own name, with its struct's in front where two share one.
    """
    found = mat_variables(path, within)
    shared = Counter(var.name for var in found)
    variables = {".".join(var.path) if shared[var.name] > 1 else var.name: var for var in found}
    lengths = Counter(max(var.shape) for var in found)
    rows = max(lengths, key=lambda length: (lengths[length], length))
    for name in wanted:
        if key := find_name(name, variables, str(path)):
            rows = max(variables[key].shape)
            break
    # A matrix beside the vectors is taken as columns, unless it is as wide as a pressure trace.
    only_matrices = not any(var.shape == (rows,) for var in found)
    taken = {
        name: var
        for name, var in variables.items()
        if rows in var.shape and (only_matrices or math.prod(var.shape) <= 64 * rows)
    }
    check_shape(rows, sum(math.prod(var.shape) // rows for var in taken.values()), path)
    names, values, units = [], [], []
    with wrap_read_errors(path, "a MAT file"):
        for name, var in taken.items():
            block = var.values()
            columns = np.atleast_2d(block.T if len(block) == rows else block)
            names += [name] if block.ndim == 1 else [f"{name}_{n + 1}" for n in range(len(columns))]
            values += list(columns.astype(float if block.dtype.kind == "f" else np.int64))
            units += [var.unit] * len(columns)
    left_out = {name: "×".join(map(str, var.shape)) for name, var in variables.items() if name not in taken}
    table = named_table(names, values, units, str(path))
    if not left_out:
        return table
    listed = ", ".join(f"{name} ({shape})" for name, shape in list(left_out.items())[:8])
    hint = f"Left out, as they are not vectors of {rows:,} values: {listed}. --sheet chooses a struct."
    log.info("%s: %s", path, hint)
    return with_metadata(table, hint=hint)
