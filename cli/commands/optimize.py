"""hcci optimize"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hcci.cli.console import progress_bars, show_result
from hcci.cli.options import AsJson, OutFolder, Overwrite, names


def command(
    model: Annotated[Path, Argument(metavar="MODEL", help="A model.json, or its folder.")],
    minimize: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="An output or input to lower. Several give a Pareto front."),
    ] = None,
    maximize: Annotated[list[str] | None, Option(metavar="NAME", help="An output or input to raise.")] = None,
    limit: Annotated[
        list[str] | None,
        Option(metavar="RULE", help="A limit, as 'ca50<=12' or '90<=ivo<=110'. May be repeated."),
    ] = None,
    at: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="Hold an input, or make an output hit a target. May be repeated."),
    ] = None,
    grid: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=VALUES",
            help="The breakpoints of one axis of the look-up tables, as speed=1000:4000:7 (from, to, count) "
            "or speed=1000,1500,2500. Give it twice for two axes.",
        ),
    ] = None,
    envelope: Annotated[
        Path | None, Option(metavar="FILE", help="Stay inside this envelope.json, or that of this survey.")
    ] = None,
    constraint: Annotated[
        list[str] | None,
        Option(metavar="RULE", help="A rule between inputs, as 'main - pilot >= 8'. May be repeated."),
    ] = None,
    rate: Annotated[
        list[str] | None,
        Option(metavar="NAME=VALUE", help="An input's largest change per cycle in sequence.csv."),
    ] = None,
    allow_poor: Annotated[
        bool, Option("--allow-poor", help="Go on though the model is known to be poor.")
    ] = False,
    margin: Annotated[
        float, Option(metavar="X", help="Standard errors of the map between an output and its limits.")
    ] = 2.0,
    smooth: Annotated[
        float,
        Option(metavar="X", help="How much to smooth the look-up tables: 0.3 is gentle, and 10 is strong."),
    ] = 0.0,
    whole_range: Annotated[
        bool,
        Option("--whole-range", help="Allow any mix of the inputs' ranges, also where there is no data."),
    ] = False,
    front_points: Annotated[int, Option(metavar="N", help="About how many points a front has.")] = 40,
    hold: Annotated[int, Option(metavar="N", help="Cycles for each step of sequence.csv.")] = 300,
    ramp: Annotated[int, Option(metavar="N", help="Cycles on the way to each of those steps.")] = 100,
    seed: Annotated[int, Option(metavar="N", help="The random seed of the search.")] = 0,
    out: OutFolder = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """Find the best settings in a map or a dynamic model's steady state, and write them as look-up tables.

    Example: hcci optimize models/map-1 --minimize bsfc --limit 'nox<=4' --at load=4 --grid speed=1000:4000:7
    """
    from hcci.base.output import make_numbered_folder
    from hcci.base.settings import validate
    from hcci.identify.calibration.goals import Goals, parse_grid, parse_limits, parse_values

    given = {
        "minimize": names(",".join(minimize or ())) or (),
        "maximize": names(",".join(maximize or ())) or (),
        "limits": parse_limits(limit or ()),
        "at": parse_values(at or ()),
        "grid": parse_grid(grid or ()),
        "constraints": constraint or (),
        "rates": parse_values(rate or (), "--rate"),
    }
    search = {"allow_poor": allow_poor, "margin": margin, "whole_range": whole_range, "seed": seed}
    results = {"smooth": smooth, "front_points": front_points, "hold": hold, "ramp": ramp}
    goals = validate(Goals, {**given, **search, **results}, "")

    from hcci.data.result_folder import check_result_folder
    from hcci.identify.calibration.optimize import optimize
    from hcci.identify.calibration.result_files import write_calibration
    from hcci.identify.calibration.summary_text import verdict

    check_result_folder(out, "settings.csv", overwrite=overwrite)
    with progress_bars() as progress:
        result = optimize(model, envelope=envelope, progress=progress, **goals.model_dump())
    folder = out or make_numbered_folder("calibrations/calibration")
    summary = write_calibration(result, folder, overwrite=overwrite)
    lines = [*verdict(result).sentences, f"Tables and report: {folder / 'report.html'}"]
    show_result(summary, lines, as_json)
