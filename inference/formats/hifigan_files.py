"""HiFi-GAN vocoders from its authors' repository, and from transformers' `SpeechT5HifiGan`."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field, PositiveInt, ValidationError
from torch import Tensor

from inference.formats.foreign_json import Foreign, invalid_file, read_foreign_json
from inference.formats.vits.names import (
    DIRECTION,
    MAGNITUDE,
    WEIGHT_NORM,
    Rules,
    count,
    numbered_blocks,
    renamed,
)
from inference.formats.vits.transformers_folders import read_transformers_weights
from inference.formats.vits.weights import fitted
from models.vocoders.building import build_vocoder, vocoder_card
from models.vocoders.discriminators import Discriminators
from models.vocoders.settings import VocoderDiscriminatorSettings, VocoderSettings
from utils.checkpoint_format import prefixed
from utils.errors import UserError
from utils.model_folder import CARD
from utils.pretrained import Pretrained
from utils.settings import AudioSettings

SPEECHT5_TYPES = ("speecht5_hifigan", "hifigan")  # Microsoft's own model says the second
PREPROCESSOR = "preprocessor_config.json"

_GENERATOR: Rules = [
    (r"^(ups|upsampler)\.(\d+)", r"decoder.stages.\2.upsample"),
    (r"\.convs1?\.", ".dilated."),
    (r"\.convs2\.", ".undilated."),
    (r"^conv_pre", "decoder.input"),
    (r"^conv_post", "decoder.output"),
]
_DISCRIMINATORS: Rules = [
    (r"^(msd.*)conv_post", r"\1convs.7"),
    (r"^(mpd.*)conv_post", r"\1convs.5"),
    (r"^(msd\.discriminators\.0\..*)weight_([uv])", r"\1parametrizations.weight.0._\2"),
    (r"weight_orig", "parametrizations.weight.original"),
    (r"^msd\.discriminators", "stacks"),
    (r"^mpd\.discriminators\.(\d+)", lambda m: f"stacks.{3 + int(m[1])}"),
    *WEIGHT_NORM,
]


class _Sizes(Foreign):
    upsample_initial_channel: PositiveInt = 512
    upsample_rates: list[PositiveInt] = [4, 4, 4, 4]
    upsample_kernel_sizes: list[PositiveInt] = [8, 8, 8, 8]
    resblock_kernel_sizes: list[PositiveInt] = [3, 7, 11]
    resblock_dilation_sizes: list[list[PositiveInt]] = [[1, 3, 5]] * 3


class _OfficialMels(Foreign):
    sample_rate: int = Field(validation_alias="sampling_rate")
    n_mels: int = Field(validation_alias="num_mels")
    n_fft: int
    hop_length: int = Field(validation_alias="hop_size")
    win_length: int = Field(validation_alias="win_size")
    f_min: float = Field(validation_alias="fmin")
    f_max: float | None = Field(validation_alias="fmax")


class _SpeechT5Config(_Sizes):
    sampling_rate: int = 16000
    model_in_dim: int = 80
    normalize_before: bool = True
    leaky_relu_slope: Literal[0.1] = 0.1  # type: ignore[valid-type]


class _ExtractorConfig(Foreign):
    """`SpeechT5FeatureExtractor`, whose lengths are in milliseconds."""

    sampling_rate: int = 16000
    num_mel_bins: int = 80
    hop_length: PositiveInt = 16
    win_length: PositiveInt = 64
    fmin: float = 80
    fmax: float = 7600
    win_function: Literal["hann_window", "hann"] = "hann_window"
    mel_floor: Literal[1e-10] = 1e-10  # type: ignore[valid-type]


def read_official_hifigan(
    path: Path,
    tensors: Mapping[str, Tensor],
    config_path: Path,
    discriminators: Mapping[str, Any] | None,
) -> Pretrained:
    """`tensors` are those of a `g_*` file, and `discriminators` is the content of its `do_*`."""
    audio = read_foreign_json(config_path, _OfficialMels).model_dump()
    vocoder = _to_pretrained(path, tensors, config_path, audio | {"mel_convention": "hifigan"})
    if discriminators is None:
        return vocoder
    sizes = VocoderDiscriminatorSettings()
    weights = {
        renamed(f"{kind}.{name}", _DISCRIMINATORS): tensor
        for kind in ("msd", "mpd")
        for name, tensor in discriminators.get(kind, {}).items()
    }
    source = path.with_name(f"do{path.name[1:]}")
    weights = fitted(weights, Discriminators(**dict(sizes)), source, "HiFi-GAN discriminator")
    training = prefixed("network/discriminator/", weights)
    return replace(vocoder, training=training, sections={"discriminator": sizes.model_dump()})


def read_speecht5_hifigan(folder: Path) -> Pretrained:
    config = read_foreign_json(folder / CARD, _SpeechT5Config)
    mels_path = folder / PREPROCESSOR
    mels = _ExtractorConfig()
    if mels_path.exists():
        mels = read_foreign_json(mels_path, _ExtractorConfig)
    hop, window = (ms * mels.sampling_rate // 1000 for ms in (mels.hop_length, mels.win_length))
    upsampling = math.prod(config.upsample_rates)
    expected = (mels.sampling_rate, mels.num_mel_bins, hop)
    if (config.sampling_rate, config.model_in_dim, upsampling) != expected:
        raise UserError(
            f"{folder} makes {config.sampling_rate} Hz from {config.model_in_dim} mels at a hop of "
            f"{upsampling}, unlike SpeechT5's feature extractor. Describe its mels in {mels_path}."
        )
    audio = {
        "sample_rate": mels.sampling_rate,
        "n_fft": 2 ** (window - 1).bit_length(),
        "win_length": window,
        "hop_length": hop,
        "n_mels": mels.num_mel_bins,
        "f_min": mels.fmin,
        "f_max": mels.fmax,
        "mel_convention": "speecht5",
    }
    tensors = read_transformers_weights(folder)
    if not config.normalize_before:
        tensors = {name: tensors[name] for name in tensors if name not in ("mean", "scale")}
    return _to_pretrained(folder, tensors, folder / CARD, audio)


def _to_pretrained(
    path: Path, tensors: Mapping[str, Tensor], config_path: Path, audio: Mapping[str, Any]
) -> Pretrained:
    config = read_foreign_json(config_path, _Sizes)
    names = list(tensors)
    pairs = count(names, "resblocks.0.convs1.")
    layers = pairs or count(names, "resblocks.0.convs.")
    decoder = {
        "channels": config.upsample_initial_channel,
        "upsample_rates": config.upsample_rates,
        "upsample_kernels": config.upsample_kernel_sizes,
        "resblock_type": 1 if pairs else 2,
        "resblock_kernels": config.resblock_kernel_sizes,
        # The original's type 2 ignores a third dilation that its config may name.
        "resblock_dilations": [block[:layers] for block in config.resblock_dilation_sizes],
    }
    try:
        sizes = VocoderSettings.model_validate({"hifigan": decoder})
        card = vocoder_card(AudioSettings.model_validate(audio), sizes)
    except ValidationError as invalid:
        raise invalid_file(config_path, invalid) from None
    if math.prod(config.upsample_rates) != card.audio.hop_length:
        raise UserError(f"{config_path}: upsample_rates do not multiply to hop_size.")
    rules = [*numbered_blocks(names, "resblocks.", len(config.upsample_rates)), *_GENERATOR]
    weights = {renamed(name, rules): tensor for name, tensor in _fold_weight_norm(tensors).items()}
    neutral = {"mean": torch.zeros(card.audio.n_mels), "scale": torch.ones(card.audio.n_mels)}
    weights = fitted(neutral | weights, build_vocoder(card), path, "HiFi-GAN")
    return Pretrained(str(path), card, weights)


def _fold_weight_norm(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Folds weight normalisation into plain weights, since our outer layers have none."""
    plain = {renamed(name, WEIGHT_NORM): tensor.float() for name, tensor in tensors.items()}
    for name in [name for name in plain if name.endswith(DIRECTION)]:
        module = name.removesuffix(DIRECTION)
        if module + MAGNITUDE in plain:
            magnitude = plain.pop(module + MAGNITUDE)
            norms = torch.linalg.vector_norm(plain[name], dim=(1, 2), keepdim=True)
            plain[f"{module}weight"] = plain.pop(name) * magnitude / norms
    return plain
