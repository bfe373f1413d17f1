"""What the three languages share: their tones' ids, and their punctuation."""

from collections.abc import Iterable

from data.text.sentences import Phone, Word
from utils.settings import FIRST_TONES

# Every mark becomes one of the model's seven. Texts are in NFKC by now.
_MARKS_BY_SYMBOL = {
    ".": ".。",
    ",": ",、;:·・",
    "!": "!",
    "?": "?",
    "…": "…",
    "'": "'\"‘’“”„«»()[]{}「」『』【】《》〈〉〔〕",
    "-": "-‐‒–—―−─~〜ー",
}
_MARKS = {mark: symbol for symbol, marks in _MARKS_BY_SYMBOL.items() for mark in marks}


def phones(language: str, symbols: Iterable[str], tone: int = 0) -> list[Phone]:
    """The symbols as phones of a language. `tone` counts from that language's first tone."""
    language_id = list(FIRST_TONES).index(language)
    return [Phone(symbol, FIRST_TONES[language] + tone, language_id) for symbol in symbols]


def marks(language: str, text: str, space: str = "") -> list[Word]:
    """A word for each character. One that is no punctuation has no phones."""
    words = []
    for sign in "".join(text.split()):
        words.append(Word(space + _MARKS.get(sign, sign), phones(language, _MARKS.get(sign, ""))))
        space = ""  # only the first word has it
    return words
