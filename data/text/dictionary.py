"""Finds the words of a user's pronunciation dictionary in a text."""

import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping

# A letter of a script that puts spaces between its words.
_SPACED = r"[^\W_\u0e00-\u0eff\u3005\u3040-\u30ff\u3400-\u9fff]"
# The curly apostrophe, and the full-width forms of ASCII.
_VARIANTS = {chr(code): chr(code + 0xFEE0) for code in range(0x21, 0x7F)} | {"'": "’"}
_TO_USUAL = str.maketrans({variant: usual for usual, variant in _VARIANTS.items()})


class WordList:
    """Matches whole words, the longest first. An entry without capitals matches in any case."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self.entries = {_usual(word): pronunciation for word, pronunciation in entries.items()}
        words = sorted(self.entries, key=lambda word: (-len(word), word == word.lower()))
        self._pattern = re.compile("|".join(map(_as_pattern, words)) or "(?!)")

    def split(self, text: str) -> Iterator[tuple[str, str | None]]:
        """The text in pieces: each entry with its pronunciation, and the rest with `None`."""
        end = 0
        for match in self._pattern.finditer(text):
            word = _usual(match[0])
            if pronunciation := self.entries.get(word) or self.entries.get(word.lower()):
                yield text[end : match.start()], None
                yield match[0], pronunciation
                end = match.end()
        yield text[end:], None


class Dictionary:
    """One language's entries. `/…/` gives a word's phones, and anything else respells it."""

    def __init__(
        self, entries: Mapping[str, str], language: str, language_of: Callable[[str], str | None]
    ) -> None:
        """`language_of` knows the prefixes, such as `ja:`, that keep an entry to one language."""
        selected: dict[str, str] = {}
        for key, pronunciation in entries.items():
            prefix, colon, word = key.partition(":")
            if not (colon and word and language_of(prefix)):
                selected.setdefault(key, pronunciation)
            elif language_of(prefix) == language:
                selected[word.strip()] = pronunciation
        self.phones = {
            word: pronunciation[1:-1].strip()
            for word, pronunciation in sorted(selected.items())
            if re.fullmatch("/.*/", pronunciation)
        }
        self._words = WordList(selected)

    def respelt(self, text: str) -> str:
        return "".join(_respelt(*piece) for piece in self._words.split(text))


def _respelt(word: str, pronunciation: str | None) -> str:
    if pronunciation is None or re.fullmatch("/.*/", pronunciation):
        return word
    if word[0].isupper():  # it may begin a sentence
        return pronunciation[0].upper() + pronunciation[1:]
    return pronunciation


def _as_pattern(word: str) -> str:
    before = f"(?<!{_SPACED})" if re.match(_SPACED, word[0]) else ""
    # "won" is no part of "won't", but "Ann" is of "Ann's".
    after = rf"(?!{_SPACED}|['’](?!s\b){_SPACED})" if re.match(_SPACED, word[-1]) else ""
    case = "i" if word == word.lower() else ""
    letters = (
        f"[{re.escape(letter)}{_VARIANTS[letter]}]" if letter in _VARIANTS else re.escape(letter)
        for letter in word
    )
    return f"{before}(?{case}:{''.join(letters)}){after}"


def _usual(word: str) -> str:
    return unicodedata.normalize("NFC", word).translate(_TO_USUAL)
