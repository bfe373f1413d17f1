"""Packs the clips that a run uses for its backup, with nothing else of their recordings."""

import json
import os
import tarfile
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import soundfile

from data.audio.conversion import downmix
from data.audio.decoding import read_recording
from data.cache import digest
from data.clips import Clip
from data.rows import Row
from utils.private_paths import without_home
from utils.run.corpus_archives import MANIFEST

_FLAC_FULL_SCALE = 2**23  # of its 24 bits


class PackableCorpus:
    """The `clips` that `manifest` lists. Unpacked, they have the same ids, order and samples."""

    def __init__(self, manifest: Path, clips: Sequence[Clip]) -> None:
        self._manifest = manifest
        self._clips = clips

    def digest(self) -> str:
        """It changes with the clips and their texts, but not with where they lie."""
        contents = [clip.sound.facts["content"] for clip in self._clips]
        return digest([list(self._records().values()), contents])[:12]

    def pack(self, archive: Path) -> None:
        records = self._records()
        by_recording: dict[Path, list[Clip]] = defaultdict(list)
        for clip in self._clips:
            by_recording[clip.row.audio].append(clip)
        names = _archive_names(by_recording)
        namesakes = Counter(name.with_suffix("") for name in names.values())

        archive.parent.mkdir(exist_ok=True)
        with tarfile.open(archive, "w") as tar, TemporaryDirectory(dir=archive.parent) as scratch:
            for recording, clips in by_recording.items():
                file, name = recording, names[recording]
                places = [_place_in_recording(clip.row) for clip in clips]
                if all(clip.row.span not in (None, (0.0, None)) for clip in clips):
                    file, places = _joined(clips, Path(scratch))
                    if namesakes[name.with_suffix("")] == 1:  # unlike talk.mp3 beside talk.ogg
                        name = name.with_suffix(file.suffix)
                _add(tar, file, str(name))
                for clip, place in zip(clips, places, strict=True):
                    records[clip.row.id] |= {"audio": str(name), **place}
            listing = Path(scratch, MANIFEST)
            listing.write_text(
                "".join(json.dumps(line) + "\n" for line in records.values()), "ascii"
            )
            _add(tar, listing, MANIFEST)

    def _records(self) -> dict[str, dict[str, Any]]:
        """The manifest's lines by id, without the keys that say where the audio is."""
        with self._manifest.open(encoding="utf-8") as lines:
            records = {record["id"]: record for record in map(json.loads, lines)}
        for record in records.values():
            for key in ("audio", "offset", "duration"):
                record.pop(key, None)
        return records


def _archive_names(by_recording: Mapping[Path, Sequence[Clip]]) -> dict[Path, PurePosixPath]:
    """Stems and sub-folders are kept, since they identify clips, and name styles and speakers."""
    shared = os.path.commonpath([recording.parent for recording in by_recording])
    names = {}
    for recording, clips in by_recording.items():
        parts = recording.relative_to(shared).parts
        if clips[0].row.speaker not in parts:  # recordings on two disks share little of their path
            shareable = Path(without_home(str(recording.parent)), recording.name)
            parts = shareable.relative_to(shareable.anchor).parts[-len(parts) :]
        names[recording] = PurePosixPath("audio", *parts)
    return names


def _place_in_recording(row: Row) -> dict[str, float]:
    """The keys that find a clip in its unchanged recording."""
    if row.span is None:
        return {} if row.id == row.audio.stem else {"offset": 0}  # which makes the `id` count
    start, end = row.span
    return {"offset": start} if end is None else {"offset": start, "duration": end - start}


def _joined(clips: Sequence[Clip], folder: Path) -> tuple[Path, list[dict[str, float]]]:
    """A lossless file of one recording's clips end to end, and each clip's place in it."""
    rate = int(clips[0].sound.facts["recorded_rate"])
    fits_flac = all(map(_has_at_most_24_bits, _decoded(clips)))  # a decoded MP3 does not
    path = folder / ("clips.flac" if fits_flac else "clips.wav")
    subtype, container = ("PCM_24", "FLAC") if fits_flac else ("FLOAT", "RF64")
    places = []
    with soundfile.SoundFile(path, "w", rate, 1, subtype, format=container) as file:
        for audio in _decoded(clips):
            places.append({"offset": file.frames / rate, "duration": len(audio) / rate})
            # libsndfile would scale floats by one less than full scale.
            file.write((audio * 2**31).astype(np.int32) if fits_flac else audio)
    return path, places


def _decoded(clips: Sequence[Clip]) -> Iterator[np.ndarray]:
    """Each clip as `(samples,)`, at the rate and level of its recording."""
    for clip in clips:
        limit = clip.sound.facts["recorded_seconds"] + 1
        yield downmix(read_recording(clip.row.audio, limit, clip.row.span).samples)


def _has_at_most_24_bits(audio: np.ndarray) -> bool:
    levels = audio * _FLAC_FULL_SCALE
    return np.array_equal(levels, levels.round().clip(-_FLAC_FULL_SCALE, _FLAC_FULL_SCALE - 1))


def _add(tar: tarfile.TarFile, file: Path, name: str) -> None:
    """Unlike `tar.add`, this records no owner."""
    member = tarfile.TarInfo(name)
    member.size = file.stat().st_size
    with file.open("rb") as content:
        tar.addfile(member, content)
