"""A wiring bound to its DBC: where each of our signals lies in which frame, and in what steps."""

from collections.abc import Mapping
from dataclasses import replace

import can
from cantools.database import Message

from hcci.base.errors import InputError, suggest
from hcci.data.can.dbc_file import load_dbc
from hcci.data.can.j1939 import parameter_group
from hcci.data.can.message_codec import MessageCodec
from hcci.data.can.signal_codec import SignalCodec
from hcci.data.limits import Interval
from hcci.data.wiring import Actuator, MessageSettings, Scaling, Wiring

# The link's own bits. No measurement can have such a name.
ENABLE, FUEL_CUT, IN_CONTROL = "_enable", "_fuel_cut", "_in_control"
CHANNELS = ("can0", "can1")
"""What the first and the second bus are called in a raw log."""
LONG_COUNTER = 64
"""A cycle counter with at least so many values cannot wrap unseen before silence ends the run."""


class DbcBinding:
    """The messages that the rig sends (`commands`) and those that it reads (`reports`), by name.

    `asked` gives the conditions whose set points are in use, each with any values that it must carry.
    """

    def __init__(self, wiring: Wiring, asked: Mapping[str, Interval | None] | None = None) -> None:
        self.wiring = wiring
        self.commands: dict[str, MessageCodec] = {}
        self.reports: dict[str, MessageCodec] = {}
        link = wiring.link
        dbc = load_dbc(link.dbc, link.encoding)
        self._messages = {message.name: message for message in dbc.messages}
        self._flaws = dbc.flaws
        self._settings = {
            name.replace("{cylinder}", str(number)): settings
            for name, settings in link.messages.items()
            for number in range(1, wiring.cylinders + 1)
        }
        for name in self._settings:
            self._message(name, "link.messages")

        for name, actuator in wiring.actuators.items():
            self._add_actuator(name, actuator)
        for name, measurement in wiring.measurements.items():
            for column, source in wiring.sources(name).items():
                key = f"measurements.{name}.signal"
                codec, field = self._bind(self.reports, column, source, key, measurement)
                codec.add(field.within(measurement.valid_range) if measurement.valid else field)
        for codecs, column, flag in (
            (self.commands, ENABLE, link.enable),
            (self.commands, FUEL_CUT, link.fuel_cut),
            (self.reports, IN_CONTROL, link.in_control),
        ):
            if flag:
                key = f"link.{column[1:]}"
                codec, field = self._bind(codecs, column, flag, key, None)
                field.check_carries(Interval(0, 1), key)
                codec.add(field)

        self.set_point_messages = self._bind_set_points(asked or {})
        """Those of `commands` that go to the test cell, and not to the engine's controller."""
        self.commands |= self.set_point_messages

        for name, codec in self.commands.items():
            if name in self.reports:
                raise InputError(f"{name} is both sent and read. Take echoes from the controller's messages.")
            if name in self._flaws:  # a signal that was left out would be sent as zeros
                raise InputError(f"{self._flaws[name]} The rig sends this message, so fix it.")
            codec.check_sendable()
        for name, codec in self.reports.items():
            if codec.settings.period:
                raise InputError(
                    f"link.messages.{name}.period repeats a message that the rig sends. Leave it out here: "
                    "a report on a timer needs only its cycle counter."
                )
        self.max_ages = {
            column: measurement.max_age
            for name, measurement in wiring.measurements.items()
            for column in wiring.sources(name)
            if measurement.max_age
        }
        """For each column that comes on its own timer, for how many cycles its last value holds."""
        self.cyclic = {
            field.column: codec
            for codec in self.reports.values()
            for field in codec.fields
            if field.column not in (IN_CONTROL, *self.max_ages)
        }
        """The columns that come in every cycle, each with its message."""
        if not self.cyclic:
            raise InputError("measurements: all have a max_age. At least one must come in every cycle.")
        self.delay = max(codec.settings.delay for codec in self.cyclic.values())
        """By how many cycles the last results of a cycle follow its first."""
        if link.latency <= self.delay:
            raise InputError(
                f"link.latency: results that come {self.delay:g} cycles late cannot be answered within "
                f"{link.latency}. Set it to {int(self.delay) + 1} or more; `hcci check --arm` measures it."
            )
        self.drives = {
            column: drive for name in wiring.actuators for column, drive in wiring.drives(name).items()
        }
        """Each signal that an actuator sets. Its codec adds the trim when writing, and takes it off again."""
        self.echoed = all(drive.echo for drive in self.drives.values())
        counted = all(
            codec.cycle and codec.counted and codec.cycle.modulus >= LONG_COUNTER
            for codec in self.cyclic.values()
        )
        self.timed = not (self.echoed and counted)
        """Whether rows depend on the frames' timestamps, for want of an echo or a long cycle counter."""
        self._two_buses = any(settings.second_bus for settings in self._settings.values())
        self._by_id = {
            (codec.message.frame_id, codec.message.is_extended_frame, codec.settings.second_bus): codec
            for codec in (self.commands | self.reports).values()
        }
        self._by_group = {
            (parameter_group(codec.message.frame_id), codec.settings.second_bus): codec
            for codec in sorted(self.reports.values(), key=lambda codec: codec.message.frame_id & 0xFF)
            if codec.is_j1939
        }
        """Of several messages in one group, that with the address 0xFE, for any sender, comes last."""
        self._extended_ids = {message.frame_id for message in dbc.messages if message.is_extended_frame}

    def find(self, frame: can.Message) -> MessageCodec | None:
        """The message that a frame is, if the wiring uses it. A J1939 report may come from any sender."""
        if frame.is_error_frame or frame.is_remote_frame:
            return None
        identifier, second = frame.arbitration_id, self._two_buses and frame.channel == CHANNELS[1]
        codec = self._by_id.get((identifier, frame.is_extended_id, second))
        if codec or not frame.is_extended_id or identifier in self._extended_ids:
            return codec
        return self._by_group.get((parameter_group(identifier), second))

    def _add_actuator(self, name: str, actuator: Actuator) -> None:
        key, limits = f"actuators.{name}", Interval(actuator.min, actuator.max)
        for column, drive in self.wiring.drives(name).items():
            codec, field = self._bind(self.commands, column, drive.signal, f"{key}.signal", actuator)
            field = replace(field, named=frozenset())
            field.check_carries(limits, key)
            field = field.within(limits)
            if field.lowest >= field.highest:
                raise InputError(f"{key}: the limits are closer than one step of {drive.signal}.")
            codec.add(replace(field, bias=field.bias - drive.trim))
            if drive.echo:
                codec, field = self._bind(self.reports, column, drive.echo, f"{key}.echo", actuator)
                codec.add(replace(field, bias=field.bias - drive.trim))

    def _bind_set_points(self, asked: Mapping[str, Interval | None]) -> dict[str, MessageCodec]:
        """The messages with the `asked` set points, and any others that share them."""
        codecs: dict[str, MessageCodec] = {}
        messages = {name: one.signal.partition(".")[0] for name, one in self.wiring.set_points.items()}
        in_use = {messages[name] for name in asked if name in messages}
        for name, set_point in self.wiring.set_points.items():
            key = f"measurements.{name}.set_point"
            if messages[name] not in in_use:
                continue
            if messages[name] in self.commands:
                raise InputError(
                    f"{key}: {messages[name]} goes out in every run. Give set points a message of their own."
                )
            codec, field = self._bind(codecs, name, set_point.signal, key, set_point)
            if values := asked.get(name):
                field.check_carries(values, key)
            codec.add(field)
        return codecs

    def _message(self, name: str, key: str) -> Message:
        if name not in self._messages:
            advice = self._flaws.get(name) or suggest(name, self._messages)
            raise InputError(f"{key}: the DBC has no message {name!r}. {advice}")
        return self._messages[name]

    def _bind(
        self, codecs: dict[str, MessageCodec], column: str, source: str, key: str, scaling: Scaling | None
    ) -> tuple[MessageCodec, SignalCodec]:
        name, dot, signal = source.partition(".")
        if not dot:
            known = [f"{m.name}.{s.name}" for m in self._messages.values() for s in m.signals]
            raise InputError(f"{key}: write {source!r} as Message.Signal. {suggest(source, known)}")
        if name not in codecs:
            codecs[name] = MessageCodec(self._message(name, key), self._settings.get(name, MessageSettings()))
        if name in self._flaws and all(known.name != signal for known in codecs[name].message.signals):
            raise InputError(f"{key}: {name} has no signal {signal!r}. {self._flaws[name]}")
        return codecs[name], codecs[name].bind(column, signal, key, scaling)
