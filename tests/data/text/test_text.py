import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.demo import SENTENCES
from data.text.front_ends import FrontEnd
from data.text.symbols import PIPER_SYMBOLS, SPECIALS, SymbolTable, token_count
from utils.errors import UserError
from utils.settings import TextSettings


def front_end(language="en-us", phonemizer="espeak", **settings):
    return FrontEnd(TextSettings(phonemizer=phonemizer, language=language, **settings))


def test_symbols_and_sequences_are_pipers():
    ids = pytest.importorskip("piper.phoneme_ids", reason="needs requirements-dev.txt")
    assert {s: [i] for i, s in enumerate(PIPER_SYMBOLS)} == ids.DEFAULT_PHONEME_ID_MAP
    tokens = SymbolTable(PIPER_SYMBOLS).encode("həlˈoʊ, wˈɜːld!")
    assert tokens == ids.phonemes_to_ids(list("həlˈoʊ, wˈɜːld!"))
    assert len(tokens) == token_count(15)


def test_phonemes_and_punctuation_are_pipers():
    piper = pytest.importorskip("piper.phonemize_espeak", reason="needs requirements-dev.txt")
    reference = piper.EspeakPhonemizer()
    awkward = [
        'She paid $3.50 at 10:30; "really?" Yes! Well — fine.',
        "He said: “Go.” Then?! Wait, what, no\n\nNew part\nhere",
        "Steels, etc.",
        "Hi, I",
    ]
    for text in [*SENTENCES, *awkward]:
        expected = list(map("".join, reference.phonemize("en-us", text)))
        assert front_end(reading=0).phonemize(text).sentences == expected


@pytest.mark.parametrize("language", ["en", "en-us"])
def test_ids_of_500_real_sentences_are_within_a_hundredth_of_pipers(speech, language):
    pytest.importorskip("piper", reason="needs requirements-dev.txt")
    from piper_phonemes import differences

    rows = (speech / "kathleen/metadata.csv").read_text().splitlines()[:500]
    sentences = [row.split("|")[1] for row in rows]
    # In pairs, so that the breaks between sentences count too.
    texts = [" ".join(sentences[index : index + 2]) for index in range(0, 500, 2)]
    share, _ = differences(texts, language)
    assert share <= 0.01


@given(st.text(st.characters(codec="utf-8", max_codepoint=0x24F), max_size=60))
def test_any_text_gives_sentences_that_encode(text):
    sentences = front_end().phonemize(text).sentences
    table = SymbolTable(PIPER_SYMBOLS).extended("".join(sentences))
    assert all(s and len(table.encode(s)) == token_count(len(s)) for s in sentences)


@pytest.mark.parametrize("phonemizer", ["espeak", "characters", "written"])
@pytest.mark.parametrize(
    "sentences",
    [
        ["Mr. Smith met Dr. Jones.", "J. K. Rowling left."],
        ["So did I.", "It was in the U.S.", "Nobody knew."],
        ["Ask Mrs.\nLee.", "Or ask the Dr."],
        ["I saw the Dr.\n\n", "He was out."],
    ],
)
def test_titles_and_initials_end_no_sentence(phonemizer, sentences):
    assert len(front_end(phonemizer=phonemizer).sentences(" ".join(sentences))) == len(sentences)
    found = front_end(phonemizer=phonemizer, reading=0).sentences(" ".join(sentences))
    texts = [sentence.words[0].text.split() for sentence in found]
    assert texts == [sentence.split() for sentence in sentences]


@pytest.mark.parametrize(
    ("text", "plainly"),
    [
        ("Mr. Smith left.", "Mister Smith left."),
        ("Wait... what? Well… Maybe. So...", "Wait, what? Well, Maybe. So."),
        ("It ended...\n\nMorning came.", "It ended. Morning came."),
    ],
)
def test_a_title_has_no_mark_and_an_ellipsis_has_one(text, plainly):
    assert front_end().phonemize(text) == front_end().phonemize(plainly)


def test_a_long_clause_loses_no_word():
    assert " ".join(front_end().phonemize("word " * 400).sentences).split() == ["wˈɜːd"] * 400


def test_language_markers_are_removed_and_noted():
    phonemes = front_end("fr-fr").phonemize("Il aime le football.")
    assert phonemes.switches_language
    assert "(" not in phonemes.sentences[0]
    assert not front_end("fr").phonemize("Il aime le pain.").switches_language


@pytest.mark.parametrize(
    ("language", "text", "unreadable"),
    [
        ("ja", "これは漢字", "漢字"),
        ("ja", "コーヒーをください", ""),
        ("ja", "ー、はい", "ー"),
        ("en-us", "a café in Москва", "Москва"),
        ("en-us", "the α wave", ""),
        ("en-us", "həlˈoʊ", "həlˈoʊ"),
        ("ru", "и привет", ""),
        ("sr", "и здраво", ""),
        ("cmn", "你好世界", ""),
        ("hi", "नमस्ते दुनिया", ""),
    ],
)
def test_writing_that_espeak_would_spell_out_is_found(language, text, unreadable):
    assert front_end(language).unreadable(text) == unreadable


def test_an_unknown_language_is_refused_with_a_suggestion():
    with pytest.raises(UserError, match=r"text\.language.*'en-uss'.*Did you mean 'en-us'"):
        front_end("en-uss")


def test_the_other_front_ends():
    characters = front_end(phonemizer="characters")
    assert characters.phonemize("Hi  there. Ça va?").sentences == ["hi there.", "c\u0327a va?"]
    spaced = front_end(phonemizer="none")
    (sentence,) = spaced.phonemize("HH  AH0 L OW1 .").sentences
    assert spaced.symbols(sentence) == ["HH", "AH0", "L", "OW1", "."]


def test_new_symbols_are_appended_and_never_take_a_special_id():
    table = SymbolTable(SPECIALS).extended("b$").extended("ab")
    assert table.symbols == ["_", "^", "$", "$", "b", "a"]
    assert table.encode("$a") == [1, 0, 3, 0, 5, 0, 2]
