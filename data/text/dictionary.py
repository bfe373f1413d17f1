"""Finds the words of a user's pronunciation dictionary in a text."""

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from data.text.cleaning import text_to_read
from data.text.letter_case import capitalised, lower_case
from data.text.sentences import COMBINING_MARKS

# Scripts that put no spaces between their words: Thai, Lao, Burmese, Khmer, Japanese and Chinese.
_UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff"
# A letter of any other script, or an accent or a vowel sign on such a letter.
_SPACED = rf"(?![_{_UNSPACED}])[\w{COMBINING_MARKS}]"
_WORD_OR_SIGN = re.compile(rf"(?:{_SPACED})+|\S")
# "won" is no part of "won't", but "Ann" is of "Ann's".
_WITHIN_A_WORD = re.compile(rf"(?<={_SPACED})(?:'(?!s\b))?{_SPACED}")
# The curly apostrophe, the full-width forms of ASCII, and the line break within a phrase.
_TO_USUAL = {code + 0xFEE0: code for code in range(0x21, 0x7F)} | {
    ord("’"): ord("'"),
    ord("\n"): ord(" "),
}
INLINE_PHONEMES = re.compile(r"\[\[\s*+([^][]+)\]\]")  # as Piper writes them
_ENTRY_ENDS = ""  # the key that marks such a node of the trie


class WordList:
    """Matches whole words, the longest first. An entry without capitals matches in any case.

    With an `inline_form` such as `/{}/`, `[[ phonemes ]]` match too, and are given in that form.
    """

    def __init__(self, entries: Mapping[str, str], inline_form: str | None = None) -> None:
        self._inline_form = inline_form
        self.entries = {
            text_to_read(word).translate(_TO_USUAL): pronunciation
            for word, pronunciation in entries.items()
        }
        self._trie: dict[str, Any] = {}
        for word in self.entries:
            node = self._trie
            for letter in _caseless(word):
                node = node.setdefault(letter, {})
            node[_ENTRY_ENDS] = True

    def split(self, text: str) -> Iterator[tuple[str, str | None]]:
        """The text in pieces: each entry with its pronunciation, and the rest with `None`."""
        start = 0
        if self._inline_form:
            for inline in INLINE_PHONEMES.finditer(text):
                yield from self._split_at_entries(text[start : inline.start()])
                yield inline[0], self._inline_form.format(" ".join(inline[1].split()))
                start = inline.end()
        yield from self._split_at_entries(text[start:])

    def _split_at_entries(self, text: str) -> Iterator[tuple[str, str | None]]:
        end = 0
        if self.entries:
            usual = text.translate(_TO_USUAL)
            caseless = _caseless(usual)
            for word in _WORD_OR_SIGN.finditer(usual):
                start = word.start()
                if start >= end and (found := self._longest_entry(usual, caseless, start)):
                    yield text[end:start], None
                    end, pronunciation = found
                    yield text[start:end], pronunciation
        yield text[end:], None

    def _longest_entry(self, text: str, caseless: str, start: int) -> tuple[int, str] | None:
        """The end and the pronunciation of the longest entry that begins at `start`."""
        found = None
        node = self._trie
        end = start
        while end < len(text) and caseless[end] in node:
            node = node[caseless[end]]
            end += 1
            if _ENTRY_ENDS in node and not _WITHIN_A_WORD.match(text, end):
                word = text[start:end]
                for spelling in (word, lower_case(word, "en"), lower_case(word, "tr")):
                    if pronunciation := self.entries.get(spelling):
                        found = end, pronunciation
                        break
        return found


class Dictionary:
    """One language's entries. `/…/` gives a word's phones, and anything else respells it."""

    def __init__(
        self,
        entries: Mapping[str, str],
        language: str,
        language_of: Callable[[str], str | None],
        reads_inline_phonemes: bool = False,
    ) -> None:
        """`language_of` knows the prefixes, such as `ja:`, that keep an entry to one language."""
        selected: dict[str, str] = {}
        for key, pronunciation in entries.items():
            prefix, colon, word = key.partition(":")
            if not (colon and word and language_of(prefix)):
                selected.setdefault(key, text_to_read(pronunciation))
            elif language_of(prefix) == language:
                selected[word.strip()] = text_to_read(pronunciation)
        phones = {
            word: pronunciation[1:-1].strip()
            for word, pronunciation in sorted(selected.items())
            if re.fullmatch("/.*/", pronunciation)
        }
        self.words = WordList(selected, "/{}/" if reads_inline_phonemes else None)
        # Only the entries that give phones, and no respelling.
        self.lexicon = WordList(phones, "{}" if reads_inline_phonemes else None)
        self._language = language

    def respelt(self, text: str) -> str:
        return "".join(self._respelt(*piece) for piece in self.words.split(text))

    def _respelt(self, word: str, pronunciation: str | None) -> str:
        if pronunciation is None or re.fullmatch("/.*/", pronunciation):
            return word
        if word[0].isupper():  # it may begin a sentence
            return capitalised(pronunciation, self._language)
        return pronunciation


def _caseless(text: str) -> str:
    """One letter for each of the text's, which is the same in either case in any language."""
    return lower_case(text, "en").replace("ı", "i").replace("ς", "σ")
