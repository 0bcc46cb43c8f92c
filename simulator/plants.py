"""The engine behind the simulated controller: the built-in one, a user's class, or an identified model."""

import importlib
import importlib.util
import math
import sys
import traceback
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import ModuleType
from typing import Protocol

from hcci.base.errors import InputError, suggest
from hcci.base.settings import validate
from hcci.rig.config.config import Config
from hcci.simulator.settings import SimulatorSettings

CYLINDER_SEED_STRIDE = 1_000_003
"""The distance between the cylinders' seeds, so that no two runs with everyday seeds share a cylinder."""


class Plant(Protocol):
    """An engine for the simulator. Its class is called with the keyword `seed`, once for each cylinder."""

    def step(self, command: Mapping[str, float]) -> Mapping[str, float]:
        """Run one cycle at the actuators' set values, and return its measurements by name. NaN is invalid.

        In a campaign, `command` also has the set points of the operating point's conditions.
        """


PlantSpec = str | Path | Callable[..., Plant] | None
"""What --plant takes; or a class, which is called with `seed`; or None for the built-in engine."""


def make_plants(spec: PlantSpec, config: Config, settings: SimulatorSettings) -> list[Plant]:
    """A plant for each cylinder."""
    seeds = [config.seed + CYLINDER_SEED_STRIDE * number for number in range(config.cylinders)]
    if spec is None and settings.plant:
        raise InputError(
            f"simulator.plant: this run had its own engine. Give --plant {settings.plant} again."
        )
    if spec is None:
        from hcci.simulator.engine import Engine
        from hcci.simulator.engine_settings import EngineSettings

        if unknown := {"fuel_mass", "ivo", "evc"} - config.actuators.keys():
            raise InputError(
                f"actuators: the built-in engine needs {', '.join(sorted(unknown))}. Give --plant."
            )
        engine = validate(EngineSettings, settings.engine, "simulator.engine")
        return [Engine(seed=seed, settings=engine, speed=settings.speed) for seed in seeds]
    if not callable(spec) and (Path(spec).suffix == ".json" or Path(spec).is_dir()):
        from hcci.simulator.model_plant import ModelPlant

        return [ModelPlant(Path(spec), list(config.actuators), seed) for seed in seeds]
    plant_class = spec if callable(spec) else _import_class(str(spec))
    try:
        return [plant_class(seed=seed) for seed in seeds]
    except Exception as error:
        raise InputError(f"--plant {spec}: cannot be built as Class(seed=…): {error!r}.") from error


def step_plant(plant: Plant, command: Mapping[str, float], names: Iterable[str]) -> dict[str, float]:
    """One cycle of any plant: those of `names` that it gives, as floats. What is not finite is invalid."""
    try:
        returned = plant.step(dict(command))
    except (Exception, SystemExit) as error:
        origin = traceback.extract_tb(error.__traceback__)[-1]
        raise InputError(f"--plant: step() raised {error!r} at {origin.filename}:{origin.lineno}.") from error
    values = {}
    try:
        for name in names:
            if name in returned:
                value = math.nan if returned[name] is None else float(returned[name])
                values[name] = value if math.isfinite(value) else math.nan
    except Exception as error:
        raise InputError(f"--plant: step() must return numbers by name, not {returned!r:.200}.") from error
    return values


def _import_class(spec: str) -> Callable[..., Plant]:
    source, _, name = spec.rpartition(":")
    if not source:
        raise InputError(f"--plant {spec}: expected file.py:Class, module:Class or a model.json.")
    is_file = source.endswith(".py")
    if is_file and not Path(source).is_file():
        raise InputError(f"--plant {spec}: there is no file {source}.")
    # As when Python runs a script: the plant may import what lies beside it.
    sys.path.append(str(Path(source).absolute().parent if is_file else Path.cwd()))
    try:
        module = _import_file(source) if is_file else importlib.import_module(source)
    except Exception as error:
        raise InputError(f"--plant {spec}: importing {source} failed with {error!r}.") from error
    classes = {key: value for key, value in vars(module).items() if callable(value)}
    if name not in classes:
        raise InputError(f"--plant {spec}: {source} has no class {name!r}. {suggest(name, classes)}")
    plant_class: Callable[..., Plant] = classes[name]
    return plant_class


def _import_file(path: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location("hcci_plant", path)
    assert spec and spec.loader
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module
