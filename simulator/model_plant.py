"""An identified model as the engine behind the simulated controller."""

from collections.abc import Collection, Mapping
from pathlib import Path

import numpy as np

from hcci.base.errors import InputError
from hcci.data.run_files import RISK
from hcci.identify.control.stepper import Stepper
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.model_loading import load_model
from hcci.identify.risk.model import RiskModel
from hcci.simulator.rehearsed_risk import RehearsedRisk


class ModelPlant:
    """Answers commands with a model's outputs plus its measured noise.

    Its other inputs stay at their means, unless a campaign asks for them.
    """

    def __init__(self, path: Path, actuators: Collection[str], seed: int) -> None:
        model = load_model(path)
        if not isinstance(model, DynamicModel):
            raise InputError(f"{path} is a steady-state model. Give --plant a dynamic one, from `hcci fit`.")
        inputs = [signal.name for signal in model.inputs]
        if missing := [name for name in actuators if name not in inputs]:
            raise InputError(
                f"{path}: the actuator {missing[0]!r} is none of this model's inputs ({', '.join(inputs)}). "
                "Fit the model with the config's names, or name the config's actuators after its inputs."
            )
        self._stepper = Stepper(model)
        self._inputs = set(inputs)
        self._random = np.random.default_rng(seed)
        self._constant_inputs = {
            signal.name: signal.mean
            for signal in (*model.conditions, *model.inputs)
            if signal.name not in actuators
        }
        self._settled = False
        risk_file = (path if path.is_dir() else path.parent) / RISK
        self.risk = RehearsedRisk(RiskModel.load(risk_file)) if risk_file.is_file() else None
        """By what the screen learned in the run that the model comes from."""
        if self.risk and not set(self.risk.names) <= set(inputs):
            self.risk = None
        self.outside_cycles = 0
        """Cycles driven outside the training range, where the model knows nothing of misfire."""

    def step(self, command: Mapping[str, float]) -> dict[str, float]:
        conditions = {name: command.get(name, mean) for name, mean in self._constant_inputs.items()}
        command = {name: value for name, value in command.items() if name in self._inputs}
        # An engine has been running at its own settings for a while when the rig takes over.
        outputs = self._stepper.step(command) if self._settled else self._stepper.settle(command)
        self._settled = True
        model = self._stepper.model
        if model.outside(self._stepper.inputs):
            self.outside_cycles += 1
        if self.risk:
            self.risk.add(conditions | command)
        noisy = self._random.normal(list(outputs.values()), model.noise)
        return conditions | dict(zip(outputs, noisy.tolist(), strict=True))
