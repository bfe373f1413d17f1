import json
import re

import librosa
import numpy as np
import onnxruntime
import pytest
import torch
from mock_hub import serving
from stand_ins import write_model
from support import call, succeeds
from vocoders import GANS, card_of, sentence, train, untrained

import export
from inference.formats.sources import read_model
from inference.vocoder import Vocoder
from models.vocoders.discriminators import Discriminators
from utils.errors import UserError
from utils.model_folder import read_card
from utils.settings import USUAL_MELS
from utils.spectrograms import Spectrograms

V1 = {
    "resblock": "1",
    "upsample_rates": [8, 8, 2, 2],
    "upsample_kernel_sizes": [16, 16, 4, 4],
    "upsample_initial_channel": 32,
    "resblock_kernel_sizes": [3, 7, 11],
    "resblock_dilation_sizes": [[1, 3, 5]] * 3,
    "num_mels": 80,
    "n_fft": 1024,
    "hop_size": 256,
    "win_size": 1024,
    "sampling_rate": 22050,
    "fmin": 0,
    "fmax": 8000,
    "fmax_for_loss": None,
}
V3 = V1 | {
    "resblock": "2",
    "upsample_rates": [8, 8, 4],
    "upsample_kernel_sizes": [16, 16, 8],
    "resblock_kernel_sizes": [3, 5, 7],
    "resblock_dilation_sizes": [[1, 2], [2, 6], [3, 12]],
}


def with_old_weight_norm_names(network):
    """The state under the names of the weight normalisation of the time."""
    names = {
        "parametrizations.weight.original0": "weight_g",
        "parametrizations.weight.original1": "weight_v",
    }
    state = network.state_dict().items()
    return {re.sub("|".join(names), lambda m: names[m[0]], name): tensor for name, tensor in state}


def write_official(folder, config=V1, name="g_00001000"):
    """Coqui's generator has the official one's modules."""
    from TTS.vocoder.models.hifigan_generator import HifiganGenerator

    torch.manual_seed(0)
    keys = ["resblock", "resblock_dilation_sizes", "resblock_kernel_sizes", "upsample_kernel_sizes"]
    keys += ["upsample_initial_channel", "upsample_rates"]
    generator = HifiganGenerator(80, 1, *(config[key] for key in keys))
    for key, parameter in generator.named_parameters():
        if key.endswith("original0"):
            parameter.data *= 1 + torch.rand_like(parameter)
    content = {"generator": with_old_weight_norm_names(generator)}
    torch.save(content, folder / name, _use_new_zipfile_serialization=False)
    (folder / "config.json").write_text(json.dumps(config))
    return generator


def write_speecht5(folder, **sizes):
    from transformers import SpeechT5HifiGan, SpeechT5HifiGanConfig

    torch.manual_seed(0)
    model = SpeechT5HifiGan(SpeechT5HifiGanConfig(upsample_initial_channel=64, **sizes)).eval()
    for module in model.modules():  # its usual start is so faint that any import would match
        if hasattr(module, "reset_parameters"):
            module.reset_parameters()
            module.weight.data *= 1.5
    model.mean.normal_(-2, 0.5)
    model.scale.uniform_(0.5, 1)
    model.save_pretrained(folder)
    return model


@pytest.mark.parametrize(
    ("config", "name", "path"),
    [(V1, "g_00001000", "g_00001000"), (V3, "generator_v3", "."), (V1, "mine.pt", "mine.pt")],
)
def test_an_official_checkpoint_sounds_as_it_did(tmp_path, config, name, path):
    reference = write_official(tmp_path, config, name)
    vocoder = Vocoder.load(tmp_path / path)
    mel = Spectrograms(vocoder.audio).mel(sentence()[None, None, :8192])
    expected = reference(mel)[0, 0].detach()
    assert expected.std() > 0.02
    torch.testing.assert_close(vocoder.vocode(mel[0]), expected, atol=1e-4, rtol=0)
    assert vocoder.audio == USUAL_MELS


