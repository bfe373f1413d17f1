"""Turns what is written into the words that are said, before any phonemiser sees them."""

from collections.abc import Iterator

from data.text.cleaning import text_to_read, visible_text
from data.text.dictionary import Dictionary, WordList
from data.text.passages import split_passages
from data.text.reading.reader import Reader
from data.text.sentence_ends import sentence_starts
from utils.console import progress

_PASSAGES_WORTH_A_BAR = 20
_MASK = "\ufffc"  # neither a letter nor a mark


class Wording:
    """One language's dictionary, and its `reader` of numbers and abbreviations, if it has one.

    The dictionary comes first, so that a user's entry overrules any rule. `by_line` is for front
    ends to which each line is a sentence.
    """

    def __init__(self, dictionary: Dictionary, reader: Reader | None, by_line: bool) -> None:
        self._dictionary = dictionary
        self._reader = reader
        self._by_line = by_line

    def passages(self, text: str) -> Iterator[str]:
        """Yields a text in short pieces that read as the whole does, and shows the progress."""
        passages = list(split_passages(visible_text(text), self.masked, self._by_line))
        if len(passages) < _PASSAGES_WORTH_A_BAR:
            return iter(passages)
        return progress(passages, len(passages), "Reading the text")

    def spoken_passages(self, text: str) -> Iterator[str]:
        """Yields the `passages` as they are said. Words that have their own phones stay."""
        for passage in self.passages(text):
            respelt = self._dictionary.respelt(text_to_read(passage))
            if self._reader is None:
                yield respelt
            else:
                yield self._reader.words(respelt, _entry_spans(respelt, self._dictionary.lexicon))

    def sentences(self, text: str) -> Iterator[str]:
        """Yields the text's sentences as they are written. Each reads alone as it does in place."""
        for passage in split_passages(visible_text(text), self.masked, self._by_line):
            for start, masked_sentence in sentence_starts(self.masked(passage)):
                if masked_sentence:
                    yield passage[start : start + len(masked_sentence)]

    def masked(self, text: str) -> str:
        """The text without the spaces and stops within entries, abbreviations and dates.

        "St. Louis" and "4. Mai" must never be divided. All characters keep their places.
        """
        spans = _entry_spans(text, self._dictionary.words)
        if self._reader is not None:
            replacements = self._reader.replacements(text, spans)
            spans += [
                range(start, end) for start, end, words in replacements if words.strip(" \n,")
            ]
        characters = list(text)
        for span in spans:
            written = text[span.start : span.stop]
            # The first letter stays, since its case shows whether a sentence begins.
            kept = written[: 1 if len(written) > 1 else 0]
            characters[span.start : span.stop] = kept.ljust(len(written), _MASK)
        return "".join(characters)


def _entry_spans(text: str, entries: WordList) -> list[range]:
    spans = []
    start = 0
    for piece, pronunciation in entries.split(text):
        if pronunciation is not None:
            spans.append(range(start, start + len(piece)))
        start += len(piece)
    return spans
