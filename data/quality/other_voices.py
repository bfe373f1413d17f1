"""Finds the clips of another person among one speaker's, by their timbre and pitch.

One clip's timbre depends much on its words, so a stranger's clips are recognised together: they
all differ from the rest in the same direction.
"""

from collections.abc import Sequence

import numpy as np

MIN_CLIPS = 8  # fewer show no usual voice
_USUAL_SECONDS = 2.5  # of speech; a shorter clip's timbre strays further
# Distances are root mean squares of whitened timbres. One person's clips lie about 0.25 from their
# centre, and other people's 0.5 to 1.2.
_SUSPECT_FACTOR = 1.4  # of the median distance
_ALIKE_COSINE = 0.55
_MIN_GROUP = 3
_MAX_COMPARED = 2000
_GROUP_DISTANCE, _GROUP_FACTOR = 0.4, 1.5
_LONE_DISTANCE, _LONE_FACTOR = 0.55, 2.0
_OTHER_PITCH_SEMITONES = 2.0
_DISTANCE_AT_ANY_PITCH = 0.75
# One person's moods shade into each other, and mostly raise the pitch. A stranger stands apart.
_SEPARATION, _SEPARATION_BELOW = 6.0, 4.5
_EXPRESSIVE_DISTANCE = 0.33  # from this median on, as with acted emotions, nothing is sure


def strangers(
    timbres: np.ndarray, pitches: Sequence[float | None], seconds: np.ndarray
) -> dict[int, bool]:
    """The indices of clips in another voice, each with whether that is sure.

    `timbres` is `(clips, cepstra)`, and whitened.
    """
    semitones = 12 * np.log2(np.array(pitches, dtype=float))
    if len(timbres) < MIN_CLIPS or np.isnan(semitones).mean() > 0.5:
        return {}
    shortness = np.sqrt((1 + np.maximum(1, _USUAL_SECONDS / seconds)) / 2)
    # The nearer half gives the centre, which strangers would otherwise pull their way.
    is_near = np.ones(len(timbres), bool)
    for _ in range(3):
        offsets = timbres - np.median(timbres[is_near], axis=0)
        distances = _size(offsets) / shortness
        is_near = distances <= np.quantile(distances, 0.6)
    usual = float(np.median(distances))
    semitones -= np.nanmedian(semitones[is_near | np.isnan(semitones[is_near]).all()])
    suspects = np.flatnonzero((distances > _SUSPECT_FACTOR * usual) & ~np.isnan(semitones))
    compared = suspects[:: len(suspects) // _MAX_COMPARED + 1]
    directions = offsets / np.maximum(1e-9, np.linalg.norm(offsets, axis=1, keepdims=True))
    compared_rest = np.arange(len(timbres))[:: len(timbres) // _MAX_COMPARED + 1]

    found = {}
    for index in suspects:
        alike = compared[directions[compared] @ directions[index] > _ALIKE_COSINE]
        group = np.union1d(alike, [index])
        if len(group) >= _MIN_GROUP:
            distance = float(_size(offsets[group].mean(0)))
            is_far = distance > max(_GROUP_DISTANCE, _GROUP_FACTOR * usual)
        else:
            distance = distances[index]
            is_far = distance > max(_LONE_DISTANCE, _LONE_FACTOR * usual)
        shift = float(np.median(semitones[group]))
        if is_far and (abs(shift) > _OTHER_PITCH_SEMITONES or distance > _DISTANCE_AT_ANY_PITCH):
            needed = _SEPARATION_BELOW if shift < -_OTHER_PITCH_SEMITONES else _SEPARATION
            is_apart = _separation(offsets, group, compared_rest) > needed
            found[int(index)] = is_apart and usual < _EXPRESSIVE_DISTANCE
    sure = [index for index in found if found[index]]
    return found | dict.fromkeys(_nearer_to(sure, offsets, semitones), True)


def _nearer_to(group: list[int], offsets: np.ndarray, semitones: np.ndarray) -> list[int]:
    """The clips whose timbre and pitch are both nearer to a group's than to the usual ones."""
    if len(group) < _MIN_GROUP:
        return []
    timbre = offsets[group].mean(0)
    pitch = np.median(semitones[group])
    is_nearer = (offsets @ timbre > 0.6 * timbre @ timbre) & (semitones * pitch > pitch**2 / 2)
    return [int(index) for index in np.flatnonzero(is_nearer)]


def _separation(offsets: np.ndarray, group: np.ndarray, sample: np.ndarray) -> float:
    """How many deviations of the other clips lie between them and the group, in its direction."""
    direction = offsets[group].mean(0)
    others = offsets[np.setdiff1d(sample, group)] @ direction
    centre = np.median(others)
    spread = np.sqrt(np.square(others - centre).mean())
    return float((np.median(offsets[group] @ direction) - centre) / max(spread, 1e-9))


def _size(offsets: np.ndarray) -> np.ndarray:
    return np.asarray(np.sqrt(np.square(offsets).mean(-1)))
