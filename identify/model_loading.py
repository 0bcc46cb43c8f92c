"""Opening a stored model of either kind."""

import os
from pathlib import Path

from hcci.base.json_files import open_document
from hcci.identify.dynamic.model import DynamicModel
from hcci.identify.dynamic.schema import StoredDynamicModel
from hcci.identify.steady.model import SteadyModel
from hcci.identify.steady.schema import StoredSteadyModel


def load_model(path: str | os.PathLike[str]) -> DynamicModel | SteadyModel:
    """Read a stored model. Loading runs no code from the file.

    Args:
        path: A `model.json`, or the folder of a run, a fit or a map that holds one.

    Returns:
        A `DynamicModel` or a `SteadyModel`, whichever was stored.
    """
    with open_document(Path(path), "model") as body:
        if body["kind"] == "steady":
            return SteadyModel.restore(StoredSteadyModel.model_validate(body))
        return DynamicModel.restore(StoredDynamicModel.model_validate(body))
