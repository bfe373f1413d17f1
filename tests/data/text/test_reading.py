import hashlib
import pickle
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from num2words import num2words
from support import ROOT
from written_text import is_right

from data.text.front_ends import FrontEnd
from data.text.pronunciations import pronunciations
from utils.settings import TextSettings

LABELS = (ROOT / "benchmarks/written_tuning.tsv").read_text(encoding="utf-8").splitlines()


def said(text, language="en-us", **settings):
    wording = FrontEnd(TextSettings(language=language, **settings)).wording()
    return " ".join("".join(wording.spoken_passages(text)).split())


def phonemes(text, **settings):
    return FrontEnd(TextSettings(**settings)).phonemize(text).sentences


def test_the_labelled_sentences_are_said_as_their_labels_allow():
    front_end = FrontEnd(TextSettings())
    rows = [line.split("\t") for line in LABELS]
    assert [written for _, written, label in rows if not is_right(front_end, written, label)] == []
    assert not is_right(FrontEnd(TextSettings(reading=0)), *rows[0][1:])


def test_reading_1_stays_as_its_models_learnt_it():
    """Once released, other words for the same text need a new `text.reading`."""
    words = said("\n\n".join(line.split("\t")[1] for line in LABELS), reading=1)
    assert hashlib.sha256(words.encode()).hexdigest()[:12] == "f8d413828a24"


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("pay $18.75 or $5", "pay eighteen dollars and seventy-five cents or five dollars"),
        ("from $5 to $10, or $.99", "from five dollars to ten dollars, or ninety-nine cents"),
        ("he gave $5 to 20 people", "he gave five dollars to twenty people"),
        ("at 6:00, as in John 3:16", "at six o'clock, as in John three sixteen"),
        ("World War II, CHAPTER IV", "World War two, CHAPTER four"),
        ("I told Mary I had an IV drip", "I told Mary I had an IV drip"),
        ("since 1547, the 1990s", "since fifteen forty-seven, the nineteen nineties"),
        ("on Jan. 5th, pp. 12-15", "on January fifth, pages twelve to fifteen"),
        ("Sam Reed Jr. said", "Sam Reed Junior said"),
        ("you *mustn't*\n\n## Part 2\n\n* * *", "you mustn't Part two"),
        ("at 9.8 m/s²", "at nine point eight meters per second squared"),
        ("see a.org/x_(y).", "see A dot org slash X underscore Y."),
        ("It ended. 5 were left.", "It ended. Five were left."),
    ],
)
def test_english_is_written_out(written, words):
    assert said(written) == words


@pytest.mark.parametrize(
    ("language", "written", "words"),
    [
        ("en-gb", "on 3/4/2005", "on the third of April, two thousand and five"),
        ("en-us", "on 3/4/2005", "on March fourth, two thousand five"),
        ("de", "am 4. Mai 1945", "am vierten Mai neunzehnhundertfünfundvierzig"),
        ("de", "für 18,75 € um 6:00 Uhr", "für achtzehn Euro fünfundsiebzig um sechs Uhr"),
        ("de", "in der 2. Klasse, 1 Woche", "in der zweiten Klasse, eine Woche"),
        (
            "de",
            "Er wurde 40. Dann 1.500 km",
            "Er wurde vierzig. Dann eintausendfünfhundert Kilometer",
        ),
        ("fr-fr", "le 1er mai à 6h30", "le premier mai à six heures trente"),
        ("fr-fr", "soit 2 millions €, 5 %", "soit deux millions d'euros, cinq pour cent"),
        ("es", "con 21 € y 200 casas", "con veintiún euros y doscientas casas"),
        ("it", "il 1 maggio, 3,5 km", "il primo maggio, tre virgola cinque chilometri"),
        ("pt-br", "por R$ 21,50", "por vinte e um reais e cinquenta"),
        ("nl", "de 3e keer € 5,-", "de derde keer vijf euro"),
        ("ru", "в 2020 году 22 $", "в две тысячи двадцатом году двадцать два доллара"),
        ("pl", "za 5 zł", "za pięć złotych"),
        ("hi", "₹100", "100 भारतीय रुपए"),
    ],
)
def test_other_languages_are_written_out(language, written, words):
    assert said(written, language) == words


