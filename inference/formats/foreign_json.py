"""Other tools' JSON files, checked for the keys that we read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from utils.errors import UserError
from utils.files import read_json

Id = Annotated[int, Field(ge=0, lt=100_000)]


class Foreign(BaseModel):
    """A schema for another tool's file. Unlike in our own files, unknown keys are ignored."""

    model_config = ConfigDict(allow_inf_nan=False)


Schema = TypeVar("Schema", bound=BaseModel)


def read_foreign_json(path: Path, schema: type[Schema]) -> Schema:
    try:
        return schema.model_validate(read_json(path))
    except ValidationError as invalid:
        raise invalid_file(path, invalid) from None


def invalid_file(path: Path, invalid: ValidationError) -> UserError:
    fault = invalid.errors()[0]
    key = ".".join(map(str, fault["loc"]))
    problem = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
    return UserError(f"{path}: {key}{': ' if key else ''}{problem}.")


def by_id(ids: Mapping[str, int], at_least: int = 0) -> list[str]:
    """Names in the order of their ids. An id without a name is called `#` and its number."""
    names = {index: name for name, index in ids.items()}
    count = max(at_least, max(names, default=-1) + 1)
    return [names.get(index, f"#{index}") for index in range(count)]
