"""The names of the steady-state families, and how a map is to be fitted."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from hcci.identify.errors import suggest
from hcci.identify.settings import Settings

BASES = ("gaussian", "thin_plate", "multiquadric", "inverse_multiquadric", "pseudo_cubic", "logarithmic")
RIDGES = ("tanh", "logistic")
BARS = ("gaussian_bar", "sigmoidal_bar")
SEARCHES = ("gradient", "genetic", "hybrid")

STRUCTURES = (*(f"mlp_{unit}" for unit in RIDGES), *(f"rbf_{basis}" for basis in BASES), *BARS)
"""The ten structures of the paper's network tool."""
FAMILIES = ("quadratic", "gp", "gp_warped", "gp_layered", "exponential", *STRUCTURES)
MODELS = ("auto", "network_tool", *FAMILIES)

MAX_INPUTS = 30


class MapSettings(Settings):
    """What to map, and with which model."""

    inputs: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_INPUTS)]
    outputs: Annotated[tuple[str, ...], Field(min_length=1)]
    model: str = "auto"
    search: str = "gradient"
    """How networks find their centers and widths."""
    units: Annotated[int | None, Field(ge=1, le=200)] = None
    """A network's hidden units, if not the paper's number."""
    drop_outliers: bool = False
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        for key, name, known in (("model", self.model, MODELS), ("search", self.search, SEARCHES)):
            if name not in known:
                raise ValueError(f"there is no {key} {name!r}. {suggest(name, known)}")
        columns = self.inputs + self.outputs
        if twice := [name for name in columns if columns.count(name) > 1]:
            raise ValueError(f"{twice[0]!r} is named twice. Give each column once, as an input or an output.")
        return self
