"""The names of the steady-state families, and how a map is to be fitted."""

from typing import ClassVar

from pydantic import Field, ValidationInfo, field_validator

from hcci.base.errors import suggest
from hcci.identify.dataset.settings import ColumnSettings

BASES = ("gaussian", "thin_plate", "multiquadric", "inverse_multiquadric", "pseudo_cubic", "logarithmic")
RIDGES = ("tanh", "logistic")
BARS = ("gaussian_bar", "sigmoidal_bar")
PROCESSES = ("gp", "gp_detail", "gp_detail_warp", "gp_detail_drift", "gp_warp_drift")
SEARCHES = ("gradient", "genetic", "hybrid")

STRUCTURES = (*(f"mlp_{unit}" for unit in RIDGES), *(f"rbf_{basis}" for basis in BASES), *BARS)
"""The ten structures of the paper's network tool."""
FAMILIES = ("quadratic", *PROCESSES, "exponential", *STRUCTURES)
MODELS = ("auto", "network_tool", *FAMILIES)
ALIASES = {
    "rbf": "rbf_gaussian",
    "mlp": "mlp_tanh",
    "gaussian_process": "gp",
    "combined_exponential": "exponential",
}

POOR_NMSE = 0.7  # more than half of the variance is left
MAX_INPUTS = 30
MAX_POINTS = 10_000  # a Gaussian process holds their square


class MapSettings(ColumnSettings):
    """What to map, and with which model. Each key means what the parameter of `fit_map` means."""

    max_inputs: ClassVar[int] = MAX_INPUTS

    model: str = "auto"
    search: str = "gradient"
    """How networks find their centers and widths."""
    units: int | None = Field(default=None, ge=1, le=200)
    """A network's hidden units, if not the paper's number."""
    rows: str | None = None
    test_rows: str | None = None
    drop_outliers: bool = False
    seed: int = Field(default=0, ge=0)

    @field_validator("model", "search")
    @classmethod
    def _known(cls, given: str, info: ValidationInfo) -> str:
        known = MODELS if info.field_name == "model" else SEARCHES
        name = given.lower().replace("-", "_")
        name = ALIASES.get(name, name)
        if name not in known:
            raise ValueError(f"there is no {info.field_name} {given!r}. {suggest(given, known)}")
        return name
