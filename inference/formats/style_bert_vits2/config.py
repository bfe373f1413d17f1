"""Style-Bert-VITS2's `config.json`, and the models that its code names."""

from typing import Any

from pydantic import Field, PositiveInt

from inference.formats.foreign_json import Foreign, Id
from models.vits.settings import VitsSettings
from utils.model_folder import ModelCard
from utils.private_paths import without_home

STYLE_VECTORS = "style_vectors.npy"
BERT_CHANNELS, STYLE_CHANNELS = 1024, 256
BERTS = {
    "zh": "hfl/chinese-roberta-wwm-ext-large",
    "ja": "ku-nlp/deberta-v2-large-japanese-char-wwm",
    "en": "microsoft/deberta-v3-large",
}
# The network that pyannote/wespeaker-voxceleb-resnet34-LM wraps, as its makers publish it.
STYLE_ENCODER = "hf://Wespeaker/wespeaker-voxceleb-resnet34-LM/voxceleb_resnet34_LM.onnx"
FLOW_LAYERS = {False: 4, True: 6}  # by whether a model is JP-Extra; no config key changes them


class _Audio(Foreign):
    sample_rate: int = Field(default=44100, validation_alias="sampling_rate")
    n_fft: int = Field(default=2048, validation_alias="filter_length")
    win_length: int = 2048
    hop_length: int = 512
    n_mels: int = Field(default=128, validation_alias="n_mel_channels")
    f_min: float = Field(default=0.0, validation_alias="mel_fmin")
    f_max: float | None = Field(default=None, validation_alias="mel_fmax")


class _Data(_Audio):
    add_blank: bool = True
    spk2id: dict[str, Id] = {}
    style2id: dict[str, Id] = {"Neutral": 0}

    def audio(self) -> dict[str, Any]:
        return self.model_dump(include=set(_Audio.model_fields))


class _Model(Foreign):
    upsample_rates: list[PositiveInt] = [8, 8, 2, 2, 2]
    resblock_dilation_sizes: list[list[PositiveInt]] = [[1, 3, 5]] * 3


class _VoxloopSection(Foreign):
    """What our export adds to the config, for which Style-Bert-VITS2 has no keys."""

    card: dict[str, Any] = {}
    inputs: dict[str, Any] | None = None
    styles: dict[str, str] = {}  # digests of the model's vectors, which the user may edit here


class Sbv2Config(Foreign):
    """The defaults are Style-Bert-VITS2's. They serve for a base model without a config."""

    data: _Data = _Data()
    model: _Model = _Model()
    voxloop: _VoxloopSection = _VoxloopSection()


_CARD_KEYS = {"text", "phonemizer_version", "default_speaker_id", "default_language", "synthesis"}


def is_jp_extra(sizes: VitsSettings) -> bool:
    return sizes.flow_layers == FLOW_LAYERS[True]


def sbv2_config(card: ModelCard, name: str, styles: list[str]) -> dict[str, Any]:
    """The content of `config.json` for one of our models."""
    sizes = VitsSettings.model_validate(card.model)
    jp_extra = is_jp_extra(sizes)
    audio = card.audio
    encoder, decoder = sizes.text_encoder, sizes.decoder
    # The model may know its BERTs by folders on this machine.
    inputs = sizes.inputs.model_dump() | {
        "bert": {language: BERTS[language] for language in sizes.inputs.bert},
        "style": sizes.inputs.style and without_home(sizes.inputs.style),
    }
    return {
        "model_name": name,
        "version": "2.7.0-JP-Extra" if jp_extra else "2.7.0",
        "train": {"segment_size": 32 * audio.hop_length},
        "data": {
            "use_jp_extra": jp_extra,
            "max_wav_value": 32768.0,
            "sampling_rate": audio.sample_rate,
            "filter_length": audio.n_fft,
            "hop_length": audio.hop_length,
            "win_length": audio.win_length,
            "n_mel_channels": audio.n_mels,
            "mel_fmin": audio.f_min,
            "mel_fmax": audio.f_max,
            "add_blank": True,
            "n_speakers": len(card.speakers),
            "spk2id": {speaker: index for index, speaker in enumerate(card.speakers)},
            "num_styles": len(styles),
            "style2id": {style: index for index, style in enumerate(styles)},
        },
        "model": {
            "use_spk_conditioned_encoder": True,
            "inter_channels": sizes.latent_channels,
            "hidden_channels": sizes.hidden_channels,
            "filter_channels": encoder.inner_channels,
            "n_heads": encoder.heads,
            "n_layers": encoder.layers,
            "kernel_size": encoder.kernel_size,
            "p_dropout": encoder.dropout,
            "resblock": str(decoder.resblock_type),
            "resblock_kernel_sizes": decoder.resblock_kernels,
            "resblock_dilation_sizes": decoder.resblock_dilations,
            "upsample_rates": decoder.upsample_rates,
            "upsample_initial_channel": decoder.channels,
            "upsample_kernel_sizes": decoder.upsample_kernels,
            "gin_channels": sizes.speaker_channels,
        },
        "voxloop": {
            "card": card.model_dump(mode="json", include={*_CARD_KEYS, "feature_channels"}),
            "inputs": inputs,
        },
    }
