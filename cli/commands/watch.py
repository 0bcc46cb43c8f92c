"""hcci watch"""

from contextlib import aclosing, nullcontext, suppress
from typing import Annotated

from typer import Argument, Exit, Option

from hcci.cli.config_options import Sets, configure
from hcci.cli.console import show_result
from hcci.cli.options import AsJson


def command(
    config: Annotated[
        str | None, Argument(metavar="[CONFIG]", help="Take the broker from this config's telemetry section.")
    ] = None,
    host: Annotated[
        str | None, Option(metavar="NAME", help="The broker's host; by default this machine.")
    ] = None,
    port: Annotated[
        int | None, Option(metavar="N", help="The broker's port; by default 8883 with TLS, else 1883.")
    ] = None,
    topic: Annotated[
        str | None, Option(metavar="NAME", help="The topic to follow: the rig's telemetry.topic.")
    ] = None,
    ca_file: Annotated[
        str | None, Option(metavar="FILE", help="The certificate of the authority that signed the broker's.")
    ] = None,
    once: Annotated[bool, Option("--once", help="Show the present status and leave.")] = False,
    sets: Sets = None,
    as_json: AsJson = False,
) -> None:
    """Follow a run over MQTT until it ends. Nothing done here reaches the engine.

    Example: hcci watch --host broker.lab --topic hcci/cell-1
    """
    given = {"host": host, "port": port, "topic": topic, "ca_file": ca_file}
    stored = configure(config or "cell", sets).telemetry.model_dump()

    from hcci.base.settings import validate
    from hcci.rig.config.telemetry import TelemetrySettings

    chosen = {key: value for key, value in given.items() if value is not None}
    settings = validate(TelemetrySettings, stored | chosen, "telemetry")

    from hcci.rig.monitor.broker import selector_runner
    from hcci.rig.monitor.panel import status_line
    from hcci.rig.monitor.status import Status
    from hcci.rig.monitor.subscriber import watch
    from hcci.rig.monitor.terminal import Terminal, open_terminal

    last: Status | None = None

    async def follow(terminal: Terminal | None) -> None:
        nonlocal last
        async with aclosing(watch(settings)) as statuses:
            async for status in statuses:
                # A run that was over before we came is shown while we wait for the next.
                ended = status.over and last is not None and not last.over
                last = status
                if terminal:
                    terminal.show(status)
                if once or ended:
                    return

    showing = nullcontext() if once else open_terminal("Ctrl-C leaves; the run goes on")
    with suppress(KeyboardInterrupt), showing as terminal, selector_runner() as runner:
        runner.run(follow(terminal))
    show_result(last.model_dump() if last else {}, [status_line(last)] if last else [], as_json)
    if last and last.outcome in ("aborted", "failed"):
        raise Exit(3)
