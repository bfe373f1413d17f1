"""Alignment search as a Triton kernel, so that the scores never leave the GPU."""

import torch
import triton
import triton.language as tl
from torch import Tensor


def search_on_device(scores: Tensor, frame_lengths: Tensor, token_lengths: Tensor) -> Tensor:
    """The best path through `(batch, frames, tokens)` scores, as float32 0 and 1."""
    batch, frames, tokens = scores.shape
    scores = scores.float().contiguous()
    path = torch.zeros_like(scores)
    entered = torch.empty_like(scores, dtype=torch.int8)  # 1 where a path enters a new token
    lengths = frame_lengths.int(), token_lengths.int()
    width = max(32, triton.next_power_of_2(tokens))
    with torch.cuda.device_of(scores):
        search_kernel[(batch,)](scores, entered, path, *lengths, frames, tokens, WIDTH=width)
    return path


# Otherwise it would be compiled again for each size that 16 does or does not divide.
@triton.jit(do_not_specialize=["frames", "tokens"])
def search_kernel(
    scores: tl.tensor,
    entered: tl.tensor,
    path: tl.tensor,
    frame_lengths: tl.tensor,
    token_lengths: tl.tensor,
    frames: tl.int32,
    tokens: tl.int32,
    WIDTH: tl.constexpr,
) -> None:
    """Runs once per clip, with a lane per token: scores the frames forwards, then backtracks."""
    clip = tl.program_id(0)
    start = clip.to(tl.int64) * frames * tokens
    frame_count = tl.load(frame_lengths + clip)
    token_count = tl.load(token_lengths + clip)
    token = tl.arange(0, WIDTH)
    is_token = token < token_count

    # The total of the best path that ends in each token, at the frame reached so far.
    best = tl.load(scores + start + token, token == 0, -float("inf"))
    frame = 1
    while frame < frame_count:
        row = start + frame * tokens + token
        before = tl.where(token > 0, tl.gather(best, tl.maximum(token - 1, 0), 0), -float("inf"))
        # On the diagonal there is no choice, even where a score is not finite.
        enters = (before > best) | (token == frame)
        tl.store(entered + row, enters.to(tl.int8), is_token)
        best = tl.where(enters, before, best) + tl.load(scores + row, is_token, 0.0)
        frame += 1
    tl.debug_barrier()  # the way back reads what other lanes wrote

    path_token = token_count - 1
    frame = frame_count - 1
    while (frame >= 0) & (path_token >= 0):
        cell = start + frame * tokens + path_token
        tl.store(path + cell, 1.0)
        path_token -= tl.load(entered + cell, frame > 0, 0).to(tl.int32)
        frame -= 1
