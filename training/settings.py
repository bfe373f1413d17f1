"""The checks that the recipes of several families share."""

from collections.abc import Iterator
from typing import Self

from pydantic import model_validator

from utils.run.settings import RunSettings
from utils.settings import COPY_SCORES, Settings


class ModelRunSettings(RunSettings):
    """A recipe whose `model` section goes into the model's card."""

    model: Settings

    @model_validator(mode="after")
    def _check_model_keys(self) -> Self:
        """Whatever loads the model reads that section with the classes in `models`."""
        for section in _sections(self.model):
            classes = type(section).__mro__
            stock = next((cls for cls in classes if cls.__module__.startswith("models.")), None)
            if stock is None or not issubclass(stock, Settings):
                continue
            if added := sorted(type(section).model_fields.keys() - stock.model_fields.keys()):
                raise ValueError(
                    f"the script adds '{added[0]}' to a subclass of {stock.__name__}, so nothing "
                    f"else could load the model. Add that key to {stock.__name__} itself, in "
                    f"{stock.__module__}; or, if only training needs it, to the script's Recipe"
                )
        return self


class TextRunSettings(ModelRunSettings):
    """A recipe for a model that reads text, unlike a vocoder."""

    @model_validator(mode="after")
    def _refuse_vocoder_keys(self) -> Self:
        if self.audio.mel_convention == "speecht5":
            raise ValueError("audio.mel_convention speecht5 is for vocoders")
        if wanted := [score for score in self.scores if score in COPY_SCORES]:
            raise ValueError(f"{wanted[0]} is for vocoders, which keep a recording's timing")
        return self


def _sections(settings: Settings) -> Iterator[Settings]:
    yield settings
    for _, value in settings:
        if isinstance(value, Settings):
            yield from _sections(value)
