"""From a config's `bus` section to an open python-can bus, with what each kind of adapter needs."""

import logging
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import can

from hcci.base.errors import InputError, suggest
from hcci.data.can.dbc_binding import DbcBinding
from hcci.rig.config.config import BusSettings, Config

Arguments = dict[str, Any]
"""Those of `can.Bus`."""

WITHOUT_BIT_RATE = {"virtual", "socketcan", "socketcand", "udp_multicast", "serial"}
"""Interfaces that have no bit rate, or leave it to the operating system."""
DEFAULTS: dict[str, Arguments] = {
    # A frame that is handed back shows when it went out. Without this, Kvaser hears no other local program.
    "kvaser": {"receive_own_messages": True},
    "vector": {"receive_own_messages": True},
    "ixxat": {"receive_own_messages": True},
    "socketcan": {"receive_own_messages": True},
    "etas": {"fd": False},
    # Without TCP_NODELAY a round trip takes 44 ms.
    "socketcand": {"host": "127.0.0.1", "tcp_tune": True},
}
LISTEN_ONLY: dict[str, Arguments] = {
    "kvaser": {"driver_mode": False},
    "pcan": {"state": can.BusState.PASSIVE},
    "systec": {"state": can.BusState.PASSIVE},
    "vector": {"listen_only": True},
    "slcan": {"listen_only": True},
    "nixnet": {"listen_only": True},
}
"""What keeps an adapter from sending even acknowledgments and error frames."""
PCAN_FD_CLOCK_HZ = 80_000_000
FD_SAMPLE_POINT = 80.0
"""In percent of a bit, as in Kvaser's presets for CAN FD."""

# python-can's own warnings come from the control loop, where a blocked terminal would stop the heartbeat.
logging.getLogger("can").addHandler(logging.NullHandler())


@contextmanager
def open_buses(config: Config, *, listen_only: bool = False) -> Iterator[list[can.BusABC]]:
    """The controller's bus, and then the second one if the config has one.

    Neither is opened until the settings of both are complete, and fit the DBC.
    With `listen_only`, adapters that have such a mode leave no trace on the bus.
    """
    with ExitStack() as stack:
        buses = []
        for key, arguments in check_buses(config).items():
            mode = LISTEN_ONLY.get(arguments["interface"], {}) if listen_only else {}
            buses.append(stack.enter_context(_open(arguments | mode, key)))
        yield buses


def check_buses(config: Config) -> dict[str, Arguments]:
    """The arguments of each bus, by its key. Raises `InputError` unless they are complete and fit the DBC."""
    binding = DbcBinding(config)
    arguments = {}
    for key, settings in (("bus", config.bus), ("second_bus", config.second_bus)):
        if settings:
            arguments[key] = bus_arguments(settings, key)
            _check_fd(arguments[key], binding, key)
    return arguments


def bus_arguments(settings: BusSettings, key: str) -> Arguments:
    """All that `can.Bus` needs for the section `key` of a config. Raises `InputError` rather than guess."""
    interface = settings.interface
    if interface not in can.VALID_INTERFACES:
        known = sorted(can.VALID_INTERFACES)
        raise InputError(f"{key}.interface: no {interface!r}. {suggest(interface, known)}")
    if interface == "socketcand" and not settings.port:
        raise InputError(f"{key}.port: socketcand needs the server's port. Add it.")
    arguments = DEFAULTS.get(interface, {}) | settings.model_dump(exclude={"options"}, exclude_none=True)
    arguments |= _converted_options(settings, key)
    if "timing" in arguments:
        arguments["fd"] = isinstance(arguments["timing"], can.BitTimingFd)
    elif interface == "pcan":
        arguments |= _pcan_timing(arguments, key)
    elif interface not in WITHOUT_BIT_RATE and "btr" not in arguments:
        _require_bit_rates(arguments, key)
    return arguments


