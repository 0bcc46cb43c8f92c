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
from hcci.data.cycles import cycle_period
from hcci.rig.config.config import Config
from hcci.simulator.faults import FrameFaults
from hcci.simulator.plants import Plant, PlantSpec, make_plants, step_plant
from hcci.simulator.settings import InjectedFault, SimulatorSettings

log = logging.getLogger(__name__)

ControllerState = Literal["own", "rig", "fallback", "fuel_cut"]
FUEL = "fuel_mass"
"""The actuator that a fuel cut sets to 0."""


class Controller:
    """The simulated engine controller. `from_config` makes one, and `LockStepBus` or `Server` runs it.

    Args:
        config: Gives the DBC, the signals and the safe point.
        settings: The config's `simulator` section.
        plants: One engine for each cylinder.
    """

    def __init__(self, config: Config, settings: SimulatorSettings, plants: Sequence[Plant]) -> None:
        self.settings, self.plants = settings, plants
        self.period = cycle_period(settings.speed)
        """Seconds per cycle."""
        self.state: ControllerState = "own"
        self.logs_states = True
        """Whether each change of state is logged."""
        self.first_outside_cycle: int | None = None
        """If the plant is an identified model: the first cycle that drove it outside its data."""
        self.set_points = _first_set_points(config, settings, plants[0])
        """The conditions that the test cell has been asked for, over the bus or by its operator."""
        # The cell listens for every set point, whatever the rig's operating points are.
        self._binding = DbcBinding(config, dict.fromkeys(config.set_points))
        self._frame_faults = FrameFaults(self._binding)
        _check_names(config, settings, self._binding)
        idle = config.model_copy(update={"safe_point": config.safe_point | settings.own_point})
        self._drives = {name: list(config.drives(name)) for name in config.actuators}
        self._own_point = {
            column: level
            for name, level in idle.require_safe_point().items()
            for column in self._drives[name]
        }
        self.applied = self._own_point
        """The set values in the last cycle, without trims. A second cylinder's own is named as `fuel[2]`."""
        self._sources = {name: list(config.sources(name)) for name in config.measurements}
        self._per_cylinder = {name: columns for name, columns in self._sources.items() if len(columns) > 1}
        self._speed_column = config.link.speed
        self._positions = {
            name: measurement.position_of
            for name, measurement in config.measurements.items()
            if measurement.position_of
        }
        self._timing = {
            codec: (self._interval(codec), round(codec.settings.delay))
            for codec in self._binding.reports.values()
        }
        report_delay = max(delay for _, delay in self._timing.values())
        self._pipeline = deque([self._own_point] * max(config.link.latency - report_delay - 1, 0))
        self._outbox: defaultdict[int, list[can.Message]] = defaultdict(list)
        self._command: dict[str, float] = {}
        self._alive_counters: dict[tuple[MessageCodec, tuple[str, ...]], int] = {}
        self._cycles = self._counter = self._cycles_without_command = 0
        self._first_controlled_cycle: int | None = None
        self._faults: list[InjectedFault] = []
        self._driven = self._own_point
        # The first cycle runs now: it shows which measurements the plant has.
        self._first_results: list[dict[str, float]] = self._run_plants()
        given = {*self._first_results[0], self._speed_column, *config.asked_ranges}
        self.missing = config.measurements.keys() - given
        """The config's measurements that the plant does not give."""
        if not self._first_results[0]:
            raise InputError(
                f"--plant: its step() returns none of the measurements {', '.join(config.measurements)}. "
                "Use these names, or rename the config's."
            )

    @classmethod
    def from_config(cls, config: Config, plant: PlantSpec = None) -> "Controller":
        """The controller that a config describes.

        Args:
            config: A loaded config.
            plant: The engine: a `Plant` class, "file.py:Class", "module:Class" or the path of a model.json.
                By default the built-in `Engine`.
        """
        settings = validate(SimulatorSettings, config.simulator, "simulator")
        return cls(config, settings, make_plants(plant, config, settings))

    @property
    def outside_cycles(self) -> int:
        """If the plant is an identified model: how many cycles drove it outside its data."""
        return getattr(self.plants[0], "outside_cycles", 0)

    def receive(self, frame: can.Message) -> None:
        """Take a frame from the bus. Only a whole, fresh command counts, also for the watchdog."""
        message = self._binding.find(frame)
        if (
            not message
            or message.message.name not in self._binding.commands
            or self._active_faults("lose_commands")
        ):
            return
        try:
            values, words = message.decode(frame)
        except DamagedFrame:
            return
        if message.message.name in self._binding.set_point_messages:
            self.set_points |= {name: value for name, value in values.items() if math.isfinite(value)}
            return
        if message.alive and values:
            page = message, tuple(values)  # each page of a multiplexed message counts for itself
            count = message.alive.bits(words)
            ahead = (count - self._alive_counters.get(page, count - 1)) % message.alive.modulus
            self._alive_counters[page] = count
            # A late frame must not take control again after the hand-back.
            if not 0 < ahead <= message.alive.modulus // 2:
                return
        if values.get(ENABLE, 1) and not all(map(math.isfinite, values.values())):
            log.warning("Controller: refused a command outside the limits.")
            return
        self._cycles_without_command = 0
        if self._active_faults("ignore"):
            values = {name: values[name] for name in (ENABLE, FUEL_CUT) if name in values}
        self._command |= {name: value for name, value in values.items() if math.isfinite(value)}
        if self._command.get(FUEL_CUT):
            self._enter("fuel_cut", "the rig asked for it")
        elif self.state != "fuel_cut" and not self._command.get(ENABLE):
            self._enter("own", "the rig handed back control")
        elif self.state == "own":
            self._enter("rig", "the rig took control")
            if self._first_controlled_cycle is None:
                self._first_controlled_cycle = self._cycles

    def cycle(self) -> list[can.Message]:
        """Run one engine cycle, and return the frames that reach the bus in it."""
        if self.settings.faults and self._first_controlled_cycle is not None:
            self._activate_faults(self._cycles - self._first_controlled_cycle)
        self._cycles_without_command += 1
        if self.state == "rig" and self._cycles_without_command > self.settings.watchdog:
            self._enter("fallback", "the rig's heartbeat stopped")
        self._pipeline.append({name: self._command.get(name, own) for name, own in self._own_point.items()})
        commanded = self._pipeline.popleft()
        self.applied = commanded if self.state == "rig" else self._own_point
        if self.state == "fuel_cut" and FUEL in self.applied:
            self.applied = self.applied | {
                column: 0.0 - self._binding.drives[column].trim for column in self._drives[FUEL]
            }

        before, self._driven = self._driven, dict(self.applied)
        for fault in self._active_faults("stick"):
            self._driven |= {column: before[column] for column in self._columns(fault)}
        results = self._first_results or self._run_plants()
        self._first_results = []
        if self._speed_column in self.set_points:
            speed = results[0].get(self._speed_column, self.set_points[self._speed_column])
            self.period = cycle_period(speed) if speed > 0 else self.period
        self._queue_reports(self._by_column(results))
        frames = self._outbox.pop(self._cycles, [])
        self._cycles += 1
        self._counter += 1
        return self._frame_faults.apply(frames, self._faults)

    def _run_plants(self) -> list[dict[str, float]]:
        results = [
            step_plant(plant, self._cylinder_command(number), self._sources)
            for number, plant in enumerate(self.plants)
        ]
        if self.first_outside_cycle is None and self.outside_cycles:
            log.warning("Cycle %d drives the model outside its data.", self._cycles)
            self.first_outside_cycle = self._cycles
        return results

    def _cylinder_command(self, number: int) -> dict[str, float]:
        """What the cylinder with this index is driven with: its own signals, or those that all share."""
        command = dict(self.set_points)
        for name, columns in self._drives.items():
            column = columns[number % len(columns)]
            command[name] = self._driven[column] + self._binding.drives[column].trim
        return command

    def _by_column(self, results: Sequence[Mapping[str, float]]) -> dict[str, float]:
        values = self.applied | {IN_CONTROL: self.state == "rig", self._speed_column: self.settings.speed}
        values |= self.set_points  # a condition that the plant does not give is as it was asked for
        values |= results[0]  # a signal that the cylinders share is the first one's
        for name, columns in self._per_cylinder.items():
            if name in results[0]:
                for number, column in enumerate(columns):
                    values[column] = results[number % len(results)].get(name, math.nan)
        for name, actuator in self._positions.items():
            if name not in results[0]:  # a plant without phasers is where it is driven
                for number, column in enumerate(self._sources[name]):
                    values[column] = self._cylinder_command(number)[actuator]
        for fault in self._active_faults("set", "not_available"):
            for column in self._columns(fault):
                values[column] = math.nan if fault.value is None else fault.value
        return values

    def _queue_reports(self, values: Mapping[str, float]) -> None:
        out_of_range: dict[str, SignalCodec] = {}
        for fault in self._active_faults("out_of_range"):
            fields = (field for message in self._timing for field in message.fields)
            out_of_range |= {f.column: _beyond_range(f) for f in fields if f.column in self._columns(fault)}
        for message, (interval, delay) in self._timing.items():
            if self._counter % interval == 0:
                self._outbox[self._cycles + delay] += message.encode(
                    values, self._counter // interval, out_of_range
                )

    def _interval(self, message: MessageCodec) -> int:
        """Slow signals are sent twice within their `max_age`."""
        return max(min(self._binding.max_ages.get(field.column, 0) for field in message.fields) // 2, 1)

    def _activate_faults(self, age: int) -> None:
        self._faults = [f for f in self.settings.faults if f.at <= age < f.at + (f.cycles or math.inf)]
        if any(fault.at == age for fault in self._active_faults("restart")):
            self._counter = 0
            self._enter("fallback", "it restarted")

    def _active_faults(self, *kinds: str) -> list[InjectedFault]:
        return [fault for fault in self._faults if fault.kind in kinds] if self._faults else []

    def _columns(self, fault: InjectedFault) -> list[str]:
        name = str(fault.signal)
        return self._sources.get(name) or self._drives.get(name, [name])

    def _enter(self, state: ControllerState, reason: str) -> None:
        if state != self.state:
            self.state = state
            level = logging.INFO if self.logs_states else logging.DEBUG
            log.log(level, "Controller: %s at cycle %d: %s.", state, self._cycles, reason)


def _first_set_points(config: Config, settings: SimulatorSettings, plant: Plant) -> dict[str, float]:
    """A user's plant begins at a campaign's first point, or at `simulator.speed` if that is given."""
    if not config.operating_points:
        return {}
    from hcci.simulator.engine import Engine  # it takes long to import

    if isinstance(plant, Engine):
        return {}
    first = config.operating_points[0].conditions
    if config.link.speed in first and "speed" in settings.model_fields_set:
        first[config.link.speed] = settings.speed
    return first


def _beyond_range(field: SignalCodec) -> SignalCodec:
    return replace(field, lowest=field.highest + 1, highest=field.highest + 1)


def _check_names(config: Config, settings: SimulatorSettings, binding: DbcBinding) -> None:
    if config.second_bus:
        raise InputError("second_bus: the simulator has one bus. Leave it out to rehearse.")
    references: list[tuple[str, str | None, Mapping[str, object]]]
    references = [("own_point", name, config.actuators) for name in settings.own_point]
    for fault in settings.faults:
        references.append(("faults", fault.message, binding.reports))
        references.append(
            ("faults", fault.signal, config.actuators if fault.kind == "stick" else config.units)
        )
    for key, name, known in references:
        if name is not None and name not in known:
            raise InputError(f"simulator.{key}: there is no {name!r}. {suggest(name, known)}")
