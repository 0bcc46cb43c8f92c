"""hcci replay"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import typer

from hcci.base.wording import counted
from hcci.cli.config_options import RunPath, Sets, parse_sets
from hcci.cli.console import show_result
from hcci.cli.options import AsJson
from hcci.cli.start_up import import_python_can

if TYPE_CHECKING:
    from hcci.rig.replay import Replay

SHOWN_CYCLES = 8


def command(run: RunPath, sets: Sets = None, as_json: AsJson = False) -> None:
    """Decide a run again from its log, and show what other guard thresholds would have tripped on.

    Exits with 1 if a decision differs from the recorded one.

    Example: hcci replay runs/run-1 --set guards.late_combustion.above=18
    """
    import_python_can()
    from hcci.rig.replay import replay

    result = replay(run, parse_sets(sets))
    show_result(vars(result), _lines(result), as_json)
    if not result.identical:
        raise typer.Exit(1)


def _lines(result: "Replay") -> Iterator[str]:
    if result.other_version:
        yield f"Another version of hcci ({result.other_version}) recorded this run. Today's rules replay it."
    for difference in result.differences:
        if result.other_version:
            yield "Today's rules would decide otherwise. The first difference after a start:"
        else:
            yield "The replay differs from the log. The first difference:"
        for side, event in difference.items():
            description = "cycle {cycle}, {event}: {reason}".format_map(event) if event else "nothing"
            yield f"  {side}: {description}"
    if result.identical:
        yield f"All {result.decisions:,} decisions in {result.cycles:,} cycles are the same as recorded."
    for guard, cycles in result.trips.items():
        if cycles:
            yield f"{guard} tripped on {_cycles(cycles)}"
    if result.would_trip is not None:
        for guard in result.trips | result.would_trip:
            before, after = set(result.trips.get(guard, ())), set(result.would_trip.get(guard, ()))
            if after - before:
                yield f"With --set, {guard} would also trip on {_cycles(sorted(after - before))}"
            if before - after:
                yield f"With --set, {guard} would not trip on {_cycles(sorted(before - after))}"
        if result.would_trip == result.trips:
            yield "With --set, the guards would trip on the same cycles."


def _cycles(cycles: list[int]) -> str:
    shown = ", ".join(map(str, cycles[:SHOWN_CYCLES]))
    if len(cycles) > SHOWN_CYCLES:
        shown += ", …"
    return f"{counted(len(cycles), 'cycle')}: {shown}"
