"""How far what a recogniser hears is from what was to be said."""

import unicodedata
from typing import NamedTuple


class Errors(NamedTuple):
    wrong: int  # substituted, dropped and inserted
    written: int


def _plain_words(text: str) -> list[str]:
    """A text's words without case and punctuation, which a listener cannot get wrong."""
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    # The categories are letters, marks (such as vowel signs) and numbers.
    kept = (sign if unicodedata.category(sign)[0] in "LMN" or sign == "'" else " " for sign in text)
    words = (word.strip("'") for word in "".join(kept).split())
    return [word for word in words if word]


def word_errors(written: str, heard: str) -> Errors:
    return _errors(_plain_words(written), _plain_words(heard))


def character_errors(written: str, heard: str) -> Errors:
    """Spaces do not count, so that it suits languages that write none."""
    return _errors(list("".join(_plain_words(written))), list("".join(_plain_words(heard))))


def _errors(written: list[str], heard: list[str]) -> Errors:
    import jiwer

    if not (written and heard):
        return Errors(len(written) + len(heard), len(written))
    edits = jiwer.process_words(" ".join(written), " ".join(heard))
    return Errors(edits.substitutions + edits.deletions + edits.insertions, len(written))
