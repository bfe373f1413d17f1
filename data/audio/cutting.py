"""Finds where to cut long audio: with Silero's voice-activity model, or where it is quietest."""

import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from data.audio.streaming import frame_blocks
from data.rows import Bounds

MIN_SECONDS, MAX_SECONDS = 1.0, 15.0
_RATE, _WINDOW = 16000, 512  # the model's sample rate, and its samples per frame
FRAME_SECONDS = _WINDOW / _RATE
_SPEECH, _MAYBE_SPEECH = 0.5, 0.3  # a run of frames above 0.3 is speech if it reaches 0.5
_PAUSE_SECONDS = 0.45  # a longer pause always ends a clip, unless that leaves one too short
_MARGIN_SECONDS = 0.25  # kept around the speech, since the model misses faint consonants
_MAX_JOINED_PAUSE_SECONDS = 1.0
_QUIET_SECONDS = 0.2  # longer than the silence within a word, such as a stop's closure


def speech_probabilities(path: Path) -> np.ndarray:
    """The probability of speech in each `FRAME_SECONDS` of a recording of any length."""
    threads = torch.get_num_threads()
    from silero_vad import load_silero_vad

    with warnings.catch_warnings(action="ignore"):  # torch warns of TorchScript
        model = load_silero_vad()
    blocks = [np.zeros(0, np.float32)]
    torch.set_num_threads(1)  # faster for so small a model
    try:
        with torch.inference_mode():
            for windows in frame_blocks(path, _RATE, _WINDOW, "Finding speech in"):
                block = [float(model(window, _RATE)) for window in torch.from_numpy(windows)]
                blocks.append(np.array(block, dtype=np.float32))
    finally:
        torch.set_num_threads(threads)  # importing silero_vad changes it too
    return np.concatenate(blocks)


def clip_spans(probabilities: np.ndarray) -> list[Bounds]:
    """Spans of about `MIN_SECONDS` to `MAX_SECONDS` that hold all the speech, cut in its pauses."""
    edges = np.flatnonzero(np.diff(probabilities >= _MAYBE_SPEECH, prepend=False, append=False))
    phrases: list[tuple[int, int]] = []
    for start, end in edges.reshape(-1, 2).tolist():
        if probabilities[start:end].max() >= _SPEECH:
            if phrases and (start - phrases[-1][1]) * FRAME_SECONDS < _PAUSE_SECONDS:
                start = phrases.pop()[0]
            phrases.append((start, end))

    longest = int((MAX_SECONDS - 2 * _MARGIN_SECONDS) / FRAME_SECONDS)
    pieces: list[tuple[int, int]] = []
    for phrase in phrases:
        for start, end in _divide(*phrase, longest, probabilities):
            if pieces:
                last_start, last_end = pieces[-1]
                is_short = min(last_end - last_start, end - start) * FRAME_SECONDS < MIN_SECONDS
                is_near = (start - last_end) * FRAME_SECONDS <= _MAX_JOINED_PAUSE_SECONDS
                if is_short and is_near and end - last_start <= longest:
                    start = pieces.pop()[0]
            pieces.append((start, end))

    # Neighbours share a short pause between them, so that no sound is in two clips.
    times = np.array(pieces, dtype=float).reshape(-1, 2) * FRAME_SECONDS
    limits = [0.0, *(times[:-1, 1] + times[1:, 0]) / 2, len(probabilities) * FRAME_SECONDS]
    return [
        (
            round(max(start - _MARGIN_SECONDS, limits[i]), 3),
            round(min(end + _MARGIN_SECONDS, limits[i + 1]), 3),
        )
        for i, (start, end) in enumerate(times.tolist())
    ]


def cut_in_pauses(audio: np.ndarray, sample_rate: int, max_seconds: float) -> list[np.ndarray]:
    """All of `(samples,)`, in pieces of at most `max_seconds` that meet where it is quietest."""
    longest = int(max_seconds * sample_rate)
    shortest = longest // 4
    width = int(_QUIET_SECONDS * sample_rate)
    pieces = []
    while len(audio) > longest:
        searched = audio[shortest : min(longest, len(audio) - shortest)]
        energy = np.square(searched, dtype=np.float64).cumsum()
        cut = shortest + int((energy[width:] - energy[:-width]).argmin()) + width // 2
        pieces.append(audio[:cut])
        audio = audio[cut:]
    return [*pieces, audio]


def _divide(
    start: int, end: int, longest: int, probabilities: np.ndarray
) -> Iterator[tuple[int, int]]:
    """Cut a phrase where the model is surest of a pause, until every piece is short enough."""
    margin = int(2 * MIN_SECONDS / FRAME_SECONDS)
    reach = 3  # probabilities are smoothed over this many frames on each side
    while end - start > longest:
        first, last = start + margin, min(start + longest, end - margin)
        nearby = probabilities[first - reach : last + reach]
        cut = first + int(np.convolve(nearby, np.hanning(2 * reach + 3)[1:-1], "valid").argmin())
        yield start, cut
        start = cut
    yield start, end
