"""Figures for validation. They bypass pyplot, so they need no display and leak no windows."""

from collections.abc import Mapping

from matplotlib.figure import Figure
from torch import Tensor


def alignment_figure(alignment: Tensor, title: str) -> Figure:
    """`(frames, tokens)` weights; a trained model shows an uneven diagonal."""
    figure = Figure(figsize=(8, 4), layout="constrained")
    axes = figure.subplots()
    axes.imshow(
        alignment.T.float().cpu().numpy(), origin="lower", aspect="auto", interpolation="nearest"
    )
    axes.set(xlabel="frame", ylabel="token", title=title)
    return figure


def mel_figure(mels: Mapping[str, Tensor]) -> Figure:
    """Titled `(mels, frames)` spectrograms, one above the other on the same scales."""
    figure = Figure(figsize=(8, 2.2 * len(mels)), layout="constrained")
    rows = figure.subplots(len(mels), squeeze=False, sharex=True)[:, 0]
    for axes, (title, mel) in zip(rows, mels.items(), strict=True):
        axes.imshow(
            mel.float().cpu().numpy(), origin="lower", aspect="auto", vmin=-9, vmax=2, cmap="magma"
        )
        axes.set(ylabel="mel band", title=title)
    rows[-1].set(xlabel="frame", xlim=(0, max(mel.shape[1] for mel in mels.values())))
    return figure
