"""Writes a VITS model or a quick voice as a Piper voice: its graph, config and card."""

import json
import shlex
from pathlib import Path

import torch
from torch import Tensor

from data.text.piper_parity import piper_difference
from inference.formats.export_files import (
    export_card,
    voice_facts,
    without_dictionary,
    written_with_texts,
)
from inference.formats.piper.config import piper_config
from inference.formats.piper.graph import write_graph
from inference.formats.piper.id_translator import translator_for
from inference.voice import Voice
from models.quick.model import QuickVoice
from models.vits.model import SYMBOL_TABLE, Vits, build_vits
from models.vits.settings import VitsSettings
from utils.errors import UserError, some_of
from utils.model_folder import ModelCard


def refuse_unfit_for_piper(voice: Voice, language: str | None) -> None:
    """Stops if Piper would not speak as the model does. `language` is the one to export."""
    text = voice.card.text
    inputs = VitsSettings.model_validate(voice.card.model).inputs
    if text.phonemizer in ("none", "multilingual"):
        raise UserError(
            "Piper reads text through espeak-ng or as characters, and this model's "
            f"text.phonemizer is {text.phonemizer}. Speak with synthesize.py."
        )
    if inputs.bert:
        raise UserError(
            "Piper has no BERT features to give, and this model needs them (model.inputs.bert). "
            "Speak with synthesize.py."
        )
    languages_differ = text.phonemizer == "espeak" or inputs.languages
    if language is None and len(text.languages) > 1 and languages_differ:
        raise UserError(
            f"A Piper voice reads one language, and this model has {some_of(text.languages)}. "
            f"Export a file for each that you need, as with --language {voice.language(None)}."
        )
    if difference := piper_difference(_in_one_language(voice.card, voice.language(language)).text):
        raise UserError(
            f"Piper would give this model other symbols than it was trained on. {difference}\n"
            "Speak with synthesize.py."
        )


def export_piper(voice: Voice, path: Path, language: str | None, style: str | None) -> float:
    """Writes `path` with its config and its card, or nothing. Returns onnxruntime's largest error.

    Piper has no input for a language or a style, so the graph keeps to one of each.
    """
    language = voice.language(language)
    style_vector = voice.style_vector(style)
    model, card = voice.model, without_dictionary(voice.card)
    if isinstance(model, Vits):
        model, card = _without_extras(model, card, language, style_vector)
    card = _in_one_language(card, language)

    translator = translator_for(card)
    tokens = {symbol: index for index, symbol in enumerate(card.symbols) if len(symbol) == 1}
    embedding = model.embedding if isinstance(model, QuickVoice) else model.text_encoder.embedding
    config = piper_config(card, translator.ids if translator else tokens, embedding.num_embeddings)
    texts = {
        ".json": json.dumps(config, ensure_ascii=False, indent=2),
        ".md": _export_card(voice.card, path, language, style),
    }
    with written_with_texts(path, texts) as aside:
        return write_graph(model, card, aside, translator)


@torch.no_grad()
def _without_extras(
    vits: Vits, card: ModelCard, language: str, style: Tensor | None
) -> tuple[Vits, ModelCard]:
    """A model that reads only symbols, with the language and style added to their embeddings."""
    no_styles: dict[str, object] = {"styles": [], "style_vectors": [], "feature_channels": {}}
    card = card.model_copy(update={"model": card.model | {"inputs": {}}, **no_styles})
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
    text = card.text.model_copy(update={"language": language, "other_languages": []})
    return card.model_copy(update={"text": text, "default_language": language})


def _export_card(card: ModelCard, path: Path, language: str, style: str | None) -> str:
    facts = voice_facts(card, language)
    facts["Reads"] = "espeak-ng's phonemes" if card.text.phonemizer == "espeak" else "letters"
    if card.styles:
        facts["Style"] = style or card.styles[0]
    usage = f"Keep `{path.name}.json` beside `{path.name}`."
    if len(card.speakers) > 1:
        usage += " `--speaker` takes a speaker's id, and the default is 0."
    usage += f"\n\n```bash\n{piper_command(Path(path.name))}\n```"
    return export_card(path.stem, "A text-to-speech voice for Piper.", facts, usage)


def piper_command(path: Path) -> str:
    return f'echo "Hello there." | piper -m {shlex.quote(str(path))} -f hello.wav'
