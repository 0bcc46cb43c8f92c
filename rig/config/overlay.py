"""A config's plain data before it is validated: laying changes over a base, and filling in named limits."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from hcci.base.errors import InputError, suggest

NAMED_SECTIONS = ("actuators", "measurements", "guards")
"""The sections whose keys are the user's own names. There, null removes an entry of the base."""
LIMIT_SECTIONS = (("guards",), ("survey", "limits"), ("cleaning", "misfire"))
LIMIT_KEYS = ("above", "below", "lag_above", "min", "max", "scatter")
"""In those sections' entries, these keys may hold the name of a limit instead of a number."""


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes`, key by key at every depth. Neither is altered."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            merged[key] = merge(base[key], value)
        else:
            merged[key] = value
    return merged


def with_value(plain: Mapping[str, Any], path: Sequence[str], value: Any) -> dict[str, Any]:
    """`plain` with one change, at a path such as `["safe_point", "evc"]`."""
    for key in reversed(path):
        value = {key: value}
    return merge(plain, value)


def overlay(base: Mapping[str, Any], changes: Mapping[str, Any], source: str) -> dict[str, Any]:
    """`merge`, but a misspelled name does not pass for a guard or limit that was changed."""
    for section in NAMED_SECTIONS:
        known = _section(base, section)
        for name, entry in _section(changes, section).items():
            if name not in known and not (isinstance(entry, Mapping) and "signal" in entry):
                hint = f" {suggest(str(name), map(str, known))}" if known else ""
                raise InputError(f"{source}: {section}.{name} is new, so it needs a signal.{hint}")
    if "dbc" in _section(changes, "link"):  # the base's set points are signals of another cell
        for name in _section(base, "measurements"):
            if _section(base, "measurements", name, "set_point"):
                base = with_value(base, ["measurements", name, "set_point"], None)
    merged = merge(base, changes)
    _check_limits(changes.get("limits", {}), merged, source)
    return merged


def resolve(plain: Mapping[str, Any], source: str) -> dict[str, Any]:
    """The data to validate: without removed entries, and with a number in place of each limit's name."""
    resolved = dict(plain)
    limits = resolved.pop("limits", {})
    for path, name in _limit_references(plain):
        if name not in limits:
            hint = suggest(name, map(str, limits)) if limits else "Give a number, or add it under limits."
            raise InputError(f"{source}: {'.'.join(map(str, path))}: there is no limit {name!r}. {hint}")
        resolved = with_value(resolved, path, limits[name])
    for section in NAMED_SECTIONS:
        if entries := _section(resolved, section):
            resolved[section] = {name: entry for name, entry in entries.items() if entry is not None}
    return resolved


def _check_limits(limits: Any, plain: Mapping[str, Any], source: str) -> None:
    """A limit that nothing uses would look like a protection, and be none."""
    if not isinstance(limits, Mapping):
        raise InputError(f"{source}: limits: give names with numbers, as in {{latest_ca50: 21}}.")
    used = sorted({name for _, name in _limit_references(plain)})
    for name, value in limits.items():
        if isinstance(value, bool) or not isinstance(value, int | float):
            raise InputError(f"{source}: limits.{name}: give one number, as in {{latest_ca50: 21}}.")
        if name not in used:
            hint = suggest(str(name), used) if used else f"Remove it, or write 'above: {name}' in a guard."
            raise InputError(f"{source}: limits.{name} is not used anywhere. {hint}")


def _limit_references(plain: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Each place that holds the name of a limit, and that name."""
    for section in LIMIT_SECTIONS:
        for entry in _section(plain, *section):
            for key, value in _section(plain, *section, entry).items():
                if key in LIMIT_KEYS and isinstance(value, str) and value.isidentifier():
                    yield (*section, entry, key), value


def _section(plain: Mapping[str, Any], *path: str) -> Mapping[str, Any]:
    """Empty if it is missing or no mapping, which validation reports later."""
    for key in path:
        inner = plain.get(key)
        plain = inner if isinstance(inner, Mapping) else {}
    return plain
