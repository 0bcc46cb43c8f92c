"""Which columns and rows of the data a model is fitted to."""

from typing import Any, Self

from pydantic import Field, field_validator, model_validator

from hcci.base.settings import Settings

MAX_INPUTS = 64
MAX_OUTPUTS = 16


class DatasetSettings(Settings):
    """Without `inputs` and `outputs`, a run folder's config names them."""

    inputs: tuple[str, ...] = ()
    outputs: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    """Rules such as `ca50<=21`, which a row must meet to be fitted or scored."""
    drop_after: int = Field(default=0, ge=0)
    """Rows that are left out too, after each one that fails such a rule."""
    screen: bool = True
    """Treat values that cannot be measurements as missing, and refuse an input that answers an output."""
    add_conditions: bool = True
    """Make an input of each condition in which the records differ."""

    @field_validator("inputs", "outputs", "keep", mode="before")
    @classmethod
    def _one_or_more(cls, given: Any) -> Any:
        if given is None:
            return ()
        return (given,) if isinstance(given, str) else given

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
