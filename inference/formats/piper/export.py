"""Writes a VITS model or a quick voice as a Piper voice, and checks it in onnxruntime."""

import json
from pathlib import Path

import torch
from torch import Tensor, nn

from inference.formats.export_check import TOLERANCE, ExportCheck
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
        self.vits, self.sdp_ratio = vits, sdp_ratio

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
    """The same inputs and output, for a quick voice."""

    def __init__(self, voice: QuickVoice) -> None:
        super().__init__()
        self.voice = voice

    def forward(
        self, tokens: Tensor, lengths: Tensor, scales: Tensor, speaker_ids: Tensor | None = None
    ) -> Tensor:
        speaker_ids = lengths * 0 if speaker_ids is None else speaker_ids
        with PlainTransposes():
            speech = self.voice.synthesize(
                tokens,
                lengths,
                speaker_ids,
                speed=1 / scales[1],
                noise=scales[0],
                duration_noise=scales[2],
            )
        return speech.audio.unsqueeze(1)


def export_piper(
    vits: Vits | QuickVoice, card: ModelCard, path: Path, style: Tensor | None = None
) -> float:
    """Write `path` and `path.json`, or neither. Returns onnxruntime's largest error.

    Piper has no input for a style, so the voice keeps to the `(channels,)` vector `style`.
    """
    embedding = vits.embedding if isinstance(vits, QuickVoice) else vits.text_encoder.embedding
    config = piper_config(card, embedding.num_embeddings)
    with written_aside(path.with_name(f"{path.name}.json")) as config_aside:
        config_aside.write_text(json.dumps(config, ensure_ascii=False, indent=2), encoding="utf-8")
        with written_aside(path) as aside:
            return write_graph(vits, card, aside, style)


def write_graph(
    vits: Vits | QuickVoice, card: ModelCard, path: Path, style: Tensor | None = None
) -> float:
    """The ONNX file alone, with Piper's inputs. Returns onnxruntime's largest error."""
    if isinstance(vits, QuickVoice):
        graph: nn.Module = _QuickGraph(vits)
        metadata = {CARD_KEY: card.as_json()}
    else:
        vits, card = _without_extras(vits, card, style)
        graph = _PiperGraph(vits, card.synthesis.sdp_ratio)
        metadata = {SIZES_KEY: json.dumps(card.model)}
    _trace(vits, card, metadata, path)
    return _check(graph, card, path)


@torch.no_grad()
def _without_extras(vits: Vits, card: ModelCard, style: Tensor | None) -> tuple[Vits, ModelCard]:
    """Inputs that depend on nothing but the symbol can be added to its embedding."""
    if vits.inputs.bert:
        raise UserError("Piper has no BERT features to give, and this model needs them.")
    styles: dict[str, object] = {"styles": [], "style_vectors": [], "feature_channels": {}}
    card = card.model_copy(update={"model": card.model | {"inputs": {}}, **styles})
    weights = {
        name: own for name, own in vits.state_dict().items() if not name.startswith("inputs.")
    }
    language = card.text.languages.index(card.default_language or card.text.language)
    extras = {"languages": torch.full((1, len(weights[SYMBOL_TABLE])), language)}
    if card.token_layout != "plain":
        extras["languages"][0, 0] = 0  # the blank belongs to the first language in any text
    extras |= {} if style is None else {"style": style[None]}
    weights[SYMBOL_TABLE] = vits.inputs(weights[SYMBOL_TABLE][None], extras)[0]
    plain = build_vits(card).eval()
    plain.load_state_dict(weights)
    return plain, card


def _inputs(card: ModelCard, length: int, stretch: float, speaker_id: int) -> list[Tensor]:
    draw = torch.Generator().manual_seed(length)
    tokens = torch.randint(len(card.symbols), (1, length), generator=draw)
    tokens[:, 1::2] = 0
    inputs = [tokens, torch.tensor([length]), torch.tensor([0.0, stretch, 0.0])]
    several = len(card.speakers) > 1
    return [*inputs, torch.tensor([speaker_id % len(card.speakers)])] if several else inputs


def _trace(vits: Vits | QuickVoice, card: ModelCard, metadata: dict[str, str], path: Path) -> None:
    if isinstance(vits, QuickVoice):
        graph: nn.Module = _QuickGraph(vits)
    else:
        folded = build_vits(card).eval()  # tracing folds a network's weight normalisation away
        folded.load_state_dict(vits.state_dict())
        graph = _PiperGraph(folded, card.synthesis.sdp_ratio)
    inputs = dict(zip(INPUT_NAMES, _inputs(card, 20, 1.0, 0), strict=False))
    axes = {name: {0: "batch_size"} for name in inputs if name != "scales"}
    axes |= {"input": {0: "batch_size", 1: "phonemes"}, "output": {0: "batch_size", 3: "time"}}
    trace(graph, inputs, "output", axes, metadata, path)


def _check(graph: nn.Module, card: ModelCard, path: Path) -> float:
    compare = ExportCheck(graph, path)
    errors = []
    for turn, length in enumerate(CHECKED_LENGTHS):
        result = compare(_inputs(card, length, stretch=2 - turn / 2, speaker_id=-turn))
        if not result.error <= TOLERANCE:
            raise UserError(
                f"Nothing was exported: for {length} tokens, onnxruntime gives "
                f"{result.exported_shape[-1]:,} samples and PyTorch {result.pytorch_shape[-1]:,}, "
                f"which differ by {result.error:.2g}. "
                "Check that synthesize.py speaks with this model."
            )
        errors.append(result.error)
    return max(errors)
