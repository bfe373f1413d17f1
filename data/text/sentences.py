"""A sentence as words with their phones, which is what ties a BERT's tokens to a voice's."""

import re
from collections.abc import Callable, Container, Sequence
from itertools import count
from typing import NamedTuple
from unicodedata import category

from rapidfuzz.distance import Levenshtein

# With their accents and vowel signs, which Python does not count as letters. A Chinese letter, or a
# sign other than a number's, stands alone.
_MARKS = "".join(sign for sign in map(chr, range(0x300, 0x2000)) if category(sign)[0] == "M")
_LETTERS = rf"(?:[^\W\u3400-\u9fff]|[{_MARKS}\u200c\u200d˥-˩˞])+"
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

    def only(self, places: Container[int]) -> "Sentence":
        """With the phones at `places` alone, and without the words that had only others."""
        place, words = count(), []
        for text, phones in self.words:
            kept = [phone for phone in phones if next(place) in places]
            words += [Word(text, kept)] if kept else []
        return Sentence(words, self.edge)


def divide_among_words(
    text: str, phones: Sequence[Phone], alone: Callable[[str], Sequence[str]]
) -> list[Word]:
    """Find the word behind each phone, given the symbols that a word has when it stands `alone`.

    Spaces between phones are no guide: espeak-ng joins "of the", and makes many words of "1984".
    """
    texts = _WORD.findall(text) or [text]
    expected = [(s, index) for index, word in enumerate(texts) for s in alone(word.strip())]
    sounds = [symbol for symbol, _ in expected], [phone.symbol for phone in phones]
    owners: list[int | None] = [None] * len(phones)
    for _, first, end, start, stop in Levenshtein.opcodes(*sounds).as_list():
        for place in range(start, stop) if end > first else ():
            owners[place] = expected[first + (place - start) * (end - first) // (stop - start)][1]
    words, owner = [Word(word, []) for word in texts], 0
    for phone, own in zip(phones, owners, strict=True):
        owner = owner if own is None else own
        words[owner].phones.append(phone)
    return words
