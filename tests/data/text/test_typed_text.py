"""Text as people type and paste it reads as its plain form does."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from data.demo import SENTENCES
from data.text import passages
from data.text.front_ends import FrontEnd
from utils.errors import UserError
from utils.model_folder import ModelCard, read_card
from utils.settings import TextSettings

SPACES = "\t\xa0\u2002\u2003\u2007\u2009\u200a\u202f\u205f\u3000\u2028\x85"
INVISIBLE = "\xad\u200b\u200c\u200d\u200e\u200f\u202a\u202c\u2060\ufe0f\ufeff"


def phonemized(text, language="en-us", **settings):
    return FrontEnd(TextSettings(language=language, **settings)).phonemize(text).sentences


@pytest.mark.parametrize("phonemizer", ["espeak", "characters", "multilingual"])
def test_every_space_is_a_space_and_invisible_characters_are_nothing(phonemizer):
    plain = phonemized("It was late. We left.", phonemizer=phonemizer)
    spaces = (
        SPACES[:-2] if phonemizer == "multilingual" else SPACES
    )  # to which a line is a sentence
    for space in spaces:
        assert phonemized(f"It was{space}late.{space}We left.", phonemizer=phonemizer) == plain
    for sign in (*INVISIBLE, "\x1b[1;32m"):
        assert (
            phonemized(f"{sign}It was la{sign}te.{sign} We left.", phonemizer=phonemizer) == plain
        )


@pytest.mark.parametrize(("language", "word"), [("hi", "क्\u200dया"), ("si", "ශ්\u200dරී")])
def test_a_joiner_after_a_virama_divides_no_word(language, word):
    [joined] = phonemized(word, language)
    assert [joined] == phonemized(word.replace("\u200d", ""), language)
    assert " " not in joined


@pytest.mark.parametrize("text", ["Really? ! Go on.", "Really?!! Go on.", "Really? : Go on."])
def test_a_stray_mark_is_a_pause_and_no_word(text):
    assert phonemized(text) == phonemized("Really? Go on.")


@pytest.mark.parametrize("phonemizer", ["characters", "letters"])
def test_turkish_capitals_keep_their_dots(phonemizer):
    small = phonemized("ışık iyi", "tr", phonemizer=phonemizer)
    assert phonemized("IŞIK İyi", "tr", phonemizer=phonemizer) == small
    assert phonemized("IT", "de", phonemizer=phonemizer) == ["it"]


@pytest.mark.parametrize(
    "text", ["за\u0301мок", "замо\u0301к", "Э\u0301то му\u0301ка, а не мука\u0301."]
)
def test_a_russian_stress_mark_is_read_as_piper_reads_it(text):
    piper = pytest.importorskip("piper.phonemize_espeak", reason="needs requirements-dev.txt")
    expected = piper.EspeakPhonemizer().phonemize("ru", text)
    assert phonemized(text, "ru") == list(map("".join, expected))


def test_mandarins_four_tones_differ_under_espeak():
    assert len({phonemized(syllable, "cmn")[0] for syllable in "妈麻马骂"}) == 4


def test_a_language_whose_tones_espeak_loses_is_refused():
    with pytest.raises(UserError, match=r"tones of Thai.*characters"):
        phonemized("มา", "th")


def test_a_stored_model_keeps_the_spelling_that_it_learnt():
    card = read_card(ROOT / "tests/formats/v4/run/checkpoints/step_2")
    stored = card.model_dump() | {"text": {"language": "cmn", "other_languages": ["en-us"]}}
    front_end = FrontEnd(ModelCard.model_validate(stored).text)
    assert front_end.phonemize("妈").sentences == front_end.phonemize("骂").sentences
    assert "ʲ" in phonemized("the end")[0]
    assert "ʲ" not in front_end.phonemize("the end", "en-us").sentences[0]


@pytest.mark.parametrize(
    ("language", "text", "spelt"),
    [
        ("zh", "座机010-55550123", "座机零一零,五五五五零一二三"),
        ("zh", "80$", "八十美元"),
        ("zh", "3+4=7", "三加四等于七"),
        ("zh", "8-3=5", "八减三等于五"),
        ("ja", "80$", "80ドル"),
        ("ja", "3+4=7", "3たす4イコール7"),
        ("en", "80$", "eighty dollars"),
        ("en", "3+4=7", "three plus four equals seven"),
    ],
)
def test_sums_prices_and_telephone_numbers_are_said(language, text, spelt):
    front_end = FrontEnd(TextSettings(phonemizer="multilingual"))
    assert front_end.phonemize(text, language) == front_end.phonemize(spelt, language)


def test_a_japanese_u_after_a_small_tsu_is_a_vowel():
    assert phonemized("うっうが", "ja", phonemizer="multilingual") == ["u q u g a"]


@pytest.mark.parametrize("phonemizer", ["espeak", "characters"])
def test_passages_read_as_the_whole_text_does(phonemizer, monkeypatch):
    text = " ".join(f"{sentence} Dr. Reed is in St. Louis." for sentence in SENTENCES[:12])
    settings = {"phonemizer": phonemizer, "dictionary": {"St. Louis": "Saint Lewis"}}
    whole = phonemized(text, **settings)
    monkeypatch.setattr(passages, "MAX_CHARACTERS", 150)
    assert len(list(FrontEnd(TextSettings(**settings)).wording().passages(text))) > 5
    assert phonemized(text, **settings) == whole


@given(st.text("ab .,!\n。", max_size=20), st.integers(1, 600))
def test_passages_are_short_and_lose_nothing(piece, repeats):
    pieces = list(
        FrontEnd(TextSettings(phonemizer="characters")).wording().passages(piece * repeats)
    )
    assert "".join(pieces) == piece * repeats
    assert max(map(len, pieces)) <= passages.MAX_CHARACTERS


def test_reading_a_long_text_shows_its_progress(monkeypatch):
    tasks = []

    def progress(items, total, task):
        tasks.append(task)
        return items

    monkeypatch.setattr("data.text.wording.progress", progress)
    phonemized("word " * 100, phonemizer="characters")
    assert not tasks
    phonemized("word " * 20_000, phonemizer="characters")
    assert tasks == ["Reading the text"]
