"""An engine controller that speaks only CAN frames, and keeps the contract in docs/controller.md.

It has no clock: whoever owns it decides when a cycle passes, in real time or in lock-step.
"""

import logging
import math
from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

import can

from hcci.base.errors import InputError, suggest
from hcci.base.settings import validate
from hcci.data.can.dbc_binding import ENABLE, FUEL_CUT, IN_CONTROL, DbcBinding
from hcci.data.can.message_codec import DamagedFrame, MessageCodec
from hcci.data.can.signal_codec import SignalCodec
from hcci.rig.config.config import Config
from hcci.simulator.faults import Wire
from hcci.simulator.plants import Plant, PlantSpec, make_plants, run_cycle
from hcci.simulator.settings import InjectedFault, SimulatorSettings

log = logging.getLogger(__name__)

ControllerState = Literal["own", "rig", "fallback", "fuel_cut"]
FUEL = "fuel_mass"
"""The actuator that a fuel cut sets to 0."""


class Controller:
    def __init__(self, config: Config, settings: SimulatorSettings, plants: Sequence[Plant]) -> None:
        self.settings, self.plants = settings, plants
        self.period = 120 / settings.speed
        """Seconds per cycle."""
        self.state: ControllerState = "own"
        self.announces = True
        """Whether each change of state is logged."""
        self.outside: tuple[int, int] | None = None
        """For an identified model: the first cycle that drove it outside its data, and how many did."""
        self._layout = DbcBinding(config)
        self._wire = Wire(self._layout)
        _check_names(config, settings, self._layout)
        idle = config.model_copy(update={"safe_point": config.safe_point | settings.own_point})
        self._own_point = dict(zip(config.actuators, idle.safe_levels, strict=True))
        self.applied = self._own_point
        """The set values in the last cycle."""
        self._sources = {name: list(config.sources(name)) for name in config.measurements}
        self._speed = config.link.speed
        self._positions = {n: m.position_of for n, m in config.measurements.items() if m.position_of}
        self._timing = {
            m: (self._interval(m), round(m.settings.delay)) for m in self._layout.reports.values()
        }
        late = max(delay for _, delay in self._timing.values())
        self._pipeline = deque([self._own_point] * max(config.link.latency - late - 1, 0))
        self._outbox: defaultdict[int, list[can.Message]] = defaultdict(list)
        self._command: dict[str, float] = {}
        self._alive: dict[tuple[MessageCodec, tuple[str, ...]], int] = {}
        self._cycles = self._counter = self._unfed = 0
        self._taken_at: int | None = None
        self._faults: list[InjectedFault] = []
        self._driven = self._own_point
        # The first cycle runs now: it shows which measurements the plant has.
        self._results: list[dict[str, float]] = self._run_plants()
        self.missing = config.measurements.keys() - self._results[0].keys() - {self._speed}
        """The config's measurements that the plant does not give."""
        if not self._results[0]:
            raise InputError(
                f"--plant: its step() returns none of the measurements {', '.join(config.measurements)}. "
                "Use these names, or rename the config's."
            )

    @classmethod
    def from_config(cls, config: Config, plant: PlantSpec = None) -> "Controller":
        settings = validate(SimulatorSettings, config.simulator, "simulator")
        return cls(config, settings, make_plants(plant, config, settings))

    def receive(self, frame: can.Message) -> None:
        """Take a frame from the bus. Only a whole, fresh command counts, also for the watchdog."""
        message = self._layout.find(frame)
        if not message or message.message.name not in self._layout.commands or self._struck("lose_commands"):
            return
        try:
            values, words = message.decode(frame)
        except DamagedFrame:
            return
        if message.alive and values:
            page, count, wrap = (message, tuple(values)), message.alive.bits(words), message.alive.modulus
            ahead = (count - self._alive.get(page, count - 1)) % wrap
            self._alive[page] = count
            if not 0 < ahead <= wrap // 2:  # or a late one could take control again after the hand-back
                return
        if values.get(ENABLE, 1) and any(map(math.isnan, values.values())):
            log.warning("Controller: refused a command outside the limits.")
            return
        self._unfed = 0
        if self._struck("ignore"):
            values = {name: values[name] for name in (ENABLE, FUEL_CUT) if name in values}
        self._command |= {name: value for name, value in values.items() if not math.isnan(value)}
        if self._command.get(FUEL_CUT):
            self._enter("fuel_cut", "the rig asked for it")
        elif self.state != "fuel_cut" and not self._command.get(ENABLE):
            self._enter("own", "the rig handed back control")
        elif self.state == "own":
            self._enter("rig", "the rig took control")
            self._taken_at = self._cycles if self._taken_at is None else self._taken_at

    def cycle(self) -> list[can.Message]:
        """Run one engine cycle, and return the frames that reach the bus in it."""
        if self.settings.faults and self._taken_at is not None:
            self._inject(self._cycles - self._taken_at)
        self._unfed += 1
        if self.state == "rig" and self._unfed > self.settings.watchdog:
            self._enter("fallback", "the rig's heartbeat stopped")
        self._pipeline.append({name: self._command.get(name, own) for name, own in self._own_point.items()})
        commanded = self._pipeline.popleft()
        self.applied = commanded if self.state == "rig" else self._own_point
        if self.state == "fuel_cut" and FUEL in self.applied:
            self.applied = self.applied | {FUEL: 0.0}

        stuck = {str(fault.signal): self._driven[str(fault.signal)] for fault in self._struck("stick")}
        self._driven = self.applied | stuck
        results = self._results or self._run_plants()
        self._results = []
        self._report(self._by_column(results))
        frames = self._outbox.pop(self._cycles, [])
        self._cycles += 1
        self._counter += 1
        return self._wire.carry(frames, self._faults)

    def _run_plants(self) -> list[dict[str, float]]:
        results = [run_cycle(plant, self._driven, self._sources) for plant in self.plants]
        if count := getattr(self.plants[0], "outside_cycles", 0):
            if not self.outside:
                log.warning("Cycle %d drives the model outside its data.", self._cycles)
            self.outside = self.outside[0] if self.outside else self._cycles, count
        return results

    def _by_column(self, results: Sequence[Mapping[str, float]]) -> dict[str, float]:
        values = self.applied | {IN_CONTROL: self.state == "rig", self._speed: self.settings.speed}
        for name, columns in self._sources.items():
            if name in results[0]:
                for number, column in enumerate(columns):
                    values[column] = results[number % len(results)].get(name, math.nan)
            elif name in self._positions:  # a plant without phasers is where it is driven
                values |= dict.fromkeys(columns, self._driven[self._positions[name]])
        for fault in self._struck("set", "not_available"):
            for column in self._columns(fault):
                values[column] = math.nan if fault.value is None else fault.value
        return values

    def _report(self, values: Mapping[str, float]) -> None:
        spoiled = {
            field.column: _past_range(field)
            for fault in self._struck("out_of_range")
            for message in self._timing
            for field in message.fields
            if field.column in self._columns(fault)
        }
        for message, (interval, delay) in self._timing.items():
            if self._counter % interval == 0:
                self._outbox[self._cycles + delay] += message.encode(
                    values, self._counter // interval, spoiled
                )

    def _interval(self, message: MessageCodec) -> int:
        """Slow signals are sent twice within their `max_age`."""
        return max(min(self._layout.max_ages.get(field.column, 0) for field in message.fields) // 2, 1)

    def _inject(self, age: int) -> None:
        self._faults = [f for f in self.settings.faults if f.at <= age < f.at + (f.cycles or math.inf)]
        if any(fault.at == age for fault in self._struck("restart")):
            self._counter = 0
            self._enter("fallback", "it restarted")

    def _struck(self, *kinds: str) -> list[InjectedFault]:
        return [fault for fault in self._faults if fault.kind in kinds] if self._faults else self._faults

    def _columns(self, fault: InjectedFault) -> list[str]:
        return self._sources.get(str(fault.signal), [str(fault.signal)])

    def _enter(self, state: ControllerState, reason: str) -> None:
        if state != self.state:
            self.state = state
            level = logging.INFO if self.announces else logging.DEBUG
            log.log(level, "Controller: %s at cycle %d: %s.", state, self._cycles, reason)


def _past_range(field: SignalCodec) -> SignalCodec:
    return replace(field, lowest=field.highest + 1, highest=field.highest + 1)


def _check_names(config: Config, settings: SimulatorSettings, layout: DbcBinding) -> None:
    if config.second_bus:
        raise InputError("second_bus: the simulator has one bus. Leave it out to rehearse.")
    references: list[tuple[str, str | None, Mapping[str, object]]] = [
        *(("own_point", name, config.actuators) for name in settings.own_point),
        *(("faults", fault.message, layout.reports) for fault in settings.faults),
        *(
            ("faults", f.signal, config.actuators if f.kind == "stick" else config.units)
            for f in settings.faults
        ),
    ]
    for key, name, known in references:
        if name is not None and name not in known:
            raise InputError(f"simulator.{key}: there is no {name!r}. {suggest(name, known)}")
