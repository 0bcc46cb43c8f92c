"""A config's plain data before it is validated: laying changes over a base, and filling in named limits."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from hcci.base.errors import InputError, suggest
from hcci.base.yaml_loader import read_yaml
from hcci.configs import bundled
from hcci.data.wiring import REFERENCE_DBC

NAMED_SECTIONS = ("actuators", "measurements", "guards")
"""The sections whose keys are the user's own names."""
OPTIONAL_SECTIONS = (
    ("survey", "limits"),
    ("start", "conditions"),
    ("cleaning", "misfire"),
    ("recovery", "relight"),
)
"""In these, as in the named sections, null removes an entry of the base. It can also empty one of these."""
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
    merged = merge(_inherited(base, changes), changes)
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
    for outer, inner in OPTIONAL_SECTIONS:
        if _section(resolved, outer).get(inner, {}) is None:
            resolved = with_value(resolved, [outer, inner], {})
    for path in (*((name,) for name in NAMED_SECTIONS), *OPTIONAL_SECTIONS):
        removed = {name for name, entry in _section(resolved, *path).items() if entry is None}
        resolved = _without(resolved, path, removed)
        if path == ("actuators",):
            resolved = _without(resolved, ["safe_point"], removed)
    return resolved


def _without(plain: Mapping[str, Any], path: Sequence[str], names: Collection[str]) -> dict[str, Any]:
    """`plain` without some entries of the section at `path`."""
    if not path:
        return {name: entry for name, entry in plain.items() if name not in names}
    if not _section(plain, *path):
        return dict(plain)
    return {**plain, path[0]: _without(plain[path[0]], path[1:], names)}


def _inherited(base: Mapping[str, Any], changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """`base` without what it would command on a cell or an engine that it was not written for."""
    if "dbc" in _section(changes, "link"):
        for name in _section(base, "measurements"):
            if _section(base, "measurements", name, "set_point"):
                base = with_value(base, ["measurements", name, "set_point"], None)
    relight = _section(base, "recovery", "relight")
    leaves_simulator = relight and _is_simulated(base) and not _is_simulated(merge(base, changes))
    if leaves_simulator and relight == _built_in()["recovery"]["relight"]:
        base = _without(base, ["recovery", "relight"], relight)
    return base


def _is_simulated(plain: Mapping[str, Any]) -> bool:
    """Whether it has the built-in engine's actuators, on a bus that `hcci run` or `hcci simulate` serves."""
    bus, link, built_in = _section(plain, "bus"), _section(plain, "link"), _built_in()
    reference_dbc = link.get("dbc") in (REFERENCE_DBC, [REFERENCE_DBC], (REFERENCE_DBC,))
    local = bus.get("host") in (None, "127.0.0.1", "localhost")
    local_server = local and bus.get("interface") == "socketcand"
    if not (bus.get("interface") == "virtual" or (local_server and reference_dbc)):
        return False
    for name, level in built_in["safe_point"].items():
        low, high = (_section(plain, "actuators", name).get(key) for key in ("min", "max"))
        if not (isinstance(low, int | float) and isinstance(high, int | float) and low <= level <= high):
            return False
    return True


@cache
def _built_in() -> dict[str, Any]:
    return read_yaml(bundled("simulated.yaml"))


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
