"""Reads each of a run's corpora as its kind of source, and turns it into tokens once."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import numpy as np

from data.cache import Features, cache_root, digest, load_arrays
from data.clip_history import require_half_of_corpus, short_digest
from data.clips import Clip, Prepared, cached
from data.code_digest import code_digest
from data.corpus import Recordings
from data.features import AudioFeatures
from data.rows import Rejection
from data.run_clips import ReadCorpus, read_run_corpus, split_and_record
from data.speechlm.documents import Document, read_documents
from data.speechlm.packing import visits
from data.speechlm.token_batches import Source
from data.speechlm.token_files import TokenFile
from data.speechlm.vocabulary import TokenRow, Vocabulary
from data.text.front_ends import FrontEnd
from inference.speechlm.codecs import Codec
from training.speechlm.settings import SourceSettings, SpeechLmRunSettings
from utils.checkpoint_format import ClipDigest
from utils.console import logger, progress
from utils.errors import counted
from utils.names import corpus_name
from utils.run.folder import Run

_ONE_NAMELESS_IN = 5  # so that the model also learns to take a voice from a reference clip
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
    codec: Codec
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
            file = self._speech_file(material.name, clips, names_speakers)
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
                self.run, key, front_end, self._reject_too_long, has_other_speakers, only
            )
        return material

    def _reject_too_long(self, prepared: Prepared) -> Prepared:
        """A row is never cut, since it would lose its end token, and teach the model to run on."""

        def check_length(clip: Clip) -> Clip | Rejection:
            prompt = self.vocabulary.prompt(text_of(clip), clip.row.speaker)
            tokens = len(prompt) + self.codec.frames_in(clip.samples) * self.codec.codebooks + 1
            if tokens <= self.max_tokens:
                return clip
            return clip.row.rejected(
                f"too long: {tokens:,} tokens, and max_row_tokens or the model allows "
                f"{self.max_tokens:,}"
            )

        return prepared.map_clips(check_length)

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

    def _speech_file(self, name: str, clips: Sequence[Clip], names_speakers: bool) -> TokenFile:
        sound = sound_settings(self.run.config) | {"codec": self.codec.digest()}
        sound["code"] = code_digest(type(self.codec), type(self.codec.network), Vocabulary)

        def name_in(clip: Clip) -> str | None:
            is_named = names_speakers and int(digest(clip.row.id), 16) % _ONE_NAMELESS_IN
            return clip.row.speaker if is_named else None

        def encode(clip: Clip) -> Features:
            codes = np.ascontiguousarray(self.codec.encode(clip.audio()), np.int32)
            return Features({}, {"codes": codes})

        def rows() -> Iterator[list[TokenRow]]:
            entries = cached(clips, "codes", sound, encode)
            for clip in clips:
                codes = load_arrays(entries[clip.row])["codes"]
                if clip.sentences:
                    yield [self.vocabulary.transcribed(text_of(clip), name_in(clip), codes)]
                else:
                    yield self.vocabulary.untranscribed(codes, self.max_tokens)

        contents = [(clip.sound.facts["content"], text_of(clip), name_in(clip)) for clip in clips]
        return self._file(name, [sound, contents], rows)

    def _file(
        self, name: str, content: object, rows: Callable[[], Iterator[list[TokenRow]]]
    ) -> TokenFile:
        key = digest([code_digest(rows), self.vocabulary.digest(), self.max_tokens, content])
        root = cache_root(self.run.config.dataset_params.cache_dir)
        return TokenFile(root / "tokens" / f"{name}-{key}", rows)


def text_of(clip: Clip) -> str:
    return " ".join(clip.sentences)


def sound_settings(config: SpeechLmRunSettings) -> dict[str, object]:
    """All that a clip's mels depend on, beside its recording."""
    decoded = AudioFeatures(config.audio.sample_rate, config.dataset_params).depends_on
    return decoded | config.audio.model_dump()


def identity(config: SpeechLmRunSettings, materials: Sequence[Material]) -> list[ClipDigest]:
    """What a checkpoint keeps in order to know `train_data` again: its speech, if it has any."""
    if train := [clip for material in materials for clip in material.train]:
        val = [clip for material in materials for clip in material.val]
        return Recordings(config, train, val).identity()
    trained = [material for material in materials if not material.is_held_out]
    first = chain.from_iterable(material.documents[:_DOCUMENTS_REMEMBERED] for material in trained)
    return [ClipDigest(short_digest(document.text), "", "", "", "train") for document in first]
