"""How far what a recogniser hears is from what was to be said."""

import unicodedata
from typing import NamedTuple


class Errors(NamedTuple):
    wrong: int  # substituted, dropped and inserted
    written: int


def plain(text: str) -> str:
    """Without case and punctuation, which a listener cannot get wrong."""
    text = unicodedata.normalize("NFKC", text).lower().replace("’", "'")
    kept = (c if unicodedata.category(c)[0] in "LMN" or c == "'" else " " for c in text)
    return " ".join(filter(None, (word.strip("'") for word in "".join(kept).split())))


def word_errors(written: str, heard: str) -> Errors:
    return _errors(plain(written).split(), plain(heard).split())


def character_errors(written: str, heard: str) -> Errors:
    """Spaces do not count, so that it suits languages that write none."""
    return _errors(list(plain(written).replace(" ", "")), list(plain(heard).replace(" ", "")))


def _errors(written: list[str], heard: list[str]) -> Errors:
    import jiwer

    if not (written and heard):
        return Errors(len(written) + len(heard), len(written))
    edits = jiwer.process_words(" ".join(written), " ".join(heard))
    return Errors(edits.substitutions + edits.deletions + edits.insertions, len(written))
