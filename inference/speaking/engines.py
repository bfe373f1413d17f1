"""Speaks narrations' lines in PyTorch, or in ONNX Runtime where that repays the export."""

from collections.abc import Iterable, Iterator, Sequence

import torch

from inference.base_voice import BaseVoice
from inference.speaking.narration import Engine, Line, RawAudio
from inference.voice import Voice
from models.quick.model import QuickVoice
from utils.console import logger
from utils.errors import UserError

# From this many characters on, ONNX Runtime saves more time than exporting and loading costs.
_MIN_CHARACTERS = {"quick": 2000, "vits": 8000}


class TorchEngine:
    def __init__(self, voice: BaseVoice, seed: int | None = None) -> None:
        self._voice = voice
        self._seed = seed

    def streams(self, texts: Iterable[Sequence[Line]]) -> Iterator[RawAudio]:
        return map(self._stream, texts)

    def for_voice(self, voice: BaseVoice) -> Engine:
        return TorchEngine(voice, self._seed)

    def _stream(self, lines: Sequence[Line]) -> RawAudio:
        if self._seed is not None:  # for each text, so that it sounds the same wherever it stands
            torch.manual_seed(self._seed)
        for index, line in enumerate(lines):
            for audio in self._voice.raw_audio(line.text, line.speaker, **line.controls):
                yield index, audio


def engine_for(voice: BaseVoice, lines: Sequence[Line], seed: int | None) -> Engine:
    """The engine that speaks all these lines soonest."""
    kind = "quick" if isinstance(voice.model, QuickVoice) else "vits"
    is_long = sum(len(line.text) for line in lines) >= _MIN_CHARACTERS[kind]
    only_in_torch = ("sdp_ratio", "assist_text")
    needs_torch = any(
        line.controls.get(name) is not None for line in lines for name in only_in_torch
    )
    # ONNX Runtime draws its own noise, which cannot be seeded anew for each text.
    if is_long and seed is None and not needs_torch:
        return fastest_engine(voice, works_ahead=True)
    return TorchEngine(voice, seed)


def fastest_engine(voice: BaseVoice, works_ahead: bool) -> Engine:
    """ONNX Runtime, if a Piper graph can do all that the voice does. See `OnnxEngine`."""
    if not (
        isinstance(voice, Voice)
        and voice.card.edited_by is None  # the exporter rebuilds the stock network
        and next(voice.model.parameters()).is_cpu
        and voice.reads_only_symbols
    ):
        return TorchEngine(voice)
    from inference.speaking.onnx_engine import OnnxEngine  # onnx is slow to import

    try:
        return OnnxEngine(voice, works_ahead)
    except UserError:
        logger.warning("This model's export sounds different, so PyTorch speaks, more slowly.")
        return TorchEngine(voice)