def test_the_region_decides_where_the_code_has_none():
    assert said("on 3/4/2020", "en", region="GB").startswith("on the third of April")
    assert said("on 3/4/2020", "en", region="US").startswith("on March fourth")


@given(st.integers(0, 10**14))
def test_whole_numbers_are_those_of_num2words(number):
    expected = num2words(number).replace(",", "")
    assert said(f"count {number:,}", "en-gb") == f"count {expected}"
    assert said(f"count {number:,}") == f"count {expected.replace(' and ', ' ')}"


_PIECES = [
    *"0123456789",
    *"$€£%°.,:/-–'\" \n*#@x",
    "km",
    "May",
    "IV",
    "St.",
    "pm",
    "st",
    "½",
    " to ",
]


@pytest.mark.parametrize("language", ["en-us", "de", "fr-fr", "es", "it", "pt", "nl", "ru", "pl"])
@given(st.lists(st.sampled_from(_PIECES), max_size=14).map("".join))
def test_no_digit_is_left_and_nothing_fails(language, text):
    assert not re.search("[0-9]", said(text, language))


@pytest.mark.parametrize("phonemizer", ["espeak", "characters"])
@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        (
            "en-us",
            ['"Are you sure?" asked Mrs. O\'Neil.', '"Stop!" Tom said.', '"Why?"', "He left."],
        ),
        ("en-us", ["We met on Jan. 5th at 2 a.m.", "Nobody slept.", "$5 was left."]),
        ("en-us", ["He saw Henry V.", "Then he left the U.S.", "It was late."]),
        ("de", ["Es war am 4. Mai, z. B. hier.", "Dann nicht."]),
    ],
)
def test_sentences_end_where_a_reader_ends_them(phonemizer, language, sentences):
    front_end = FrontEnd(TextSettings(language=language, phonemizer=phonemizer))
    text = " ".join(sentences)
    assert list(front_end.wording().sentences(text)) == sentences
    alone = [front_end.phonemize(sentence).sentences for sentence in sentences]
    assert [[sentence] for sentence in front_end.phonemize(text).sentences] == alone


def test_a_heading_in_capitals_is_words_and_a_sentence_of_its_own():
    assert phonemes("THE BIG NEW THING\nit began") == [*phonemes("the big new thing"), "ɪt bɪɡˈæn"]


def test_the_letter_a_is_no_article():
    assert phonemes("Plan A is a plan.") == ["plˈæn ˈeɪ ɪz ɐ plˈæn."]


def test_the_dictionary_overrules_the_rules():
    dictionary = {"3M": "three em", "R2D2": "/ˈɑːɹtuː/", "St. X": "sticks"}
    assert (
        said("at 3M, R2D2 had 3 St. X", dictionary=dictionary)
        == "at three em, R2D2 had three Sticks"
    )


@pytest.mark.parametrize("reading", [0, 1])
def test_inline_phonemes_are_pipers(reading):
    piper = pytest.importorskip("piper", reason="needs requirements-dev.txt")
    voice = piper.PiperVoice(None, piper.PiperConfig(256, 1, 22050, "en-us", {}, "espeak"))
    text = "I saw [[ bˈætmæn ]] near home."
    assert phonemes(text, reading=reading) == list(map("".join, voice.phonemize(text)))


def test_an_aligner_gets_written_words_with_the_phones_that_are_said():
    words = pronunciations("Pay $5 now.", "en-us", FrontEnd(TextSettings()))
    assert [(word, "".join(phones)) for word, phones in words][1] == ("$5", "fˈaɪvdˈɑːlɚz")


def test_multilingual_english_gets_the_same_words():
    written, plain = (
        "Henry VIII at 6 p.m. on 3/14/1990",
        "Henry the eighth at 6 pm on March 14th, 1990",
    )
    multilingual = {"phonemizer": "multilingual", "language": "en"}
    assert phonemes(written, **multilingual) == phonemes(plain, reading=0, **multilingual)


def test_a_worker_process_can_be_given_the_front_end():
    front_end = pickle.loads(pickle.dumps(FrontEnd(TextSettings())))
    assert front_end.phonemize("$5").sentences == phonemes("five dollars")
