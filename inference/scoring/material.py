"""Chooses what is scored: a corpus's clips that no model trained on, or a text's sentences."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from data.clips import Clip
from data.held_out import untrained_clips
from data.quality.checks import prepare_clips
from data.records import MANIFEST, read_records
from data.rows import is_removed
from data.text.front_ends import FrontEnd
from data.text.hard_sentences import HARD_SENTENCES
from data.text.languages import language_family
from inference.scoring.readings import evenly_spaced
from inference.scoring.sentences import Sentence, is_text_file, read_text_file, sentences_of
from utils.console import logger
from utils.errors import UserError, counted
from utils.pretrained import Pretrained
from utils.run.record.history import run_folder_of
from utils.settings import CorpusSettings

HARD = Path("hard")  # the CORPUS that stands for the shipped sentences
USUAL_CLIPS = 50  # of a corpus; a text file is scored whole


class Material(NamedTuple):
    source: Path
    sentences: list[Sentence]

    @property
    def has_recordings(self) -> bool:
        return self.sentences[0].recording is not None


def default_corpus(models: Sequence[Pretrained]) -> Path:
    """The manifest with the first run's held-out clips, or else the shipped sentences."""
    run_folders = filter(None, (run_folder_of(Path(model.source)) for model in models))
    for run_folder in run_folders:
        # A speech language model's run has a manifest for each of its corpora.
        for key in ("val_data", "train_data"):
            for manifest in sorted(run_folder.glob(f"{key}/**/{MANIFEST}")):
                if manifest.parent.name == key or _holds_out_a_sentence(manifest):
                    return manifest
    return HARD


def _holds_out_a_sentence(manifest: Path) -> bool:
    return any(record.get("held_out") and record["text"] for record in read_records(manifest))


def choose_material(
    source: Path,
    config: CorpusSettings,
    models: Mapping[str, Pretrained],
    most: int | None,
    needs_text: bool,
) -> Material:
    """`models` are by the names that the user gave them."""
    is_shipped = source == HARD and not source.exists()
    if not (is_shipped or is_text_file(source, config)):
        clips = _held_out(usable_clips(source, config, needs_text), source, models)
        return Material(source, sentences_of(some_clips(clips, source, most)))
    if not needs_text:
        raise UserError("A vocoder is scored on recordings. Give a CORPUS of them.")
    if is_shipped:
        config = _in_english(config)
    sentences = read_text_file(HARD_SENTENCES if is_shipped else source, config)
    chosen = evenly_spaced(sentences, most or len(sentences))
    title = "the shipped hard sentences" if is_shipped else source
    logger.info(f"Using {len(chosen)} of {counted(len(sentences), 'sentence')} in {title}")
    return Material(source, chosen)


def usable_clips(corpus: Path, config: CorpusSettings, needs_text: bool) -> list[Clip]:
    prepared = prepare_clips([corpus], config, FrontEnd(config.text) if needs_text else None)
    for rejection in prepared.rejections:
        if not is_removed(rejection):
            logger.warning(f"Left out {rejection}")
    if prepared.fault:
        raise UserError(prepared.fault)
    if not prepared.clips:
        raise UserError(f"No clip in {corpus} can be used.")
    return prepared.clips


def some_clips(clips: Sequence[Clip], corpus: Path, most: int | None) -> list[Clip]:
    chosen = evenly_spaced(clips, most or USUAL_CLIPS)
    logger.info(f"Using {len(chosen)} of {counted(len(clips), 'clip')} in {corpus}")
    return chosen


def _held_out(clips: list[Clip], corpus: Path, models: Mapping[str, Pretrained]) -> list[Clip]:
    """The clips that no model trained on, so that all are scored on the same ones."""
    for name, model in models.items():
        untrained = untrained_clips(Path(model.source), clips)
        if not untrained:
            raise UserError(
                f"Every clip of {corpus} was trained on, by {name} or by a MODEL before it. Give a "
                f"CORPUS of recordings that no MODEL trained on, a text file, or the word {HARD}."
            )
        if count := len(clips) - len(untrained):
            logger.info(f"Left out {counted(count, 'clip')} that {name} trained on.")
        clips = untrained
    return clips


def _in_english(config: CorpusSettings) -> CorpusSettings:
    text = config.text
    english = [language for language in text.languages if language_family(language) == "en"]
    if not english or text.phonemizer == "none":
        raise UserError(
            "The shipped sentences are English text, which the model does not read. Give a CORPUS, "
            "or a text file with a sentence on each line."
        )
    return config.model_copy(update={"text": text.model_copy(update={"language": english[0]})})
