"""hcci resume"""

from hcci.cli.config_options import Arm, NoFit, Plant, RunPath, Sets, parse_sets
from hcci.cli.options import AsJson
from hcci.cli.start_up import import_python_can


def command(
    run: RunPath,
    sets: Sets = None,
    plant: Plant = None,
    arm: Arm = False,
    no_fit: NoFit = False,
    as_json: AsJson = False,
) -> None:
    """Go on with a run that was stopped, aborted or killed, from the safe point and with its next step.

    Example: hcci resume runs/run-1
    """
    import_python_can()
    from hcci.cli.run_session import run_session
    from hcci.rig.experiment import Experiment, resumed_config

    overrides = parse_sets(sets)
    run_session(
        resumed_config(run, overrides),
        lambda config, lock_step: Experiment.resumed(run, overrides, lock_step=lock_step),
        plant=plant,
        arm=arm,
        fit=not no_fit,
        as_json=as_json,
    )
