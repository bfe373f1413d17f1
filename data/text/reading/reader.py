"""Rewrites a text as the words that a reader would say."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from data.text.languages import language_family, locale_of
from data.text.letter_case import capitalised
from data.text.reading import markup
from data.text.reading.conventions import CONVENTIONS
from data.text.reading.english.all_rules import english_rules
from data.text.reading.other_languages import LanguageRules
from data.text.reading.prices import price_rules
from data.text.reading.rules import Replacement, Rule, find_replacements
from data.text.sentence_ends import CLOSERS

_BEFORE_A_SENTENCE = re.compile(rf"(?:\A\s*|[.!?][{CLOSERS}]*\s+|\n\s*\n)[\"'“‘(]*\Z")
_CONTEXT_CHARACTERS = 12


class Reader:
    source_folder = Path(__file__).parent  # by which caches notice edited rules

    def __init__(
        self, language: str, region: str | None = None, reads_numbers: bool = True
    ) -> None:
        """Without `reads_numbers`, only markup is read, for a front end that has its own rules."""
        self._arguments = language, region, reads_numbers
        self._language = language
        rules = _rules_of(language, region) if reads_numbers else []
        self._rules = [*markup.LINE_RULES, *rules, *markup.INLINE_RULES]

    def __reduce__(self) -> tuple[object, ...]:
        """For worker processes. The rules hold functions that cannot be pickled."""
        return Reader, self._arguments

    def replacements(self, text: str, untouchable: Iterable[range] = ()) -> list[Replacement]:
        return find_replacements(text, self._rules, untouchable)

    def words(self, text: str, untouchable: Iterable[range] = ()) -> str:
        """The text as it is said. Its `untouchable` spans stay as they are written."""
        return self._rewritten(text, self.replacements(text, untouchable))

    def _rewritten(self, text: str, replacements: Sequence[Replacement]) -> str:
        said = ""
        position = 0
        for start, end, words in replacements:
            said = _joined(said, text[position:start])
            # After a full stop, a small letter would hide the end of the sentence.
            if _BEFORE_A_SENTENCE.search(said, max(0, len(said) - _CONTEXT_CHARACTERS)):
                words = capitalised(words, self._language)
            said = _joined(said, words)
            position = end
        return _joined(said, text[position:])


def _joined(first: str, second: str) -> str:
    """Keeps apart what was only written together, as in "3D"."""
    if first[-1:].isalnum() and second[:1].isalnum():
        return f"{first} {second}"
    return first + (second.lstrip(" ") if first.endswith(" ") else second)


@cache
def _rules_of(language: str, region: str | None) -> list[Rule]:
    family = language_family(language)
    if family == "en":
        locale = locale_of(language, region)
        return english_rules(is_american=locale is not None and locale.territory == "US")
    if family in CONVENTIONS:
        return LanguageRules(family).rules()
    # The Japanese names have kanji, which espeak-ng cannot read.
    return [] if family == "ja" else price_rules(family)
