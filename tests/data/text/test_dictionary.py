import pytest
from support import RECIPE

from data.text.front_ends import FrontEnd
from utils.config import load_sections
from utils.dictionaries import read_dictionary
from utils.errors import UserError
from utils.settings import CorpusSettings, TextSettings


def phonemized(text, **settings):
    return FrontEnd(TextSettings(**settings)).phonemize(text).sentences


def test_espeak_takes_a_words_phonemes_and_keeps_its_neighbours():
    entries = {"voxloop": "/kˈæt/", "C++": "/dˈɑːɡ/"}
    sentences = phonemized("A Voxloop is the C++. voxloop, really?", dictionary=entries)
    assert sentences == phonemized("A cat is the dog. Cat, really?")


@pytest.mark.parametrize("language", ["de", "fr", "es", "ru", "vi", "cmn"])
def test_phonemes_are_placed_in_other_languages(language):
    (sentence,) = phonemized("1 xyz 2, xyz.", language=language, dictionary={"xyz": "/ʘa/"})
    assert sentence.count("ʘa") == 2
    assert "kam" not in sentence


@pytest.mark.parametrize("phonemizer", ["espeak", "characters"])
def test_respellings_match_whole_words_and_mind_capitals(phonemizer):
    entries = {"US": "United States", "gif": "jif", "gif file": "picture"}
    text = "Us, US gifts. GIF, gif file."
    sentences = phonemized(text, phonemizer=phonemizer, dictionary=entries)
    assert sentences == phonemized("Us, United States gifts. Jif, picture.", phonemizer=phonemizer)


def test_apostrophes_and_language_prefixes():
    entries = {"won": "wan", "en:O'Shea": "Shay"}
    sentences = phonemized("O’Shea's won, or won't.", dictionary=entries)
    assert sentences == phonemized("Shay's wan, or won't.")
    with pytest.raises(UserError, match="must be IPA"):
        phonemized("A cat.", dictionary={"cat": "/K AE1 T/"})


def test_an_entry_makes_a_foreign_word_readable():
    assert FrontEnd(TextSettings()).unreadable("in 東京") == "東京"
    assert not FrontEnd(TextSettings(dictionary={"東京": "/tˈoʊkjoʊ/"})).unreadable("in 東京")


def test_a_config_reads_the_file_that_it_names(tmp_path):
    (tmp_path / "words.txt").write_bytes("# mine\r\nGIF | jif\r\n\r\nné\t/ne/\r\n".encode("utf-16"))
    config = load_sections(CorpusSettings, RECIPE, [f"text.dictionary={tmp_path / 'words.txt'}"])
    assert config.text.dictionary == {"GIF": "jif", "né": "/ne/"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a|b\nc d\n", "line 2"),
        ("a|b\nc|\n", "line 2"),
        ("a|b\n\na|c", "3.*line 1"),
        ("", "no entry"),
    ],
)
def test_a_bad_file_is_refused_with_its_line(tmp_path, content, message):
    (tmp_path / "words.txt").write_text(content)
    with pytest.raises(UserError, match=message):
        read_dictionary(tmp_path / "words.txt")


def test_espeaks_phones_are_traced_to_their_words():
    text = "In 1984 one of the cats, alas, didn't go."
    (sentence,) = FrontEnd(TextSettings(reading=0)).sentences(text, by_word=True)
    sounds = {
        word.text.strip(): "".join(phone.symbol for phone in word.phones).strip()
        for word in sentence.words
    }
    assert "".join(word.text for word in sentence.words) == text
    assert ["".join(sentence.symbols)] == phonemized(text, reading=0)
    assert (sounds["of"], sounds["the"], sounds["cats"]) == ("ʌv", "ðə", "kˈæts")
    assert sounds["1984"] == phonemized("1984", reading=0)[0]
