"""The sounds of a language, as a front end writes them. None can be asked for a list of them."""

from collections import Counter
from functools import lru_cache

from data.demo import english_sentences
from data.text.front_ends import FrontEnd
from data.text.languages import language_family
from data.text.pronunciations import bare, phones_of
from utils.settings import TextSettings

_MIN_SHARE = 0.002  # of the sample's phones; a rarer one may belong to a borrowed word
# espeak-ng has everyday words for these animals, foods and objects in most of its languages.
_PICTURES = [chr(code) for first in (0x1F345, 0x1F400) for code in range(first, first + 64)]
_PICTURES += map(chr, range(0x1F680, 0x1F6C0))
_NUMBERS = [str(number) for number in (*range(21), *range(30, 101, 10), 1000)]
_SYLLABLES = {
    "ja": "あいうえおかさしすちつてなはふまやらわんがざじだばぱ",
    "zh": "八怕马飞大他你来高看好家去小中吃上人在从三我有二能黄学远对明",
}


def sample_words(front_end: FrontEnd, language: str) -> list[str]:
    """Words that hold all of the language's sounds, the simplest first.

    There are none for a front end without sounds, such as `characters`.
    """
    if front_end.settings.phonemizer not in ("espeak", "multilingual"):
        return []
    family = language_family(language)
    if family == "en":
        words = set(" ".join(english_sentences()).lower().split())
        whole_words = (word for word in words if word.isalpha() and len(word) > 2)
        return sorted(whole_words, key=lambda word: (len(word), word))
    if front_end.is_multilingual:
        return list(_SYLLABLES[family])
    known = (*_NUMBERS, *_PICTURES)
    return [word for word in known if not front_end.phonemize(word, language).switches_language]


def sounds_of(front_end: FrontEnd, language: str) -> dict[str, str]:
    """Each sound that speech needs, with one of the `sample_words` that has it."""
    return _sounds_under(front_end.settings.model_dump_json(), language)


@lru_cache(maxsize=16)
def _sounds_under(text_settings: str, language: str) -> dict[str, str]:
    """It takes half a second, so front ends with equal settings share the result."""
    front_end = FrontEnd(TextSettings.model_validate_json(text_settings))
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    for word in sample_words(front_end, language):
        for phone in map(bare, phones_of(word, language, front_end)):
            counts[phone] += 1
            examples.setdefault(phone, word)
    least = max(_MIN_SHARE * counts.total(), 1 if front_end.is_multilingual else 3)
    return {phone: examples[phone] for phone, count in counts.most_common() if count >= least}
