"""Piper's `.onnx.json`: a voice's symbols, speakers, front end and synthesis settings."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat

from data.text import espeak
from data.text.languages import locale_of
from data.text.piper_parity import piper_difference
from data.text.symbols import SPECIALS
from inference.formats.foreign_json import Foreign, Id, by_id, read_foreign_json
from utils.errors import UserError, some_of
from utils.model_folder import ModelCard
from utils.settings import Phonemizer, TextSettings, TokenLayout

_PHONEMIZERS: dict[str, Phonemizer] = {"espeak": "espeak", "text": "characters"}
# The ids of the pad, start and end marks in a config whose graph takes each of our layouts.
_MARKS: dict[TokenLayout, list[list[int]]] = {
    "piper": [[0], [1], [2]],
    "blanks": [[0], [], []],
    "plain": [[], [], []],
}
_CARD_KEYS = (
    "format_version",
    "audio",
    "text",
    "default_language",
    "phonemizer_version",
    "symbols",
    "token_layout",
    "speakers",
    "base_models",
)


class _Audio(Foreign):
    sample_rate: int


class _Espeak(Foreign):
    voice: str


class _Language(Foreign):
    region: str | None = None


class _Inference(Foreign):
    noise_scale: NonNegativeFloat = 0.667
    length_scale: PositiveFloat = 1.0
    noise_w: NonNegativeFloat = 0.8


class PiperConfig(Foreign):
    audio: _Audio
    espeak: _Espeak
    phoneme_id_map: Annotated[dict[str, list[Id]], Field(min_length=4)]
    phoneme_type: str = "espeak"
    phoneme_map: dict[str, list[str] | str] | None = None
    vowel_clusters: list[Any] | None = None
    inference: _Inference = _Inference()
    speaker_id_map: dict[str, Id] | None = None
    default_speaker_id: Id = 0
    dataset: str | None = None
    language: _Language | None = None
    voxloop: dict[str, Any] = {}  # the parts of our card that Piper has no keys for

    @property
    def phonemizer(self) -> Phonemizer | None:
        # Some of Piper's trainers wrote the name of Python's enum, as in PhonemeType.ESPEAK.
        return _PHONEMIZERS.get(self.phoneme_type.removeprefix("PhonemeType.").lower())

    @property
    def region(self) -> str | None:
        region = self.language and self.language.region
        return region if region and re.fullmatch("[A-Z]{2}", region) else None


def read_piper_config(path: Path) -> PiperConfig:
    """Reads a config, and refuses one whose text we would not turn into the ids that Piper does."""
    config = read_foreign_json(path, PiperConfig)
    if config.phonemizer is None:
        raise UserError(
            f"{path}: phoneme_type is '{config.phoneme_type}'; we read espeak and text."
        )
    if config.vowel_clusters:
        raise UserError(f"{path}: our front ends cannot follow its vowel_clusters.")
    text = TextSettings(phonemizer=config.phonemizer, language=config.espeak.voice)
    # A voice that we exported was trained on our symbols, whatever Piper's are.
    if not config.voxloop and (difference := piper_difference(text)):
        raise UserError(
            f"{path}: this voice would be given other symbols than in Piper. {difference}\n"
            "Speak with it in Piper itself, and train from a voice in another language."
        )
    return config


def card_fields(config: PiperConfig, path: Path, speakers: int, hop_length: int) -> dict[str, Any]:
    """The fields of a `ModelCard`, for weights with this many speakers and samples per frame."""
    layout, symbols = _layout_and_symbols(config.phoneme_id_map, path)
    names = by_id(config.speaker_id_map or {}, speakers)
    scales = config.inference
    return {
        "audio": {
            "sample_rate": config.audio.sample_rate,
            "hop_length": hop_length,
            "n_fft": 4 * hop_length,
            "win_length": 4 * hop_length,
        },
        "text": {
            "phonemizer": config.phonemizer,
            "language": config.espeak.voice,
            "region": config.region,
        },
        "symbols": symbols,
        "token_layout": layout,
        "speakers": names if len(names) > 1 else [config.dataset or "default"],
        "default_speaker_id": config.default_speaker_id,
        "synthesis": {
            "sdp_ratio": config.voxloop.get("sdp_ratio", 0.2),
            "speed": 1 / scales.length_scale,
            "noise": scales.noise_scale,
            "duration_noise": scales.noise_w,
        },
    } | {key: value for key, value in config.voxloop.items() if key in _CARD_KEYS}


def piper_config(card: ModelCard, ids: Mapping[str, int], symbol_rows: int) -> dict[str, Any]:
    """The content of the `.onnx.json` for a model in one language, whose graph takes `ids`."""
    language = card.text.language
    is_espeak = card.text.phonemizer == "espeak"
    speaker_ids = {name: index for index, name in enumerate(card.speakers)}
    return {
        "audio": {"sample_rate": card.audio.sample_rate, "quality": "medium"},
        "language": _language_section(language, card.text.region),
        "espeak": {"voice": espeak.voice_name(language) if is_espeak else language},
        "phoneme_type": "espeak" if is_espeak else "text",
        "inference": {
            "noise_scale": card.synthesis.noise,
            "length_scale": 1 / card.synthesis.speed,
            "noise_w": card.synthesis.duration_noise,
        },
        "hop_length": card.audio.hop_length,
        "num_symbols": max(symbol_rows, len(ids)),
        "num_speakers": len(card.speakers),
        "speaker_id_map": speaker_ids if len(card.speakers) > 1 else {},
        "default_speaker_id": card.default_speaker_id,
        "phoneme_map": {},
        "phoneme_id_map": {symbol: [index] for symbol, index in ids.items()},
        "voxloop": card.model_dump(mode="json", include=set(_CARD_KEYS))
        | {"sdp_ratio": card.synthesis.sdp_ratio},
    }


def _language_section(language: str, region: str | None) -> dict[str, str | None]:
    """Home Assistant lists a voice under this exact code, which must have a region."""
    locale = locale_of(language, region)
    if locale is None:
        return {"code": language}
    return {
        "code": "_".join(filter(None, [locale.language, locale.territory])),
        "family": locale.language,
        "region": locale.territory,
        "name_native": locale.get_language_name(),
        "name_english": locale.get_language_name("en"),
        "country_english": locale.get_territory_name("en"),
    }


def _layout_and_symbols(ids: dict[str, list[int]], path: Path) -> tuple[TokenLayout, list[str]]:
    """Reads a `phoneme_id_map`. The symbols come in the order of their ids."""
    marks = [ids.get(mark) for mark in SPECIALS]
    layout = next((layout for layout in _MARKS if _MARKS[layout] == marks), None)
    if layout is None:
        raise UserError(f"{path}: phoneme_id_map must give _, ^ and $ the ids 0, 1 and 2.")
    # A capital that shares its small letter's id needs no place: our front ends make it small.
    small_letters = [symbol for symbol in ids if symbol.upper() != symbol]
    skipped = {small.upper() for small in small_letters if ids.get(small.upper()) == ids[small]}
    if layout != "piper":
        skipped.update(SPECIALS)
    wanted = [symbol for symbol in ids if symbol not in skipped]
    symbols = by_id({symbol: ids[symbol][0] for symbol in wanted if len(ids[symbol]) == 1})
    if unplaced := set(wanted) - set(symbols):
        raise UserError(
            f"{path}: phoneme_id_map must give each symbol one id of its own, and does not for "
            f"{some_of(map(repr, sorted(unplaced)))}."
        )
    return layout, symbols
