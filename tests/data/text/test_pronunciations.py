import pytest
from hypothesis import given
from hypothesis import strategies as st

from data.text.front_ends import FrontEnd
from data.text.pronunciations import pronunciations
from utils.settings import TextSettings


def pronounced(text, **settings):
    front_end = FrontEnd(TextSettings(**settings))
    words = pronunciations(text, front_end.language, front_end)
    return [f"{word}={' '.join(phones)}" for word, phones in words]


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        ('Of the "choice", 5%!', {}, "Of=ʌ v|the=ð ə|choice=tʃ ˈɔɪ s|5=f ˈaɪ v|%=p ɚ s ˈɛ n t"),
        ("Use SQL.", {"dictionary": {"SQL": "sequel"}}, "Use=j ˈuː s|SQL=s ˈiː k w ə l"),
        ("Les enfants", {"language": "fr"}, "Les=l e z|enfants=ɑ̃ f ˈɑ̃"),
        ("मैं बोलता", {"language": "hi"}, "मैं=m ɛ̃|बोलता=b ˈoː l t ˌaː"),
        ("ðə kˈæt, aɪ", {"phonemizer": "characters"}, "ðə=ð ə|kˈæt=k ˈæ t|aɪ=aɪ"),
        ("má", {"language": "vi"}, "má=m ˈaː³"),
        ("is -5", {}, "is=ɪ z|-5=m ˈaɪ n ə s f ˈaɪ v"),
        ("t͡ʃa˧˥ ♪ សួរ።", {"phonemizer": "characters"}, "t͡ʃa˧˥=t͡ʃ a˧˥|សួរ=ស ួ រ"),
        ("sil AH0 , @ { sp", {"phonemizer": "none"}, "AH0=AH0|@=@|{={"),
        ("私は、元気。", {"phonemizer": "multilingual"}, "私=w a t a sh i|は=w a|元気=g e N k i"),
    ],
)
def test_words_are_the_transcripts_and_phones_are_whole(text, settings, expected):
    settings = settings | {"language": "ja"} if "私" in text else settings
    assert "|".join(pronounced(text, **settings)) == expected


WORDS = ["of", "the", "a", "to", "be", "no", "isn't", "1984", "Mr.", "there", "is,", "it?", "&"]


@given(st.lists(st.sampled_from(WORDS), min_size=1, max_size=12))
def test_no_word_and_no_sound_is_lost(words):
    front_end = FrontEnd(TextSettings())
    text = " ".join(words)
    found = pronunciations(text, "en-us", front_end)
    sounds = "".join(front_end.phonemize(text).sentences)
    phones = "".join(phone for word in found for phone in word.phones)
    assert phones == "".join(sign for sign in sounds if sign not in " .,?")
    found_text = "".join(word for word, _ in found)
    assert list(filter(str.isalnum, found_text)) == list(filter(str.isalnum, text))
