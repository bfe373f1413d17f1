"""What is computed once for each row and cached: its audio as the model gets it, and its text."""

import hashlib

import numpy as np

from data.audio import measurements
from data.audio.conversion import downmix, resample, to_pcm16
from data.audio.decoding import read_recording
from data.audio.fingerprints import fingerprint
from data.audio.voice_traits import voice_traits
from data.cache import Features
from data.code_digest import code_digest
from data.rows import Row, UnusableClipError
from data.text.front_ends import FrontEnd, Phonemes
from utils.settings import DatasetSettings

SILENT_BELOW_DB = -60
_TRIM_MARGIN_SECONDS = 0.1
_MAX_PEAK_DB = -0.1

# Takes the place of `TextFeatures` where only the audio is used.
NO_TEXT = Phonemes([])._asdict() | {"lengths": [], "unreadable": "", "language": ""}


class AudioFeatures:
    """Decodes and measures a row's audio. `depends_on` is the key of its cache."""

    def __init__(self, sample_rate: int, settings: DatasetSettings) -> None:
        self.sample_rate = sample_rate
        self.settings = settings
        self.depends_on = settings.model_dump(include={"max_seconds", "trim_silence", "loudness"})
        self.depends_on |= {"rate": sample_rate, "code": code_digest(AudioFeatures.__call__)}

    def __call__(self, row: Row) -> Features:
        rate = self.sample_rate
        settings = self.settings
        recording = read_recording(row.audio, settings.max_seconds, row.span)
        audio = resample(downmix(recording.samples), recording.sample_rate, rate)
        peak = measurements.peak_db(audio)
        if peak < SILENT_BELOW_DB:
            raise UnusableClipError(f"silent: it never rises above {SILENT_BELOW_DB} dB")
        start, end = measurements.speech_bounds(audio, rate)
        loudness = measurements.loudness(audio, rate)
        levels = measurements.frame_levels(audio, rate)
        fall = measurements.fastest_fall(levels)
        facts = {
            "recorded_seconds": len(recording.samples) / recording.sample_rate,
            "recorded_rate": recording.sample_rate,
            "channels": recording.samples.shape[1],
            "speech_seconds": round((end - start) / rate, 3),
            "loudness": round(loudness, 2),
            "clipped_share": round(measurements.clipped_share(recording.samples), 5),
            "bandwidth": round(measurements.bandwidth(audio, rate)),
            "content": hashlib.blake2b(np.ascontiguousarray(audio).data, digest_size=8).hexdigest(),
            "fingerprint": fingerprint(audio, rate),
            "noise_margin": round(measurements.noise_margin(levels), 1),
            "edge_levels": [round(level, 1) for level in measurements.edge_levels(audio, rate)],
            "fastest_fall": fall and round(fall, 1),
            **voice_traits(audio, rate),
        }
        if settings.trim_silence:
            margin = int(_TRIM_MARGIN_SECONDS * rate)
            audio = audio[max(0, start - margin) : end + margin]
        if settings.loudness is not None:
            gain = min(settings.loudness - loudness, _MAX_PEAK_DB - peak)
            facts["decibels_short"] = round(settings.loudness - loudness - gain, 1)
            facts["gain_db"] = gain
            audio = audio * 10 ** (gain / 20)
        facts |= {"samples": len(audio), "seconds": len(audio) / rate}
        return Features(facts, {"audio": to_pcm16(audio)})


class TextFeatures:
    """Phonemises a row's text. `depends_on` is the key of its cache."""

    def __init__(self, front_end: FrontEnd) -> None:
        self.front_end = front_end
        self.depends_on = front_end.settings.model_dump() | {
            "version": front_end.version,
            "code": code_digest(TextFeatures.__call__, type(front_end)),
        }

    def __call__(self, row: Row) -> Features:
        front_end = self.front_end
        if front_end.is_multilingual and row.language and not front_end.language_of(row.language):
            raise UnusableClipError(
                f"other language: marked '{row.language}', and this front end reads en, ja and zh"
            )
        language = front_end.language_for(row.spoken, row.language)
        phonemes = front_end.phonemize(row.spoken, language)
        unreadable = front_end.unreadable(row.spoken, language)
        if not unreadable and not any(map(str.isalnum, "".join(phonemes.sentences))):
            raise UnusableClipError(
                f"no transcript: there is nothing to pronounce in {row.spoken!r}"
            )
        lengths = [len(front_end.symbols(sentence)) for sentence in phonemes.sentences]
        facts = {"lengths": lengths, "unreadable": unreadable, "language": language}
        return Features(phonemes._asdict() | facts)
