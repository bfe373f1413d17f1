"""Divides a sentence that is longer than any that a model has read."""

from data.text.sentence_ends import CLAUSE_MARKS


def pieces_of(sentence: str, max_characters: int) -> list[str]:
    """Halves a sentence until its pieces fit: after a clause if it can, or else between words."""
    if len(sentence) <= max_characters:
        return [sentence]
    middle = len(sentence) // 2
    spaces = [place for place, character in enumerate(sentence) if character == " "]
    # A clause that ends near either edge would leave a piece too short to have a melody.
    central = (place for place in spaces if abs(place - middle) < 0.3 * len(sentence))
    clause_ends = [place for place in central if sentence[place - 1] in CLAUSE_MARKS]
    cut = min(clause_ends or spaces or [middle], key=lambda place: abs(place - middle))
    halves = sentence[:cut].strip(), sentence[cut:].strip()
    return [piece for half in halves if half for piece in pieces_of(half, max_characters)]
