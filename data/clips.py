"""From corpora to the clips that can be used, with a reason for each one that cannot."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from data.audio import from_pcm16, read_recording, resample, to_pcm16
from data.cache import Entry, FeatureCache, Features, cache_root, digest, load_arrays
from data.demo import demo_corpus
from data.lists import read_corpus
from data.rows import Rejection, Row, UnusableClipError
from data.text.front_ends import FrontEnd
from utils.errors import UserError
from utils.run_folder import corpus_name
from utils.settings import DatasetSettings


@dataclass(frozen=True, slots=True)
class Clip:
    row: Row
    sentences: list[str]
    entry: Entry

    @property
    def samples(self) -> int:
        """At the model's sample rate."""
        return int(self.entry.facts["samples"])

    @property
    def seconds(self) -> float:
        return float(self.entry.facts["seconds"])

    def audio(self) -> np.ndarray:
        """`(samples,)` floats."""
        audio = load_arrays(self.entry)["audio"]
        if len(audio) != self.samples:
            raise UserError(f"{self.row.audio} changed during the run. Run the command again.")
        return from_pcm16(audio)


def prepare_clips(
    corpora: Sequence[Path], settings: DatasetSettings, sample_rate: int, front_end: FrontEnd
) -> tuple[list[Clip], list[Rejection]]:
    def compute_audio(row: Row) -> Features:
        recording = read_recording(row.audio, settings.max_seconds)
        audio = resample(recording.samples.mean(1), recording.sample_rate, sample_rate)
        facts = {"samples": len(audio), "seconds": len(audio) / sample_rate}
        return Features(facts, {"audio": to_pcm16(audio)})

    def compute_text(row: Row) -> Features:
        return Features(front_end.phonemize(row.spoken)._asdict())

    clips, rejections = [], []
    root = cache_root(settings.cache_dir)
    for corpus in corpora:
        corpus = demo_corpus(root) if str(corpus) == "demo" else corpus
        read = read_corpus(corpus, settings)
        rejections += [row for row in read if isinstance(row, Rejection)]
        rows = [row for row in read if isinstance(row, Row)]
        folder = root / f"{corpus_name(corpus)}-{digest(str(corpus.resolve()))}"
        audio_settings = {"rate": sample_rate, "max_seconds": settings.max_seconds}
        text_settings = front_end.settings.model_dump() | {"version": front_end.version}
        audios = FeatureCache(folder, "audio", audio_settings).fill(rows, compute_audio)
        texts = FeatureCache(folder, "text", text_settings).fill(rows, compute_text)
        for row, audio, text in zip(rows, audios, texts, strict=True):
            if isinstance(audio, UnusableClipError):
                rejections.append(row.rejected(str(audio)))
            elif isinstance(text, UnusableClipError) or not text.facts["sentences"]:
                rejections.append(row.rejected("nothing to pronounce"))
            else:
                clips.append(Clip(row, text.facts["sentences"], audio))
    return clips, rejections
