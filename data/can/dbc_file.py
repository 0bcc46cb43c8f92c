"""DBC files, as cantools reads them. A flawed entry costs only its own signal or message.

cantools refuses a whole file for one flaw. Such a file is cut into entries, and given to it in parts.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from cantools.database import Database, Message

from hcci.base.errors import InputError
from hcci.configs import bundled
from hcci.data.wiring import REFERENCE_DBC

MAX_FLAWED_MESSAGES = 200
_ENTRY_START = re.compile(r"[ \t]*(BO_|SG_|CM_|VAL_|BA_|EV_|BU_|BS_|NS_|SIG_|ENVVAR_)\w*[ \t:]+\S")
_DEFINITION = re.compile(r'BA_DEF_(DEF_)?\s|BA_\s+"\w+"\s+["\d-]')
_MESSAGE = re.compile(r"BO_\s+(\d+)\s+([^\s:]+)")
_SIGNAL = re.compile(r"SG_\s+([^\s:]+)\s*(\w*M\s*:)?")
_SIGNAL_LINE = re.compile(r"^[ \t]*SG_[ \t].*:", re.MULTILINE)
_UNASSIGNED_SIGNALS = re.compile(r"BO_ +\d+ +VECTOR__INDEPENDENT_SIG_MSG.*(\s+SG_ .*)*")
"""Vector's editor keeps signals that are in no message here. cantools leaves them out."""
_SIGNAL_DETAIL = re.compile(r"(?:VAL_|SIG_VALTYPE_|SG_MUL_VAL_)\s+(\d+)\s+(\w+)")
_ATTRIBUTE = re.compile(r'BA_\s+"\w+"\s+(?:BO_|SG_)\s+(\d+)')


@dataclass
class Dbc:
    messages: list[Message] = field(default_factory=list)
    flaws: dict[str, str] = field(default_factory=dict)
    """By message, a sentence that says what of it was left out."""


class _Entry(NamedTuple):
    line: int
    text: str


@dataclass
class _MessageEntries:
    name: str
    head: _Entry
    signals: dict[str, list[_Entry]] = field(default_factory=dict)
    """Each signal's own line, then its value table, its type and its multiplexing."""
    multiplexers: list[str] = field(default_factory=list)
    attributes: list[_Entry] = field(default_factory=list)

    def entries(self) -> list[_Entry]:
        return [self.head, *(entry for signal in self.signals.values() for entry in signal), *self.attributes]


def dbc_path(name: str | Path) -> Path:
    return bundled("reference.dbc") if name == REFERENCE_DBC else Path(name)


def load_dbc(names: Iterable[str | Path], encoding: str | None = None) -> Dbc:
    """The messages of some DBC files. `reference` is the bundled one. By default they are in cp1252."""
    dbc = Dbc()
    for name in names:
        path = dbc_path(name)
        one = _load_text(_read_text(path, None if name == REFERENCE_DBC else encoding), path)
        dbc.messages += one.messages
        dbc.flaws |= one.flaws
    return dbc


@lru_cache(maxsize=4)
def _load_text(text: str, path: Path) -> Dbc:
    """A maker's DBC takes seconds to parse, and a run binds it several times."""
    flaws: dict[str, str] = {}
    messages = _parse([_Entry(1, text)])
    if messages is None:
        definitions, groups = _group_entries(text)
        readable = _readable([], [[entry] for entry in definitions])
        messages = _load_messages(readable, groups, path, flaws)
    if not messages:
        cause = " ".join(list(flaws.values())[:3]) or "It has no message."
        raise InputError(f"{path}: not a DBC file that can be read. {cause}")
    return Dbc(messages, flaws)


def _read_text(path: Path, encoding: str | None) -> str:
    if not path.is_file():
        raise InputError(f"{path}: no such DBC file.")
    try:
        errors = "strict" if encoding else "replace"
        text = path.read_text(encoding or "cp1252", errors).removeprefix("\ufeff")
    except (UnicodeError, LookupError):
        text = None
    if text is None or not text[:1].isascii() or "\0" in text[:2]:
        raise InputError(
            f"{path}: not a DBC file in {encoding or 'cp1252'}. Name its encoding, such as utf-8, with "
            "--encoding, or in a config with link.encoding."
        )
    return text


def _parse(entries: Iterable[_Entry]) -> list[Message] | None:
    """The messages in these entries, or None if cantools refuses them or passes over a signal."""
    text = _UNASSIGNED_SIGNALS.sub("", "".join(f"{entry.text}\n" for entry in sorted(entries)))
    database = Database(strict=False)
    try:
        database.add_dbc_string(text)
    except Exception:  # its parser raises errors of many kinds
        return None
    signals = sum(len(message.signals) for message in database.messages)
    return database.messages if signals >= len(_SIGNAL_LINE.findall(text)) else None


