"""hcci survey"""

from hcci.cli.configuring import Arm, ConfigName, Plant, Seed, Sets, configure
from hcci.cli.options import AsJson, OutFolder


def command(
    config: ConfigName,
    out: OutFolder = None,
    seed: Seed = None,
    sets: Sets = None,
    plant: Plant = None,
    arm: Arm = False,
    as_json: AsJson = False,
) -> None:
    """Find the envelope in which the engine burns steadily.

    Example: hcci survey simulated --out runs/survey
    """
    loaded = configure(config, sets, seed=seed)

    from hcci.cli.conducting import conduct
    from hcci.rig.experiment import Experiment

    conduct(
        loaded,
        lambda config, lock_step: Experiment.new(config, out, survey_only=True, lock_step=lock_step),
        plant=plant,
        arm=arm,
        fit=False,
        as_json=as_json,
    )
