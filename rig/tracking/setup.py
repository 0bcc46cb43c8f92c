"""What a closed-loop run is made from. All of it is read and checked before the rig is armed."""

import logging
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from hcci.base.errors import InputError, suggest
from hcci.base.pages.verdict import sentence
from hcci.data.run_files import CYCLES, ENVELOPE, RISK, USING
from hcci.data.tables.units import conversion
from hcci.identify.control.objective import Objective
from hcci.identify.control.predictive import PredictiveController
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.state_space import StateSpace
from hcci.identify.envelope.conditions import usual_tolerance
from hcci.identify.envelope.envelope import Envelope
from hcci.identify.model_loading import load_model
from hcci.identify.risk.model import RiskModel
from hcci.rig.config.config import Config
from hcci.rig.config.limits import step_limits
from hcci.rig.planners.excitation.risk_learning import feature_bank, read_earlier, trained_learner
from hcci.rig.planners.survey.criteria import load_envelope
from hcci.rig.tracking.output_limits import accepted_risks, output_limits
from hcci.rig.tracking.planner import TargetPlanner
from hcci.rig.tracking.targets import TargetTable, read_targets
from hcci.rig.tracking.tracker import Tracker

log = logging.getLogger(__name__)

NO_RISK_MODEL = (
    "no risk.json lies beside the model or the envelope, so the controller knows nothing of misfire in "
    "transients. Give --envelope the folder of the run that the model comes from"
)


@dataclass(frozen=True)
class TrackingSetup:
    """A table of targets, and the model, envelope and risk model that fit it and the config."""

    config: Config
    table: TargetTable
    model: DynamicModel
    envelope: Envelope
    risk: RiskModel | None
    table_path: Path
    model_path: Path
    envelope_path: Path

    @classmethod
    def read(cls, config: Config, track: Path, using: Path, envelope: Path | None) -> Self:
        """Raises `InputError` unless the model suits the engine. `envelope` defaults to that beside it."""
        model = _controllable_model(using, config)
        model_folder = using if using.is_dir() else using.parent
        envelope = envelope or model_folder / ENVELOPE
        if not envelope.is_file():
            raise InputError(f"{envelope}: no such file. Give --envelope the run that the model comes from.")
        table = read_targets(track, config, [signal.name for signal in model.outputs])
        for name in config.tracking.weights:
            if name not in table.names:
                raise InputError(f"tracking.weights: {name!r} is not tracked. {suggest(name, table.names)}")
        known = load_envelope(envelope, config).conditions
        point = {name: value for name, value in table.conditions.items() if name in known}
        # A closed-loop run keeps its controller's risk model. Its own cycles say little of misfire.
        folders = [model_folder] if model_folder.name == USING else [model_folder, envelope.parent]
        risk = _find_risk(folders, config)
        setup = cls(
            config, table, model, load_envelope(envelope, config, point), risk, track, using, envelope
        )
        setup.require_conditions(setup.envelope.conditions, f"the envelope {envelope} holds")
        setup.require_conditions(table.conditions, f"the table {track} is")
        return setup

    def require_conditions(self, conditions: Mapping[str, float], subject: str) -> None:
        """Raise `InputError` if the model was fitted at other conditions. `subject` is what has these."""
        for signal in (*self.model.conditions, *self.model.inputs):
            value = conditions.get(signal.name)
            if value is None:
                continue
            usual = usual_tolerance(signal.name, signal.unit, value)
            tolerance = self.config.start.conditions.get(signal.name, usual)
            if not signal.minimum - tolerance <= value <= signal.maximum + tolerance:
                fitted = " to ".join(dict.fromkeys(f"{end:.4g}" for end in (signal.minimum, signal.maximum)))
                raise InputError(
                    f"{self.model_path} was fitted at {signal.name} {fitted}, "
                    f"but {subject} at {value:.4g}. Give a model of those conditions."
                )

    def tracker(self, *, lock_step: bool) -> Tracker:
        config = self.config
        limits, safe_levels = config.command_limits, np.array(config.safe_levels)
        intervals = output_limits(config, self.model, self.envelope)
        objective = Objective(self.model, self.table.names, limits, safe_levels, intervals, config.tracking)
        risks = accepted_risks(config, self.risk.limits if self.risk else [])
        controller = PredictiveController(objective, self.envelope, self.risk, risks)
        fitted_at = {signal.name: signal.mean for signal in self.model.conditions}
        conditions = {**fitted_at, **self.table.conditions, **self.envelope.conditions}
        planner = TargetPlanner(self.table, self.envelope, conditions)
        if self.risk is None and step_limits(config):
            log.warning("%s", sentence(NO_RISK_MODEL))
            planner.notes.append({"event": "no_risk_model", "reason": NO_RISK_MODEL})
        return Tracker(config, self.table, planner, controller, lock_step=lock_step)

    @property
    def table_name(self) -> str:
        """Of the table's copy in the run folder."""
        return f"targets{self.table_path.suffix}"

    def save(self, folder: Path) -> None:
        """Keep it in the run folder, from which the run is reported and resumed."""
        (folder / USING).mkdir()
        shutil.copyfile(self.table_path, folder / self.table_name)
        shutil.copyfile(self.envelope_path, folder / ENVELOPE)
        self.model.save(folder / USING)
        if self.risk:
            self.risk.save(folder / USING)


def _controllable_model(path: Path, config: Config) -> DynamicModel:
    model = load_model(path)
    if not isinstance(model, DynamicModel):
        raise InputError(f"{path} is a steady-state model. Give --using a dynamic one, from `hcci run`.")
    if not isinstance(model.form, StateSpace):
        raise InputError(
            f"{path}: the controller cannot use a model of the family {model.family}. "
            "Refit it with `hcci fit --smooth`."
        )
    inputs = {signal.name: signal for signal in model.inputs}
    for name in config.actuators:
        if name not in inputs:
            raise InputError(
                f"{path}: the actuator {name!r} is none of this model's inputs ({', '.join(inputs)}). "
                "Fit a model with every actuator, under the config's names."
            )
    if not any(inputs[name].gain for name in config.actuators):
        raise InputError(f"{path}: no actuator moved in this model's data. Fit one to an excitation.")
    for name in inputs:
        measurement = config.measurements.get(name)
        if name not in config.units or (measurement and measurement.position_of):
            raise InputError(
                f"{path}: its input {name!r} is neither an actuator nor a condition that the rig measures, "
                "so the controller cannot know it ahead. Fit a model without it."
            )
    for signal in (*model.inputs, *model.outputs):
        unit = config.units.get(signal.name)
        if unit and signal.unit and conversion(signal.unit, unit, signal.name) != (1, 0):
            raise InputError(
                f"{path}: {signal.name} is in {signal.unit}, but in {unit} in the config. Refit it."
            )
    return model


def _find_risk(folders: list[Path], config: Config) -> RiskModel | None:
    """The first risk.json in these folders; or else one that is learned from an older run's cycles."""
    for path in (folder / RISK for folder in folders):
        if path.is_file():
            risk = RiskModel.load(path)
            if sorted(risk.names) != sorted(config.actuators):
                raise InputError(f"{path} is for {', '.join(risk.names)}. Give a model of this engine.")
            risk.tighten(step_limits(config))
            return risk
    runs = [folder for folder in folders if (folder / CYCLES).is_file()]
    if not runs or not step_limits(config):
        return None
    risk = trained_learner(config, feature_bank(config, {}), [], read_earlier(runs[0], config)).model
    risk.bank.restart()
    return risk if risk.scatter else None
