"""What every stored model has in common."""

from collections.abc import Iterator
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

Name = TypeVar("Name", bound=str)

# A closed set for mypy, whose members a later release may add to. Any name is read and kept.
Extensible = Annotated[Name, GetPydanticSchema(lambda *_: core_schema.str_schema())]

Count = Annotated[int, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]

# Marks a key that some stored documents lack, so that the JSON Schema does not require it.
MAY_BE_ABSENT = object()
# For a key that is written only where it says something.
UNLESS_NONE = Field(exclude_if=lambda value: value is None)
UNLESS_FALSE = Field(exclude_if=lambda value: not value)


def _require_what_is_always_written(schema: dict[str, Any], model: type[BaseModel]) -> None:
    """Require those keys in the schema. A default serves our code, and makes none optional."""
    schema["required"] = [
        name
        for name, field in model.model_fields.items()
        if MAY_BE_ABSENT not in field.metadata and field.exclude_if is None
    ]


class StoredModel(BaseModel):
    """A model that is stored. Keys that this release does not know are kept."""

    model_config = ConfigDict(
        extra="allow",
        strict=True,
        defer_build=True,
        json_schema_extra=_require_what_is_always_written,
    )

    def with_unknown_keys_of(self, earlier: Self) -> Self:
        """Add the unknown keys of the model in whose place this one is stored."""
        return self.model_validate((earlier.model_extra or {}) | self.model_dump())

    @classmethod
    def fields_in(cls, larger: Self, **changed: Any) -> dict[str, Any]:
        """Take this model's fields from one that extends it."""
        return {name: getattr(larger, name) for name in cls.model_fields} | changed

    @classmethod
    def vocabulary(cls) -> Iterator[str]:
        """Give texts that hold every key, and every fixed value, of the models of this kind."""
        for model in cls.__subclasses__():
            yield repr(model.model_fields)
            yield from model.vocabulary()
