"""The `model` section of a config: what to identify, and how."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from hcci.base.errors import suggest
from hcci.base.settings import Settings

MODELS = ("auto", "neural", "svr", "paper", "subspace", "arx")
WARMUP = 10
MAX_DELAY = 1000
MAX_INPUTS, MAX_OUTPUTS = 64, 16


class ModelSettings(Settings):
    """Without `inputs` and `outputs`, a run folder's config names them."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    model: str = "auto"
    delay: int | None = Field(default=None, ge=0, le=MAX_DELAY)
    """Rows from an input to the outputs that answer it: 0 for a run folder, else found from the data."""
    warmup: int = Field(default=WARMUP, ge=0)
    """Rows at the start of a record whose measured outputs a free run may read."""
    keep: tuple[str, ...] = ()
    """Conditions such as `ca50<=21`, which a row must meet to be fitted or scored."""
    drop_after: int = Field(default=0, ge=0)
    """Rows that are left out too, after each one that fails such a condition."""
    seed: int = Field(default=0, ge=0)

    @field_validator("inputs", "outputs", "keep", mode="before")
    @classmethod
    def _one_or_more(cls, given: Any) -> Any:
        return (given,) if isinstance(given, str) else () if given is None else given

    @field_validator("model")
    @classmethod
    def _known_model(cls, model: str) -> str:
        if model not in MODELS:
            raise ValueError(f"there is no model {model!r}. {suggest(model, MODELS)}")
        return model

    @model_validator(mode="after")
    def _few_signals_each_once(self) -> Self:
        if len(self.inputs) > MAX_INPUTS or len(self.outputs) > MAX_OUTPUTS:
            raise ValueError(
                f"a model has at most {MAX_INPUTS} inputs and {MAX_OUTPUTS} outputs. Name fewer."
            )
        names = self.inputs + self.outputs
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{name!r} is named twice among the inputs and outputs. Name it once.")
        return self
