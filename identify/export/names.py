"""Users' names and units, in the forms that C can hold."""

import re
import unicodedata
from collections.abc import Iterable

_TRANSLITERATIONS = str.maketrans({"°": "deg", "µ": "u", "μ": "u", "ß": "ss", "λ": "lambda", "·": "."})


def identifier(name: str) -> str:
    """ASCII letters, digits and single underscores. It may be empty or start with a digit."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", _ascii(name)))[:40].rstrip("_")


def constants(names: Iterable[str]) -> list[str]:
    """An upper-case identifier for each name. One that would repeat another gets a number."""
    taken: dict[str, None] = {}
    for number, name in enumerate(names):
        constant = identifier(name).upper() or str(number)
        while constant in taken:
            constant += f"_{number}"
        taken[constant] = None
    return list(taken)


def comment(text: str) -> str:
    """Text that cannot end a comment: it has no star, backslash, trigraph or line break."""
    return re.sub(r"[^A-Za-z0-9 _.,:=%^+/()\[\]-]", "_", _ascii(text))[:80]


def _ascii(text: str) -> str:
    return unicodedata.normalize("NFKD", text.translate(_TRANSLITERATIONS)).encode("ascii", "ignore").decode()
