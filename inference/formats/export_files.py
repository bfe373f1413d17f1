"""What every export has beside its weights: a card for people, written without harm to any file."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from data.text.languages import locale_of
from inference.formats.licences import base_model_facts
from utils.errors import UserError, some_of
from utils.files import written_aside
from utils.model_folder import ModelCard
from utils.outputs import OutputFolder

COMMAND = "export.py"


@contextmanager
def written_with_texts(path: Path, texts: Mapping[str, str]) -> Iterator[Path]:
    """Gives a path at which to write the file that the user named.

    On success, each text is written beside it, under the file's name followed by the text's key.
    """
    folder = OutputFolder(path.parent, COMMAND)
    folder.refuse_replacing(path.name + suffix for suffix in texts)
    with ExitStack() as files:
        for suffix, text in texts.items():
            aside = files.enter_context(folder.writing(path.name + suffix))
            aside.write_text(text, encoding="utf-8")
        yield files.enter_context(written_aside(path))


def export_card(name: str, summary: str, facts: Mapping[str, str], usage: str) -> str:
    """The Markdown that tells whoever receives an export what it holds, and how to run it."""
    lines = "".join(f"- {subject}: {as_text(fact)}\n" for subject, fact in facts.items())
    return (
        f"# {as_text(name)}\n\n{summary} It was exported by voxloop, and holds no recordings or "
        f"transcripts.\n\n{lines}\n## How to run it\n\n{usage}\n"
    )


def as_text(fact: str) -> str:
    """Keeps a speaker's name or a stranger's licence from becoming a tag, a link or a heading."""
    return re.sub(r"[<\[]", r"\\\g<0>", " ".join(fact.split()))


def voice_facts(card: ModelCard, language: str) -> dict[str, str]:
    """The facts that every voice's card gives. `card` is the model's, with any dictionary."""
    dictionary = "none"
    if card.text.dictionary:
        dictionary += f" (entries left out of this export: {len(card.text.dictionary):,})"
    locale = locale_of(language, card.text.region_of(language))
    speakers = (f"{name} ({index})" for index, name in enumerate(card.speakers))
    return {
        "Language": f"{locale.get_display_name('en')}, read as {language}" if locale else language,
        "Sample rate": f"{card.audio.sample_rate:,} Hz",
        "Speakers, with their ids": ", ".join(speakers),
        "Pronunciation dictionary": dictionary,
        "Base voice": base_model_facts(card),
    }


def refuse_losing_dictionary(card: ModelCard, program: str) -> None:
    if card.text.dictionary:
        raise UserError(
            f"{program} cannot use the model's pronunciation dictionary (text.dictionary), so it "
            f"would say these words differently: {some_of(card.text.dictionary)}. Add "
            "--without-dictionary to export the voice without them, and respell them in its texts."
        )


def without_dictionary(card: ModelCard) -> ModelCard:
    return card.model_copy(update={"text": card.text.model_copy(update={"dictionary": {}})})
