"""hcci run"""

from pathlib import Path
from typing import Annotated

from typer import Option

from hcci.base.errors import InputError
from hcci.base.output import new_folder
from hcci.cli.config_options import Arm, ConfigName, Cycles, NoFit, Plant, Seed, Sets, configure, parse_sets
from hcci.cli.options import AsJson, OutFolder
from hcci.cli.start_up import import_python_can


def command(
    config: ConfigName,
    out: OutFolder = None,
    seed: Seed = None,
    cycles: Cycles = None,
    sets: Sets = None,
    envelope: Annotated[
        Path | None,
        Option(metavar="FILE", help="Use this envelope.json, or its folder, in place of a survey."),
    ] = None,
    sequence: Annotated[
        Path | None,
        Option(metavar="FILE", help="Play this table of levels and holds, under the same guards."),
    ] = None,
    track: Annotated[
        Path | None,
        Option(metavar="TABLE", help="Follow this table of targets with a predictive controller."),
    ] = None,
    using: Annotated[
        Path | None, Option(metavar="MODEL", help="That controller's model.json, or its folder.")
    ] = None,
    earlier: Annotated[
        list[Path] | None, Option(metavar="RUN", help="Learn from this earlier run of the same engine.")
    ] = None,
    until_converged: Annotated[
        bool, Option("--until-converged", help="End as soon as more data no longer improves the model.")
    ] = False,
    plant: Plant = None,
    arm: Arm = False,
    no_fit: NoFit = False,
    as_json: AsJson = False,
) -> None:
    """Survey an engine, excite it, fit a model, and write a report.

    Example: hcci run simulated --cycles 5000 --out runs/first
    """
    if until_converged and (sequence or track):
        raise InputError("--until-converged: a --sequence or --track is played to its end. Leave one out.")
    options = {"seed": seed, "cycles": cycles, "excitation.until_converged": until_converged or None}
    loaded = configure(config, sets, **options)
    # Only a number given on the command line cuts a table short; the config file's does not.
    given_cycles = loaded.cycles if cycles or "cycles" in parse_sets(sets) else None

    import_python_can()
    from hcci.cli.run_session import run_session
    from hcci.rig.experiment import Experiment

    with new_folder(out, "runs/run") as folder:
        run_session(
            loaded,
            lambda config, lock_step: Experiment.new(
                config,
                folder,
                cycles=given_cycles,
                envelope=envelope,
                sequence=sequence,
                track=track,
                using=using,
                earlier=earlier or (),
                lock_step=lock_step,
            ),
            plant=plant,
            arm=arm,
            fit=not (no_fit or track),
            as_json=as_json,
        )
