"""Emphasis marks, headings and bullets, which are not spoken in any language."""

import re

from data.text.reading.rules import Match, rule

PARAGRAPH_BREAK = "\n\n"  # which ends a sentence in every front end
SCENE_BREAK = r"[ \t]*(?:[-*_=~#•·⁂—][ \t]*){3,}|[ \t]*[⁂*#][ \t]*"  # as a whole line
HEADING_MARK = r"[ \t]*#{1,6}[ \t]+"
BULLET = r"[ \t]*[-*+•◦▪‣][ \t]+(?![\d.]+ ?[-+=])"

_MAX_HEADING_CHARACTERS = 80


def is_heading_in_capitals(line: str, following_line: str) -> bool:
    """Capitals that run on over several lines are a paragraph, as in a licence."""
    line = line.strip()
    has_word = re.search(r"[^\W\d_]{2}", line) is not None
    is_short = len(line) <= _MAX_HEADING_CHARACTERS and not line.endswith((",", ";", "-"))
    return line.isupper() and has_word and is_short and not following_line.isupper()


def _end_of_heading(match: Match) -> str | None:
    text = match.string
    line_start = text.rfind("\n", 0, match.start()) + 1
    line = text[line_start : match.start()]
    earlier_text = text[:line_start].rstrip(" ")
    stands_apart = not earlier_text.strip() or re.search(r"[\n.!?\"”]\n\Z", earlier_text[-2:])
    if re.match(HEADING_MARK, line) or (stands_apart and is_heading_in_capitals(line, match[1])):
        return PARAGRAPH_BREAK
    return None


LINE_RULES = [
    rule(rf"(?m)^(?:{SCENE_BREAK})$", PARAGRAPH_BREAK),
    rule(rf"(?m)^(?:{HEADING_MARK}|{BULLET})", PARAGRAPH_BREAK),
    rule(r"\n(?=(.+))", _end_of_heading),
    rule(r"(?m)(?<=\S) +#+ *$|^(?:> ?)+(?![\d=])", ""),
    rule(r"!?\[(?=[^][\n]+\]\([^()\s]+\))|\]\([^()\s]+\)", ""),  # around a link's text
]
# These come last, since a star may also multiply, and an underscore be part of an address.
INLINE_RULES = [
    rule(r"\*++(?=\S)|(?<=\S)\*++|`+|~~|[™®]", ""),
    rule(r"(?<![^\W_])_++|_++(?![^\W_])", ""),
    rule(r"(?<=[^\W\d]) ?--+ ?(?=[^\W\d])", " — "),
    rule(r"(?<= )[*•·](?= )", ","),
]
