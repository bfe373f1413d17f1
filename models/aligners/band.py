"""Alignment search for clips of minutes, where no memory holds every frame's score for every token.

Speech keeps close to an even pace, so the search stays in a band of tokens around that pace. A path
that comes near the band's edge may have been held back by it, so then the band is doubled.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.aligners.search import Moves, Path, chain_of, search_with_pauses
from models.aligners.settings import PauseSettings
from models.aligners.stillness import loud_frames

# Takes slices of the clips, frames and tokens, and gives `(clips, frames, tokens, states)` scores.
Scorer = Callable[[slice, slice, slice], Tensor]

MAX_WHOLE_SCORES = 3_000_000  # frames times tokens: about 45 s of speech, in frames of 10 ms
REACH = 256  # tokens on either side of the even pace, at first: about 17 s of speech
_CLEAR_SHARE = 0.75  # of the reach: a path within it is clear of the band's edge
_BLOCK_FRAMES = 256  # which are scored at once, and share one stretch of the band


@torch.no_grad()
def best_path(
    score: Scorer,
    states: int,
    tokens: Tensor,
    token_lengths: Tensor,
    mel: Tensor,
    frame_lengths: Tensor,
    pauses: PauseSettings,
) -> Path:
    """`search_with_pauses` for `(batch, tokens)` and `(batch, mels, frames)` of any length."""
    frames = mel.shape[2]
    if frames * tokens.shape[1] <= MAX_WHOLE_SCORES:
        scores = score(slice(None), slice(None), slice(None))
        return search_with_pauses(scores, tokens, token_lengths, frame_lengths, pauses)
    loud = loud_frames(mel, frame_lengths).cpu().numpy()
    visited = []
    for clip, (count, length) in enumerate(zip(token_lengths, frame_lengths, strict=True)):
        chain = chain_of(tokens[clip, :count].cpu().numpy(), states, pauses)
        band = _Band(partial(score, slice(clip, clip + 1)), chain, loud[clip, :length])
        visited.append(chain[np.pad(band.search(), (0, frames - int(length)), "edge")])
    return Path.through(np.stack(visited), tokens.device)


class _Block(NamedTuple):
    frames: slice
    links: slice
    totals: np.ndarray  # the best that end in each of those links, before those frames


class _Band:
    """The search through one clip's chain. It stores only the totals that begin each block."""

    def __init__(
        self, score: Callable[[slice, slice], Tensor], chain: np.ndarray, loud: np.ndarray
    ) -> None:
        self._score = score
        self._chain = chain
        self._places = np.ascontiguousarray(chain["token"])
        self._last_place = int(self._places[-1])
        self._even_places = loud.cumsum() * self._last_place // loud.sum()  # for each frame

    def search(self) -> np.ndarray:
        """The link of each frame."""
        reach = REACH
        while True:
            blocks, totals = self._forward(reach)
            is_whole = reach >= self._last_place
            if np.isfinite(totals[-2:]).any():
                ends_in_speech = int(totals[-2] > totals[-1])
                visited = self._backward(blocks, len(self._chain) - 1 - ends_in_speech)
                strayed = np.abs(self._places[visited] - self._even_places).max()
                if strayed < _CLEAR_SHARE * reach or is_whole:
                    return visited
            elif is_whole:  # too few frames for the phones, so there is no path
                return np.full(len(self._even_places), len(self._chain) - 1)
            reach *= 2

    def _forward(self, reach: int) -> tuple[list[_Block], np.ndarray]:
        """The blocks, and the best totals that end in each link at the last frame."""
        totals = np.full(len(self._chain), -np.inf, np.float32)
        totals[:2] = 0
        blocks = []
        for start in range(0, len(self._even_places), _BLOCK_FRAMES):
            even = self._even_places[start : start + _BLOCK_FRAMES]
            links = slice(*self._places.searchsorted([even[0] - reach, even[-1] + reach + 1]))
            peak = totals[links].max()
            if np.isfinite(peak):  # or float32 would lose the differences over minutes of frames
                totals[links] -= peak
            block = _Block(slice(start, start + len(even)), links, totals[links].copy())
            totals[links] = self._through(block)
            blocks.append(block)
        return blocks, totals

    def _backward(self, blocks: list[_Block], link: int) -> np.ndarray:
        """Follows the path back from its last `link`, computing each block's steps once more."""
        visited = np.empty(len(self._even_places), np.int64)
        for frames, links, totals in reversed(blocks):
            # The path passes at most a phone and a pause in each frame.
            earliest = self._places.searchsorted(self._places[link] - 2 * _BLOCK_FRAMES)
            first = max(links.start, int(earliest))
            totals = totals[first - links.start : link + 1 - links.start]
            steps_back = np.zeros((frames.stop - frames.start, len(totals)), np.uint16)
            self._through(_Block(frames, slice(first, link + 1), totals), steps_back)
            for frame in reversed(range(frames.start, frames.stop)):
                visited[frame] = link
                link -= int(steps_back[frame - frames.start, link - first])
        return visited

    def _through(self, block: _Block, steps_back: np.ndarray | None = None) -> np.ndarray:
        """The block's totals after its frames. Fills in any `(frames, links)` `steps_back`."""
        links = self._chain[block.links]
        first, last = links["token"][[0, -1]].tolist()
        scores = self._score(block.frames, slice(first, last + 1))[0].float().cpu().numpy()
        columns = (links["token"] - first) * scores.shape[2] + links["state"]
        emitted = scores.reshape(len(scores), -1).take(columns, 1) + links["bonus"].copy()
        moves = Moves(links)
        totals = block.totals.copy()
        for row, frame_scores in enumerate(emitted):
            if block.frames.start + row:
                moves.advance(totals, None if steps_back is None else steps_back[row])
            totals += frame_scores
        return totals
