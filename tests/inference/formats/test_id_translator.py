"""Whatever ids a Piper runtime gives an export, the network gets the tokens that we give it."""

import random

import onnxruntime
import pytest
import torch
from piper_reference import ids_in_each_runtime

from data.text.front_ends import FrontEnd
from data.text.symbols import PIPER_SYMBOLS, SPECIALS, SymbolTable
from inference.formats.onnx_tracing import trace
from inference.formats.piper.id_translator import translator_for
from inference.formats.vits.checkpoints import ORIGINAL_SYMBOLS
from utils.model_folder import ModelCard
from utils.settings import TextSettings

pytest.importorskip("piper", reason="needs requirements-dev.txt")

# Vietnamese puts two accents on a letter, Otomi underlines accented ones, and Korean joins three.
ACCENTED = "ke aäêệá\u0331가각"
WORDS = ["ke", "Kä", "ÄÄ", "Ệ", "êệe", "á\u0331", "a\u0331", "가각가", "a$", "_e", "^k", "e#"]
VOICES = {
    "written marks": ("characters", "piper", [*SPECIALS, *"$_^ kea\u0308\u0302\u0323"]),
    "no written marks": ("characters", "piper", [*SPECIALS, *" kea\u0308"]),
    "MMS": ("letters", "blanks", list(ACCENTED)),
    "no blanks": ("letters", "plain", list(ACCENTED)),
    "framed": ("letters", "framed", ["_", *ACCENTED]),
    "untrained capitals": ("letters", "blanks", ["_", *"KEA", *ACCENTED]),
}


def card_of(phonemizer, layout, symbols):
    text = TextSettings(phonemizer=phonemizer, reading=0)
    return ModelCard.model_construct(text=text, token_layout=layout, symbols=symbols)


def exported(translator, path):
    """The translator in onnxruntime, as a function from a list of ids to a list of tokens."""
    example = {"ids": torch.tensor([[1, 0, 3, 0, 4, 0, 2]]), "lengths": torch.tensor([7])}
    trace(translator, example, "tokens", {"ids": {1: "ids"}, "tokens": {1: "tokens"}}, {}, path)
    session = onnxruntime.InferenceSession(path)

    def translate(ids):
        tokens, lengths = session.run(None, {"ids": [ids], "lengths": [len(ids)]})
        assert lengths.tolist() == [tokens.shape[1]]
        return tokens[0].tolist()

    return translate


@pytest.mark.parametrize("voice", VOICES)
def test_letters_become_our_tokens_in_every_runtime(tmp_path, voice):
    card = card_of(*VOICES[voice])
    table = SymbolTable(card.symbols, card.token_layout)
    translator = translator_for(card)
    translate = exported(translator, tmp_path / "translator.onnx")
    id_map = {character: [index] for character, index in translator.ids.items()}
    draw = random.Random(0)
    for text in [*WORDS, *(" ".join(draw.choices(WORDS, k=4)) for _ in range(20))]:
        (sentence,) = FrontEnd(card.text).phonemize(text).sentences
        expected = table.encode(symbol for symbol in sentence if symbol in table)
        for runtime, ids in ids_in_each_runtime(text, id_map).items():
            assert translate(ids) == expected, (runtime, text)


@pytest.mark.parametrize(
    ("layout", "symbols"), [("blanks", ORIGINAL_SYMBOLS), ("piper", (*PIPER_SYMBOLS, "^"))]
)
def test_phonemes_become_our_tokens_in_every_runtime(tmp_path, layout, symbols):
    table = SymbolTable(symbols, layout)
    translator = translator_for(card_of("espeak", layout, list(symbols)))
    translate = exported(translator, tmp_path / "translator.onnx")
    phonemes = "nˈoʊ, ɪ^t."
    expected = table.encode(symbol for symbol in phonemes if symbol in table)
    id_map = {character: [index] for character, index in translator.ids.items()}
    for runtime, ids in ids_in_each_runtime(phonemes, id_map).items():
        assert translate(ids) == expected, runtime


def test_a_voice_with_pipers_ids_needs_no_translator():
    assert translator_for(card_of("espeak", "piper", list(PIPER_SYMBOLS))) is None
