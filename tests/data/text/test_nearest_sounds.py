import pytest

from data.text.nearest_sounds import nearest_symbols, substitutions
from data.text.symbols import SymbolTable
from utils.errors import UserError

LETTERS = SymbolTable("abcefinorstuvz ,.'कि", "plain")
PHONES = SymbolTable(["", "<gap>", *"pbtdkszʃmnlɹhəɛɔɪ", "iː", "uː", "tʃ"], "plain")


@pytest.mark.parametrize(
    ("symbol", "expected"),
    [("é", "e"), ("ß", "ss"), ("ﬁ", "fi"), (";", ","), ("’", "'"), ("«", ""), ("\u0301", "")],
)
def test_a_letter_loses_its_accent_and_a_mark_becomes_a_plainer_one(symbol, expected):
    assert nearest_symbols(symbol, LETTERS, "letters") == list(expected)


@pytest.mark.parametrize("symbol", ["q", "5", "$", "%", "+", "ж", "ु", "²"])
def test_what_stands_for_speech_is_never_left_out(symbol):
    with pytest.raises(UserError, match="cannot say"):
        substitutions(["a", symbol], LETTERS, "letters")


@pytest.mark.parametrize(
    ("phone", "expected"),
    [
        ("ɔɪ", "ɔ ɪ"),
        ("ɔː", "ɔ"),
        ("tʃʲ", "tʃ"),
        ("ɡ", "k"),
        ("ð", "z"),
        ("ɚ", "ə"),
        ("i", "iː"),
        ("ʊ", "uː"),
        ("n̩", "n"),
    ],
)
def test_a_phone_becomes_the_nearest_on_the_chart(phone, expected):
    assert nearest_symbols(phone, PHONES, "espeak") == expected.split()


def test_a_phone_without_a_neighbour_has_no_substitute():
    assert nearest_symbols("ǃ", PHONES, "espeak") is None
    assert nearest_symbols("a", SymbolTable("ptk", "plain"), "espeak") is None
    assert nearest_symbols("zh", SymbolTable("zh", "plain"), "multilingual") is None
