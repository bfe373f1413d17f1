"""Alignment search through chains of states, some of which may be passed over.

The plain search in `models.layers.alignment` gives every token a frame, so it cannot decide whether
there is a pause.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.aligners.settings import PauseSettings
from models.layers.sequences import length_mask

PAUSE = 0  # the token for a place where there may be one


class Path(NamedTuple):
    """For each frame, as `(batch, frames)`. Padding repeats the last frame's."""

    tokens: Tensor  # the token's place in its clip
    states: Tensor  # which of that token's states, from 0


class Alignment(NamedTuple):
    durations: Tensor  # (batch, tokens): frames, which sum to the clip's; 0 for an absent pause
    confidence: Tensor  # (batch,): from 0 to 1

    @staticmethod
    def of(path: Path, tokens: Tensor, frame_lengths: Tensor, log_fit: Tensor) -> "Alignment":
        """The confidence is a geometric mean of the shares in `(batch, frames)` `log_fit`.

        Pauses can only lower it, so that silence does not flatter a clip.
        """
        mask = length_mask(frame_lengths, path.tokens.shape[1])[..., 0]
        durations = torch.zeros_like(tokens).scatter_add(1, path.tokens, mask.long())
        speech = mask & (tokens.gather(1, path.tokens) != PAUSE)
        return Alignment(durations, ((log_fit * mask).sum(1) / speech.sum(1)).exp())


@torch.no_grad()
def search_with_pauses(
    scores: Tensor,
    tokens: Tensor,
    token_lengths: Tensor,
    frame_lengths: Tensor,
    pauses: PauseSettings,
) -> Path:
    """The monotonic path with the highest total of `(batch, frames, tokens, states)` scores.

    `(batch, tokens)` begin and end with `PAUSE`, and never have two in a row. A pause may take no
    frame. It has only its first state's scores, and `pauses.bonus` on each frame; between phones
    it lasts `pauses.min_frames` or more, and has `pauses.cost`. A phone passes through its states
    in order, and needs a frame for its first and for its last.
    """
    batch, frames, width, states = scores.shape
    chains = [
        _chain(own[:length] == PAUSE, states, pauses.min_frames)
        for own, length in zip(tokens.cpu().numpy(), token_lengths.tolist(), strict=True)
    ]
    # All chains are laid end to end, so that each frame takes a few long operations.
    sizes = np.array([len(chain) for chain in chains])
    last, (token, state, jump, begins_pause) = sizes.cumsum() - 1, np.concatenate(chains).T
    first, clip, places = last + 1 - sizes, np.repeat(range(batch), sizes), np.arange(sizes.sum())
    entry = (-pauses.cost * begins_pause).astype(np.float32)
    entry[first] = -np.inf
    jumpers = np.flatnonzero(jump)
    origins = jumpers - jump[jumpers]
    bonus = (pauses.bonus * (tokens.cpu().numpy()[clip, token] == PAUSE)).astype(np.float32)
    emitted = scores.float().cpu().numpy().ravel()
    columns = np.ravel_multi_index((clip, 0 * clip, token, state), scores.shape)

    best = np.full(len(places), -np.inf, np.float32)
    best[first] = best[first + 1] = 0
    steps_back = np.zeros((frames, len(places)), np.uint8)
    ends, lengths = last.copy(), frame_lengths.cpu().numpy()
    for frame in range(frames):
        if frame:
            arriving, step = entry.copy(), np.ones(len(places), np.uint8)
            arriving[1:] += best[:-1]
            jumping = best[origins]
            step[jumpers] = np.where(jumping > arriving[jumpers], jump[jumpers], 1)
            arriving[jumpers] = np.maximum(jumping, arriving[jumpers])
            np.multiply(step, arriving > best, out=steps_back[frame])
            np.maximum(best, arriving, out=best)
        best += emitted[frame * width * states :].take(columns) + bonus
        for done in np.flatnonzero(lengths == frame + 1):
            ends[done] -= best[last[done] - 1] > best[last[done]]

    visited, place = np.empty((batch, frames), np.int64), ends
    for frame in reversed(range(frames)):
        visited[:, frame] = place
        place = place - steps_back[frame, place] * (frame < lengths)
    return Path(*(torch.from_numpy(own[visited]).to(scores.device) for own in (token, state)))


def _chain(are_pauses: np.ndarray, states: int, pause_frames: int) -> np.ndarray:
    """A row per link: its token, its state, how far back it may be entered from, and a cost."""
    links, passed = [], 0
    for token, is_pause in enumerate(are_pauses):
        if not is_pause:
            jumps = [passed + 1 if passed else 0] + [0] * (states - 1)
            jumps[-1] = states - 1 if states > 2 else jumps[-1]
            links += [(token, state, jump, 0) for state, jump in enumerate(jumps)]
            passed = 0
        elif 0 < token < len(are_pauses) - 1:
            links += [(token, 0, 0, frame == 0) for frame in range(pause_frames)]
            passed = pause_frames
        else:
            links.append((token, 0, 0, 0))
    return np.array(links)
