"""Where sentences and clauses end. A full stop that belongs to a name ends none."""

import re

# Each plain mark, and those that stand for it in other scripts.
SPACED_MARKS = {
    ".": ".۔።᙮᠃᠉܁꓿꘎﹒｡",
    "?": "?؟፧᥅⁇꘏﹖",
    "!": "!߹᥄‼﹗",
    ",": ",،՝፣᠂᠈߸༔꓾꘍﹐﹑､",
    ":": ":፥፦᠄﹕",
    ";": ";؛፤﹔–—⸺⸻",
}
# These need no space after them.
UNSPACED_SENTENCE_MARKS = "。．！？։।॥෴།༎჻፨܀"
UNSPACED_CLAUSE_MARKS = "，、；："
CLOSERS = "\"'’”»)」』）"  # which may follow a sentence's last mark

_SPACED_SENTENCE_MARKS = SPACED_MARKS["."] + SPACED_MARKS["?"] + SPACED_MARKS["!"]
SENTENCE_MARKS = _SPACED_SENTENCE_MARKS + UNSPACED_SENTENCE_MARKS
CLAUSE_MARKS = SPACED_MARKS[","] + SPACED_MARKS[":"] + SPACED_MARKS[";"] + UNSPACED_CLAUSE_MARKS
# espeak-ng ends no sentence at the full stops of Khmer and Burmese.
_FULL_STOPS = UNSPACED_SENTENCE_MARKS + "។៕။"
_SENTENCE_END = re.compile(
    rf"(?<=[{_SPACED_SENTENCE_MARKS}])\s+|(?<=[{_FULL_STOPS}])(?!(?<=．)\d)\s*|\n\s*\n"
)

_TITLES = (
    "Mr|Mrs|Ms|Mx|Messrs|Dr|Prof|Rev|Hon|St|Mt|Capt|Gen|Col|Maj|Lt|Sgt|Gov|Sen|vs"
    "|Hr|Fr|Mme|Mlle|Sr|Sra|Srta|Dra|Sig|Dott"
)
# "I" ends many more sentences than it begins names, and the last letter of "U.S." is no initial.
_AWAITS_A_NAME = re.compile(rf"(?<![\w'’.])(?:{_TITLES}|[A-HJ-Z])\.[^\S\n]*+\n?[^\S\n]*\Z")


def awaits_a_name(text: str) -> bool:
    """Whether the text ends in a title or an initial, with no blank line after that."""
    return _AWAITS_A_NAME.search(text) is not None


def split_sentences(text: str) -> list[str]:
    sentences = []
    start = previous_gap = 0
    for gap in _SENTENCE_END.finditer(text):
        if not awaits_a_name(text[previous_gap : gap.end()]):
            sentences.append(text[start : gap.start()])
            start = gap.end()
        previous_gap = gap.end()
    return [*sentences, text[start:]]
