"""A run's speakers: their ids, the default one, and their names from one launch to the next."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from data.clip_history import ClipHistory, how_to_carry_over
from data.clips import Clip, Prepared, seconds_by_speaker
from utils.checkpoint_format import Checkpoint
from utils.console import logger
from utils.errors import UserError, counted, some_of
from utils.run.folder import Run
from utils.run.settings import RunSettings

# A speaker is thin with less than these seconds, if that is also under this share of the most.
_THIN_SECONDS, _THIN_SHARE = 120, 0.2


def speakers_of(train: list[Clip], val: list[Clip], run: Run[RunSettings]) -> list[str]:
    """The speakers, by id. A pretrained model's keep their ids, unless it has only one."""
    seconds = seconds_by_speaker(train)
    speakers = sorted(seconds)
    known = run.inherited.speakers if run.inherited else []
    if len(known) > 1:
        speakers = known + [speaker for speaker in speakers if speaker not in known]
    if len(speakers) > 1 and (new := sorted({clip.row.speaker for clip in val} - set(speakers))):
        raise UserError(f"val_data has speakers that train_data lacks: {some_of(new)}.")
    logger.info(f"{counted(len(speakers), 'speaker')}: {some_of(speakers)}")
    too_little = min(_THIN_SECONDS, _THIN_SHARE * max(seconds.values()))
    by_speech = sorted(seconds, key=lambda name: seconds[name])
    if thin := [name for name in by_speech if seconds[name] < too_little]:
        described = (f"{name} ({seconds[name]:.0f} s)" for name in thin)
        logger.warning(f"These speakers have little speech to learn from: {some_of(described)}")
    return speakers


def speaker_with_most_speech(clips: Sequence[Clip], speakers: Sequence[str]) -> int:
    """The id of the one among a model's `speakers` who speaks for longest in these clips."""
    seconds = seconds_by_speaker(clips)
    return max(range(len(speakers)), key=lambda index: seconds.get(speakers[index], 0), default=0)


def with_spellings_of(known: Sequence[str], prepared: Prepared) -> Prepared:
    """Spell speakers as the model does, where only case, accents' encoding or spacing differ."""
    present = {clip.row.speaker for clip in prepared.clips}
    absent = {_plain(name): name for name in known if name not in present}
    spellings = {}
    for name in sorted(present.difference(known)):
        if _plain(name) in absent:
            spellings[name] = absent.pop(_plain(name))
            logger.info(f"The speaker {name!r} is taken to be the model's {spellings[name]!r}.")

    def respelt(clip: Clip) -> Clip:
        speaker = spellings.get(clip.row.speaker, clip.row.speaker)
        return replace(clip, row=clip.row._replace(speaker=speaker))

    return prepared.map_clips(respelt) if spellings else prepared


def refuse_other_speakers(
    checkpoint: Checkpoint, clips: Sequence[Clip], history: ClipHistory
) -> None:
    """Stop if a speaker is new, or a name now stands for another voice. A few labels may change."""
    known = checkpoint.card.speakers
    clips = [clip for clip in clips if clip.sentences]  # no model learns the others' speakers
    present = {clip.row.speaker for clip in clips}
    if not known or max(len(known), len(present)) == 1:
        return
    if new := sorted(present.difference(known)):
        raise UserError(
            f"train_data has speakers that the model lacks: {some_of(new)}. The model has "
            f"{some_of(known)}. Use those names.\n{how_to_carry_over(checkpoint)}"
        )
    former_names: dict[str, Counter[str]] = defaultdict(Counter)
    for clip in clips:
        if earlier := history.find(clip):
            former_names[clip.row.speaker][earlier.speaker] += 1
    changes = []
    for name, counts in sorted(former_names.items()):
        if 2 * counts[name] <= counts.total():
            counts.pop(name, None)
            former_name, count = counts.most_common(1)[0]
            changes.append(f"{counted(count, 'clip')} of '{former_name}' now under '{name}'")
    if changes:
        raise UserError(
            f"The speakers' labels changed since {checkpoint.folder}: {some_of(changes)}. The "
            f"model would mix those voices, so restore the labels.\n{how_to_carry_over(checkpoint)}"
        )


def _plain(speaker: str) -> str:
    folded = unicodedata.normalize("NFKC", speaker).casefold()
    return re.sub(r"[\s_.-]+", " ", folded).strip()
