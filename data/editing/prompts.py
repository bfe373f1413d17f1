"""The sentences that a speaker is given to read: the user's own text, or shipped ones."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from data.demo import english_sentences
from data.editing.takes import listable
from data.layouts.cells import sample_of
from data.quality.language_checks import unset_language_fault
from data.text.front_ends import FrontEnd
from data.text.languages import language_family
from data.text.pronunciations import bare, phones_of
from data.text.script_sentences import script_sentences
from data.text.sentence_ends import CLAUSE_END
from utils.errors import UserError
from utils.files import read_text

MAX_PROMPT_CHARACTERS = 1000

_SHIPPED = Path(__file__).parents[1] / "text" / "prompts"
_EASY_CHARACTERS = 200  # about 13 s; a longer sentence is divided after its clauses
_PAIRS_PER_PHONE = 20  # a new phone is worth this many new pairs of phones


class Prompts(NamedTuple):
    sentences: list[str]
    credit: str


def shipped_sentences(language: str) -> Prompts:
    """No sentences, for a language that has none. A file's first line is its credit."""
    family = language_family(language)
    if family == "en":
        return Prompts(english_sentences(), "Written by a language model for voxloop.")
    file = _SHIPPED / f"{family}.txt"
    if file not in _SHIPPED.iterdir():
        return Prompts([], "")
    credit, *sentences = read_text(file).splitlines()
    return Prompts(sentences, credit.removeprefix("# "))


def shipped_prompts(front_end: FrontEnd) -> Prompts:
    prompts = shipped_sentences(front_end.language)
    sentences = list(map(listable, prompts.sentences))
    return prompts._replace(sentences=new_sounds_first(sentences, front_end))


def new_sounds_first(sentences: Sequence[str], front_end: FrontEnd) -> list[str]:
    """Each next sentence is that with the most unheard phones and pairs of them, for its length."""
    phones = {
        sentence: list(map(bare, phones_of(sentence, front_end.language, front_end)))
        for sentence in sentences
    }
    unheard_phones = {sentence: set(phones[sentence]) for sentence in phones}
    unheard_pairs = {sentence: set(pairwise(phones[sentence])) for sentence in phones}

    def novelty(sentence: str) -> float:
        worth = _PAIRS_PER_PHONE * len(unheard_phones[sentence]) + len(unheard_pairs[sentence])
        return worth / max(1, len(phones[sentence]))

    ordered = []
    while unheard_phones:
        chosen = max(unheard_phones, key=novelty)
        ordered.append(chosen)
        heard_phones = unheard_phones.pop(chosen)
        heard_pairs = unheard_pairs.pop(chosen)
        for sentence in unheard_phones:
            unheard_phones[sentence] -= heard_phones
            unheard_pairs[sentence] -= heard_pairs
    return ordered


def script_prompts(script: str, path: Path, front_end: FrontEnd) -> Prompts:
    """The sentences of a user's text in their order, each once. `path` names it in errors."""
    sentences = []
    for sentence in script_sentences(script, front_end.wording().masked):
        for piece in _easy_pieces(sentence.text):
            if len(piece) > MAX_PROMPT_CHARACTERS:
                raise UserError(
                    f"{path}, line {sentence.line}: {len(piece):,} characters without a mark are "
                    "too many for one take. Add full stops."
                )
            if any(map(str.isalnum, piece)):  # unlike a row of stars
                sentences.append(listable(piece))
    if not sentences:
        raise UserError(f"{path} holds no sentence. Give the text that you want to read.")
    if fault := unset_language_fault(sample_of(sentences), path, front_end.settings):
        raise UserError(fault)
    return Prompts(list(dict.fromkeys(sentences)), f"From your text, {path.name}.")


def _easy_pieces(sentence: str) -> Iterator[str]:
    start = 0
    clause_ends = [found.end() for found in CLAUSE_END.finditer(sentence)]
    for end, next_end in pairwise([*clause_ends, len(sentence)]):
        if next_end - start > _EASY_CHARACTERS:
            yield sentence[start:end]
            start = end
    yield sentence[start:]
