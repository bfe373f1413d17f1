"""Writes a vocoder's generator as ONNX, and checks it in onnxruntime."""

from collections.abc import Container
from pathlib import Path

import torch
from torch import Tensor, nn

from inference.formats.export_check import ExportCheck
from inference.formats.export_files import export_card, written_with_texts
from inference.formats.licences import base_model_facts
from inference.formats.onnx_tracing import PlainTransposes, trace
from models.source_filter.vocoder import SourceFilterVocoder
from models.vocoders.building import build_vocoder
from models.vocoders.settings import VocoderSettings
from utils.errors import UserError
from utils.model_folder import ModelCard
from utils.spectrograms import Spectrograms

CHECKED_SHAPES = ((1, 7), (3, 50), (1, 211))  # batch and frames; it is traced at none of these
AUDIO_KEY = "voxloop.audio"  # in the file's metadata: the mel definition, as JSON


class _Graph(nn.Module):
    def __init__(self, generator: nn.Module) -> None:
        super().__init__()
        self.generator = generator

    def forward(self, *inputs: Tensor) -> Tensor:
        with PlainTransposes():
            if isinstance(self.generator, SourceFilterVocoder):
                return self.generator.synthesize(*inputs).clamp(-1, 1)
            return self.generator(*inputs).clamp(-1, 1)


def export_vocoder(generator: nn.Module, card: ModelCard, path: Path) -> float:
    """Writes `path` and its card, unless its audio differs from PyTorch's. Returns by how much."""
    sizes = VocoderSettings.model_validate(card.model)
    if not sizes.is_adversarial:
        raise UserError(
            f"Only GAN generators export to ONNX, and this is a {sizes.name}, which runs in a loop."
        )
    copy = build_vocoder(card)
    copy.load_state_dict(generator.state_dict())
    inputs = _example_inputs(card, batch=2, frames=20)
    axes = {name: {0: "batch", 2: "samples"} for name in (*inputs, "audio")}
    axes["mel"][2] = "frames"
    with written_with_texts(path, {".md": _export_card(card, path, inputs)}) as aside:
        trace(_Graph(copy), inputs, "audio", axes, {AUDIO_KEY: card.audio.model_dump_json()}, aside)
        examples = (list(_example_inputs(card, *shape).values()) for shape in CHECKED_SHAPES)
        return ExportCheck(_Graph(generator), aside).largest_error(examples)


def _export_card(card: ModelCard, path: Path, input_names: Container[str]) -> str:
    facts = {f"`audio.{key}`": str(value) for key, value in card.audio.model_dump().items()}
    facts["`audio.f_max`"] = str(card.audio.top_frequency)
    facts["Base model"] = base_model_facts(card)
    usage = (
        f"Any ONNX runtime can run `{path.name}`. Its input `mel` is `(batch, mels, frames)`, with "
        "at least four frames of log magnitudes as defined above, and its output `audio` is "
        "`(batch, 1, samples)`."
    )
    if "noise" in input_names:
        usage += " It also takes Gaussian `noise` of the output's shape."
    return export_card(
        path.stem, "A vocoder, which turns mel spectrograms into audio.", facts, usage
    )


def _example_inputs(card: ModelCard, batch: int, frames: int) -> dict[str, Tensor]:
    """The mel of a swelling hiss. Parallel WaveGAN also takes noise."""
    samples = frames * card.audio.hop_length
    noise = torch.randn(batch, 1, samples, generator=torch.Generator().manual_seed(frames))
    mel = Spectrograms(card.audio).mel(noise * torch.linspace(0, 0.05, samples))
    return {"mel": mel, "noise": noise} if card.model.get("parallel_wavegan") else {"mel": mel}
