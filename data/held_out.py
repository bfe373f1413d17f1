"""Which clips a run keeps out of training. Validation never holds audio that has trained."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import yaml

from data.audio.fingerprints import FingerprintIndex
from data.cache import digest
from data.clip_history import ClipHistory, digest_of, short_digest
from data.clips import Clip
from data.version_1_history import version_1_digests
from utils.checkpoint_format import STATE, TrainingState, newest_state, read_state
from utils.console import logger
from utils.errors import counted, some_of
from utils.files import read_text
from utils.run.settings import RunSettings
from utils.settings import DatasetSettings

_ENOUGH_CLIPS = 8  # to choose the best model by, where a tenth of the corpus is that many
_MAX_SHARE_OF_COPIES = 0.2  # of a corpus, which may leave training along with the held-out clips
_TOUCHING_SECONDS = 0.002  # by which rounding makes the neighbouring spans of a recording overlap


class SharedAudio:
    """Finds the clips that are copies of a clip, or that overlap it within one recording."""

    def __init__(self, clips: Sequence[Clip]) -> None:
        self._clips = clips
        self._index = FingerprintIndex([clip.sound.facts["fingerprint"] for clip in clips])
        self._real_path = cache(os.path.realpath)
        self._by_file: dict[str, list[int]] = defaultdict(list)
        for position, clip in enumerate(clips):
            self._by_file[self._real_path(clip.row.audio)].append(position)

    def positions(self, clip: Clip) -> set[int]:
        start, end = _bounds(clip)
        found = set(self._index.copies_of(clip.sound.facts["fingerprint"]))
        for position in self._by_file[self._real_path(clip.row.audio)]:
            other_start, other_end = _bounds(self._clips[position])
            if min(end, other_end) - max(start, other_start) > _TOUCHING_SECONDS:
                found.add(position)
        return found


def split(
    corpora: Sequence[Sequence[Clip]],
    val_data: Sequence[Clip],
    config: RunSettings,
    history: ClipHistory,
) -> tuple[list[Clip], list[Clip]]:
    """The clips to train on, and those to validate on. Each of `corpora` gives some of the latter.

    A continued run validates on the clips that it began with, so that its losses compare. A clip
    that shares audio with one of them is in neither list.
    """
    clips = [clip for corpus in corpora for clip in corpus]
    shared = SharedAudio(clips)
    trained = {position for position, clip in enumerate(clips) if history.has_trained_on(clip)}
    val = []
    spoilt = []
    for clip in val_data or _held_out_before(clips, history):
        if history.has_trained_on(clip) or shared.positions(clip) & trained:
            spoilt.append(clip.row.id)
        else:
            val.append(clip)
    if spoilt:
        logger.warning(f"Left out of validation, since their audio has trained: {some_of(spoilt)}")
    if config.validate_every and not (val or val_data):
        val = _drawn(corpora, shared, trained, config.dataset_params)

    withheld = set().union(*map(shared.positions, val))
    chosen_rows = set() if val_data else {clip.row for clip in val}
    rows = (clips[position].row for position in sorted(withheld))
    if copies := [row.id for row in rows if row not in chosen_rows]:
        logger.info(
            f"Kept out of training, since validation has their audio: "
            f"{counted(len(copies), 'clip')} ({some_of(copies)})"
        )
    return [clip for position, clip in enumerate(clips) if position not in withheld], val


def differs_from_before(val: Sequence[Clip], history: ClipHistory) -> bool:
    """Whether the validation clips, their audio or their texts are not those of the checkpoint."""
    before = Counter(earlier.content for earlier in history.digests if not earlier.has_trained)
    return bool(before) and before != Counter(digest_of(clip, "held_out").content for clip in val)


def history_of(run_folder: Path, state: TrainingState, clips: Sequence[Clip]) -> ClipHistory:
    """What a checkpoint of this run knows about `clips`."""
    if state.format_version > 1:
        return ClipHistory(state.clips)
    return ClipHistory(version_1_digests(run_folder, state.config, state.old_digests, clips))


def untrained_clips(model_folder: Path, clips: Sequence[Clip]) -> list[Clip]:
    """The clips that the model's run did not train on; all of them, if the model is no run's.

    `model_folder` is a run folder, or a model or a checkpoint within one.
    """
    history = _history_around(model_folder.resolve(), clips)
    return [clip for clip in clips if not history.has_trained_on(clip)]


def _history_around(folder: Path, clips: Sequence[Clip]) -> ClipHistory:
    if (folder / STATE).is_file():
        return history_of(folder.parent.parent, read_state(folder), clips)
    run_folder = folder
    if folder.name in ("model", "best"):
        run_folder = folder.parent
    elif folder.parent.name == "models":
        run_folder = folder.parent.parent
    if state := newest_state(run_folder):
        return history_of(run_folder, state, clips)
    if (run_folder / "train_data").is_dir() and (run_folder / "config.yml").is_file():
        # The checkpoints were deleted, so only the manifest tells.
        config = yaml.safe_load(read_text(run_folder / "config.yml"))
        return ClipHistory(version_1_digests(run_folder, config, [], clips))
    return ClipHistory()


def _held_out_before(clips: Sequence[Clip], history: ClipHistory) -> list[Clip]:
    """One clip for each that validated before. A copy stands in only if the clip itself is gone."""
    chosen = {}
    for clip in clips:
        earlier = history.find(clip)
        if earlier is None or earlier.has_trained:
            continue
        if earlier not in chosen or earlier.name == short_digest(clip.row.id):
            chosen[earlier] = clip
    return list(chosen.values())


def _drawn(
    corpora: Sequence[Sequence[Clip]],
    shared: SharedAudio,
    trained: set[int],
    settings: DatasetSettings,
) -> list[Clip]:
    """Draw clips by a hash of their ids, so that runs on one corpus hold out the same ones.

    Every speaker of every corpus keeps a clip to train on.
    """
    clips = [clip for corpus in corpora for clip in corpus]
    voices = [(number, clip.row.speaker) for number, part in enumerate(corpora) for clip in part]
    clips_left = Counter(voices)
    withheld: set[int] = set()
    chosen = []
    start = 0
    for corpus in corpora:
        fewest = max(1, min(_ENOUGH_CLIPS, len(corpus) // 10)) if settings.val_fraction else 1
        draws = [int(digest(clip.row.id)[:8], 16) / 16**8 for clip in corpus]
        tried = set()
        count = copies = 0
        for draw, position in sorted(zip(draws, range(start, start + len(corpus)), strict=True)):
            is_enough = count >= fewest and draw >= settings.val_fraction
            is_costly = copies > _MAX_SHARE_OF_COPIES * len(corpus)
            if is_enough or is_costly or count == settings.val_max_clips:
                break
            fingerprint = clips[position].sound.facts["fingerprint"]
            if position in withheld or fingerprint in tried:
                continue
            tried.add(fingerprint)
            group = shared.positions(clips[position]) - withheld
            taken = Counter(voices[member] for member in group)
            if group & trained or any(taken[voice] == clips_left[voice] for voice in taken):
                continue
            clips_left.subtract(taken)
            withheld |= group
            chosen.append(position)
            count += 1
            copies += len(group) - 1
        start += len(corpus)
    return [clips[position] for position in sorted(chosen)]


def _bounds(clip: Clip) -> tuple[float, float]:
    start = clip.row.span[0] if clip.row.span else 0.0
    return start, start + clip.sound.facts["recorded_seconds"]
