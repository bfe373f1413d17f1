"""How voices, vocoders and aligners are loaded from their files."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, ClassVar, Self

from inference.formats.sources import read_model
from utils.errors import UserError
from utils.pretrained import Edit, Pretrained

KIND_NAMES = {
    "vits": "a VITS voice",
    "acoustic": "an acoustic model",
    "speechlm": "a speech language model",
    "vocoder": "a vocoder",
    "aligner": "an aligner",
}
_USES = {
    "vits": " It speaks text, with synthesize.py or the class Voice.",
    "acoustic": " It speaks text, with synthesize.py or the class AcousticVoice.",
    "speechlm": " It speaks text, with synthesize.py or the class SpeechLmVoice.",
    "vocoder": " It copies audio, and reads no text.",
    "aligner": " It times the phones of recordings, with align.py.",
}


class Loadable(ABC):
    kind: ClassVar[str]  # the `kind` in the card of the models that this class loads

    @classmethod
    def load(cls, path: Path | str, *args: Any, edit: Edit | None = None, **kwargs: Any) -> Self:
        """Loads a run folder, a model folder, another tool's file or `hf://owner/repo/path`.

        Every class takes `device=`, which is the CPU by default. Voices that make mels take
        `vocoder=`: a path or a `Vocoder`, and Griffin-Lim by default. If training changed the stock
        network, `edit` must be the function that did so.
        """
        return cls.from_stored(read_model(path).with_edit(edit), *args, **kwargs)

    @classmethod
    def from_stored(cls, stored: Pretrained, *args: Any, **kwargs: Any) -> Self:
        """Like `load`, for a model that has been read already."""
        kind = stored.card.kind
        if kind != cls.kind:
            raise UserError(
                f"{stored.source} holds a model of kind '{kind}', not {KIND_NAMES[cls.kind]}."
                + _USES.get(kind, "")
            )
        return cls._build(stored, *args, **kwargs)

    @classmethod
    @abstractmethod
    def _build(cls, stored: Pretrained) -> Self:
        """Builds the networks of a model of the right kind. Subclasses add their own options."""
