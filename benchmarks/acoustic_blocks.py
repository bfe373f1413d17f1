"""Times each block type's training step on short and long sequences, and measures its memory."""

import multiprocessing
import statistics
import time
from functools import partial
from typing import get_args

import click
import torch
from common import ROOT  # noqa: F401

from models.acoustic.settings import AcousticSettings, BlockType
from models.acoustic.stacks import Coder
from utils.run.hardware.cpu_tuning import tune_cpu
from utils.run.hardware.memory import peak_bytes

FRAMES = (500, 5000)


@click.command(context_settings={"show_default": True})
@click.option("--repeats", default=5, help="Timed steps, after one to warm up.")
def main(repeats: int) -> None:
    """A forward and a backward pass through acoustic.yml's decoder, with a batch of one."""
    print("| Block | Parameters | ms at 500 | at 5,000 | Ratio | MB at 500 | at 5,000 | Ratio |")
    print("|---" * 8 + "|")
    for kind in get_args(BlockType):
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            parameters, times, memory = pool.apply(measure, (kind, repeats))
        pairs = times, memory
        cells = (f"{short:,.0f} | {long:,.0f} | {long / short:.1f}" for short, long in pairs)
        print(f"| `{kind}` | {parameters / 1e6:.1f}M | {' | '.join(cells)} |", flush=True)


def measure(kind: BlockType, repeats: int) -> tuple[int, list[float], list[float]]:
    tune_cpu()
    sizes = AcousticSettings(block_type=kind)
    decoder = Coder(sizes, sizes.decoder)

    def step(frames: int) -> float:
        x = torch.randn(1, frames, sizes.channels, requires_grad=True)
        began = time.perf_counter()
        decoder(x, torch.ones(1, frames, 1, dtype=torch.bool), x[:, :1].detach()).sum().backward()
        return 1000 * (time.perf_counter() - began)

    times = [statistics.median([step(n) for _ in range(1 + repeats)][1:]) for n in FRAMES]
    memory = [peak_bytes(partial(step, frames), torch.device("cpu")) / 1e6 for frames in FRAMES]
    return sum(map(torch.numel, decoder.parameters())), times, memory


if __name__ == "__main__":
    main()
