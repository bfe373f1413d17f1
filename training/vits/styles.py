"""Named style vectors: which clips belong to which, and their means."""

import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from data.clips import Clip
from data.layouts.audio_files import folded
from data.rows import Row
from utils.names import is_stock_name

NEUTRAL = "Neutral"


def style_labels(clips: Sequence[Clip]) -> list[str | None]:
    """Each clip's style: its row's, or in a corpus that names none, its sub-folder's.

    A folder that is named after its speaker, or has a common name such as `wavs`, is no style.
    """
    labels = [clip.row.style for clip in clips]
    corpora = defaultdict(list)
    for index, clip in enumerate(clips):
        corpora[clip.cache].append(index)
    for indices in corpora.values():
        rows = [clips[index].row for index in indices]
        shared = os.path.commonpath([row.audio.parent for row in rows])
        folders = [_style_folder(row, shared) for row in rows]
        if not any(row.style for row in rows) and len(set(folders)) > 1:
            for index, folder in zip(indices, folders, strict=True):
                labels[index] = folder
    return [NEUTRAL.lower() if label == NEUTRAL else label for label in labels]


def mean_styles(labels: Sequence[str | None], vectors: np.ndarray) -> dict[str, np.ndarray]:
    """Neutral, the mean of all `(clips, channels)`, and then each label's mean, sorted by name."""
    styles = {NEUTRAL: vectors.mean(0)}
    for name in sorted(set(filter(None, labels))):
        styles[name] = vectors[[label == name for label in labels]].mean(0)
    return styles


def means_by_speaker(clips: Sequence[Clip], vectors: np.ndarray) -> dict[str, np.ndarray]:
    """Each speaker's mean of the clips' `(clips, channels)` vectors.

    A style encoder mostly tells who speaks. A model that is given such vectors takes the speaker
    from them and ignores the speaker's id, so that in any one style all its speakers sound alike.
    Without the speaker's mean, a vector tells only how they speak.
    """
    speakers = np.array([clip.row.speaker for clip in clips])
    return {str(name): vectors[speakers == name].mean(0) for name in np.unique(speakers)}


def _style_folder(row: Row, corpus_folder: str) -> str | None:
    for folder in row.audio.parent.relative_to(corpus_folder).parts:
        if not is_stock_name(folder) and folded(folder) != folded(row.speaker):
            return folder
    return None
