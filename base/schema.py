"""The base of every stored format's schema.

A schema's field names are the keys in users' files, so they never follow a rename in the code.
"""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    PlainSerializer,
    PlainValidator,
    SerializerFunctionWrapHandler,
    model_serializer,
)

from hcci.base.arrays import Floats


def _finite_array(values: Any) -> Floats:
    array = np.array(values, dtype=float)
    if not np.isfinite(array).all():
        raise ValueError("expected finite numbers")
    return array


Array = Annotated[Floats, PlainValidator(_finite_array), PlainSerializer(lambda array: array.tolist())]
"""Finite numbers, stored as nested lists."""


class Schema(BaseModel):
    """A part of a stored file. It is validated when written and when read."""

    model_config = ConfigDict(allow_inf_nan=False, defer_build=True)

    later_keys: ClassVar[tuple[str, ...]] = ()
    """Keys that were added to a released format. They are written only where they differ from the default."""

    @model_serializer(mode="wrap")
    def _without_unused_later_keys(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        stored: dict[str, Any] = serialize(self)
        for key in self.later_keys:
            value = getattr(self, key)
            default = type(self).model_fields[key].get_default(call_default_factory=True)
            if np.array_equal(value, default) if isinstance(value, np.ndarray) else value == default:
                stored.pop(key, None)
        return stored

    def require_shapes(self, **shapes: tuple[int, ...]) -> None:
        """Check arrays by key; one length may be -1, for any. Compiled kernels check no bounds.

        An empty array is given its shape back, which nested lists do not keep.
        """
        for key, shape in shapes.items():
            array = getattr(self, key)
            if array.size == 0:
                expected = tuple(max(length, 0) for length in shape)
                fits = 0 in expected
            else:
                expected = array.shape
                fits = array.ndim == len(shape) and all(
                    wanted in (-1, found) for wanted, found in zip(shape, array.shape, strict=True)
                )
            if not fits:
                raise ValueError(f"{key} has the shape {array.shape}, not {shape}")
            setattr(self, key, array.reshape(expected))