def _split_entries(text: str) -> list[_Entry]:
    starts: list[tuple[int, list[str]]] = []
    for number, line in enumerate(text.split("\n"), 1):
        if _ENTRY_START.match(line):
            starts.append((number, []))
        if starts and not line.lstrip().startswith("//"):
            starts[-1][1].append(line)
    return [_Entry(number, "\n".join(lines).strip()) for number, lines in starts]


def _repaired(entry: _Entry, identifier: str = "") -> _Entry:
    """Without two flaws of hand-written files that leave no doubt: no semicolon, and no flag for 29 bits."""
    text = entry.text
    if not text.startswith(("BO_", "SG_ ", "SG_\t")) and ";" not in text.rpartition('"')[2]:
        text += "\n;"
    if identifier and 2**11 <= int(identifier) < 2**29:
        text = re.sub(rf"(?<=\s){identifier}\b", str(int(identifier) + 2**31), text, count=1)
    return _Entry(entry.line, text)


def _group_entries(text: str) -> tuple[list[_Entry], list[_MessageEntries]]:
    """The definitions of attributes, and each message's entries. Comments and stale entries are left out."""
    definitions, groups = [], []
    details: dict[str, list[tuple[str, _Entry]]] = defaultdict(list)
    current = None
    for entry in _split_entries(text):
        if signal := _SIGNAL.match(entry.text):
            if current:
                current.signals.setdefault(signal[1], []).append(entry)
                current.multiplexers += [signal[1]] if signal[2] else []
        elif entry.text.split()[0] == "BO_":
            head = _MESSAGE.match(entry.text)
            identifier, name = head.groups() if head else ("", entry.text[:40])
            current = _MessageEntries(name, _repaired(entry, identifier))
            groups.append((identifier, current))
        elif detail := _SIGNAL_DETAIL.match(entry.text):
            details[detail[1]].append((detail[2], _repaired(entry, detail[1])))
        elif attribute := _ATTRIBUTE.match(entry.text):
            details[attribute[1]].append(("", _repaired(entry, attribute[1])))
        elif _DEFINITION.match(entry.text):
            definitions.append(_repaired(entry))
    for identifier, group in groups:
        for name, entry in details[identifier]:
            if not name:
                group.attributes.append(entry)
            elif name in group.signals:
                group.signals[name].append(entry)
    return definitions, [group for _, group in groups]


def _readable(kept: list[_Entry], parts: Sequence[list[_Entry]]) -> list[_Entry]:
    """`kept`, with those of `parts` that cantools reads along with it, found by bisection."""
    together = [*kept, *(entry for part in parts for entry in part)]
    if _parse(together) is not None:
        return together
    if len(parts) <= 1:
        return kept
    half = len(parts) // 2
    return _readable(_readable(kept, parts[:half]), parts[half:])


def _load_messages(
    definitions: list[_Entry], groups: Sequence[_MessageEntries], path: Path, flaws: dict[str, str]
) -> list[Message]:
    """The messages of `groups`, as far as they can be read. The rest is added to `flaws`."""
    messages = _parse([*definitions, *(entry for group in groups for entry in group.entries())])
    if messages is not None or not groups:
        return messages or []
    if len(flaws) > MAX_FLAWED_MESSAGES:
        raise InputError(f"{path}: over {MAX_FLAWED_MESSAGES} messages are flawed. {min(flaws.values())}")
    if len(groups) > 1:
        halves = groups[: len(groups) // 2], groups[len(groups) // 2 :]
        return [message for half in halves for message in _load_messages(definitions, half, path, flaws)]
    (group,) = groups
    # Without its multiplexer, a signal would be read from the frames of other signals.
    essential = [*definitions, group.head, *(e for name in group.multiplexers for e in group.signals[name])]
    if _parse(essential) is None:
        flaws[group.name] = f"{path}: the message {group.name} on line {group.head.line} cannot be read."
        return []
    others = {name: entries for name, entries in group.signals.items() if name not in group.multiplexers}
    kept = _readable(essential, [*others.values(), *([entry] for entry in group.attributes)])
    if lost := [
        f"{name} (line {entries[0].line})" for name, entries in others.items() if entries[0] not in kept
    ]:
        flaws[group.name] = f"{path}: in {group.name}, the entries of {', '.join(lost[:5])} cannot be read."
    return _parse(kept) or []
