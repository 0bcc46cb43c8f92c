"""Linear rules between actuators as users type them, such as `main - pilot >= 8`."""

import ast
import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from hcci.base.arrays import Floats
from hcci.base.errors import InputError, suggest

MAX_LENGTH = 500
_SPELLINGS = str.maketrans({"≤": "<=", "≥": ">=", "−": "-", "–": "-", "×": "*", "·": "*"})
_FORM = "Compare sums of actuators times numbers with <= or >=, as in 'main - 0.5 * pilot >= 8'."


def parse_constraint(text: str, names: Sequence[str]) -> tuple[Floats, Floats]:
    """A rule as `matrix @ levels <= bound`. A range such as `8 <= main - pilot <= 30` gives two rows.

    Args:
        text: The rule, in the actuators' own units. `<` and `>` count as `<=` and `>=`.
        names: The actuators, in the order of the columns.

    Returns:
        The matrix, shape (rows, actuators), and the bound, shape (rows,).
    """
    where = f"constraints: {text[:80]!r}"
    if len(text) > MAX_LENGTH:
        raise InputError(f"{where} is longer than {MAX_LENGTH} characters. Shorten it.")
    # The prefix lets a Python keyword, such as `lambda`, name an actuator. The tree is never evaluated.
    source = re.sub(r"\b[A-Za-z]\w*", r"_\g<0>", text.translate(_SPELLINGS).strip())
    try:
        tree = ast.parse(source, mode="eval").body
    except (SyntaxError, ValueError) as error:
        raise InputError(f"{where} cannot be read. {_FORM}") from error
    if not isinstance(tree, ast.Compare):
        raise InputError(f"{where} compares nothing. {_FORM}")

    sides = [_affine(side, names, where) for side in (tree.left, *tree.comparators)]
    rows = []
    for operator, (left, right) in zip(tree.ops, pairwise(sides), strict=True):
        if not isinstance(operator, ast.Lt | ast.LtE | ast.Gt | ast.GtE):
            raise InputError(f"{where} is no inequality. {_FORM}")
        rows.append(left - right if isinstance(operator, ast.Lt | ast.LtE) else right - left)
    terms = np.array(rows)
    if not np.isfinite(terms).all() or not terms[:, :-1].any(axis=1).all():
        raise InputError(f"{where} limits no actuator. {_FORM}")
    return terms[:, :-1], -terms[:, -1]


def _affine(node: ast.expr, names: Sequence[str], where: str) -> Floats:
    """An expression's coefficient for each actuator, followed by its constant."""
    terms = np.zeros(len(names) + 1)
    match node:
        case ast.Constant(value=int() | float() as number):
            terms[-1] = float(str(number))
            return terms
        case ast.Name(id=prefixed):
            name = prefixed.removeprefix("_")
            if name not in names:
                raise InputError(f"{where}: there is no actuator {name!r}. {suggest(name, names)}")
            terms[names.index(name)] = 1
            return terms
        case ast.UnaryOp(op=ast.UAdd()):
            return _affine(node.operand, names, where)
        case ast.UnaryOp(op=ast.USub()):
            return -_affine(node.operand, names, where)
        case ast.BinOp(op=operator):
            left, right = _affine(node.left, names, where), _affine(node.right, names, where)
            match operator:
                case ast.Add():
                    return left + right
                case ast.Sub():
                    return left - right
                case ast.Mult() if not left[:-1].any():
                    return right * float(left[-1])
                case ast.Mult() if not right[:-1].any():
                    return left * float(right[-1])
                case ast.Div() if not right[:-1].any() and right[-1]:
                    return left / float(right[-1])
    raise InputError(f"{where} is not linear. {_FORM}")
