"""hcci survey"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hcci.base.errors import InputError
from hcci.base.output import new_folder
from hcci.cli.config_options import Arm, ConfigName, Plant, Seed, Sets, configure
from hcci.cli.console import show_result
from hcci.cli.options import AsJson, NoScreen, OutFolder
from hcci.cli.reader_options import with_reading
from hcci.cli.start_up import import_python_can

if TYPE_CHECKING:
    from hcci.data.tables.settings import Reading


@with_reading
def command(
    config: ConfigName,
    out: OutFolder = None,
    points: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Fit the envelope to these steady-state points, and run no engine."),
    ] = None,
    earlier: Annotated[
        list[Path] | None, Option(metavar="RUN", help="Start from the points of this run of the same engine.")
    ] = None,
    seed: Seed = None,
    sets: Sets = None,
    plant: Plant = None,
    arm: Arm = False,
    no_screen: NoScreen = False,
    as_json: AsJson = False,
    *,
    reading: "Reading",
) -> None:
    """Find the envelope in which the engine burns steadily, on the engine or from a table of points.

    Example: hcci survey simulated --out runs/survey
    """
    loaded = configure(config, sets, seed=seed)
    if points:
        if plant or arm or earlier:
            raise InputError("--points runs no engine. Leave out --plant, --arm and --earlier.")

        from hcci.rig.report.survey_from_points import points_verdict, survey_from_points

        summary = survey_from_points(loaded, points, out, reading=reading, screen=not no_screen)
        lines = [points_verdict(summary), *summary["notes"]]
        lines += [f"Envelope: {summary['envelope']}", f"Report: {summary['report']}"]
        show_result(summary, lines, as_json)
        return
    if no_screen or reading.model_dump(exclude_defaults=True):
        raise InputError("The reading options and --no-screen are for a table. Give it with --points.")

    import_python_can()
    from hcci.cli.run_session import run_session
    from hcci.rig.experiment import Experiment

    with new_folder(out, "runs/run") as folder:
        run_session(
            loaded,
            lambda config, lock_step: Experiment.new(
                config, folder, survey_only=True, earlier=earlier or (), lock_step=lock_step
            ),
            plant=plant,
            arm=arm,
            fit=False,
            as_json=as_json,
        )