def _converted_options(settings: BusSettings, key: str) -> Arguments:
    """With text and bit timing converted as python-can does, but nothing from its files and variables."""
    try:
        converted = can.util.load_config(config=settings.options | {"interface": settings.interface})
    except (ValueError, TypeError) as error:
        raise InputError(f"{key}.options: {error}") from error
    options = {name: value for name, value in converted.items() if name in settings.options}
    if "f_clock" in options:
        if "timing" not in converted:
            raise InputError(
                f"{key}.options: these are no valid bit timing. With f_clock give brp, tseg1, tseg2, sjw and "
                "nof_samples; or for CAN FD brp, tseg1, tseg2 and sjw, each after nom_ and after data_."
            )
        options["timing"] = converted["timing"]
    if not isinstance(options.get("timing"), can.BitTiming | can.BitTimingFd | None):
        raise InputError(f"{key}.options.timing: write its keys, such as f_clock, directly under options.")
    return options


def _require_bit_rates(arguments: Arguments, key: str) -> None:
    for name, example in (("bitrate", 500_000), ("data_bitrate", 2_000_000))[: 1 + bool(arguments.get("fd"))]:
        if not arguments.get(name):
            raise InputError(
                f"{key}.{name} is not set, and an adapter at the wrong one disturbs every node. "
                f"Give the bus's own in bit/s, such as {example}."
            )


def _pcan_timing(arguments: Arguments, key: str) -> Arguments:
    """python-can opens a PCAN at 500 kbit/s for a rate that it does not list, and takes none for CAN FD."""
    from can.interfaces.pcan.basic import PCAN_BITRATES

    if arguments.get("fd") and "f_clock_mhz" in arguments:
        return {}
    _require_bit_rates(arguments, key)
    bitrate = arguments["bitrate"]
    if not arguments.get("fd"):
        if bitrate not in PCAN_BITRATES:
            raise InputError(
                f"{key}.bitrate: a PCAN adapter takes {', '.join(map(str, sorted(PCAN_BITRATES)))}, "
                f"not {bitrate}. For another rate, give the bit timing under {key}.options."
            )
        return {}
    rates = bitrate, FD_SAMPLE_POINT, arguments["data_bitrate"], FD_SAMPLE_POINT
    try:
        return {"timing": can.BitTimingFd.from_sample_point(PCAN_FD_CLOCK_HZ, *rates)}
    except ValueError as error:
        raise InputError(f"{key}: {error} Check bitrate and data_bitrate, which are in bit/s.") from error


def _check_fd(arguments: Arguments, binding: DbcBinding, key: str) -> None:
    if arguments.get("fd") or arguments["interface"] in ("virtual", "socketcand"):
        return
    for name, codec in (binding.commands | binding.reports).items():
        if codec.is_fd and codec.settings.second_bus == (key == "second_bus"):
            raise InputError(
                f"{key}.fd: the DBC has {name} as a CAN FD message of {codec.message.length} bytes, but this "
                "bus is set to classic CAN. Set fd to true, and give data_bitrate or an FD bit timing."
            )


def _open(arguments: Arguments, key: str) -> can.BusABC:
    # python-can's tuning needs TCP_QUICKACK, which macOS and Windows lack.
    tune_by_hand = arguments.get("tcp_tune") and not hasattr(socket, "TCP_QUICKACK")
    if tune_by_hand:
        arguments = arguments | {"tcp_tune": False}
    try:
        bus = can.Bus(ignore_config=True, **arguments)
    except Exception as error:  # each vendor's driver fails in its own way
        server = f" at {arguments.get('host')}:{arguments['port']}" if "port" in arguments else ""
        raise InputError(
            f"{key}: cannot open {arguments['interface']} channel {arguments['channel']}{server} ({error}). "
            f"Check the adapter or server, and the keys under {key}."
        ) from error
    if tune_by_hand:
        for member in vars(bus).values():
            if isinstance(member, socket.socket):
                member.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    if arguments["interface"] == "pcan" and "receive_own_messages" not in arguments:
        _try_pcan_echo(bus)
    return bus


def _try_pcan_echo(bus: Any) -> None:
    """With `receive_own_messages`, python-can would not open an adapter whose driver is too old for it."""
    from can.interfaces.pcan.basic import PCAN_ALLOW_ECHO_FRAMES, PCAN_PARAMETER_ON

    bus.m_objPCANBasic.SetValue(bus.m_PcanHandle, PCAN_ALLOW_ECHO_FRAMES, PCAN_PARAMETER_ON)
