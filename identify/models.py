"""Opening a stored model of either kind."""

import os
from pathlib import Path

from hcci.base.json_files import open_document
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.steady.model import SteadyModel


def load_model(path: str | os.PathLike[str]) -> DynamicModel | SteadyModel:
    """Read a `model.json`, or the one in that folder. Loading runs no code from the file."""
    with open_document(Path(path), "model") as body:
        kinds: dict[str, type[DynamicModel | SteadyModel]] = {"dynamic": DynamicModel, "steady": SteadyModel}
        return kinds[body.pop("kind")].from_document(body)