def test_both_kinds_are_fetched_from_a_hub_with_what_they_need(tmp_path, monkeypatch):
    write_speecht5(tmp_path / "hub/generator")
    (tmp_path / "hub/generator/preprocessor_config.json").write_text('{"fmin": 0}')
    write_official(tmp_path / "hub")
    (tmp_path / "hub/do_00001000").write_text("damaged")
    with serving(monkeypatch, tmp_path / "cache") as hub:
        hub.publish(tmp_path / "hub")
        assert Vocoder.load("hf://me/vocoders/generator").audio.f_min == 0
        assert Vocoder.load("hf://me/vocoders/g_00001000").audio == USUAL_MELS
        with pytest.raises(UserError, match=r"cache/.*/do_00001000"):
            read_model("hf://me/vocoders/g_00001000", for_training=True)


def test_the_hifigan_mel_is_as_its_authors_define_it():
    audio = sentence().numpy() / 100  # so quiet that the floors matter
    spectrum = librosa.stft(np.pad(audio, 384, "reflect"), n_fft=1024, hop_length=256, center=False)
    filters = librosa.filters.mel(sr=22050, n_fft=1024, n_mels=80, fmax=8000)
    expected = np.log(np.maximum(filters @ np.sqrt(np.abs(spectrum) ** 2 + 1e-9), 1e-5))
    found = Spectrograms(USUAL_MELS).mel(torch.from_numpy(audio)[None, None])[0]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_official_discriminators_score_as_they_did_and_go_on_training(tmp_path, corpus):
    from TTS.vocoder.models.hifigan_discriminator import HifiganDiscriminator

    write_official(tmp_path)
    reference = HifiganDiscriminator()
    real, fake = torch.randn(2, 1, 1, 1000)
    reference(real)  # a step of the spectral norm's estimate
    parts = {name: with_old_weight_norm_names(getattr(reference, name)) for name in ("mpd", "msd")}
    torch.save(parts | {"steps": 1000}, tmp_path / "do_00001000")
    stored = read_model(tmp_path, for_training=True)
    loaded = Discriminators(**stored.sections["discriminator"]).eval()
    loaded.load_state_dict(stored.network("discriminator"))
    with torch.no_grad():
        expected = reference.eval()(fake)[0]
        found = loaded(real, fake)[1].scores
    for score, wanted in zip(found[3:] + found[:3], expected, strict=True):
        torch.testing.assert_close(score[:, :, 0].T.flatten(), wanted[0], atol=1e-5, rtol=1e-3)

    settings = [f"pretrained_model={tmp_path / 'g_00001000'}", "validate_every=null"]
    settings += ["max_steps=1", "batch_size=1", "segment_frames=4"]
    output = succeeds(train("vocoder_vocos_small", corpus, tmp_path / "run", *settings))
    assert "pretrained_model is a hifigan" in output
    assert re.search("Loaded decoder.*discriminator", output)
    assert read_card(tmp_path / "run/model").model == stored.card.model


@pytest.mark.parametrize("normalised", [True, False])
def test_speecht5s_vocoder_and_mels_match_transformers(tmp_path, normalised):
    from transformers import SpeechT5FeatureExtractor

    reference = write_speecht5(tmp_path, normalize_before=normalised)
    audio = sentence()[:12_800]
    audio = audio + 1e-3 * torch.randn_like(audio)
    mel = SpeechT5FeatureExtractor()(audio_target=audio.numpy(), sampling_rate=16000)
    mel = torch.tensor(mel["input_values"][0])
    vocoder = Vocoder.load(tmp_path)
    expected = reference(mel).detach()
    assert expected.std() > 0.05
    torch.testing.assert_close(vocoder.vocode(mel.T), expected, atol=1e-4, rtol=0)
    our_mel = Spectrograms(vocoder.audio).mel(audio[None, None])[0]
    torch.testing.assert_close(our_mel.T, mel[:-1], atol=1e-3, rtol=0)


