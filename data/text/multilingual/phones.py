"""What the three languages share: their tones' ids, and their punctuation."""

from collections.abc import Iterable

from data.text.sentences import Phone, Word
from utils.settings import FIRST_TONES

# Every mark becomes one of the model's seven. Texts are in NFKC by now.
_MARKS = {
    mark: own
    for own, marks in {
        ".": ".。",
        ",": ",、;:·・",
        "!": "!",
        "?": "?",
        "…": "…",
        "'": "'\"‘’“”„«»()[]{}「」『』【】《》〈〉〔〕",
        "-": "-‐‒–—―−─~〜ー",
    }.items()
    for mark in marks
}


def phones(language: str, symbols: Iterable[str], tone: int = 0) -> list[Phone]:
    """`tone` counts from the language's first."""
    language_id = list(FIRST_TONES).index(language)
    return [Phone(symbol, FIRST_TONES[language] + tone, language_id) for symbol in symbols]


def marks(language: str, text: str, space: str = "") -> list[Word]:
    """A word for each character. One that is no punctuation has no phones."""
    return [
        Word(space * (not index) + _MARKS.get(sign, sign), phones(language, _MARKS.get(sign, "")))
        for index, sign in enumerate("".join(text.split()))
    ]
