"""What a few seconds of listening say about each signal of a config. Nothing here can send."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import can

from hcci.data.can.assembly import Assembler
from hcci.data.can.dbc_binding import IN_CONTROL, DbcBinding
from hcci.data.can.message_codec import DamagedFrame
from hcci.rig.config.config import Config
from hcci.rig.link.bus import BUS_ERRORS, Clock, Receiver
from hcci.rig.link.link import RETRY

RATE_TOLERANCE = 0.2
"""The share by which a per-cycle signal's rate may differ from the one that the speed gives."""
BAD_SHARE = 0.1
"""Of a signal's values, or of the cycles: up to this many may be out of bounds or in doubt."""
POSITION_TOLERANCE = 0.1
"""Of an actuator's span."""


@dataclass
class SignalCheck:
    """One signal as it was heard. `problem` is empty if it is present and plausible."""

    name: str
    signal: str
    unit: str
    count: int
    per_second: float | None
    invalid: int
    lowest: float | None
    median: float | None
    highest: float | None
    problem: str = ""


@dataclass
class ListenResult:
    signals: list[SignalCheck] = field(default_factory=list)
    frames: int = 0
    cycles: int = 0
    """Whole ones."""
    other_senders: list[str] = field(default_factory=list)
    """The rig's own messages that another node sends."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def listen(config: Config, buses: Sequence[can.BusABC], seconds: float) -> ListenResult:
    """Listen for some seconds, and judge the presence, rate and plausibility of every signal."""
    layout, hearing = DbcBinding(config), ListenResult()
    assembler, rivals = Assembler(layout), set()
    samples: defaultdict[str, list[tuple[float, float]]] = defaultdict(list)
    damage: defaultdict[str, Counter[str]] = defaultdict(Counter)
    unknown: Counter[int] = Counter()
    for frame in _frames(buses, seconds, assembler.problems):
        hearing.frames += 1
        message = layout.find(frame)
        if message and message.message.name in layout.commands:
            rivals.add(message.message.name)
            continue
        hearing.cycles += sum(r.doubt in ("", "not in control") for r in assembler.receive(frame))
        if not message:
            unknown[frame.arbitration_id] += 1
            continue
        try:
            for column, value in message.decode(frame)[0].items():
                samples[column].append((frame.timestamp, value))
        except DamagedFrame as error:
            damage[message.message.name][str(error)] += 1

    sources = {f.column: (name, f.signal) for name, bound in layout.reports.items() for f in bound.fields}
    readings = {
        column: _reading(column, ".".join(source), unit, samples[column])
        for column, unit in config.units.items()
        if (source := sources.get(column))
    }
    for column, reading in readings.items():
        if reading.count:
            values = [value for _, value in samples[column]]
            reading.problem = next(_doubts(reading, values, readings, layout, config), "")
        elif damaged := damage[sources[column][0]]:
            reading.problem = f"only damaged frames ({_tally(damaged)}). Check its entry in link.messages"
        else:
            reading.problem = "never received"
    hearing.signals, hearing.other_senders = list(readings.values()), sorted(rivals)

    problems = hearing.problems
    problems += [f"Another node already sends {name}. Silence it first." for name in hearing.other_senders]
    if not hearing.frames:
        problems.append("No frame was received. Check the cable, the bit rate, and the keys under bus.")
    elif not (any(samples.values()) or any(damage.values())):
        seen = ", ".join(f"0x{identifier:X}" for identifier, _ in unknown.most_common(8))
        problems.append(f"None of the config's messages is on this bus, which has {seen}. Check link.dbc.")
    else:
        problems += [f"{r.name} ({r.signal}): {r.problem}." for r in hearing.signals if r.problem]
    if any(value == 1 for _, value in samples[IN_CONTROL]):
        problems.append("The controller says that it follows a rig already. Stop that one first.")
    if not (problems or hearing.cycles):
        problems.append("The frames never made up a whole cycle. Check cycle and delay in link.messages.")
    if assembler.problems:
        serious = assembler.problems.total() > BAD_SHARE * hearing.cycles
        (problems if serious else hearing.warnings).append(
            f"Faults on the bus: {_tally(assembler.problems)}."
        )
    hearing.warnings += [
        f"{reading.name} never changed from {reading.median:g}. Is the indicating system running?"
        for name in config.cleaning.misfire.keys() & config.measurements.keys()
        for reading in map(readings.__getitem__, config.sources(name))
        if reading.count - reading.invalid >= 20 and reading.lowest == reading.highest
    ]
    return hearing


def _frames(buses: Sequence[can.BusABC], seconds: float, problems: Counter[str]) -> Iterator[can.Message]:
    clock = buses[0] if isinstance(buses[0], Clock) else Clock()
    end = clock.now() + seconds
    with closing(Receiver(buses)) as receiver:
        while (left := end - clock.now()) > 1e-4:
            try:
                if frame := receiver.receive(left):
                    yield frame
            except BUS_ERRORS as error:
                problems[f"receive error ({error})"] += 1
                clock.sleep(RETRY)


def _reading(name: str, signal: str, unit: str, samples: Sequence[tuple[float, float]]) -> SignalCheck:
    valid = sorted(value for _, value in samples if not math.isnan(value))
    span = samples[-1][0] - samples[0][0] if samples else 0
    rate = round((len(samples) - 1) / span, 2) if span > 0 else None
    values = (valid[0], statistics.median(valid), valid[-1]) if valid else (None, None, None)
    return SignalCheck(name, signal, unit, len(samples), rate, len(samples) - len(valid), *values)


def _doubts(
    reading: SignalCheck,
    values: Sequence[float],
    readings: dict[str, SignalCheck],
    layout: DbcBinding,
    config: Config,
) -> Iterator[str]:
    """What is implausible about a signal that is present."""
    column, median, rate = reading.name, reading.median, reading.per_second or 0.0
    if median is None or reading.invalid > BAD_SHARE * reading.count:
        yield f"{reading.invalid} of {reading.count} values are invalid or outside their range"
        return
    name = next((name for name in config.measurements if column in config.sources(name)), None)
    bounds: list[tuple[str, float | None, float | None]]
    if name is None:
        bounds = [("its limits", config.actuators[column].min, config.actuators[column].max)]
    else:
        bounds = [(f"guard {key}", g.below, g.above) for key, g in config.guards.items() if g.signal == name]
    for owner, below, above in bounds:
        low, high = -math.inf if below is None else below, math.inf if above is None else above
        if (outside := sum(value < low or value > high for value in values)) > BAD_SHARE * reading.count:
            mend = (
                "Is its sign turned? Try scale: -1"
                if low <= -median <= high
                else "Check its scale and offset"
            )
            yield f"{outside} of {reading.count} values, around {median:g}, are outside {owner}. {mend}"
    if name and (moved := config.measurements[name].position_of) and moved in readings:
        actuator, echo = config.actuators[moved], readings[moved].median
        if echo is not None and abs(median - echo) > POSITION_TOLERANCE * (actuator.max - actuator.min):
            yield f"it reads {median:g} while {moved} is set to {echo:g}. Check its scale and offset"

    speed = readings.get(config.link.speed)
    if speed is None or speed.median is None:
        return
    expected = speed.median / 120
    if column in layout.max_ages:
        if rate * layout.max_ages[column] < expected:
            often = f"every {expected / rate:.0f} cycles" if rate else "once"
            yield f"it came only {often}. Raise its max_age, or listen for longer"
    elif abs(rate - expected) > RATE_TOLERANCE * expected:
        yield (
            f"it comes {rate:.3g} times a second, but {speed.median:g} rpm gives {expected:.3g} cycles. "
            "If it has its own timer, give it a max_age"
        )


def _tally(counts: Counter[str]) -> str:
    return ", ".join(f"{count} × {kind}" for kind, count in counts.most_common(4))
