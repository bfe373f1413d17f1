"""The voice for whichever kind of model was stored, and the quickest way for it to speak."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from inference.acoustic.voice import AcousticVoice
from inference.base_voice import BaseVoice
from inference.speechlm.voice import SpeechLmVoice
from inference.voice import Voice
from models.quick.model import QuickVoice
from utils.console import logger
from utils.errors import UserError
from utils.pretrained import Pretrained

# From so many characters, ONNX Runtime saves more time than it takes to export and load a voice.
_LONG_TEXT = {"piper": 500, "quick": 2000, "vits": 8000}


def voice_of(
    stored: Pretrained, vocoder: Path | str | None = None, device: torch.device | str = "cpu"
) -> BaseVoice:
    """The `vocoder` is for those that make mels."""
    if stored.card.kind == "acoustic":
        return AcousticVoice.from_stored(stored, vocoder, device)
    if stored.card.kind == "speechlm":
        return SpeechLmVoice.from_stored(stored, vocoder, device)
    return Voice.from_stored(stored, device)


def streams_of(
    voice: BaseVoice,
    stored: Pretrained,
    texts: Sequence[str],
    speaker: str | None,
    controls: Mapping[str, Any],
    seed: int | None,
) -> Iterator[Iterator[Tensor]]:
    """The `voice.stream` of each text. Read each to its end before asking for the next."""
    source = Path(stored.source)
    piper_file = source if source.suffix == ".onnx" and source.is_file() else None
    kind = "quick" if isinstance(voice.model, QuickVoice) else "vits"
    is_long = sum(map(len, texts)) >= _LONG_TEXT["piper" if piper_file else kind]
    # ONNX Runtime draws its own noise, which cannot be seeded anew for each text.
    if is_long and seed is None and isinstance(voice, Voice) and _suits_onnx(voice, controls):
        from inference.long_texts import OnnxVoice  # onnx is slow to import

        try:
            onnx_voice = OnnxVoice(voice, piper_file)
        except UserError:
            logger.warning("This model's export sounds different, so PyTorch speaks, more slowly.")
        else:
            yield from onnx_voice.streams(texts, speaker, controls)
            return
    for text in texts:
        if seed is not None:  # for each text, so that it sounds the same wherever it stands
            torch.manual_seed(seed)
        yield voice.stream(text, speaker, **controls)


def _suits_onnx(voice: Voice, controls: Mapping[str, Any]) -> bool:
    """Whether Piper's inputs can say all that this voice needs, and all that was asked of it."""
    asks_more = any(controls.get(name) is not None for name in ("sdp_ratio", "assist_text"))
    return next(voice.model.parameters()).is_cpu and voice.reads_only_symbols and not asks_more
