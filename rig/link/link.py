"""The rig's end of the bus: reports in, commands out, and a fault when the link cannot be trusted."""

from collections import Counter, deque
from collections.abc import Callable, Sequence

import can

from hcci.data.can.assembly import Assembler, CycleData
from hcci.data.can.dbc_binding import ENABLE, FUEL_CUT, DbcBinding
from hcci.data.wiring import FRAME_LOST
from hcci.rig.link.bus import BUS_ERRORS, Clock, Receiver
from hcci.rig.supervisor.inputs import Fault, Silence
from hcci.rig.supervisor.state import Command

SILENCES = 4
"""How many times silence is noticed within `link.timeout`. Each time the command is sent again."""
SHORTEST_TIMEOUT = 6
"""In cycles. With less, the gap between two reports would pass for silence."""
FIRST_WAIT = 5
"""How many timeouts the first report may take, since it waits for the slowest signal."""
MAX_BLIND = 5
"""Incomplete cycles in a row after which the engine goes to the safe point: its guards may be blind."""
MAX_FAILED_SENDS = 5
SEND_TIMEOUT = 0.005
RETRY = 0.005
"""Seconds before a bus that raised is read again. A dead one raises at once, every time."""
_BACKLOG = 50
"""Frames that may come without a report before a busy bus counts as silent."""

LinkInput = CycleData | Silence | Fault


class Link:
    def __init__(
        self,
        layout: DbcBinding,
        buses: Sequence[can.BusABC],
        keep: Callable[[can.Message], None],
        *,
        armed: bool,
        first_cycle: int = 0,
    ) -> None:
        """`keep` is given each frame that belongs in the raw log."""
        self._layout, self._settings = layout, layout.wiring.link
        self._bus, self._keep, self._armed = buses[0], keep, armed
        self._receiver = Receiver(buses)
        self._clock = self._bus if isinstance(self._bus, Clock) else Clock()
        self._assembler = Assembler(layout, first_cycle=first_cycle)
        self._commands = list(layout.commands.values())
        self._own: deque[bytearray] = deque(maxlen=32 * len(self._commands))
        self._sent = self._failed_sends = self._silences = self._unheard = self._disobeyed = 0
        self._enabled = self._had_control = False
        self._last: CycleData | None = None
        self._error = ""
        self._last_send = self._longest_pause = 0.0
        self.problems: Counter[str] = self._assembler.problems

    def discard_backlog(self) -> None:
        """Drop what piled up since the bus was opened: it says where the engine was, not where it is."""
        deadline = self._clock.now() + self._settings.timeout
        while self._clock.now() < deadline and self._receive(0):
            pass

    def close(self) -> None:
        self._receiver.close()

    def listen(self) -> list[LinkInput]:
        """Wait for the next cycle's report, or for long enough to call it silence."""
        now = self._clock.now
        deadline = now() + self._settings.timeout / SILENCES
        frames = 0
        while (frame := self._receive(max(deadline - now(), 0.001))) is not None:
            if heard := self._take(frame):
                return heard
            if (frames := frames + 1) > _BACKLOG and now() > deadline:
                break
        self._silences += 1
        if self._silences < SILENCES * (1 if self._last else FIRST_WAIT):
            return [Silence()]
        seconds = self._silences * self._settings.timeout / SILENCES
        missing = (
            "" if self._last else f"; never received: {', '.join(self._assembler.missing) or 'a whole cycle'}"
        )
        return [Silence(), self._fault(f"the controller was silent for {seconds:g} s{missing}")]

    def send(self, command: Command) -> Fault | None:
        """Put a command on the bus, if armed. Its alive counter is the heartbeat."""
        if not self._armed:
            return None
        values = dict(zip(self._layout.wiring.actuators, command.levels, strict=True))
        values[ENABLE], values[FUEL_CUT] = command.enable, command.fuel_cut
        self._enabled = command.enable and not command.fuel_cut
        self._sent += 1
        try:
            for message in self._commands:
                for frame in message.encode(values, self._sent):
                    self._bus.send(frame, SEND_TIMEOUT)
                    frame.timestamp, frame.is_rx = round(self._clock.now(), 6), False
                    self._own.append(frame.data)
                    self._assembler.take(message, frame, command.tag)
                    self._keep(frame)
        except BUS_ERRORS as error:
            self._note("failed send", error)
            self._failed_sends += 1
            return self._fault("commands cannot be sent") if self._failed_sends == MAX_FAILED_SENDS else None
        now = self._clock.now()
        self._longest_pause = max(self._longest_pause, now - (self._last_send or now))
        self._failed_sends, self._last_send = 0, now
        return None

    def _receive(self, timeout: float) -> can.Message | None:
        while True:
            try:
                return self._receiver.receive(timeout)
            except BUS_ERRORS as error:
                self._note("receive error", error)
                self._clock.sleep(RETRY)
                if (timeout := timeout - RETRY) <= 0:
                    return None

    def _take(self, frame: can.Message) -> list[LinkInput]:
        message = self._layout.find(frame)
        if message in self._commands:
            if frame.data in self._own:  # some adapters hand back what they have sent
                return []
            return [Fault(f"another node sends {message.message.name}, the rig's own message")]
        if message is None and not frame.is_error_frame:
            return []
        self._keep(frame)
        heard: list[LinkInput] = []
        for report in self._assembler.take(message, frame) if message else self._assembler.receive(frame):
            heard.append(report)
            unheard = self._unheard
            if trouble := self._judge(report):
                heard.append(self._fault(trouble))
            elif unheard < MAX_BLIND <= self._unheard:
                heard.append(Silence("reports are incomplete"))
        return heard

    def _judge(self, report: CycleData) -> str:
        """What is wrong with the link, in the light of one more report."""
        first, period = self._last is None, self._assembler.numbering.period
        lost = report.cycle - self._last.cycle - 1 if self._last else 0
        unheard = report.doubt in (FRAME_LOST, "counters out of step")
        longest = self._unheard + lost + unheard
        self._last, self._silences, self._unheard = report, 0, longest if unheard else 0
        following = report.obeyed and report.in_control is not False
        self._disobeyed = self._disobeyed + 1 if self._enabled and not following else 0
        if first and self._settings.timeout < SHORTEST_TIMEOUT * period:
            return (
                f"link.timeout is too short for cycles of {period:.3g} s. Check the engine's speed, "
                f"or make it {2 * SILENCES * period:.2g} or more"
            )
        if self._assembler.numbering.restarts:
            return "the controller restarted: its cycle counter jumped"
        if self._enabled and self._had_control and report.in_control is False:
            pause = f"the rig's longest pause between commands was {self._longest_pause:.2f} s"
            return f"the controller took back control, by its watchdog or a restart; {pause}"
        self._had_control |= self._enabled and bool(report.in_control)
        if longest > self._settings.max_lost:
            return f"{longest} cycles in a row were lost or incomplete"
        if self._disobeyed > self._settings.max_lost:
            return f"the controller ignored the commands of {self._disobeyed} cycles"
        return ""

    def _note(self, problem: str, error: Exception) -> None:
        self.problems[problem] += 1
        self._error = f"; last error: {error}"

    def _fault(self, reason: str) -> Fault:
        counts = ", ".join(f"{count} × {problem}" for problem, count in self.problems.most_common(4))
        return Fault(f"{reason} ({counts}{self._error})" if counts else reason)
