"""The training checkpoints of Piper (`.ckpt`) and of the original VITS code (`G_N.pth`)."""

import ast
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from string import ascii_lowercase, ascii_uppercase
from typing import Annotated, Any, Literal

from pydantic import AliasChoices, BeforeValidator, Field, PositiveInt, ValidationError
from torch import Tensor

from inference.formats.foreign_json import Foreign, Id, by_id, invalid_file, read_foreign_json
from inference.formats.piper.config import card_fields, read_piper_config
from inference.formats.vits.names import MAGNITUDE, discriminator_names, generator_names
from inference.formats.vits.weights import fitted, speaker_count, vits_from, with_substitutes
from models.vits.model import SYMBOL_TABLE
from models.vits.settings import DiscriminatorSettings
from models.vocoders.discriminators import Discriminators
from utils.checkpoint_format import prefixed, section
from utils.errors import UserError, some_of
from utils.pretrained import Pretrained

# The original keeps its symbols in its code, not in its config. Here they are, by id.
ORIGINAL_SYMBOLS = (
    *'_;:,.!?¡¿—…"«»“” ',
    *ascii_uppercase,
    *ascii_lowercase,
    *"ɑɐɒæɓʙβɔɕçɗɖðʤəɘɚɛɜɝɞɟʄɡɠɢʛɦɧħɥʜɨɪʝɭɬɫɮʟɱɯɰŋɳɲɴøɵɸθœɶʘɹɺɾɻʀʁɽʂʃʈʧʉʊʋⱱʌɣɤʍχʎʏʑʐʒʔʡʕʢ",
    *"ǀǁǂǃˈˌːˑʼʴʰʱʲʷˠˤ˞↓↑→↗↘'\u0329'ᵻ",
)
_PHONEMIZERS = {
    "english_cleaners2": "espeak",
    "basic_cleaners": "letters",
    "transliteration_cleaners": "letters",
}


def _parsed(value: object) -> object:
    """Parses a list that Piper stored as text, as it does with those from its command line."""
    return ast.literal_eval(value) if isinstance(value, str) else value


class _Decoder(Foreign):
    upsample_rates: Annotated[list[PositiveInt], BeforeValidator(_parsed)]
    resblock_dilation_sizes: Annotated[list[list[PositiveInt]], BeforeValidator(_parsed)]


class _Audio(Foreign):
    sample_rate: int = Field(validation_alias=AliasChoices("sample_rate", "sampling_rate"))
    n_fft: int = Field(validation_alias="filter_length")
    win_length: int
    hop_length: int
    n_mels: int = Field(80, validation_alias=AliasChoices("mel_channels", "n_mel_channels"))
    f_min: float = Field(0.0, validation_alias="mel_fmin")
    f_max: float | None = Field(None, validation_alias="mel_fmax")


class _Data(_Audio):
    text_cleaners: list[str]
    add_blank: bool


class _OriginalConfig(Foreign):
    data: _Data
    model: _Decoder
    symbols: list[str] = list(ORIGINAL_SYMBOLS)  # forks add these two keys
    speakers: list[str] | dict[str, Id] = []
    phonemizer: Literal["none"] | None = None  # the user adds it, for cleaners that we lack


def read_piper_checkpoint(
    path: Path, content: Mapping[str, Any], config_path: Path, for_training: bool
) -> Pretrained:
    try:
        audio = _Audio.model_validate(content.get("hyper_parameters"))
        decoder = _Decoder.model_validate(content.get("hyper_parameters"))
    except ValidationError as invalid:
        raise invalid_file(path, invalid) from None
    weights = _with_our_names(section("model_g.", content["state_dict"]))
    config = read_piper_config(config_path)
    fields = card_fields(config, config_path, speaker_count(weights), audio.hop_length)
    fields["audio"] = audio.model_dump()
    voice = vits_from(
        path, weights, decoder.upsample_rates, decoder.resblock_dilation_sizes, **fields
    )
    voice = with_substitutes(voice, config.phoneme_map or {}, f"{config_path}: phoneme_map")
    if not for_training:
        return voice
    generator_state, discriminator_state = content.get("optimizer_states") or (None, None)
    moments = adam_moments("generator", list(weights), generator_state, voice.weights)
    voice = replace(voice, training=moments)
    discriminator = section("model_d.", content["state_dict"])
    return with_discriminator(voice, discriminator, discriminator_state, path)


