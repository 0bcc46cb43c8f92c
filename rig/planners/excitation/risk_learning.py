"""The risk model of a config, and how it learns from recorded cycles."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from hcci.base.errors import InputError
from hcci.identify.risk.features import CycleBatch, Cycles, FeatureBank
from hcci.identify.risk.learner import RiskLearner
from hcci.identify.risk.model import RiskModel
from hcci.identify.runs.cleaning import misfired
from hcci.identify.runs.folder import RunFolder
from hcci.identify.screening.run_cycles import screened_cycles
from hcci.rig.config.config import Config
from hcci.rig.config.limits import step_limits

BATCH_CYCLES = 5000
"""Cycles of a long run that are learned at a time."""
SPEED_TOLERANCE = 50.0
"""In rpm, for a config whose `start.conditions` gives none."""


def feature_bank(config: Config, nominal: Mapping[str, float]) -> FeatureBank:
    return FeatureBank(
        {name: actuator.limits for name, actuator in config.actuators.items()},
        config.safe_levels,
        tolerances={config.link.speed: SPEED_TOLERANCE} | config.start.conditions,
        nominal=nominal,
        cycles_after_misfire=config.cleaning.after,
    )


def follow(bank: FeatureBank, cycles: Cycles, config: Config) -> CycleBatch:
    return bank.follow(cycles, misfired(cycles, config, config.cleaning))


def follow_in_batches(bank: FeatureBank, cycles: Cycles, config: Config) -> Iterator[CycleBatch]:
    for start in range(0, len(cycles["cycle"]), BATCH_CYCLES):
        part = {name: np.asarray(values[start : start + BATCH_CYCLES]) for name, values in cycles.items()}
        yield follow(bank, part, config)


def trained_learner(
    config: Config, bank: FeatureBank, earlier: Sequence[Cycles], present: Cycles | None = None
) -> RiskLearner:
    """A learner that knows other runs or operating points, and then the cycles that lead up to now."""
    learner = RiskLearner(RiskModel(step_limits(config), bank))
    for cycles in earlier:
        for batch in follow_in_batches(bank, cycles, config):
            learner.learn(batch)
        learner.restart()
    for batch in follow_in_batches(bank, present, config) if present else ():
        learner.learn(batch)
    return learner


def save_risk(run: RunFolder, config: Config) -> None:
    """Write a run's risk.json from its log, whatever chose its steps, and its earlier runs that are left."""
    jobs = [event["job"] for event in run.events_of("start")]
    paths = [Path(path) for job in jobs[:1] for path in job.get("earlier", [])]
    earlier = [read_earlier(path, config) for path in paths if path.is_dir()]
    model = trained_learner(config, feature_bank(config, {}), earlier, _columns(run, config)).model
    if model.limits and model.scatter:
        model.save(run.path, overwrite=True)


def read_earlier(path: Path, config: Config) -> Cycles:
    run = RunFolder(path)
    for name, unit in config.units.items():
        if run.wiring.units.get(name) != unit:
            signal = f"{name} in {unit}" if unit else name
            raise InputError(
                f"--earlier {path}: that run has no {signal}. "
                "Give a run of this engine with the same signals."
            )
    return _columns(run, config)


def _columns(run: RunFolder, config: Config) -> Cycles:
    cycles = screened_cycles(run, list(config.units))
    return {name: cycles[name].to_numpy(float) for name in ("cycle", "step", *config.units)}
