"""Traces a VITS model or a quick voice with Piper's inputs, and checks it in onnxruntime."""

import json
from functools import partial
from pathlib import Path
from typing import Protocol

import torch
from torch import Tensor, nn

from inference.formats.export_check import ExportCheck
from inference.formats.onnx_tracing import PlainTransposes, trace
from inference.formats.piper.onnx_weights import CARD_KEY, SIZES_KEY
from models.quick.model import QuickVoice
from models.vits.model import Vits, build_vits
from utils.model_folder import ModelCard

CHECKED_LENGTHS = (3, 11, 47, 211)  # ids; the graph is traced at none of these
INPUT_NAMES = ("input", "input_lengths", "scales", "sid")


class Translator(Protocol):
    """A module that turns another program's ids into the model's tokens, such as `IdTranslator`."""

    ids: dict[str, int]

    def __call__(self, ids: Tensor, lengths: Tensor, /) -> tuple[Tensor, Tensor]: ...


class _PiperGraph(nn.Module):
    def __init__(self, vits: Vits, sdp_ratio: float, translator: Translator | None) -> None:
        super().__init__()
        self.translator = translator
        self.vits = vits
        self.sdp_ratio = sdp_ratio

    def forward(
        self, tokens: Tensor, lengths: Tensor, scales: Tensor, speaker_ids: Tensor | None = None
    ) -> Tensor:
        """`scales` is (noise, length, duration noise). Returns `(batch, 1, 1, samples)`."""
        if self.translator is not None:
            tokens, lengths = self.translator(tokens, lengths)
        speaker = self.vits.speaker_vectors(lengths * 0 if speaker_ids is None else speaker_ids)
        controls = 1 / scales[1], scales[0], scales[2], self.sdp_ratio
        with PlainTransposes():
            draft = self.vits.draft(tokens, lengths, speaker, *controls)
            return self.vits.decode(draft, speaker).unsqueeze(1)


class _QuickGraph(nn.Module):
    """A quick voice, with the inputs and output of `_PiperGraph`."""

    def __init__(self, voice: QuickVoice, translator: Translator | None) -> None:
        super().__init__()
        self.translator = translator
        self.voice = voice

    def forward(
        self, tokens: Tensor, lengths: Tensor, scales: Tensor, speaker_ids: Tensor | None = None
    ) -> Tensor:
        if self.translator is not None:
            tokens, lengths = self.translator(tokens, lengths)
        speaker_ids = lengths * 0 if speaker_ids is None else speaker_ids
        controls = {"speed": 1 / scales[1], "noise": scales[0], "duration_noise": scales[2]}
        with PlainTransposes():
            speech = self.voice.synthesize(tokens, lengths, speaker_ids, **controls)
        return speech.audio.unsqueeze(1)


def write_graph(
    model: Vits | QuickVoice, card: ModelCard, path: Path, translator: Translator | None = None
) -> float:
    """Writes the ONNX file of a model that reads only symbols. Returns onnxruntime's largest error.

    The graph has Piper's inputs. Without a `translator`, it takes the model's tokens.
    """
    graph: nn.Module
    traced_graph: nn.Module
    if isinstance(model, QuickVoice):
        graph = traced_graph = _QuickGraph(model, translator)
        metadata = {CARD_KEY: card.as_json()}
    else:
        copy = build_vits(card).eval()  # tracing folds a network's weight normalisation away
        copy.load_state_dict(model.state_dict())
        graph = _PiperGraph(model, card.synthesis.sdp_ratio, translator)
        traced_graph = _PiperGraph(copy, card.synthesis.sdp_ratio, translator)
        metadata = {SIZES_KEY: json.dumps(card.model)}
        if card.model.get("source_filter"):
            metadata = {CARD_KEY: card.as_json()}
    id_count = max(translator.ids.values()) + 1 if translator else len(card.symbols)
    example_inputs = partial(_example_inputs, id_count, len(card.speakers))
    inputs = dict(zip(INPUT_NAMES, example_inputs(length=21), strict=False))
    # A translator takes one sentence at a time, as Piper gives them.
    batch = {} if translator else {0: "batch_size"}
    axes = {name: batch for name in inputs if name != "scales"}
    axes |= {"input": batch | {1: "phonemes"}, "output": batch | {3: "time"}}
    trace(traced_graph, inputs, "output", axes, metadata, path)
    return ExportCheck(graph, path).largest_error(
        example_inputs(length, stretch=2 - turn / 2, speaker_id=-turn)
        for turn, length in enumerate(CHECKED_LENGTHS)
    )


def _example_inputs(
    id_count: int, speakers: int, length: int, stretch: float = 1.0, speaker_id: int = 0
) -> list[Tensor]:
    """Random ids between blanks, with the noise switched off."""
    generator = torch.Generator().manual_seed(length)
    ids = torch.randint(id_count, (1, length), generator=generator)
    ids[:, 1::2] = 0
    inputs = [ids, torch.tensor([length]), torch.tensor([0.0, stretch, 0.0])]
    if speakers > 1:
        inputs.append(torch.tensor([speaker_id % speakers]))
    return inputs
