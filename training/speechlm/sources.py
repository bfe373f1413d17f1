"""Reads each of a run's corpora as its kind of source, and turns it into tokens once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from data.cache import cache_root, digest
from data.clip_history import require_half_of_corpus, short_digest
from data.clips import Clip, Prepared
from data.code_digest import code_digest
from data.corpus import Recordings
from data.run_clips import ReadCorpus, read_run_corpus, split_and_record
from data.speechlm.documents import Document, read_documents
from data.speechlm.packing import visits
from data.speechlm.token_batches import Source
from data.speechlm.token_files import TokenFile
from data.speechlm.vocabulary import TokenRow, Vocabulary
from data.text.front_ends import FrontEnd
from training.speechlm.settings import SourceSettings, SpeechLmRunSettings
from training.speechlm.speech_rows import SpeechRows
from utils.checkpoint_format import ClipDigest
from utils.console import logger, progress
from utils.errors import counted
from utils.names import corpus_name
from utils.run.folder import Run

_DOCUMENTS_REMEMBERED = 1000


@dataclass
class Material:
    """One corpus of `train_data` or `val_data`, with its clips or its documents."""

    name: str
    settings: SourceSettings
    corpus: ReadCorpus | None = None  # unless it is text
    train: list[Clip] = field(default_factory=list)
    val: list[Clip] = field(default_factory=list)
    documents: list[Document] = field(default_factory=list)
    is_held_out: bool = False  # whether all of it is for validation

    @property
    def clips(self) -> list[Clip]:
        return self.train + self.val

    def among(self, clips: Sequence[Clip]) -> list[Clip]:
        """Those of `clips` that came from this material."""
        rows = {clip.row for clip in self.corpus.clips} if self.corpus else set()
        return [clip for clip in clips if clip.row in rows]


@dataclass(frozen=True)
class Sources:
    run: Run[SpeechLmRunSettings]
    vocabulary: Vocabulary
    speech_rows: SpeechRows
    max_tokens: int  # of one training sequence

    def read(self, front_end: FrontEnd) -> list[Material]:
        config = self.run.config
        voices = sum(config.source(corpus).kind == "transcribed" for corpus in config.train_data)
        trained = [
            self._read(corpus, "train_data", front_end, voices > 1) for corpus in config.train_data
        ]
        train_data = [material.corpus for material in trained if material.corpus]
        clips = (clip for corpus in train_data for clip in corpus.clips)
        several = len({clip.row.speaker for clip in clips if clip.sentences}) > 1
        held_out = [
            self._read(corpus, "val_data", front_end, several) for corpus in config.val_data or []
        ]
        if (checkpoint := self.run.checkpoint) and not train_data:
            before = {*checkpoint.state.old_digests, *(old.name for old in checkpoint.state.clips)}
            now = {document.name for document in identity(config, trained)}
            require_half_of_corpus(checkpoint, len(before & now), len(before))
            self.run.validation.has_changed |= before != now

        val_data = [material.corpus for material in held_out if material.corpus]
        train, val = split_and_record(self.run, train_data, val_data)
        for material in trained:
            material.train = material.among(train)
        for material in held_out or trained:
            material.val = material.among(val)
        return trained + held_out

    def align(self, materials: Sequence[Material]) -> None:
        """Gives the transcribed clips their durations, from one aligner that is fitted to all."""
        clips = [clip for material in materials for clip in material.clips if clip.sentences]
        aligned = {clip.row: clip for clip in self.speech_rows.aligned(clips)}
        for material in materials:
            material.train = [aligned.get(clip.row, clip) for clip in material.train]
            material.val = [aligned.get(clip.row, clip) for clip in material.val]

    def tokenised(self, material: Material, names_speakers: bool) -> tuple[Source, Source]:
        """The material's rows to train on, and those to validate on."""
        config = self.run.config
        clips = material.clips
        if material.documents:
            file = self._text_file(material.name, material.documents)
            ids = [document.id for document in material.documents]
            rows = np.arange(len(file))
            val = rows if material.is_held_out else self._held_out(file)
            train = np.setdiff1d(rows, val)
        else:
            file = self._speech_file(material, names_speakers)
            ids = [clip.row.id for clip in clips]
            train = np.flatnonzero(file.origins < len(material.train))
            val = np.flatnonzero(file.origins >= len(clips) - len(material.val))
        kind, weight = material.settings.kind, material.settings.weight
        if not material.is_held_out:
            logger.info(
                f"Source {material.name}, {kind}: {counted(len(train), 'row')} of "
                f"{file.lengths[train].sum():,} tokens, {visits(len(train), weight):,} in an epoch"
                + ("" if config.val_data else f", and {len(val):,} to validate on")
            )
        training_source = Source(material.name, weight, file, train, ids)
        return training_source, Source(material.name, 1, file, val, ids)

    def _read(
        self, corpus: Path, key: str, front_end: FrontEnd, has_other_speakers: bool
    ) -> Material:
        config = self.run.config
        material = Material(
            corpus_name(corpus), config.source(corpus), is_held_out=key == "val_data"
        )
        only = corpus if len(getattr(config, key)) > 1 else None
        if material.settings.kind == "text":
            material.documents = read_documents(corpus, config.dataset_params.encoding)
        elif material.settings.kind == "untranscribed":
            material.corpus = read_run_corpus(self.run, key, None, None, only=only)
        else:
            material.corpus = read_run_corpus(
                self.run, key, front_end, self._checked, has_other_speakers, only
            )
        return material

    def _checked(self, prepared: Prepared) -> Prepared:
        return prepared.map_clips(self.speech_rows.checked)

    def _held_out(self, file: TokenFile) -> np.ndarray:
        """Rows of text, chosen by a hash of their beginnings, as `split` chooses clips."""
        config = self.run.config
        settings = config.dataset_params
        if config.val_data or not config.validate_every:
            return np.zeros(0, int)
        hashes = np.array([digest(file[row][:64].tolist()) for row in range(len(file))])
        count = max(1, min(int(settings.val_fraction * len(file)), settings.val_max_clips))
        # Rows that begin alike stay together, and some always train.
        return np.flatnonzero(np.isin(hashes, np.unique(hashes)[:-1][:count]))

    def _text_file(self, name: str, documents: Sequence[Document]) -> TokenFile:
        def rows() -> Iterator[list[TokenRow]]:
            for document in progress(documents, len(documents), "Preparing tokens"):
                yield self.vocabulary.document(document.text, self.max_tokens)

        return self._file(name, documents, rows)

    def _speech_file(self, material: Material, names_speakers: bool) -> TokenFile:
        clips = material.clips
        trained = len(material.train)
        content = [self.speech_rows.identity(clips), trained, names_speakers]
        rows = partial(self.speech_rows.of_clips, clips, trained, names_speakers)
        return self._file(material.name, content, rows)

    def _file(
        self, name: str, content: object, rows: Callable[[], Iterator[list[TokenRow]]]
    ) -> TokenFile:
        key = digest([code_digest(rows), self.vocabulary.digest(), self.max_tokens, content])
        root = cache_root(self.run.config.dataset_params.cache_dir)
        return TokenFile(root / "tokens" / f"{name}-{key}", rows)


def identity(config: SpeechLmRunSettings, materials: Sequence[Material]) -> list[ClipDigest]:
    """What a checkpoint keeps in order to know `train_data` again: its speech, if it has any."""
    if train := [clip for material in materials for clip in material.train]:
        val = [clip for material in materials for clip in material.val]
        return Recordings(config, train, val).identity()
    trained = [material for material in materials if not material.is_held_out]
    first = chain.from_iterable(material.documents[:_DOCUMENTS_REMEMBERED] for material in trained)
    return [ClipDigest(short_digest(document.text), "", "", "", "train") for document in first]
