"""Where sentences end. A full stop that belongs to a name ends none."""

import re

_TITLES = (
    "Mr|Mrs|Ms|Mx|Messrs|Dr|Prof|Rev|Hon|St|Mt|Capt|Gen|Col|Maj|Lt|Sgt|Gov|Sen|vs"
    "|Hr|Fr|Mme|Mlle|Sr|Sra|Srta|Dra|Sig|Dott"
)
# "I" ends many more sentences than it begins names, and the last letter of "U.S." is no initial.
_AWAITS_A_NAME = re.compile(rf"(?<![\w'’.])(?:{_TITLES}|[A-HJ-Z])\.[^\S\n]*\n?[^\S\n]*\Z")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])\s*|\n\s*\n")


def awaits_a_name(text: str) -> bool:
    """Whether the text ends in a title or an initial, with no blank line after that."""
    return _AWAITS_A_NAME.search(text) is not None


def split_sentences(text: str) -> list[str]:
    sentences = []
    start = 0
    for gap in _SENTENCE_END.finditer(text):
        if not awaits_a_name(text[start : gap.end()]):
            sentences.append(text[start : gap.start()])
            start = gap.end()
    return [*sentences, text[start:]]
