"""YAML as people mean it: `1e-3` is a number, `no` is a word, and a blank or repeated key is an error."""

import re
from copy import deepcopy
from functools import lru_cache
from pathlib import Path
from typing import Any

import yaml

from hcci.base.errors import InputError

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 100_000
"""Counted with every alias written out, which is what stops a file that expands without bound."""

_TAG = "tag:yaml.org,2002:"


class _Loader(yaml.SafeLoader):
    """Resolves plain values as YAML 1.2 does: no `yes` and `no`, no octals, no base 60, no dates."""

    yaml_implicit_resolvers = {}  # noqa: RUF012

    def __init__(self, text: str | bytes) -> None:
        super().__init__(text)
        self._keys: list[str] = []
        self._depth = 0
        self._values = 0
        self._sizes: dict[int, int] = {}

    def compose_node(self, parent: Any, index: Any) -> Any:
        mark, before = self.get_mark(), self._values
        is_alias = self.check_event(yaml.AliasEvent)
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise yaml.MarkedYAMLError(
                problem=f"nested deeper than the limit of {MAX_DEPTH}", problem_mark=mark
            )
        is_value = isinstance(index, yaml.Node)
        if is_value:
            self._keys.append(str(index.value))
        node = super().compose_node(parent, index)
        if is_value:
            self._refuse_blank(index, node)
            self._keys.pop()
        self._depth -= 1
        # An alias whose anchor has no size yet stands inside that anchor, and so has no end.
        self._values += self._sizes.get(id(node), MAX_VALUES) if is_alias else 1
        self._sizes.setdefault(id(node), self._values - before)
        if self._values > MAX_VALUES:
            raise yaml.MarkedYAMLError(
                problem=f"more than the limit of {MAX_VALUES:,} values, counting aliases", problem_mark=mark
            )
        return node

    def _refuse_blank(self, key: yaml.Node, value: yaml.Node) -> None:
        """YAML reads a blank as null, which removes a guard whose lines were only commented out."""
        blank = value.tag == _TAG + "null" and value.value == ""
        # A number after a decimal comma has a message of its own, and so has a level of the safe point.
        if blank and not str(key.value).isdigit() and self._keys[:-1] != ["safe_point"]:
            raise yaml.MarkedYAMLError(
                problem=f"{'.'.join(self._keys)} is blank. Give it a value, delete the line, "
                "or write null to remove it",
                problem_mark=key.start_mark,
            )

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        lines: dict[str, int] = {}
        for key, value in node.value:
            # In braces, `min: 7,5` is the value 7 and a key 5.
            if node.flow_style and str(key.value).isdigit() and value.value == "":
                raise yaml.MarkedYAMLError(
                    problem=f"a comma before {key.value} ends the number. Write it with a decimal point",
                    problem_mark=key.start_mark,
                )
            name = str(key.value)
            if name in lines:
                raise yaml.MarkedYAMLError(
                    problem=f"the key {name!r} is repeated from line {lines[name]}. Keep one of them",
                    problem_mark=key.start_mark,
                )
            lines[name] = key.start_mark.line + 1
        return node


for _name, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-−+]?[0-9]{1,30}|0x[0-9a-fA-F]{1,30}",
    "float": r"[-−+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?|[-+]?\.inf|\.nan",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_TAG + _name, re.compile(f"(?:{_pattern})$"), None)
# A number that is pasted from a paper has the typographic minus.
_Loader.add_constructor(
    _TAG + "int", lambda _, node: int(node.value.replace("−", "-"), 16 if "x" in node.value else 10)
)
_Loader.add_constructor(
    _TAG + "float", lambda _, node: float(re.sub(r"\.(?=[in])", "", node.value).replace("−", "-"))
)


@lru_cache(maxsize=8)
def _load(text: str | bytes) -> Any:
    """A config takes a twentieth of a second to parse, and one job may read it several times."""
    return yaml.load(text, _Loader)


def parse_yaml(text: str | bytes, source: str) -> Any:
    """The plain data in `text`. Errors name `source` and the line."""
    try:
        return deepcopy(_load(text))
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        fix = " Use spaces, not tabs." if r"'\t'" in str(error.problem) else ""
        if "\u00a0" in (text if isinstance(text, str) else text.decode(errors="ignore")):
            fix += " The file has no-break spaces, as pasted text often does. Replace them with plain ones."
        raise InputError(f"{source}{line}: {error.problem}.{fix}") from error
    except yaml.YAMLError as error:
        raise InputError(
            f"{source}: not text in UTF-8 ({str(error).splitlines()[0]}). Save it as that."
        ) from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{source}: a value does not suit its !!tag. Remove the tag.") from error


def read_yaml(path: Path) -> dict[str, Any]:
    """The keys and values of a YAML file."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path}: larger than the limit of {MAX_BYTES >> 20} MB for a config.")
    content = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected lines of the form 'key: value'.")
    return content
