"""The supervisor's modes, and every transition between them."""

from enum import StrEnum, auto


class Mode(StrEnum):
    LISTEN = auto()
    """The controller runs the engine. The rig reads the actuators' positions."""
    APPROACH = auto()
    """Ramping from there to the safe point."""
    PROVE = auto()
    """At the safe point, until it has burnt well for long enough and the conditions are right."""
    WAIT = auto()
    """Keeping the levels while the planner chooses."""
    HOLD = auto()
    """In a step."""
    RECOVER = auto()
    """Ramping to the safe point after trouble, and waiting there until the engine burns well again."""
    AWAIT = auto()
    """Ramping to the safe point, and waiting there for the conditions."""
    PAUSE = auto()
    """Ramping to the safe point, and waiting there for the operator."""
    STOP = auto()
    """Ramping to the safe point, to hand back control."""
    SETTLE = auto()
    """At the safe point while the phasers arrive."""
    CUT = auto()
    """Asking for a fuel cut."""
    RELEASE = auto()
    """Repeating that the controller is to take over."""
    DONE = auto()


class Trigger(StrEnum):
    READY = auto()
    """The mode's own job is done."""
    SKIP = auto()
    RECOVER = auto()
    AWAIT = auto()
    """The conditions or the safe point are no longer those that the steps were chosen for."""
    PAUSE = auto()
    STOP = auto()
    # The three ways to abort.
    SAFE_POINT = auto()
    HAND_BACK = auto()
    FUEL_CUT = auto()


M, T = Mode, Trigger
_ABORT_AT_ONCE = {T.HAND_BACK: M.RELEASE, T.FUEL_CUT: M.CUT}
_END = {T.STOP: M.STOP, T.SAFE_POINT: M.STOP, **_ABORT_AT_ONCE}
_RETREAT = {T.RECOVER: M.RECOVER, T.AWAIT: M.AWAIT, T.PAUSE: M.PAUSE}

TRANSITIONS: dict[Mode, dict[Trigger, Mode]] = {
    M.LISTEN: {T.READY: M.APPROACH, **dict.fromkeys(_END, M.DONE)},
    M.APPROACH: {T.READY: M.PROVE, T.RECOVER: M.PROVE, **_END},
    M.PROVE: {T.READY: M.WAIT, **_END},
    M.WAIT: {T.READY: M.HOLD, **_RETREAT, **_END},
    M.HOLD: {T.READY: M.WAIT, T.SKIP: M.WAIT, **_RETREAT, **_END},
    M.RECOVER: {T.READY: M.WAIT, T.AWAIT: M.AWAIT, **_END},
    M.AWAIT: {T.READY: M.WAIT, **_END},
    M.PAUSE: {T.READY: M.WAIT, T.RECOVER: M.RECOVER, **_END},
    M.STOP: {T.READY: M.SETTLE, **_ABORT_AT_ONCE},
    M.SETTLE: {T.READY: M.RELEASE, **_ABORT_AT_ONCE},
    M.CUT: {T.READY: M.RELEASE},
    M.RELEASE: {T.READY: M.DONE},
    M.DONE: {},
}
"""A trigger that a mode does not list leaves that mode as it is."""

DURATIONS = {M.LISTEN: 8, M.SETTLE: 10, M.CUT: 5, M.RELEASE: 5}
"""In cycles. A request is repeated, so that one lost frame does not lose it."""
PROVING = frozenset({M.PROVE, M.RECOVER, M.AWAIT})
HOMING = PROVING | {M.APPROACH, M.PAUSE, M.STOP, M.SETTLE, M.CUT}
"""These ramp to the safe point, and stay there."""
DISABLED = frozenset({M.LISTEN, M.RELEASE, M.DONE})

PHASES = {
    **dict.fromkeys((M.LISTEN, M.APPROACH, M.PROVE), "start"),
    M.RECOVER: "recover",
    **dict.fromkeys((M.AWAIT, M.PAUSE), "pause"),
    **dict.fromkeys((M.STOP, M.SETTLE, M.CUT, M.RELEASE, M.DONE), "stop"),
}
"""What cycles.csv calls each mode, once the survey is over. The others have the phase of their step."""
