"""Small models in other tools' formats, built and saved by those tools' own code."""

import json
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
from piper_reference import piper

VOICES = "hf://rhasspy/piper-voices/en/"
JOHN = VOICES + "en_US/john/medium/en_US-john-medium.onnx"
LJSPEECH = VOICES + "en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
CORI = VOICES + "en_GB/cori/high/en_GB-cori-high.onnx"

SIZES = {
    "inter_channels": 8,
    "hidden_channels": 16,
    "filter_channels": 24,
    "n_heads": 4,
    "n_layers": 2,
    "upsample_initial_channel": 16,
    "upsample_rates": (16, 4, 4),
    "upsample_kernel_sizes": (32, 8, 4),
    "resblock_kernel_sizes": (3, 5),
    "resblock_dilation_sizes": ((1, 4), (2, 3)),
}
QUICK_REBUILD = "rebuild={sentences: 4, posterior_layers: 2, posterior_steps: 3, duration_steps: 3}"


@torch.no_grad()
def perturbed(network):
    """Adds noise, since layers that start at zero or at one would hide a misread tensor."""
    torch.manual_seed(0)
    for parameter in network.parameters():
        parameter += 0.05 * torch.randn_like(parameter)
    return network.eval()


def small_piper(speakers=1, **settings):
    torch.manual_seed(0)
    speaker_width = {"gin_channels": 8} if speakers > 1 else {}
    model = piper(num_speakers=speakers, **SIZES | speaker_width | settings)
    perturbed(model.model_g)
    return model


def write_piper_config(path, speakers=()):
    from piper.config import PhonemeType, PiperConfig
    from piper.phoneme_ids import DEFAULT_PHONEME_ID_MAP

    config = PiperConfig(
        num_symbols=256,
        num_speakers=max(1, len(speakers)),
        sample_rate=22050,
        espeak_voice="en-gb",
        phoneme_id_map=DEFAULT_PHONEME_ID_MAP,
        phoneme_type=PhonemeType.ESPEAK,
        speaker_id_map={name: index for index, name in enumerate(speakers)},
        noise_scale=0.5,
        length_scale=1.25,
    )
    path.write_text(json.dumps(config.to_dict()), encoding="utf-8")


def write_piper_checkpoint(model, path):
    """One step of Piper's optimisers, and then Lightning's own checkpoint."""
    import lightning

    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.strategy.connect(model)
    model.trainer = trainer
    trainer.strategy.setup_optimizers(trainer)
    for parameter in model.model_g.parameters():
        parameter.grad = torch.randn_like(parameter)
    trainer.optimizers[0].step()
    model.hparams["dataset"] = Path("corpus")  # published checkpoints hold paths
    trainer.save_checkpoint(path)
    return trainer.optimizers[0]


def write_piper_onnx(model, path):
    """Runs Piper's export script, on the torch exporter that made the published voices."""
    from piper.train import export_onnx

    with (
        mock.patch.object(export_onnx.VitsModel, "load_from_checkpoint", return_value=model),
        mock.patch.object(sys, "argv", ["", "--checkpoint=unused", f"--output-file={path}"]),
        mock.patch("torch.onnx.export", partial(torch.onnx.export, dynamo=False)),
    ):
        export_onnx.main()


def write_original(model, folder, **changes):
    """Saves Piper's networks, which are the original VITS's, in the original's files."""
    saved = {"model": model.model_g.state_dict(), "iteration": 3, "learning_rate": 2e-4}
    torch.save(saved | {"optimizer": None}, folder / "G_100.pth")
    data = {"sampling_rate": 22050, "filter_length": 1024, "hop_length": 256, "win_length": 1024}
    data |= {"mel_fmax": None, "add_blank": True, "text_cleaners": ["english_cleaners2"]}
    config = {"data": data | changes, "model": SIZES}
    (folder / "config.json").write_text(json.dumps(config), encoding="utf-8")
    return folder / "G_100.pth"


def write_transformers(folder, speakers=1, language="eng", **settings):
    transformers = pytest.importorskip("transformers")
    # As in MMS-TTS, id 0 is both the blank and a letter.
    letters = "k'abcdefghijlmnopqrstuvwxyzäţ -"
    folder.mkdir(exist_ok=True)
    ids = {letter: index for index, letter in enumerate(letters)}
    (folder / "vocab.json").write_text(json.dumps(ids))
    tokenizer = transformers.VitsTokenizer(
        str(folder / "vocab.json"), pad_token="k", language=language, phonemize=False
    )
    config = transformers.VitsConfig(
        vocab_size=len(letters),
        hidden_size=16,
        num_hidden_layers=2,
        ffn_dim=24,
        flow_size=8,
        upsample_initial_channel=32,
        resblock_kernel_sizes=[3, 5],
        resblock_dilation_sizes=[[1, 3, 5], [1, 2, 4]],
        prior_encoder_num_wavenet_layers=2,
        posterior_encoder_num_wavenet_layers=2,
        num_speakers=speakers,
        speaker_embedding_size=8 if speakers > 1 else 0,
        noise_scale=0.0,
        noise_scale_duration=0.0,
        **settings,
    )
    torch.manual_seed(0)
    model = perturbed(transformers.VitsModel(config))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return model, tokenizer


def onnx_audio(path, tokens, length_scale=1.0, speaker_id=None):
    import onnxruntime

    inputs = {
        "input": np.array([tokens]),
        "input_lengths": np.array([len(tokens)]),
        "scales": np.array([0, length_scale, 0], np.float32),
    }
    if speaker_id is not None:
        inputs["sid"] = np.array([speaker_id])
    return onnxruntime.InferenceSession(path).run(None, inputs)[0].ravel()


def assert_same_audio(audio, expected, within=1e-4):
    expected = np.asarray(expected).ravel()
    assert expected.std() > 1e-3, "silence would match anything"
    np.testing.assert_allclose(audio, expected, atol=within, rtol=0)
