"""Turns a corpus's clips into rows of tokens: their codes, their cues and their references."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from data.cache import digest
from data.clips import Clip
from data.code_digest import code_digest
from data.rows import Rejection, Row
from data.speechlm.cues import Word, cues_of, words_in
from data.speechlm.vocabulary import TokenRow, Vocabulary
from data.text.front_ends import FrontEnd
from inference.speechlm.codecs import Codec
from training.durations import with_durations
from training.speechlm.encoding import ClipEncoder, Encoded, codes_identity
from training.speechlm.settings import SpeechLmRunSettings
from utils.console import progress

_ONE_NAMELESS_IN = 5  # so that the model also learns to take a voice from a reference clip


def text_of(clip: Clip) -> str:
    return " ".join(clip.sentences)


@dataclass(frozen=True)
class SpeechRows:
    config: SpeechLmRunSettings
    vocabulary: Vocabulary
    codec: Codec
    front_end: FrontEnd
    max_tokens: int  # of one row

    def checked(self, clip: Clip) -> Clip | Rejection:
        """A row is never cut, since it would lose its end token, and teach the model to run on."""
        frames = self.codec.frames_in(clip.samples)
        tokens = frames * self.codec.codebooks + 1
        if self.config.model.interleaved:
            words = self._words(clip)
            if not words:
                return clip.row.rejected(f"no transcript: there is no phone in {clip.row.spoken!r}")
            tokens += len(self.vocabulary.voice_prompt(clip.row.speaker))
            tokens += self.vocabulary.most_tokens_between(cues_of(words), frames)
        else:
            tokens += len(self.vocabulary.prompt(text_of(clip), clip.row.speaker))
        if tokens <= self.max_tokens:
            return clip
        return clip.row.rejected(
            f"too long: {tokens:,} tokens, and max_row_tokens or the model allows "
            f"{self.max_tokens:,}"
        )

    def aligned(self, clips: Sequence[Clip]) -> list[Clip]:
        """The transcribed `clips`, with the durations that an interleaved row needs."""

        def with_words(clip: Clip) -> Clip:
            words = [["".join(word.phones), word.phones] for word in self._words(clip)]
            return replace(clip, text=clip.text | {"words": words})

        return with_durations(list(map(with_words, clips)), self.config, self.config.aligner_steps)

    def identity(self, clips: Sequence[Clip]) -> object:
        """All that the clips' rows depend on, beside the vocabulary and `of_clips`'s arguments."""
        contents = [
            (clip.sound.facts["content"], text_of(clip), clip.row.id, clip.row.speaker)
            for clip in clips
        ]
        durations = [clip.text.get("durations") for clip in clips]
        variants = self.config.clip_variants, self.config.seed
        code = code_digest(SpeechRows, Vocabulary)
        return [codes_identity(self.codec, self.config), contents, durations, variants, code]

    def of_clips(
        self, clips: Sequence[Clip], trained: int, names_speakers: bool
    ) -> Iterator[list[TokenRow]]:
        """Yields each clip's rows. The first `trained` clips have variants, and are references."""
        encoder = ClipEncoder(self.codec, clips, self.config)
        references = _references(clips, trained) if names_speakers else {}
        for number, clip in enumerate(progress(clips, len(clips), "Preparing tokens")):
            versions = [encoder.original(clip)]
            if number < trained:
                versions += encoder.variants(clip)
            if not clip.sentences:
                yield self._untranscribed(versions)
                continue
            reference = None
            if self.config.model.interleaved and clip.row in references:
                reference_codes = encoder.original(references[clip.row]).codes
                reference = self.codec.reference_excerpt(reference_codes)
            name = clip.row.speaker if names_speakers else None
            first_turn = int(digest(clip.row.id), 16)
            rows = [
                self._transcribed(clip, encoded, name, reference, turn % _ONE_NAMELESS_IN == 0)
                for turn, encoded in enumerate(versions, first_turn)
            ]
            # The original is known to fit, but a slower variant may be too long.
            yield [row for row in rows if len(row.tokens) <= self.max_tokens]

    def _untranscribed(self, versions: Sequence[Encoded]) -> list[TokenRow]:
        return [
            row
            for encoded in versions
            for row in self.vocabulary.untranscribed(encoded.codes, self.max_tokens)
        ]

    def _transcribed(
        self,
        clip: Clip,
        encoded: Encoded,
        name: str | None,
        reference: np.ndarray | None,
        is_nameless: bool,
    ) -> TokenRow:
        vocabulary = self.vocabulary
        if not self.config.model.interleaved:
            speaker = None if is_nameless else name
            return vocabulary.transcribed(text_of(clip), speaker, encoded.codes)
        cues = cues_of(self._words(clip))
        spans = encoded.spans(clip.text["durations"])
        if is_nameless and reference is not None:
            row = vocabulary.interleaved(vocabulary.voice_prompt(None, reference), cues, spans)
            if len(row.tokens) <= self.max_tokens:
                return row
        return vocabulary.interleaved(vocabulary.voice_prompt(name), cues, spans)

    def _words(self, clip: Clip) -> list[Word]:
        return words_in(text_of(clip), clip.language, self.front_end)


def _references(clips: Sequence[Clip], trained: int) -> dict[Row, Clip]:
    """For each clip, the latest earlier one of its speaker, which was probably recorded alike."""
    latest: dict[str, Clip] = {}
    references = {}
    for number, clip in enumerate(clips):
        if clip.row.speaker in latest:
            references[clip.row] = latest[clip.row.speaker]
        if number < trained:
            latest[clip.row.speaker] = clip
    return references
