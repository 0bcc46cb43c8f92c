"""The answer at the top of a report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, get_args

Grade = Literal["good", "doubtful", "bad"]
GRADES: tuple[Grade, ...] = get_args(Grade)


@dataclass(frozen=True)
class Concern:
    """One reason for a grade below good."""

    grade: Grade
    text: str


@dataclass(frozen=True)
class Verdict:
    """A grade with its reasons, for a report, a summary and the terminal."""

    grade: Grade
    lines: Sequence[str]
    """At most four short ones. The first names the grade, and another says whether the result can be used."""
    details: Sequence[str] = ()

    @property
    def sentences(self) -> list[str]:
        return [*self.lines, *self.details]


def worst(grades: Iterable[Grade]) -> Grade:
    """The worst of some grades. Without any, it is good."""
    return max(grades, key=GRADES.index, default="good")


def sentence(text: str) -> str:
    """The text with a capital and one full stop."""
    return f"{text[:1].upper()}{text[1:].rstrip('.')}."
