"""What a few seconds of listening say about each signal of a config. Nothing here can send."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hcci.base.wording import tally
from hcci.data.can.dbc_binding import IN_CONTROL, DbcBinding
from hcci.data.can.message_codec import MessageCodec
from hcci.data.cycles import cycle_period
from hcci.data.limits import Interval
from hcci.rig.config.config import Config
from hcci.rig.wiring_check.traffic import Traffic
from hcci.rig.wiring_check.units import check_units

RATE_TOLERANCE = 0.2
"""The share by which a per-cycle signal's rate may differ from the one that the speed gives."""
MAX_BAD_SHARE = 0.1
"""The share of a signal's values that may be out of limits, or of the cycles that may have a fault."""
POSITION_TOLERANCE = 0.1
"""The share of an actuator's range by which its position may differ from its set value."""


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
    """What listening found. The fields are keys of `hcci check --json`."""

    signals: list[SignalCheck] = field(default_factory=list)
    frames: int = 0
    cycles: int = 0
    """The cycles whose frames all came."""
    other_senders: list[str] = field(default_factory=list)
    """The rig's own messages that another node sends."""
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def judge_traffic(traffic: Traffic, binding: DbcBinding, config: Config) -> ListenResult:
    """Judge the presence, rate, unit and plausibility of every signal."""
    checks = _check_signals(traffic, binding, config)
    result = ListenResult(
        list(checks.values()), traffic.frames, traffic.cycles, sorted(traffic.other_senders)
    )

    problems = result.problems
    unit_problems, result.warnings = check_units(binding)
    problems += [f"Another node already sends {name}. Silence it first." for name in result.other_senders]
    error_frames = traffic.faults["error frame"]
    if error_frames > traffic.frames - error_frames:
        problems.append(
            f"{error_frames:,} of {traffic.frames:,} frames are error frames. The bit rate is probably "
            "wrong: check bitrate, fd and data_bitrate under bus, then the termination and the cable."
        )
        return result
    if not traffic.frames:
        problems.append("No frame was received. Check the cable, the bit rate, and the keys under bus.")
    elif not (any(traffic.samples.values()) or any(traffic.damage.values())):
        heard = ", ".join(f"0x{identifier:X}" for identifier, _ in traffic.unknown_ids.most_common(8))
        problems.append(f"None of the config's messages is on this bus, which has {heard}. Check link.dbc.")
    else:
        problems += [f"{c.name} ({c.signal}): {c.problem}." for c in result.signals if c.problem]
    problems += [f"{conflict}." for conflict in traffic.senders.conflicts.values()]
    if any(value == 1 for _, value in traffic.samples[IN_CONTROL]):
        problems.append("The controller says that it follows a rig already. Stop that one first.")
    if not (problems or traffic.cycles):
        problems.append("The frames never made up a whole cycle. Check cycle and delay in link.messages.")
    problems += unit_problems
    if traffic.faults:
        serious = traffic.faults.total() > MAX_BAD_SHARE * traffic.cycles
        (problems if serious else result.warnings).append(f"Faults on the bus: {tally(traffic.faults, 4)}.")
    for name in config.cleaning.misfire.keys() & config.measurements.keys():
        for check in (checks[column] for column in config.sources(name)):
            if check.count - check.invalid >= 20 and check.lowest == check.highest:
                result.warnings.append(
                    f"{check.name} never changed from {check.median:g}. Is the indicating system running?"
                )
    return result


def _check_signals(traffic: Traffic, binding: DbcBinding, config: Config) -> dict[str, SignalCheck]:
    sources = {f.column: (name, f.signal) for name, codec in binding.reports.items() for f in codec.fields}
    units = {column: config.units[name] for name in config.actuators for column in config.drives(name)}
    checks = {
        column: _measure(column, ".".join(sources[column]), unit, traffic.samples[column])
        for column, unit in (units | config.units).items()
        if column in sources
    }
    for column, check in checks.items():
        message, _ = sources[column]
        if check.count:
            values = [value for _, value in traffic.samples[column]]
            check.problem = next(_implausibilities(check, values, checks, binding, config), "")
        elif damage := traffic.damage[message]:
            check.problem = f"only damaged frames ({tally(damage, 4)}). Check its entry in link.messages"
        else:
            check.problem = "never received"
    return checks


def _measure(name: str, signal: str, unit: str, samples: Sequence[tuple[float, float]]) -> SignalCheck:
    valid = sorted(value for _, value in samples if math.isfinite(value))
    span = samples[-1][0] - samples[0][0] if samples else 0
    rate = round((len(samples) - 1) / span, 2) if span > 0 else None
    values = (valid[0], statistics.median(valid), valid[-1]) if valid else (None, None, None)
    return SignalCheck(name, signal, unit, len(samples), rate, len(samples) - len(valid), *values)


def _implausibilities(
    check: SignalCheck,
    values: Sequence[float],
    checks: dict[str, SignalCheck],
    binding: DbcBinding,
    config: Config,
) -> Iterator[str]:
    """What is implausible about a signal that is present."""
    column, median = check.name, check.median
    if median is None or check.invalid > MAX_BAD_SHARE * check.count:
        yield f"{check.invalid} of {check.count} values are invalid or outside their range"
        return
    name = next((name for name in config.measurements if column in config.sources(name)), None)
    if name is None:
        echoed = next(a for key, a in config.actuators.items() if column in config.drives(key))
        trim = binding.drives[column].trim
        limits = {"its limits": Interval(echoed.min - trim, echoed.max - trim)}
    else:
        limits = {
            f"guard {key}": guard.interval for key, guard in config.guards.items() if guard.signal == name
        }
    for owner, interval in limits.items():
        outside = sum(not interval.contains(value) for value in values) - check.invalid
        if outside > MAX_BAD_SHARE * check.count:
            fix = (
                "Is its sign turned? Try scale: -1"
                if interval.contains(-median)
                else "Check its scale and offset"
            )
            yield f"{outside} of {check.count} values, around {median:g}, are outside {owner}. {fix}"
    actuator = config.measurements[name].position_of if name else None
    if name and actuator in checks and (echo := checks[actuator].median) is not None:
        set_value = echo + config.position_trims(name)[column]
        if abs(median - set_value) > POSITION_TOLERANCE * config.actuators[actuator].limits.width:
            yield f"it reads {median:g} while {actuator} is set to {set_value:g}. Check its scale and offset"

    speed = checks.get(config.link.speed)
    if speed is None or speed.median is None:
        return
    rate = check.per_second or 0.0
    expected = 1 / cycle_period(speed.median) if speed.median else 0.0
    if column in binding.max_ages:
        if rate * binding.max_ages[column] < expected:
            often = f"every {expected / rate:.0f} cycles" if rate else "once"
            yield f"it came only {often}. Raise its max_age, or listen for longer"
    elif abs(rate - expected) > RATE_TOLERANCE * expected:
        yield (
            f"it comes {rate:.3g} times a second, but {speed.median:g} rpm gives {expected:.3g} cycles. "
            + _rate_advice(binding.cyclic[column], is_echo=name is None, too_often=rate > expected)
        )


def _rate_advice(codec: MessageCodec, *, is_echo: bool, too_often: bool) -> str:
    key = f"link.messages.{codec.message.name}.cycle"
    otherwise = "leave the echo out" if is_echo else "give it a max_age"
    if not codec.cycle:
        return f"If it is sent on a timer, name its cycle counter in {key}, or {otherwise}"
    check_counter = f"Check the speed's scale, and that {key} counts engine cycles"
    return check_counter if too_often else f"{check_counter}. If it has a slower timer, {otherwise}"
