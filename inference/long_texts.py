"""Speaks many texts in PyTorch, or in ONNX Runtime if they are long enough to gain from it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from inference.base_voice import BaseVoice
from inference.voice import Voice
from models.quick.model import QuickVoice
from utils.console import logger
from utils.errors import UserError

# From this many characters on, ONNX Runtime saves more time than exporting and loading costs.
_MIN_CHARACTERS = {"quick": 2000, "vits": 8000}


def stream_texts(
    voice: BaseVoice,
    texts: Sequence[str],
    speaker: str | None,
    controls: Mapping[str, Any],
    seed: int | None,
) -> Iterator[Iterator[Tensor]]:
    """Yields the `voice.stream` of each text. Read each to its end before asking for the next."""
    kind = "quick" if isinstance(voice.model, QuickVoice) else "vits"
    is_long = sum(map(len, texts)) >= _MIN_CHARACTERS[kind]
    # ONNX Runtime draws its own noise, which cannot be seeded anew for each text.
    if is_long and seed is None and isinstance(voice, Voice) and _suits_onnx(voice, controls):
        from inference.onnx_voice import OnnxVoice  # onnx is slow to import

        try:
            onnx_voice = OnnxVoice(voice)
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
    """Whether a Piper graph can do all that this voice and these controls need."""
    return (
        voice.card.edited_by is None  # the exporter rebuilds the stock network
        and next(voice.model.parameters()).is_cpu
        and voice.reads_only_symbols
        and all(controls.get(name) is None for name in ("sdp_ratio", "assist_text"))
    )
