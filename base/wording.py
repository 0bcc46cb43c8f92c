"""Phrases that many messages share."""

from collections import Counter
from collections.abc import Mapping


def counted(number: int, noun: str) -> str:
    """Such as `1 cycle` or `1,200 cycles`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tally(counts: Mapping[str, int], most: int | None = None) -> str:
    """Such as `3 × lost cycle, 1 × late frame`: the commonest kinds first, and at `most` so many."""
    return ", ".join(f"{count:,} × {kind}" for kind, count in Counter(counts).most_common(most))


def printable(text: str) -> str:
    """Text from a file or a broker without the control characters with which it could steer a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)
