"""The CONFIG argument and its overrides, which every command of the rig takes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from hcci.base.errors import InputError

if TYPE_CHECKING:
    from hcci.rig.config.config import Config

ConfigName = Annotated[
    str, Argument(metavar="CONFIG", help="A YAML file, or a bundled config: simulated, paper or cell.")
]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Override a key of the config, as in safe_point.evc=-100."),
]
Seed = Annotated[int | None, Option(metavar="N", help="Seed of the sequence and of the simulator.")]
Cycles = Annotated[int | None, Option(metavar="N", help="Number of cycles to run after the survey.")]
Plant = Annotated[
    str | None,
    Option(metavar="SPEC", help="Simulate this engine: file.py:Class, module:Class or a model.json."),
]
Arm = Annotated[bool, Option("--arm", help="Take control of the engine without asking.")]
NoFit = Annotated[bool, Option("--no-fit", help="Record and report, but fit no model.")]
RunPath = Annotated[Path, Argument(metavar="RUN", help="The folder of a recorded run.")]


def parse_sets(sets: list[str] | None) -> dict[str, Any]:
    """The overrides of --set, by their dotted keys."""
    from hcci.base.yaml_loader import parse_yaml

    overrides = {}
    for entry in sets or ():
        key, equals, text = entry.partition("=")
        if not (equals and key.strip() and text.strip()):
            raise InputError(f"--set {entry}: expected KEY=VALUE, as in --set safe_point.evc=-100.")
        if key.strip() in overrides:
            raise InputError(f"--set {key.strip()} is given twice. Keep one of them.")
        overrides[key.strip()] = parse_yaml(text, f"--set {key}")
    return overrides


def configure(config: str | Path, sets: list[str] | None, **options: Any) -> "Config":
    """Load a config with the overrides of --set, and of those `options` that were given."""
    from hcci.rig.config.config import load_config

    given = {key: value for key, value in options.items() if value is not None}
    return load_config(config, parse_sets(sets) | given)
