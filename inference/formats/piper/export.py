"""Writes a VITS model or a quick voice as a Piper voice, and checks it in onnxruntime."""

import json
from pathlib import Path

import torch
from torch import Tensor, nn

from inference.formats.export_check import ExportCheck
from inference.formats.onnx_tracing import PlainTransposes, trace
from inference.formats.piper.config import piper_config
from inference.formats.piper.onnx_weights import CARD_KEY, SIZES_KEY
from models.quick.model import QuickVoice
from models.vits.model import SYMBOL_TABLE, Vits, build_vits
from utils.errors import UserError
from utils.files import written_aside
from utils.model_folder import ModelCard

CHECKED_LENGTHS = (3, 11, 47, 211)  # tokens; the graph is traced at none of these
INPUT_NAMES = ("input", "input_lengths", "scales", "sid")


class _PiperGraph(nn.Module):
    def __init__(self, vits: Vits, sdp_ratio: float) -> None:
        super().__init__()
        self.vits = vits
        self.sdp_ratio = sdp_ratio

    def forward(
        self, tokens: Tensor, lengths: Tensor, scales: Tensor, speaker_ids: Tensor | None = None
    ) -> Tensor:
        """`scales` is (noise, length, duration noise). Returns `(batch, 1, 1, samples)`."""
        speaker = self.vits.speaker_vectors(lengths * 0 if speaker_ids is None else speaker_ids)
        controls = 1 / scales[1], scales[0], scales[2], self.sdp_ratio
        with PlainTransposes():
            draft = self.vits.draft(tokens, lengths, speaker, *controls)
            return self.vits.decoder(draft.latent.mT, speaker).unsqueeze(1)


class _QuickGraph(nn.Module):
    """A quick voice, with the inputs and output of `_PiperGraph`."""

    def __init__(self, voice: QuickVoice) -> None:
        super().__init__()
        self.voice = voice

    def forward(
        self, tokens: Tensor, lengths: Tensor, scales: Tensor, speaker_ids: Tensor | None = None
    ) -> Tensor:
        speaker_ids = lengths * 0 if speaker_ids is None else speaker_ids
        controls = {"speed": 1 / scales[1], "noise": scales[0], "duration_noise": scales[2]}
        with PlainTransposes():
            speech = self.voice.synthesize(tokens, lengths, speaker_ids, **controls)
        return speech.audio.unsqueeze(1)


def export_piper(
    model: Vits | QuickVoice, card: ModelCard, path: Path, style: Tensor | None = None
) -> float:
    """Writes `path` and `path.json`, or neither. Returns onnxruntime's largest error.

    Piper has no input for a style, so the voice keeps to the `(channels,)` vector `style`.
    """
    embedding = model.embedding if isinstance(model, QuickVoice) else model.text_encoder.embedding
    config = piper_config(card, embedding.num_embeddings)
    with written_aside(path.with_name(f"{path.name}.json")) as config_aside:
        config_aside.write_text(json.dumps(config, ensure_ascii=False, indent=2), encoding="utf-8")
        with written_aside(path) as aside:
            return write_graph(model, card, aside, style)


def write_graph(
    model: Vits | QuickVoice, card: ModelCard, path: Path, style: Tensor | None = None
) -> float:
    """Writes the ONNX file alone, with Piper's inputs. Returns onnxruntime's largest error."""
    graph: nn.Module
    traced_graph: nn.Module
    if isinstance(model, QuickVoice):
        graph = traced_graph = _QuickGraph(model)
        metadata = {CARD_KEY: card.as_json()}
    else:
        vits, card = _without_extras(model, card, style)
        copy = build_vits(card).eval()  # tracing folds a network's weight normalisation away
        copy.load_state_dict(vits.state_dict())
        graph = _PiperGraph(vits, card.synthesis.sdp_ratio)
        traced_graph = _PiperGraph(copy, card.synthesis.sdp_ratio)
        metadata = {SIZES_KEY: json.dumps(card.model)}
    inputs = dict(zip(INPUT_NAMES, _example_inputs(card, length=20), strict=False))
    axes = {name: {0: "batch_size"} for name in inputs if name != "scales"}
    axes |= {"input": {0: "batch_size", 1: "phonemes"}, "output": {0: "batch_size", 3: "time"}}
    trace(traced_graph, inputs, "output", axes, metadata, path)
    return ExportCheck(graph, path).largest_error(
        _example_inputs(card, length, stretch=2 - turn / 2, speaker_id=-turn)
        for turn, length in enumerate(CHECKED_LENGTHS)
    )


@torch.no_grad()
def _without_extras(vits: Vits, card: ModelCard, style: Tensor | None) -> tuple[Vits, ModelCard]:
    """A model that reads only symbols, with the language and style added to their embeddings."""
    if vits.inputs.bert:
        raise UserError("Piper has no BERT features to give, and this model needs them.")
    no_styles: dict[str, object] = {"styles": [], "style_vectors": [], "feature_channels": {}}
    card = card.model_copy(update={"model": card.model | {"inputs": {}}, **no_styles})
    state = vits.state_dict()
    weights = {name: tensor for name, tensor in state.items() if not name.startswith("inputs.")}
    language = card.text.languages.index(card.default_language or card.text.language)
    extras = {"languages": torch.full((1, len(weights[SYMBOL_TABLE])), language)}
    if card.token_layout != "plain":
        extras["languages"][0, 0] = 0  # the blank belongs to the first language in any text
    if style is not None:
        extras["style"] = style[None]
    weights[SYMBOL_TABLE] = vits.inputs(weights[SYMBOL_TABLE][None], extras)[0]
    plain = build_vits(card).eval()
    plain.load_state_dict(weights)
    return plain, card


def _example_inputs(
    card: ModelCard, length: int, stretch: float = 1.0, speaker_id: int = 0
) -> list[Tensor]:
    """Random tokens between blanks, with the noise switched off."""
    generator = torch.Generator().manual_seed(length)
    tokens = torch.randint(len(card.symbols), (1, length), generator=generator)
    tokens[:, 1::2] = 0
    inputs = [tokens, torch.tensor([length]), torch.tensor([0.0, stretch, 0.0])]
    if len(card.speakers) > 1:
        inputs.append(torch.tensor([speaker_id % len(card.speakers)]))
    return inputs
