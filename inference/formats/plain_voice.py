"""A voice as Piper and sherpa-onnx run it: on symbols alone, in one language and one style."""

from typing import NamedTuple

import torch
from torch import Tensor

from data.text.piper_parity import piper_difference, sherpa_onnx_difference
from inference.formats.export_files import voice_facts, without_dictionary
from inference.voice import Voice
from models.quick.model import QuickVoice
from models.vits.model import SYMBOL_TABLE, Vits, build_vits
from models.vits.settings import VitsSettings
from utils.errors import UserError, some_of
from utils.model_folder import ModelCard

PIPER, SHERPA_ONNX = "Piper", "sherpa-onnx"


class PlainVoice(NamedTuple):
    model: Vits | QuickVoice
    card: ModelCard
    original: ModelCard  # with the dictionary, the languages and the styles that `card` lacks
    style: str | None

    def facts(self) -> dict[str, str]:
        """For the export's card."""
        facts = voice_facts(self.original, self.card.text.language)
        facts["Reads"] = "letters, so write numbers and abbreviations out"
        if self.card.text.phonemizer == "espeak":
            facts["Reads"] = (
                "espeak-ng's phonemes. It says prices, years and dates as espeak-ng does, so write "
                "those out"
            )
        if self.original.styles:
            facts["Style"] = self.style or self.original.styles[0]
        return facts


def refuse_unfit(voice: Voice, language: str | None, program: str) -> None:
    """Stops if `program` would not speak as the model does. `language` is the one to export."""
    text = voice.card.text
    inputs = VitsSettings.model_validate(voice.card.model).inputs
    if text.phonemizer in ("none", "multilingual"):
        raise UserError(
            f"{program} reads text through espeak-ng or as characters, and this model's "
            f"text.phonemizer is {text.phonemizer}. Speak with synthesize.py."
        )
    if inputs.bert:
        raise UserError(
            f"{program} has no BERT features to give, and this model needs them "
            "(model.inputs.bert). Speak with synthesize.py."
        )
    languages_differ = text.phonemizer == "espeak" or inputs.languages
    if language is None and len(text.languages) > 1 and languages_differ:
        raise UserError(
            f"A {program} voice reads one language, and this model has {some_of(text.languages)}. "
            f"Export a voice for each that you need, as with --language {voice.language(None)}."
        )
    find_difference = piper_difference if program == PIPER else sherpa_onnx_difference
    if difference := find_difference(_in_one_language(voice.card, voice.language(language)).text):
        raise UserError(
            f"{program} would give this model other symbols than it was trained on. {difference}\n"
            "Speak with synthesize.py."
        )


def plain_voice(voice: Voice, language: str | None, style: str | None) -> PlainVoice:
    language = voice.language(language)
    style_vector = voice.style_vector(style)
    model, card = voice.model, without_dictionary(voice.card)
    if isinstance(model, Vits):
        model, card = _without_extras(model, card, language, style_vector)
    return PlainVoice(model, _in_one_language(card, language), voice.card, style)


@torch.no_grad()
def _without_extras(
    vits: Vits, card: ModelCard, language: str, style: Tensor | None
) -> tuple[Vits, ModelCard]:
    """A model that reads only symbols, with the language and style added to their embeddings."""
    no_inputs: dict[str, object] = {"model": card.model | {"inputs": {}}, "feature_channels": {}}
    card = card.without_styles().model_copy(update=no_inputs)
    state = vits.state_dict()
    weights = {name: tensor for name, tensor in state.items() if not name.startswith("inputs.")}
    language_id = card.text.languages.index(language)
    extras = {"languages": torch.full((1, len(weights[SYMBOL_TABLE])), language_id)}
    if card.token_layout != "plain":
        extras["languages"][0, 0] = 0  # the blank belongs to the first language in any text
    if style is not None:
        extras["style"] = style[None]
    weights[SYMBOL_TABLE] = vits.inputs(weights[SYMBOL_TABLE][None], extras)[0]
    plain = build_vits(card).eval()
    plain.load_state_dict(weights)
    return plain, card


def _in_one_language(card: ModelCard, language: str) -> ModelCard:
    region = card.text.region_of(language)
    text = card.text.model_copy(
        update={"language": language, "region": region, "other_languages": []}
    )
    return card.model_copy(update={"text": text, "default_language": language})
