"""Putting commands on the bus, repeating them, and noticing those that may not have gone out in time."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence

import can

from hcci.base.errors import InputError
from hcci.data.can.assembly import Assembler
from hcci.data.can.dbc_binding import CHANNELS, DbcBinding
from hcci.data.can.message_codec import MessageCodec
from hcci.data.can.pairing import DEADLINE, Tag
from hcci.rig.link.bus import BUS_ERRORS, MAX_DRIVER_DELAY_S, Clock

SEND_ERRORS = (*BUS_ERRORS, RuntimeError, ValueError)
"""Vector and PCAN raise the last two for a frame that is too long for their bus."""
REMEMBERED_FRAMES = 256
"""Of each message: more than an adapter can hold back before the run is aborted."""


class _Outbox:
    """What has been sent of one message."""

    def __init__(self, bus: can.BusABC, channel: str) -> None:
        self.bus, self.channel = bus, channel
        self.alive_counter = 0
        self.repeat_at = math.inf
        self.recent: deque[bytearray] = deque(maxlen=REMEMBERED_FRAMES)
        self.unconfirmed: deque[can.Message] = deque(maxlen=REMEMBERED_FRAMES)
        self.confirms = False
        """Whether the adapter hands back each frame once it has gone out."""

    def is_held_up(self, time: float) -> bool:
        return bool(self.unconfirmed) and time > self.unconfirmed[0].timestamp + MAX_DRIVER_DELAY_S


class Transmitter:
    """Sends on the caller's thread and has no timer, so that a hung loop sends nothing.

    Every frame goes to the assembler and the raw log, even if sending it failed: Kvaser still sends it then.
    """

    def __init__(
        self,
        binding: DbcBinding,
        buses: Sequence[can.BusABC],
        clock: Clock,
        assembler: Assembler,
        log_frame: Callable[[can.Message], None],
    ) -> None:
        self._clock, self._assembler, self._log_frame = clock, assembler, log_frame
        self._outboxes: dict[MessageCodec, _Outbox] = {}
        for name, message in binding.commands.items():
            number = int(message.settings.second_bus)
            if number >= len(buses):
                raise InputError(f"link.messages.{name}.second_bus: only one bus was given. Give both.")
            self._outboxes[message] = _Outbox(buses[number], CHANNELS[number])
        self._values: Mapping[str, float] = {}
        self._tag: Tag | None = None
        self.repeat_at = math.inf
        """When `repeat` next has something to send, in seconds."""
        self._held_up = False
        self.failures = 0
        """Commands in a row that could not be sent, or that the adapter still holds."""
        self.last_error = ""

    def send(self, values: Mapping[str, float], tag: Tag) -> None:
        """Send a new command, with `values` by the binding's names."""
        self._values, self._tag = values, tag
        failed, self._held_up = self._held_up, False
        for message, outbox in self._outboxes.items():
            failed |= not self._send_message(message, outbox)
        self.failures = self.failures + 1 if failed else 0

    def repeat(self) -> None:
        """Send those messages of the last command again whose `period` has passed."""
        now = self._clock.now()
        for message, outbox in self._outboxes.items():
            if outbox.repeat_at <= now:
                self._send_message(message, outbox)

    def confirm(self, message: MessageCodec, frame: can.Message) -> bool:
        """Take a received frame of a message that the rig sends. Returns whether it was the rig's own."""
        outbox = self._outboxes[message]
        if frame.data not in outbox.recent:
            return False
        if any(sent.data == frame.data for sent in outbox.unconfirmed):
            outbox.confirms = True
            self.failures = 0
            self.check_progress(frame.timestamp)
            while outbox.unconfirmed.popleft().data != frame.data:
                pass
        return True

    def check_progress(self, time: float) -> None:
        """Given the time of a frame on the bus, doubt any command that should have gone out before it."""
        for outbox in self._outboxes.values():
            if outbox.confirms and outbox.is_held_up(time) and self._assembler.lateness(time) > DEADLINE:
                self._held_up = True
                self._distrust("delayed send", time)

    def _send_message(self, message: MessageCodec, outbox: _Outbox) -> bool:
        if not self._values.keys() >= message.columns:
            outbox.repeat_at = math.inf  # set points go out only while the rig is in control
            self.repeat_at = min(each.repeat_at for each in self._outboxes.values())
            return True
        outbox.alive_counter += 1
        succeeded = True
        for frame in message.encode(self._values, outbox.alive_counter):
            try:
                outbox.bus.send(frame, MAX_DRIVER_DELAY_S)
            except SEND_ERRORS as error:
                self.last_error = str(error)
                succeeded = False
            frame.timestamp = round(self._clock.now(), 6)
            frame.is_rx, frame.channel = False, outbox.channel
            outbox.recent.append(frame.data)
            outbox.unconfirmed.append(frame)
            self._assembler.take(message, frame, self._tag)
            self._log_frame(frame)
        if not succeeded:
            self._distrust("failed send", self._clock.now())
        if period := message.settings.period:
            outbox.repeat_at = self._clock.now() + period
            self.repeat_at = min(each.repeat_at for each in self._outboxes.values())
        return succeeded

    def _distrust(self, problem: str, time: float) -> None:
        """The raw log gets an error frame, which puts the same rows in doubt when it is read again."""
        self._assembler.distrust_commands(problem)
        self._log_frame(can.Message(round(time, 6), is_error_frame=True))
