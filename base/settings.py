"""The base of every configuration section, and its errors in plain words."""

from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from hcci.base.errors import InputError, suggest


class Settings(BaseModel):
    """A frozen, validated section that refuses unknown keys. Its validator is built on first use."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if isinstance(given, Mapping):
            known = [field.alias or name for name, field in cls.model_fields.items()]
            for key in given:
                if key not in known:
                    raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}")
        return given


S = TypeVar("S", bound=Settings)


def validate(section: type[S], given: Any, source: str) -> S:
    """Build `section` from plain data, or name the first wrong key of `source` and what is wrong with it."""
    try:
        return section.model_validate(given)
    except ValidationError as error:
        first = error.errors()[0]
        if first["type"] == "value_error":
            problem = str(first["ctx"]["error"])
        elif first["type"] == "missing":
            problem = "this key is required. Add it."
        else:
            problem = f"{first['msg']}, not {str(first['input'])[:60]!r}."
        key = ".".join(map(str, first["loc"]))
        raise InputError(": ".join(part for part in (source, key, problem) if part)) from error
