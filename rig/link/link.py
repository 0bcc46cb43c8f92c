"""The rig's end of the bus: reports in, commands out, and a fault when the link cannot be trusted."""

from collections import Counter
from collections.abc import Callable, Sequence

import can

from hcci.base.wording import tally
from hcci.data.can.assembly import Assembler, CycleData
from hcci.data.can.dbc_binding import ENABLE, FUEL_CUT, DbcBinding
from hcci.data.wiring import FRAME_LOST
from hcci.rig.config.safety import Abort
from hcci.rig.link.bus import BUS_ERRORS, Receiver, clock_of
from hcci.rig.link.transmitter import Transmitter
from hcci.rig.supervisor.inputs import Cause, CauseKind, Fault, Missed, Silence
from hcci.rig.supervisor.state import Command

SILENCES_PER_TIMEOUT = 4
"""Silence is noticed after this part of `link.timeout`. From then on a command goes out for each cycle."""
MIN_TIMEOUT_CYCLES = 6
"""With less, the gap between two reports would pass for silence."""
FIRST_REPORT_TIMEOUTS = 5
"""How many timeouts the first report may take, since it waits for the slowest signal."""
MAX_INCOMPLETE = 5
"""Incomplete cycles in a row after which the engine goes to the safe point: its guards may be blind."""
MAX_FAILED_SENDS = 5
RETRY_S = 0.005
"""Seconds before a bus that raised is read again. A dead one raises at once, every time."""
MIN_WAIT_S = 0.001
"""Kvaser and Vector count whole milliseconds, and would not wait at all for less."""
MAX_FRAMES_WITHOUT_CYCLE = 50
"""Frames that may come without a report before a busy bus counts as silent."""

LinkInput = CycleData | Missed | Silence | Fault


