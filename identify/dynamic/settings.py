"""The `model` section of a config: what to identify, and how."""

from pydantic import Field, field_validator

from hcci.base.errors import suggest
from hcci.identify.dataset.settings import DatasetSettings

MODELS = ("auto", "neural", "svr", "paper", "subspace", "arx")
WARMUP = 10
MAX_DELAY = 1000


class ModelSettings(DatasetSettings):
    """The settings of `identify_dynamics`. Each key means what the parameter of `fit` with its name means."""

    model: str = "auto"
    delay: int | None = Field(default=None, ge=0, le=MAX_DELAY)
    """Rows from an input to the outputs that answer it: 0 for a run folder, else found from the data."""
    warmup: int = Field(default=WARMUP, ge=0)
    """Rows at the start of a record whose measured outputs a free run may read."""
    seed: int = Field(default=0, ge=0)

    @field_validator("model")
    @classmethod
    def _known_model(cls, model: str) -> str:
        if model not in MODELS:
            raise ValueError(f"there is no model {model!r}. {suggest(model, MODELS)}")
        return model
