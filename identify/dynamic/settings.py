"""The `model` section of a config: what to identify, and how."""

from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, ValidatorFunctionWrapHandler, field_validator, model_validator

from hcci.base.errors import suggest
from hcci.identify.dataset.settings import DatasetSettings

MODELS = ("auto", "neural", "trees", "mlp", "svr", "paper", "subspace", "arx")
SMOOTH_MODELS = ("arx", "subspace", "neural")
"""The state-space families, which a predictive controller can use."""
WARMUP = 10
MAX_DELAY = 1000

Delay = Annotated[int, Field(ge=0, le=MAX_DELAY)]


class ModelSettings(DatasetSettings):
    """The settings of `identify_dynamics`. Each key means what the parameter of `fit` with its name means."""

    model: str = "auto"
    smooth: bool | None = None
    """Whether `auto` must give a model that a controller can use. By default it must for run folders."""
    max_cost: int | None = Field(default=None, ge=1)
    """The most multiply-adds that a step may take."""
    delay: dict[str, Delay] | Delay | None = None
    """Rows from an input to the outputs that answer it: one number for all outputs, or one for each named
    output or input. An output that has none gets 0 for a run folder, else it is found from the data."""
    warmup: int = Field(default=WARMUP, ge=0)
    """Rows at the start of a record whose measured outputs a free run may read."""
    seed: int = Field(default=0, ge=0)

    @field_validator("model")
    @classmethod
    def _known_model(cls, model: str) -> str:
        if model not in MODELS:
            raise ValueError(f"there is no model {model!r}. {suggest(model, MODELS)}")
        return model

    @field_validator("delay", mode="wrap")
    @classmethod
    def _one_message(cls, delay: Any, validate: ValidatorFunctionWrapHandler) -> Any:
        try:
            return validate(delay)
        except ValidationError:
            raise ValueError(f"give whole rows from 0 to {MAX_DELAY}, as one number or by name") from None

    @model_validator(mode="after")
    def _smooth_family(self) -> Self:
        if self.smooth and self.model not in ("auto", *SMOOTH_MODELS):
            raise ValueError(f"a {self.model} model is not smooth. Choose auto, {', '.join(SMOOTH_MODELS)}.")
        return self
