"""The `simulator` section of a config."""

import re
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from hcci.base.errors import InputError
from hcci.base.settings import Settings

FaultKind = Literal[
    "lose",
    "repeat",
    "late",
    "reorder",
    "short",
    "corrupt",
    "error_frames",
    "flood",
    "restart",
    "ignore",
    "lose_commands",
    "not_available",
    "out_of_range",
    "set",
    "stick",
]
SIGNAL_FAULTS = ("not_available", "out_of_range", "set", "stick")


class InjectedFault(Settings):
    """Something that goes wrong on purpose. docs/simulator.md says what each kind does."""

    kind: FaultKind
    at: int = Field(default=0, ge=0)
    """Cycles after a rig first takes control."""
    cycles: int | None = Field(default=None, ge=1)
    """How many cycles it lasts; to the end of the run by default."""
    message: str | None = None
    """The one message that it affects; all of them by default."""
    signal: str | None = None
    value: float | None = None

    @model_validator(mode="after")
    def _has_its_target(self) -> Self:
        if (self.kind in SIGNAL_FAULTS) != (self.signal is not None):
            raise ValueError(f"a signal is named by {', '.join(SIGNAL_FAULTS)}, and by no other kind.")
        if (self.kind == "set") != (self.value is not None):
            raise ValueError("a value is given to the kind 'set', and to no other.")
        return self


class SimulatorSettings(Settings):
    speed: float = Field(default=2500, gt=0)
    """Engine speed in rpm."""
    watchdog: int = Field(default=10, ge=1)
    """Cycles without a fresh command after which the controller falls back."""
    own_point: dict[str, float] = Field(default_factory=dict)
    """Where the controller runs the engine by itself; the safe point by default."""
    engine: dict[str, Any] = Field(default_factory=dict)
    """Parameters of the built-in engine."""
    faults: tuple[InjectedFault, ...] = ()
    plant: str | None = None
    """In a run folder: what --plant was. It is a reminder, and is never loaded."""


def parse_fault(text: str) -> dict[str, Any]:
    """A fault written as KIND[:TARGET[=VALUE]][@AT[+CYCLES]], such as `set:coolant_temp=120@200+5`."""
    match = re.fullmatch(r"(\w+)(?::(\w+)(?:=([^@]+))?)?(?:@(\d+)(?:\+(\d+))?)?", text.strip())
    if not match:
        raise InputError(f"--fault {text}: expected KIND[:TARGET[=VALUE]][@AT[+CYCLES]], as in lose@100+3.")
    keys = "kind", "signal" if match[1] in SIGNAL_FAULTS else "message", "value", "at", "cycles"
    return {key: part for key, part in zip(keys, match.groups(), strict=True) if part}
