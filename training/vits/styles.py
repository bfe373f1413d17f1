"""Named style vectors: which clips belong to which, and their means."""

import os
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from data.clips import Clip
from data.layouts.audio_files import folded
from utils.names import is_stock_name

NEUTRAL = "Neutral"


def style_labels(clips: Sequence[Clip]) -> list[str | None]:
    """Each clip's style: its row's, or in a corpus that names none, its sub-folder's.

    A folder that is called as its speaker is, or as any corpus's might be, is no style.
    """
    labels = [clip.row.style for clip in clips]
    corpora = defaultdict(list)
    for index, clip in enumerate(clips):
        corpora[clip.cache].append(index)
    for indices in corpora.values():
        rows = [clips[index].row for index in indices]
        shared = os.path.commonpath([row.audio.parent for row in rows])
        folders = [
            next((part for part in parts if _is_style(part, row.speaker)), None)
            for row in rows
            for parts in [row.audio.parent.relative_to(shared).parts]
        ]
        if not any(row.style for row in rows) and len(set(folders)) > 1:
            for index, folder in zip(indices, folders, strict=True):
                labels[index] = folder
    return [NEUTRAL.lower() if label == NEUTRAL else label for label in labels]


def mean_styles(labels: Sequence[str | None], vectors: np.ndarray) -> dict[str, np.ndarray]:
    """Neutral, the mean of all `(clips, channels)`, and then each label's mean, sorted by name."""
    names, marks = sorted(set(filter(None, labels))), np.array(labels, dtype=object)
    return {NEUTRAL: vectors.mean(0)} | {name: vectors[marks == name].mean(0) for name in names}


def _is_style(folder: str, speaker: str) -> bool:
    return not is_stock_name(folder) and folded(folder) != folded(speaker)
