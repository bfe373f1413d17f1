"""Finds the words of a user's pronunciation dictionary in a text."""

import re
import unicodedata
from collections.abc import Iterator, Mapping

# A letter of a script that puts spaces between its words.
_SPACED = r"[^\W_\u0e00-\u0eff\u3005\u3040-\u30ff\u3400-\u9fff]"


class WordList:
    """Matches whole words, the longest first. An entry without capitals matches in any case."""

    def __init__(self, entries: Mapping[str, str]) -> None:
        self.entries = {unicodedata.normalize("NFC", word): said for word, said in entries.items()}
        words = sorted(self.entries, key=lambda word: (-len(word), word == word.lower()))
        self._pattern = re.compile("|".join(map(_as_pattern, words)) or "(?!)")

    def split(self, text: str) -> Iterator[tuple[str, str | None]]:
        """The text in pieces: each entry with its pronunciation, and the rest with `None`."""
        end = 0
        for match in self._pattern.finditer(text):
            if said := self.entries.get(match[0]) or self.entries.get(match[0].lower()):
                yield text[end : match.start()], None
                yield match[0], said
                end = match.end()
        yield text[end:], None


class Dictionary:
    """One language's entries. `/…/` gives a word's phones, and anything else respells it."""

    def __init__(self, entries: Mapping[str, str], language: str, languages: list[str]) -> None:
        own: dict[str, str] = {}
        for key, said in entries.items():
            prefix, colon, word = key.partition(":")
            if not (colon and word and prefix in languages):
                own.setdefault(key, said)
            elif prefix == language:
                own[word.strip()] = said
        given = {word for word, said in own.items() if re.fullmatch("/.*/", said)}
        self.phones = {word: own[word][1:-1].strip() for word in sorted(given)}
        self._all = WordList(own)

    def respelt(self, text: str) -> str:
        return "".join(_respelt(word, said) for word, said in self._all.split(text))


def _respelt(word: str, said: str | None) -> str:
    if said is None or re.fullmatch("/.*/", said):
        return word
    return said[0].upper() + said[1:] if word[0].isupper() else said  # it may begin a sentence


def _as_pattern(word: str) -> str:
    before = f"(?<!{_SPACED})" if re.match(_SPACED, word[0]) else ""
    after = f"(?!{_SPACED})" if re.match(_SPACED, word[-1]) else ""
    case = "i" if word == word.lower() else ""
    return f"{before}(?{case}:{re.escape(word)}){after}"
