"""Recording what is on the bus for a few seconds. Nothing here can send."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing

import can

from hcci.data.can.assembly import Assembler
from hcci.data.can.dbc_binding import DbcBinding
from hcci.data.can.message_codec import DamagedFrame, MessageCodec
from hcci.rig.link.bus import BUS_ERRORS, Receiver, clock_of
from hcci.rig.link.link import RETRY_S

MAX_RETRANSMISSION_GAP_S = 0.005
"""A frame that nobody acknowledges is sent again at once: within 2 ms at 125 kbit/s."""
MIN_RETRANSMISSIONS = 30


class Traffic:
    """What was on the bus."""

    def __init__(self, binding: DbcBinding) -> None:
        self._binding = binding
        self._assembler = Assembler(binding)
        self.faults, self.senders = self._assembler.problems, self._assembler.senders
        self.frames = self.cycles = 0
        self.other_senders: set[str] = set()
        self.unknown_ids: Counter[int] = Counter()
        self.samples: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
        """Time stamps and values, by column. Of a report that a timer repeats, only each cycle's first."""
        self.damage: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """Why frames could not be decoded, by message."""
        self.unacknowledged = False
        """Whether a sender was stuck on one frame, as it is when its only partner listens passively."""
        self._last_counts: dict[str, int] = {}
        self._last_frames: dict[object, tuple[can.Message, int]] = {}
        """By bus, with the number of times that it came in a row."""

    def add(self, frame: can.Message) -> None:
        self.frames += 1
        codec = self._binding.find(frame)
        if codec and codec.message.name in self._binding.commands:
            self.other_senders.add(codec.message.name)
            return
        self.cycles += sum(cycle.doubt in ("", "not in control") for cycle in self._assembler.receive(frame))
        if frame.is_error_frame:
            return
        self._count_retransmissions(frame)
        if not codec:
            self.unknown_ids[frame.arbitration_id] += 1
        elif self.senders.accepts(codec.message, frame.arbitration_id):
            self._sample(codec, frame)

    def _count_retransmissions(self, frame: can.Message) -> None:
        last, count = self._last_frames.get(frame.channel, (frame, 0))
        same = (frame.arbitration_id, frame.data) == (last.arbitration_id, last.data)
        count = count + 1 if same and frame.timestamp - last.timestamp < MAX_RETRANSMISSION_GAP_S else 1
        self._last_frames[frame.channel] = frame, count
        self.unacknowledged |= count > MIN_RETRANSMISSIONS

    def _sample(self, codec: MessageCodec, frame: can.Message) -> None:
        try:
            values, words = codec.decode(frame)
        except DamagedFrame as error:
            self.damage[codec.message.name][str(error)] += 1
            return
        for column, value in values.items():
            if codec.cycle and column in self._binding.cyclic:
                count = codec.cycle.bits(words)
                if count == self._last_counts.get(column):
                    continue
                self._last_counts[column] = count
            self.samples[column].append((frame.timestamp, value))


def record_traffic(binding: DbcBinding, buses: Sequence[can.BusABC], seconds: float) -> Traffic:
    traffic = Traffic(binding)
    for frame in _frames(buses, seconds, traffic.faults):
        traffic.add(frame)
    return traffic


def _frames(buses: Sequence[can.BusABC], seconds: float, problems: Counter[str]) -> Iterator[can.Message]:
    clock = clock_of(buses[0])
    end = clock.now() + seconds
    with closing(Receiver(buses)) as receiver:
        while (left := end - clock.now()) > 1e-4:
            try:
                if frame := receiver.receive(left):
                    yield frame
            except BUS_ERRORS as error:
                problems[f"receive error ({error})"] += 1
                clock.sleep(RETRY_S)
