import pytest

from data.demo import english_sentences
from data.quality.language_checks import other_language

ELSEWHERE = {
    "de": ["Kannst du bitte das Fenster schließen?", "Das Essen steht schon auf dem Herd."],
    "fr": ["Le train partira dans une heure.", "Nous avons oublié les clés à la maison."],
    "es": ["El tren sale dentro de una hora.", "Hemos dejado las llaves en la cocina."],
    "nl": ["De trein vertrekt over een uur.", "We hebben de sleutels thuis laten liggen."],
    "pl": ["Pociąg odjeżdża za godzinę.", "Zostawiliśmy klucze w kuchni na stole."],
    "hi": ["रेलगाड़ी एक घंटे में जाएगी।", "हम चाबियाँ घर पर भूल गए हैं।"],
}


@pytest.mark.parametrize("language", ELSEWHERE)
def test_two_sentences_show_their_language(language):
    texts = ELSEWHERE[language]
    assert other_language(texts, "en") == language
    assert other_language([text.upper() for text in texts], "en") == language
    assert other_language(texts, language) is None


def test_no_english_sentence_is_taken_for_another_language_even_alone():
    assert not [text for text in english_sentences() if other_language([text], "en")]
    assert other_language(english_sentences()[:5], "de") == "en"


@pytest.mark.parametrize(
    "texts",
    [
        ["Jürgen Müller met François Lefèvre in São Paulo.", "Call Ludwig van Beethoven."],
        ["Wolfgang Amadeus Mozart", "Giuseppe Di Stefano", "Hans Christian von Baeyer"],
        ["spaghetti", "tiramisu", "panna cotta", "espresso", "bruschetta"],
        ["4 8 15 16 23 42", "10:45 on 3/4/2020", "555-0123 ext. 12"],
        ["We ordered gnocchi alla romana.", "A croissant, café au lait, please."],
    ],
)
def test_names_numbers_and_borrowed_words_are_english_too(texts):
    assert other_language(texts, "en") is None


def test_a_language_that_the_identifier_lacks_is_never_questioned():
    assert other_language(ELSEWHERE["de"], "jbo") is None
