"""hcci simulate"""

import sys
from typing import Annotated

from typer import Option

from hcci.cli.config_options import ConfigName, Plant, Seed, Sets, configure
from hcci.cli.console import show_result
from hcci.cli.options import AsJson
from hcci.cli.start_up import import_python_can
from hcci.cli.stop_signals import on_stop_signals

SOCKETCAND_PORT = 29536


def command(
    config: ConfigName,
    port: Annotated[
        int | None,
        Option(
            metavar="N",
            min=0,
            max=65535,
            help="The TCP port; by default bus.port or 29536, and any free one if 0.",
        ),
    ] = None,
    faults: Annotated[
        list[str] | None,
        Option(
            "--fault", metavar="SPEC", help="Inject KIND[:TARGET[=VALUE]][@AT[+CYCLES]], as in lose@100+3."
        ),
    ] = None,
    cycles: Annotated[int | None, Option(metavar="N", min=1, help="End after this many cycles.")] = None,
    seed: Seed = None,
    sets: Sets = None,
    plant: Plant = None,
    as_json: AsJson = False,
) -> None:
    """Run the simulated engine in real time, as a socketcand server on this machine, until Ctrl-C.

    Example: hcci simulate simulated --port 29536 --fault lose@200+3
    """
    from hcci.rig.config.config import load_config
    from hcci.simulator.settings import parse_fault

    loaded = configure(config, sets, seed=seed)
    if faults:
        injected = [*(loaded.simulator.get("faults") or ()), *map(parse_fault, faults)]
        loaded = load_config(loaded, {"simulator.faults": injected})

    import_python_can()
    from hcci.simulator.controller import Controller
    from hcci.simulator.server import HOST, Server

    controller = Controller.from_config(loaded, plant)
    if port is None:
        port = loaded.bus.port or SOCKETCAND_PORT
    server = Server(controller, port)
    with on_stop_signals(lambda name: server.stop()):
        print(
            f"Listening on {HOST}:{server.port}\n"
            f"The engine runs at {controller.settings.speed:g} rpm. Give `hcci check` or `hcci run`: "
            f"--set bus.interface=socketcand --set bus.port={server.port}",
            file=sys.stderr,
        )
        if controller.missing:
            print(
                f"The plant gives no {', '.join(sorted(controller.missing))}. "
                "A missing position is sent as its set value, and anything else as invalid.",
                file=sys.stderr,
            )
        server.serve(cycles)
    result = {
        "port": server.port,
        "cycles": server.cycles,
        "state": controller.state,
        "applied": controller.applied,
    }
    show_result(
        result, [f"Ran {server.cycles:,} cycles. The controller's last state: {controller.state}."], as_json
    )
