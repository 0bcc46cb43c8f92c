"""Opening a stored model of either kind."""

import os
from pathlib import Path

from hcci.base.json_files import open_document
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.schema import StoredDynamicModel
from hcci.identify.steady.model import SteadyModel
from hcci.identify.steady.schema import StoredSteadyModel


def load_model(path: str | os.PathLike[str]) -> DynamicModel | SteadyModel:
    """Read a `model.json`, or the one in that folder. Loading runs no code from the file."""
    with open_document(Path(path), "model") as body:
        if body["kind"] == "steady":
            return SteadyModel.restore(StoredSteadyModel.model_validate(body))
        return DynamicModel.restore(StoredDynamicModel.model_validate(body))
