"""A sentence as words with their phones, which is what ties a BERT's tokens to a voice's."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple
from unicodedata import category

from rapidfuzz.distance import Levenshtein

# Words include their accents and vowel signs, which Python does not count as letters. A Chinese
# letter stands alone, and so does any sign that is not part of a number.
COMBINING_MARKS = "".join(
    sign for sign in map(chr, range(0x300, 0x2000)) if category(sign)[0] == "M"
)
_LETTERS = rf"(?:[^\W\u3400-\u9fff]|[{COMBINING_MARKS}\u200c\u200d˥-˩˞])+"
_WORD = re.compile(rf"\s*(?:(?:(?<!\S)[-−]?[$£€¥]?(?=\d))?{_LETTERS}(?:['’.,]{_LETTERS})*|\S)")


class Phone(NamedTuple):
    symbol: str
    tone: int = 0  # ids, in the tables that all languages share
    language: int = 0


class Word(NamedTuple):
    text: str  # normalised, with any space before it
    phones: list[Phone]


class Sentence(NamedTuple):
    words: list[Word]
    edge: Phone  # the tone and the language of its start and end marks

    @property
    def phones(self) -> list[Phone]:
        return [phone for word in self.words for phone in word.phones]

    @property
    def symbols(self) -> list[str]:
        return [phone.symbol for phone in self.phones]


def divide_among_words(
    text: str, phones: Sequence[Phone], alone: Callable[[str], Sequence[str]]
) -> list[Word]:
    """Find the word behind each phone, given the symbols that a word has when it stands `alone`.

    Spaces between phones are no guide: espeak-ng joins "of the", and makes many words of "1984".
    """
    texts = _WORD.findall(text) or [text]
    expected: list[str] = []
    word_indices = []
    for index, word in enumerate(texts):
        symbols = alone(word.strip())
        expected += symbols
        word_indices += [index] * len(symbols)
    owners = {}  # for each phone that matches an expected symbol, the index of that symbol's word
    edits = Levenshtein.opcodes(expected, [phone.symbol for phone in phones])
    for _, first, end, start, stop in edits.as_list():
        for place in range(start, stop) if end > first else ():
            owners[place] = word_indices[first + (place - start) * (end - first) // (stop - start)]
    words = [Word(word, []) for word in texts]
    owner = 0
    for place, phone in enumerate(phones):
        owner = owners.get(place, owner)  # an unexpected phone joins the word before it
        words[owner].phones.append(phone)
    return words
