"""What a model remembers of how its data was read, so that `predict` reads new data in the same way."""

from typing import Any

from pydantic import Field, PositiveFloat, field_serializer, field_validator

from hcci.base.schema import Schema
from hcci.data.tables.settings import Reading
from hcci.identify.dataset.row_filters import parse_filters


class DataOptions(Schema):
    """The key `data_options` of model.json. The defaults are those of a model that was stored without it."""

    reading: Reading = Field(default_factory=Reading)
    """Without the columns' mapping, which has its own key."""
    screen: bool = True
    cylinder: tuple[str, ...] = ()
    """The rules that choose one of several cylinders in turn."""
    sample_time: PositiveFloat | None = None
    """The seconds from row to row, where the data told them."""
    per_cycle: bool | None = None
    """Whether a row is an engine cycle, and not a sample in time. None where nothing told."""
    constraints: tuple[str, ...] = ()
    """The rules between the actuators of the runs that the data is from. `optimize` keeps them."""
    rates: dict[str, PositiveFloat] = Field(default_factory=dict)
    """Those actuators' largest changes per cycle."""

    @field_serializer("reading")
    def _only_what_was_given(self, reading: Reading) -> dict[str, Any]:
        return reading.model_dump(mode="json", exclude_defaults=True)

    @field_validator("cylinder")
    @classmethod
    def _valid_rules(cls, rules: tuple[str, ...]) -> tuple[str, ...]:
        parse_filters(rules)
        return rules


def remembered_reading(reading: Reading | None) -> Reading:
    """The options that hold for other files of the same kind, with paths that hold in any folder."""
    reading = reading or Reading()
    paths = {
        "dbc": tuple(path.resolve() for path in reading.dbc),
        "wiring": reading.wiring and reading.wiring.resolve(),
    }
    return reading.model_copy(update={"columns": {}, **paths})