def read_original_checkpoint(
    path: Path,
    content: Mapping[str, Any],
    config_path: Path,
    discriminator: Mapping[str, Any] | None,
) -> Pretrained:
    """`discriminator` is the content of the `D_N.pth` that was saved with it."""
    config = read_foreign_json(config_path, _OriginalConfig)
    phonemizer = config.phonemizer or _phonemizer_like(config.data.text_cleaners, config_path)
    weights = _with_our_names(content["model"])
    rows = len(weights.get(SYMBOL_TABLE, config.symbols))
    if rows != len(config.symbols):
        raise UserError(
            f"{path} has {rows} symbols, not {len(config.symbols)}. List them in the order of "
            f'their ids, as "symbols" in {config_path}.'
        )
    speaker_ids = config.speakers
    if isinstance(speaker_ids, list):
        speaker_ids = {name: index for index, name in enumerate(speaker_ids)}
    voice = vits_from(
        path,
        weights,
        config.model.upsample_rates,
        config.model.resblock_dilation_sizes,
        audio=config.data.model_dump(include=set(_Audio.model_fields)),
        text={"phonemizer": phonemizer},
        symbols=config.symbols,
        token_layout="blanks" if config.data.add_blank else "plain",
        speakers=by_id(speaker_ids, speaker_count(weights)),
    )
    moments = adam_moments("generator", list(weights), content.get("optimizer"), voice.weights)
    voice = replace(voice, training=moments)
    saved = discriminator or {}
    return with_discriminator(voice, saved.get("model", {}), saved.get("optimizer"), path)


def _phonemizer_like(cleaners: Sequence[str], config_path: Path) -> str:
    if unknown := [cleaner for cleaner in cleaners if cleaner not in _PHONEMIZERS]:
        raise UserError(
            f"{config_path}: text_cleaners has {some_of(unknown)}, and our front ends read text "
            f'only as {some_of(_PHONEMIZERS)} do. Add "phonemizer": "none" to that file, and give '
            "the model its symbols with spaces between them."
        )
    phonemizers = {_PHONEMIZERS[cleaner] for cleaner in cleaners}
    if "espeak" in phonemizers:
        return "espeak"
    return "letters" if phonemizers else "written"  # without a cleaner, capitals stay


def _with_our_names(generator: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return dict(zip(generator_names(list(generator)), generator.values(), strict=True))


def with_discriminator(
    voice: Pretrained, tensors: Mapping[str, Tensor], optimizer: Any, path: Path
) -> Pretrained:
    """Adds the waveform discriminator's `tensors`, and its optimiser's state, to `voice`."""
    names = discriminator_names(list(tensors))
    if not any(name.endswith(MAGNITUDE) for name in names):  # absent, or spectrally normalised
        return voice
    sizes = DiscriminatorSettings()
    weights = dict(zip(names, tensors.values(), strict=True))
    weights = fitted(weights, Discriminators(**sizes.model_dump()), path)
    training = {**voice.training, **prefixed("network/discriminator/", weights)}
    training |= adam_moments("discriminator", names, optimizer, weights)
    return replace(voice, training=training, sections={"discriminator": sizes.model_dump()})


def adam_moments(
    network: str, names: Sequence[str], optimizer: Any, weights: Mapping[str, Tensor]
) -> dict[str, Tensor]:
    """Adam's state under our checkpoints' keys. `names` are in the optimiser's own order."""
    if not optimizer:
        return {}
    moments = {}
    for name, index in zip(names, optimizer["param_groups"][0]["params"], strict=False):
        for moment, value in optimizer["state"].get(index, {}).items():
            tensor = weights[name].new_zeros(() if moment == "step" else weights[name].shape)
            flat = tensor.new_tensor([value]) if isinstance(value, int) else value.flatten()
            if len(flat) > tensor.numel():
                raise UserError(f"The optimiser's state does not fit {network}'s {name}.")
            tensor.view(-1)[: len(flat)] = flat  # our symbol table may have more rows
            moments[f"optimizer/{network}/{name}/{moment}"] = tensor
    return moments
