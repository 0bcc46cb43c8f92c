"""What the risk model predicts the crossing of. Configs import this module, so it needs no NumPy."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class GuardLimit:
    """The tightest limit that the guards put on one side of a measurement."""

    guard: str
    signal: str
    sign: Literal[1, -1]
    """1 for an upper limit, -1 for a lower one."""
    value: float
    columns: tuple[str, ...]
    """The measurement's, one for each cylinder."""
    invalid_crosses: bool
    """Whether a cycle without a valid value counts as a crossing."""
