"""Knows a run's clips again when it continues, even if they were renamed or mended."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import cached_property

from data.audio.fingerprints import FingerprintIndex, differing_bits
from data.cache import digest
from data.clips import Clip
from utils.checkpoint_format import Checkpoint, ClipDigest, Role
from utils.console import logger
from utils.errors import UserError, counted

# A clip that has kept its name may have changed more than one that only its sound can tell.
_MAX_BITS_MENDED = 76
_CLIPS_FOR_A_VERDICT = 3  # a speaker who has fewer may simply have recorded them again


def short_digest(value: object) -> str:
    return digest(value)[:12]


def digest_of(clip: Clip, role: Role) -> ClipDigest:
    row = clip.row
    facts = clip.sound.facts
    content = short_digest([clip.sentences, row.speaker, clip.samples, facts["loudness"]])
    return ClipDigest(short_digest(row.id), facts["fingerprint"], content, row.speaker, role)


class ClipHistory:
    """What a checkpoint knows about clips. That of a new run is empty."""

    def __init__(self, digests: Sequence[ClipDigest] = ()) -> None:
        self.digests = digests
        self._with_audio = [earlier for earlier in digests if earlier.fingerprint]
        self._by_name: dict[str, list[ClipDigest]] = defaultdict(list)
        for earlier in self._with_audio:
            self._by_name[earlier.name].append(earlier)
        self._by_sound: dict[str, ClipDigest | None] = {}

    def find(self, clip: Clip) -> ClipDigest | None:
        """What is known of this clip's recording, under its own name if possible."""
        if not self._with_audio:
            return None
        fingerprint = clip.sound.facts["fingerprint"]
        for namesake in self._by_name.get(short_digest(clip.row.id), []):
            if differing_bits(namesake.fingerprint, fingerprint) <= _MAX_BITS_MENDED:
                return namesake
        if fingerprint not in self._by_sound:
            copies = [self._with_audio[place] for place in self._index.copies_of(fingerprint)]
            trained_copy = max(copies, key=lambda copy: copy.has_trained, default=None)
            self._by_sound[fingerprint] = trained_copy
        return self._by_sound[fingerprint]

    def has_trained_on(self, clip: Clip) -> bool:
        earlier = self.find(clip)
        return earlier is not None and earlier.has_trained

    def refuse_another_corpus(self, checkpoint: Checkpoint, clips: Sequence[Clip]) -> None:
        """Half of the corpus must remain, and something of each voice that still has clips."""
        before = {earlier for earlier in self.digests if earlier.role in ("train", "held_out")}
        found = [self.find(clip) for clip in clips]
        remaining = before.intersection(found)
        require_half_of_corpus(checkpoint, len(remaining), len(before))
        clip_counts = Counter(earlier.speaker for earlier in before)
        heard_again = {earlier.speaker for earlier in remaining}
        new_clips = [clip for clip, earlier in zip(clips, found, strict=True) if earlier is None]
        for speaker in sorted({clip.row.speaker for clip in new_clips} - heard_again):
            if clip_counts[speaker] >= _CLIPS_FOR_A_VERDICT:
                raise UserError(
                    f"{checkpoint.folder} was trained on another corpus: all clips of the speaker "
                    f"'{speaker}' are other recordings now.\n{how_to_carry_over(checkpoint)}"
                )
        if new_clips or remaining != before:
            gone = len(before - remaining)
            logger.info(f"Clips since the checkpoint: {len(new_clips)} new, {gone} gone.")

    @cached_property
    def _index(self) -> FingerprintIndex:
        return FingerprintIndex([earlier.fingerprint for earlier in self._with_audio])


def require_half_of_corpus(checkpoint: Checkpoint, remaining: int, before: int) -> None:
    if 2 * remaining < before:
        raise UserError(
            f"{checkpoint.folder} was trained on another corpus: only {remaining} of its "
            f"{counted(before, 'clip')} are in train_data.\n{how_to_carry_over(checkpoint)}"
        )


def how_to_carry_over(checkpoint: Checkpoint) -> str:
    """An adapter serves one corpus, so the next starts from its base."""
    start = checkpoint.card.adapter.base if checkpoint.card.adapter else checkpoint.folder
    return (
        "To carry its weights over to a new run, add "
        f"--set log_dir=NEW_FOLDER --set pretrained_model={start}"
    )
