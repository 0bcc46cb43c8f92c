"""hcci survey"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from hcci.base.errors import InputError
from hcci.cli.config_options import Arm, ConfigName, Plant, Seed, Sets, configure
from hcci.cli.console import show_result
from hcci.cli.options import AsJson, OutFolder
from hcci.cli.reader_options import with_reading

if TYPE_CHECKING:
    from hcci.data.tables.settings import Reading
    from hcci.rig.config.config import Config


@with_reading
def command(
    config: ConfigName,
    out: OutFolder = None,
    points: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Fit the envelope to these steady-state points, and run no engine."),
    ] = None,
    seed: Seed = None,
    sets: Sets = None,
    plant: Plant = None,
    arm: Arm = False,
    as_json: AsJson = False,
    *,
    reading: "Reading",
) -> None:
    """Find the envelope in which the engine burns steadily, on the engine or from a table of points.

    Example: hcci survey simulated --out runs/survey
    """
    loaded = configure(config, sets, seed=seed)
    if points:
        if plant or arm:
            raise InputError("--points runs no engine. Leave out --plant and --arm.")
        _from_points(loaded, points, reading, out, as_json)
        return
    if reading.model_dump(exclude_defaults=True):
        raise InputError("The reading options are for a table. Give it with --points.")

    from hcci.cli.run_session import run_session
    from hcci.rig.experiment import Experiment

    run_session(
        loaded,
        lambda config, lock_step: Experiment.new(config, out, survey_only=True, lock_step=lock_step),
        plant=plant,
        arm=arm,
        fit=False,
        as_json=as_json,
    )


def _from_points(config: "Config", points: Path, reading: "Reading", out: Path | None, as_json: bool) -> None:
    from hcci.base.json_files import to_json
    from hcci.base.output import reserve_output_folder, write_text
    from hcci.base.pages.page import write_page
    from hcci.data.tables.reader import load_table
    from hcci.rig.planners.survey.criteria import envelope_from_table
    from hcci.rig.report.survey import envelope_sections

    folder = reserve_output_folder(out, "runs/envelope")
    table = load_table(points / "points.csv" if points.is_dir() else points, reading)
    envelope = envelope_from_table(table, config)
    stable, failed = len(envelope.stable), len(envelope.failed)
    verdict = (
        f"Of {stable + failed:,} points, {stable:,} burned steadily. "
        f"The envelope covers {envelope.share:.0%} of the actuators' range."
    )
    summary = {
        "outcome": "completed",
        "reason": f"fitted to {points}",
        "envelope": str(folder / "envelope.json"),
        "report": str(folder / "report.html"),
        "stable_points": stable,
        "failed_points": failed,
        "share": envelope.share,
        "conditions": envelope.conditions,
    }
    folder.mkdir(parents=True, exist_ok=True)
    envelope.save(folder / "envelope.json")
    write_text(folder / "summary.json", to_json(summary, indent=2) + "\n")
    sections = envelope_sections(envelope, config.safe_point)
    write_page(folder / "report.html", f"Envelope of {points.name}", [verdict], sections)
    show_result(
        summary, [verdict, f"Envelope: {summary['envelope']}", f"Report: {summary['report']}"], as_json
    )
