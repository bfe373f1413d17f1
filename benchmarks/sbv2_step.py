"""Times our generator's forward and backward pass beside the style-bert-vits2 package's.

Both have the same weights and batches, and take turns in one process. The package is AGPL software,
which is installed and run, never copied.
"""

import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import soundfile
import torch
from common import ROOT, real_rows
from safetensors.torch import save_file
from torch import Tensor, nn

from data.audio.conversion import resample
from data.batches.speech import Example, SpeechBatch, collate
from data.text.front_ends import FrontEnd
from data.text.symbols import MULTILINGUAL_SYMBOLS
from inference.conditioning.text_features import TextExtras, per_token_tensors
from inference.formats.sources import read_model
from inference.formats.style_bert_vits2.config import BERT_CHANNELS, STYLE_CHANNELS, sbv2_config
from models.vits.losses import kl_loss
from models.vits.model import build_vits
from models.vits.settings import InputSettings
from training.vits.settings import VitsRunSettings
from utils.config import load_sections
from utils.model_folder import ModelCard
from utils.run.hardware.accelerator import start_accelerator
from utils.spectrograms import Spectrograms

Loss = Callable[[SpeechBatch], Tensor]


@click.command(context_settings={"show_default": True})
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.option("--batch-size", default=2)
@click.option("--batches", default=10, help="Timed for each, after one to warm up.")
def main(corpus: Path, batch_size: int, batches: int) -> None:
    """On the first clips of an English CORPUS, with random BERT features and style vectors."""
    for kind in ("standard", "jp_extra"):
        config = load_sections(VitsRunSettings, ROOT / f"Configs/style_bert_vits2_{kind}.yml")
        start_accelerator(config)  # its allocator settings then serve both
        peers = _peers(config, kind == "jp_extra")
        times: dict[str, list[float]] = {name: [] for name in peers}
        for number, batch in enumerate(_batches(corpus, config, batch_size, batches + 1)):
            for name, (network, loss) in sorted(peers.items(), reverse=number % 2 == 1):
                network.zero_grad()
                began = time.perf_counter()
                torch.autograd.backward(loss(batch))
                if number:  # the first batch warms up
                    times[name].append(time.perf_counter() - began)
        ratios = [peer_time / our_time for our_time, peer_time in zip(*times.values(), strict=True)]
        medians = (f"{name} {statistics.median(seconds):.2f} s" for name, seconds in times.items())
        print(
            f"{kind}: {', '.join(medians)}; ratio {statistics.median(ratios):.2f} "
            f"({min(ratios):.2f} to {max(ratios):.2f})"
        )


def _peers(config: VitsRunSettings, jp_extra: bool) -> dict[str, tuple[nn.Module, Loss]]:
    """A mean stands in for the losses on the audio, which are no part of the generator."""
    peer = _peer_generator(config, jp_extra)
    with tempfile.TemporaryDirectory() as folder:
        save_file(peer.state_dict(), Path(folder, "G_0.safetensors"))
        stored = read_model(Path(folder, "G_0.safetensors"), for_training=True)
        ours = build_vits(stored.card)
        ours.load_state_dict(stored.weights)

    def our_loss(batch: SpeechBatch) -> Tensor:
        text, sound = (batch.tokens, batch.token_lengths), (batch.spectrogram, batch.frame_lengths)
        options = {"extras": batch.extras, "alignment_noise": 0.01}
        output = ours(*text, *sound, batch.speaker_ids, config.segment_frames, **options)
        kl = kl_loss(output.flowed, output.posterior, output.prior, output.frame_mask)
        return torch.as_tensor(output.audio.abs().mean() + kl + output.duration_loss)

    def peer_loss(batch: SpeechBatch) -> Tensor:
        text, sound = (batch.tokens, batch.token_lengths), (batch.spectrogram, batch.frame_lengths)
        extras = batch.extras
        berts = (extras[f"bert_{language}"].mT for language in config.model.inputs.bert)
        added = extras["tones"], extras["languages"], *berts, extras["style"]
        audio, duration, *_, mask, latents = peer(*text, *sound, batch.speaker_ids, *added)[:7]
        _, flowed, mean, log_std, _, posterior_log_std = latents
        kl = log_std - posterior_log_std + (flowed - mean) ** 2 * (-2 * log_std).exp() / 2
        return torch.as_tensor(audio.abs().mean() + (kl * mask).sum() / mask.sum() + duration.sum())

    return {"voxloop": (ours, our_loss), "style-bert-vits2": (peer, peer_loss)}


def _peer_generator(config: VitsRunSettings, jp_extra: bool) -> Any:
    card = ModelCard.model_construct(
        audio=config.audio, speakers=["only"], model=config.model.model_dump()
    )
    sizes = sbv2_config(card, "", [])["model"]
    with warnings.catch_warnings(action="ignore"):
        from style_bert_vits2.models import models, models_jp_extra

        return (models_jp_extra if jp_extra else models).SynthesizerTrn(
            len(MULTILINGUAL_SYMBOLS),
            config.audio.bins,
            config.segment_frames,
            n_speakers=1,
            use_noise_scaled_mas=True,
            **sizes,
        )


def _batches(corpus: Path, config: VitsRunSettings, size: int, count: int) -> list[SpeechBatch]:
    front_end = FrontEnd(config.text)
    spectrograms = Spectrograms(config.audio)
    table = front_end.stock_symbols()
    examples = []
    tones = TextExtras(InputSettings(), table, config.text.languages)
    for row in real_rows(corpus)[: size * count]:
        samples, rate = soundfile.read(row.audio, dtype="float32")
        samples = resample(samples, rate, config.audio.sample_rate)
        audio = torch.from_numpy(samples)[None]
        (sentence,) = front_end.sentences(row.spoken, "en")
        tokens = torch.tensor(table.encode(sentence.symbols))
        extras = per_token_tensors(tones([sentence])) | {"style": torch.randn(STYLE_CHANNELS)}
        for language in config.model.inputs.bert:
            extras[f"bert_{language}"] = torch.randn(len(tokens), BERT_CHANNELS)
        spectrogram = spectrograms.linear(audio[None])[0]
        examples.append(Example(row.id, 0.0, tokens, audio, spectrogram, 0, extras))
    return [collate(examples[start : start + size]) for start in range(0, len(examples), size)]


if __name__ == "__main__":
    main()
