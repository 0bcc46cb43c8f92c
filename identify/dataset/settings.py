"""Which columns and rows of the data a model is fitted to."""

from typing import Annotated, Any, ClassVar, Self

from pydantic import BeforeValidator, Field, model_validator

from hcci.base.settings import Settings

MAX_INPUTS = 64
MAX_OUTPUTS = 16


def _as_several(given: Any) -> Any:
    if given is None:
        return ()
    return (given,) if isinstance(given, str) else given


Texts = Annotated[tuple[str, ...], BeforeValidator(_as_several)]
"""Several texts, or one, or None for none."""


class ColumnSettings(Settings):
    """What dynamic models and maps share."""

    max_inputs: ClassVar[int] = MAX_INPUTS

    inputs: Texts = ()
    outputs: Texts = ()
    keep: Texts = ()
    """Rules such as `ca50<=21`, which a row must meet to be fitted or scored."""
    screen: bool = True
    """Treat values that cannot be measurements as missing, and refuse an input that answers an output."""
    add_conditions: bool = True
    """Make an input of each condition in which the records differ."""

    @model_validator(mode="after")
    def _few_signals_each_once(self) -> Self:
        if len(self.inputs) > self.max_inputs or len(self.outputs) > MAX_OUTPUTS:
            raise ValueError(
                f"a model has at most {self.max_inputs} inputs and {MAX_OUTPUTS} outputs. Name fewer."
            )
        names = self.inputs + self.outputs
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"{name!r} is named twice among the inputs and outputs. Name it once.")
        return self


class DatasetSettings(ColumnSettings):
    """Without `inputs` and `outputs`, a run folder's config names them."""

    drop_after: int = Field(default=0, ge=0)
    """Rows that are left out too, after each one that fails a rule of `keep`."""