def test_another_speecht5_vocoder_needs_its_mels_described(tmp_path):
    write_speecht5(tmp_path, model_in_dim=64)
    with pytest.raises(UserError, match=r"64 mels.*preprocessor_config\.json"):
        Vocoder.load(tmp_path)
    (tmp_path / "preprocessor_config.json").write_text('{"num_mel_bins": 64, "fmax": 8000}')
    assert Vocoder.load(tmp_path).audio.f_max == 8000


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        (None, "needs its config beside it"),
        (V3, "has another model's config"),
        (V1 | {"hop_size": 300}, "do not multiply to hop_size"),
        (V1 | {"fmax": 20000}, r"config\.json.*f_max must"),
        ({key: V1[key] for key in V1 if key != "n_fft"}, r"config\.json: n_fft"),
    ],
)
def test_a_wrong_config_beside_a_checkpoint_is_named(tmp_path, config, expected):
    write_official(tmp_path)
    (tmp_path / "config.json").unlink()
    if config:
        (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UserError, match=expected):
        Vocoder.load(tmp_path / "g_00001000")


@pytest.mark.parametrize("recipe", [name for name in GANS if not name.endswith("v2")])
def test_generators_export_to_onnx(tmp_path, recipe):
    vocoder = untrained(recipe)
    path = tmp_path / "vocoder.onnx"
    write_model(tmp_path / "model", card_of(recipe), vocoder.model)
    succeeds(call(export.main, tmp_path, "--format=onnx", "-o", path))
    session = onnxruntime.InferenceSession(path)
    inputs = {"mel": Spectrograms(vocoder.audio).mel(sentence()[None, None, : 33 * 256])}
    if "parallel" in recipe:
        inputs["noise"] = torch.randn(1, 1, 33 * 256)
    (audio,) = session.run(["audio"], {name: tensor.numpy() for name, tensor in inputs.items()})
    np.testing.assert_allclose(audio, vocoder.model(*inputs.values()).detach(), atol=1e-4)
    stated = json.loads(session.get_modelmeta().custom_metadata_map["voxloop.audio"])
    assert stated == vocoder.audio.model_dump()


def test_the_source_filter_vocoder_exports_to_onnx(tmp_path):
    vocoder = untrained("vocoder")
    path = tmp_path / "vocoder.onnx"
    write_model(tmp_path / "model", card_of("vocoder"), vocoder.model)
    succeeds(call(export.main, tmp_path, "--format=onnx", "-o", path))
    mel = Spectrograms(vocoder.audio).mel(sentence()[None, None, : 33 * 256])
    (audio,) = onnxruntime.InferenceSession(path).run(["audio"], {"mel": mel.numpy()})
    np.testing.assert_allclose(audio[0, 0], vocoder.vocode(mel[0]), atol=1e-3)


def test_what_cannot_be_exported_is_refused(tmp_path, trained, monkeypatch):
    def refusal(model, kind="onnx"):
        result = call(export.main, model, "--format", kind, "-o", tmp_path / "out.onnx")
        assert result.exit_code == 1
        assert not list(tmp_path.glob("*out.onnx*"))
        return result.output

    for recipe in ("vocoder_vocos_small", "vocoder_wavegrad"):
        write_model(tmp_path / recipe, card_of(recipe), untrained(recipe).model)
    assert "this is a wavegrad" in refusal(tmp_path / "vocoder_wavegrad")
    assert "onnx is for vocoders" in refusal(trained)
    assert "of kind 'vocoder'" in refusal(tmp_path / "vocoder_vocos_small", "piper")
    irfft = np.fft.irfft  # which only the export uses
    monkeypatch.setattr(np.fft, "irfft", lambda *arguments: -irfft(*arguments))
    assert "Nothing was exported" in refusal(tmp_path / "vocoder_vocos_small")
