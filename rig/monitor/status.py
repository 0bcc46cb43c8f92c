"""The state of a run at one moment. The live view draws it, and MQTT carries it to `hcci watch`."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from hcci.base.wording import printable

OFFLINE = "offline"
"""The mode in the last will, which the broker publishes when the rig vanishes."""
TRACE_CYCLES = 120
MAX_TEXT_LENGTH = 1000

Text = Annotated[str, AfterValidator(lambda text: printable(text[:MAX_TEXT_LENGTH]))]
Number = Annotated[float, Field(ge=-1e100, le=1e100)]
Count = Annotated[int, Field(ge=-1, le=2**63)]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)


class SignalTrace(_Frozen):
    """The latest values of a signal, oldest first. None is invalid."""

    name: Text
    unit: Text = ""
    low: Number | None = None
    high: Number | None = None
    values: Annotated[list[Number | None], Field(max_length=TRACE_CYCLES)] = []
    cylinders: Annotated[list[Number | None], Field(max_length=100)] = []
    """The latest value of each cylinder, if there are several."""


class Note(_Frozen):
    """An event of the run, as it is shown."""

    cycle: Count
    event: Text
    reason: Text

    def __str__(self) -> str:
        return f"cycle {max(self.cycle, 0):,}: {self.event.replace('_', ' ')}: {self.reason}"


class Status(_Frozen):
    """A run at one moment, as `watch` yields it and as MQTT carries it in `<topic>/status`."""

    run: Text
    """The name of the run's folder."""
    mode: Text
    """`listen`, `approach`, `prove`, `wait`, `hold`, `recover`, `pause`, `stop`, `settle`, `cut`, `release`,
    `done` or `offline`."""
    time: Number = 0
    """Unix time in seconds."""
    phase: Text = ""
    """`survey`, `excite`, `track` or `transit`."""
    point: Text = ""
    """In a campaign, the operating point that is running."""
    outcome: Text = ""
    """Empty until the run is ending."""
    reason: Text = ""
    """Why it ends. Before the first step, a condition that the rig waits for."""
    cycle: Count = -1
    """The latest cycle's number."""
    step: Count = 0
    """The latest step's number."""
    advice: Text = ""
    """The planner's line, such as the coverage and whether the data is enough."""
    progress: Annotated[float, Field(ge=0, le=1)] | None = None
    """From 0 to 1, of the survey and then of the sequence. Like `seconds_left`, it is None while unknown."""
    seconds_left: Annotated[float, Field(ge=0, le=1e9)] | None = None
    cycles_per_second: Number = 0
    misfires: Count = 0
    """Like `skips` and `recoveries`, counted since this process began, and with the survey."""
    skips: Count = 0
    recoveries: Count = 0
    link: Annotated[dict[Text, Count], Field(max_length=100)] = {}
    """The faults on the bus, counted by kind."""
    telemetry: Text = ""
    """The state of the connection to the broker, as the rig sees it."""
    combustion: Annotated[list[SignalTrace], Field(max_length=100)] = []
    """Each signal's `name`, `unit`, `low`, `high` and last 120 `values`. With several cylinders,
    `cylinders` has each one's latest value."""
    actuators: Annotated[list[SignalTrace], Field(max_length=100)] = []
    """The same with only the last value, as are the `conditions`."""
    conditions: Annotated[list[SignalTrace], Field(max_length=1000)] = []
    incidents: Annotated[list[Note], Field(max_length=100)] = []
    """Like `milestones`, the latest events, each with `cycle`, `event` and `reason`."""
    milestones: Annotated[list[Note], Field(max_length=100)] = []

    @property
    def over(self) -> bool:
        """Whether the rig has handed the engine back."""
        return self.mode == "done"
