"""Figures for validation. They bypass pyplot, so they need no display and leak no windows."""

from collections.abc import Mapping, Sequence
from itertools import accumulate

import numpy as np
from matplotlib.figure import Figure
from torch import Tensor


def alignment_figure(alignment: Tensor, title: str) -> Figure:
    """`(frames, tokens)` weights; a trained model shows an uneven diagonal."""
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    image = alignment.T.float().cpu().numpy()
    axes.imshow(image, origin="lower", aspect="auto", interpolation="nearest")
    axes.set(xlabel="frame", ylabel="token", title=title)
    return figure


def boundary_figure(mel: Tensor, labels: Sequence[str], durations: Sequence[int]) -> Figure:
    """A `(mels, frames)` spectrogram, with each label over its frames."""
    figure = Figure(figsize=(min(40, max(8, mel.shape[1] / 25)), 3), layout="constrained")
    axes = figure.subplots()
    axes.imshow(mel.float().cpu().numpy(), origin="lower", aspect="auto", cmap="magma")
    spans = [span for span in zip(labels, accumulate(durations), durations, strict=True) if span[2]]
    axes.vlines([end - 0.5 for _, end, _ in spans], -0.5, len(mel) - 0.5, "white", linewidth=0.6)
    middles = [end - 0.5 - frames / 2 for _, end, frames in spans]
    axes.set_xticks(middles, [label for label, *_ in spans], parse_math=False)
    axes.set(ylabel="mel band")
    return figure


def contour_figure(real: Tensor, predicted: Tensor, unit: str) -> Figure:
    """Two `(frames,)` curves, with gaps where they are NaN."""
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    for label, values in (("recording", real), ("predicted", predicted)):
        axes.plot(values.float().cpu().numpy(), label=label)
    axes.set(xlabel="frame", ylabel=unit)
    axes.legend()
    return figure


def mel_figure(mels: Mapping[str, Tensor]) -> Figure:
    """Titled `(mels, frames)` spectrograms, one above the other on the same scales."""
    figure = Figure(figsize=(8, 2.2 * len(mels)), layout="constrained")
    rows = figure.subplots(len(mels), squeeze=False, sharex=True)[:, 0]
    for axes, (title, mel) in zip(rows, mels.items(), strict=True):
        image = mel.float().cpu().numpy()
        axes.imshow(image, origin="lower", aspect="auto", vmin=-9, vmax=2, cmap="magma")
        axes.set(ylabel="mel band", title=title)
    rows[-1].set(xlabel="frame", xlim=(0, max(mel.shape[1] for mel in mels.values())))
    return figure


def waveform_figure(signals: Mapping[str, Tensor], sample_rate: int) -> Figure:
    """Titled `(samples,)` signals on the same scales: whole, and where the first is loudest."""
    figure = Figure(figsize=(10, 1.8 * len(signals)), layout="constrained")
    rows = figure.subplots(
        len(signals), 2, squeeze=False, sharex="col", sharey=True, width_ratios=[2, 1]
    )
    peak = int(next(iter(signals.values())).abs().argmax())
    reach = sample_rate // 60
    for (whole, close), (title, signal) in zip(rows, signals.items(), strict=True):
        samples = signal.float().cpu().numpy()
        seconds = np.arange(len(signal)) / sample_rate
        near = slice(max(0, peak - reach), peak + reach)
        whole.plot(seconds, samples, linewidth=0.4)
        close.plot(seconds[near], samples[near], linewidth=0.8)
        whole.set(title=title)
    for axes in rows[-1]:
        axes.set(xlabel="seconds")
    return figure