class Link:
    """Receives cycles, sends commands, and watches for silence, lost cycles and ignored commands."""

    def __init__(
        self,
        binding: DbcBinding,
        buses: Sequence[can.BusABC],
        log_frame: Callable[[can.Message], None],
        *,
        armed: bool,
        first_cycle: int = 0,
    ) -> None:
        """`log_frame` is given each frame that belongs in the raw log."""
        self._binding = binding
        self._settings = binding.wiring.link
        self._log_frame = log_frame
        self._armed = armed
        self._clock = clock_of(buses[0])
        self._assembler = Assembler(binding, first_cycle=first_cycle)
        self._transmitter = Transmitter(binding, buses, self._clock, self._assembler, log_frame)
        self._receiver = Receiver(buses)
        self._commands = list(binding.commands.values())
        self._actuator_numbers = {
            column: number
            for number, name in enumerate(binding.wiring.actuators)
            for column in binding.wiring.drives(name)
        }
        self._answered = False
        """Whether a command was sent since `listen` last returned. Only then is it repeated."""
        self._silent_s = 0.0
        self._sent_in_cycle: int | None = None
        # These count consecutive occurrences.
        self._incomplete_cycles = self._ignored_cycles = 0
        self._enabled = self._had_control = False
        self._last_cycle: CycleData | None = None
        self._last_error = ""
        self._last_send = self._longest_pause = 0.0
        self.problems: Counter[str] = self._assembler.problems

    def discard_backlog(self) -> None:
        """Drop the frames that were buffered since the bus was opened, which are out of date."""
        deadline = self._clock.now() + self._settings.timeout
        while self._clock.now() < deadline and self._receive(0):
            pass

    def close(self) -> None:
        self._receiver.close()

    def listen(self) -> list[LinkInput]:
        """Wait for the next cycle's report, or for long enough to call it silence."""
        timeout = self._settings.timeout
        wait = timeout / SILENCES_PER_TIMEOUT
        if self._silent_s and self._last_cycle:
            wait = min(wait, self._assembler.counter.period or wait)  # the ramp home keeps the engine's pace
        if inputs := self._next_report(self._clock.now() + wait):
            return inputs
        allowed = timeout * (1 if self._last_cycle else FIRST_REPORT_TIMEOUTS) - MIN_WAIT_S
        before, self._silent_s = self._silent_s, self._silent_s + wait
        if not before < allowed <= self._silent_s:
            return [Silence()]
        reason = f"the controller was silent for {self._silent_s:.2g} s"
        if not self._last_cycle:
            reason += f"; never received: {', '.join(self._assembler.missing) or 'a whole cycle'}"
            if self.problems["error frame"]:
                reason += ". Error frames came instead, so check the bit rate"
        return [Silence(), self._fault(reason, "safe_point", "silence")]

    @property
    def command_pending(self) -> bool:
        """Whether no new cycle has begun since the last command, so that the next one takes its place."""
        return self._sent_in_cycle == self._assembler.counter.newest

    def send(self, command: Command) -> Fault | None:
        """Put a command on the bus, if armed. Its alive counter is the heartbeat."""
        if not self._armed:
            return None
        values = {column: command.levels[number] for column, number in self._actuator_numbers.items()}
        values |= command.set_points
        values[ENABLE] = command.enable
        values[FUEL_CUT] = command.fuel_cut
        self._enabled = command.enable and not command.fuel_cut
        self._transmitter.send(values, command.tag)
        self._sent_in_cycle = self._assembler.counter.newest
        self._answered = True
        if failures := self._transmitter.failures:
            return self._fault("commands cannot be sent") if failures == MAX_FAILED_SENDS else None
        now = self._clock.now()
        self._longest_pause = max(self._longest_pause, now - (self._last_send or now))
        self._last_send = now
        return None

    def _next_report(self, deadline: float) -> list[LinkInput]:
        """Empty if none comes by the `deadline`. Meanwhile, messages with a `period` are repeated."""
        now, transmitter = self._clock.now, self._transmitter
        repeating, self._answered = self._answered, False
        frames = 0
        while True:
            if repeating and transmitter.repeat_at <= now():
                transmitter.repeat()
            until = min(deadline, transmitter.repeat_at) if repeating else deadline
            frame = self._receive(max(until - now(), MIN_WAIT_S))
            if frame is not None:
                if inputs := self._on_frame(frame):
                    return inputs
                frames += 1
            if (frame is None or frames > MAX_FRAMES_WITHOUT_CYCLE) and now() > deadline - MIN_WAIT_S:
                return []

    def _receive(self, timeout: float) -> can.Message | None:
        while True:
            try:
                return self._receiver.receive(timeout)
            except BUS_ERRORS as error:
                self.problems["receive error"] += 1
                self._last_error = str(error)
                self._clock.sleep(RETRY_S)
                timeout -= RETRY_S
                if timeout <= 0:
                    return None

    def _on_frame(self, frame: can.Message) -> list[LinkInput]:
        message = self._binding.find(frame)
        if message in self._commands:
            if self._transmitter.confirm(message, frame):
                return []
            reason = f"another node sends {message.message.name}, the rig's own message"
            return [Fault(reason, cause=Cause("link"))]
        if message is None and not frame.is_error_frame:
            return []
        self._transmitter.check_progress(frame.timestamp)
        self._log_frame(frame)
        inputs: list[LinkInput] = []
        cycles = self._assembler.take(message, frame) if message else self._assembler.receive(frame)
        for data in cycles:
            inputs.append(data)
            was_blind = self._incomplete_cycles >= MAX_INCOMPLETE
            if fault := self._check_health(data):
                inputs.append(fault)
            elif self._incomplete_cycles >= MAX_INCOMPLETE and not was_blind:
                inputs.append(Silence("reports are incomplete"))
            if data.missed and self._enabled:
                inputs.append(Missed())
        return inputs

    def _check_health(self, data: CycleData) -> Fault | None:
        """Count one more cycle. Returns a fault if the link can no longer be trusted."""
        first = self._last_cycle is None
        period = self._assembler.counter.period
        lost = data.cycle - self._last_cycle.cycle - 1 if self._last_cycle else 0
        incomplete = data.doubt in (FRAME_LOST, "counters out of step")
        gap = self._incomplete_cycles + lost + int(incomplete)
        self._incomplete_cycles = gap if incomplete else 0
        self._last_cycle = data
        self._silent_s = 0.0
        following = data.obeyed and data.in_control is not False
        self._ignored_cycles = self._ignored_cycles + 1 if self._enabled and not following else 0
        if first and self._settings.timeout < MIN_TIMEOUT_CYCLES * period:
            return self._fault(
                f"link.timeout is too short for cycles of {period:.3g} s. Check the engine's speed, "
                f"or make it {2 * SILENCES_PER_TIMEOUT * period:.2g} or more"
            )
        if conflicts := self._assembler.senders.conflicts:
            return self._fault("; ".join(conflicts.values()))
        if self._assembler.counter.restarts:
            return self._fault("the controller restarted: its cycle counter jumped")
        if self._enabled and self._had_control and data.in_control is False:
            pause = f"the rig's longest pause between commands was {self._longest_pause:.2f} s"
            return self._fault(f"the controller took back control, by its watchdog or a restart; {pause}")
        self._had_control |= self._enabled and bool(data.in_control)
        if self._ignored_cycles > self._settings.max_lost and (data.missed or not incomplete):
            reason = f"the controller ignored the commands of {self._ignored_cycles} cycles"
            return self._fault(reason, kind="ignored")
        if gap > self._settings.max_lost:  # commands may still arrive, so the rig ramps home
            return self._fault(f"{gap} cycles in a row were lost or incomplete", "safe_point", "lost")
        return None

    def _fault(self, reason: str, abort: Abort = "hand_back", kind: CauseKind = "link") -> Fault:
        counts = tally(self.problems, 4)
        if error := self._transmitter.last_error or self._last_error:
            counts += f"; last error: {error}"
        return Fault(f"{reason} ({counts})" if counts else reason, abort, Cause(kind))
