"""The GAN vocoders and their discriminators. Coqui TTS's networks are the references."""

import librosa
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import firwin, freqz
from torch import nn
from torch.nn.utils import parametrize
from torch.testing import assert_close
from vocoders import GANS, card_of, sentence, untrained

from inference.scoring.judges.copies import mel_distance, stoi
from inference.vocoder import Vocoder
from models.vocoders.building import build_vocoder
from models.vocoders.conditioning import SmoothUpsampler, standardised
from models.vocoders.discriminators import Discriminators
from models.vocoders.inverse_stft import InverseStft
from models.vocoders.pqmf import merge_bands, split_bands
from models.vocoders.vocos import MelPrior
from utils.settings import USUAL_MELS, AudioSettings
from utils.spectrograms import Spectrograms


def convolutions(network):
    """In order, with weight normalisation folded."""
    for module in list(network.modules()):
        if parametrize.is_parametrized(module):
            parametrize.remove_parametrizations(module, "weight")
    return [module for module in network.modules() if isinstance(module, nn.modules.conv._ConvNd)]


def size(network):
    convolutions(network)
    return sum(parameter.numel() for parameter in network.parameters())


def copy_weights(sources, targets):
    for source, target in zip(sources, targets, strict=True):
        target.load_state_dict(source.state_dict())


def decibels(signal, copy):
    return 10 * torch.log10(signal.square().sum() / (signal - copy).square().sum())


@pytest.mark.parametrize(
    ("recipe", "published"),
    [
        ("hifigan_v1", 13_926_017),
        ("hifigan_v2", 925_985),
        ("hifigan_v3", 1_462_273),
        ("vocos", pytest.approx(13.5e6, abs=0.05e6)),
        ("melgan", pytest.approx(4.26e6, abs=0.005e6)),
    ],
)
def test_generators_have_their_published_sizes(recipe, published):
    assert size(build_vocoder(card_of(f"vocoder_{recipe}", tiny=False))) == published


@pytest.mark.parametrize("recipe", GANS)
def test_every_weight_is_used_and_batch_items_stay_apart(recipe):
    generator, mel = untrained(recipe).model.train(), torch.randn(2, 80, 9) - 5
    noise = [torch.randn(2, 1, 9 * 256)] if "parallel" in recipe else []
    audio = generator(mel, *noise)
    assert audio.shape == (2, 1, 9 * 256)
    assert_close(generator(mel[1:], *(batch[1:] for batch in noise)), audio[1:])
    audio.square().sum().backward()
    assert not [name for name, weight in generator.named_parameters() if weight.grad is None]


@pytest.mark.parametrize("recipe", ["vocoder_melgan", "vocoder_multiband_melgan"])
def test_melgan_matches_coqui(recipe):
    from TTS.vocoder.models.melgan_generator import MelganGenerator

    melgan = untrained(recipe).model
    sizes = card_of(recipe).model["melgan"]
    reference = MelganGenerator(
        out_channels=4 if sizes["multi_band"] else 1,
        base_channels=sizes["channels"],
        upsample_factors=sizes["upsample_rates"],
        num_res_blocks=len(sizes["dilations"]),
    )
    in_our_order = []
    for layer in reference.layers:
        if hasattr(layer, "blocks"):
            for block, shortcut in zip(layer.blocks, layer.shortcuts, strict=True):
                in_our_order += convolutions(block) + convolutions(shortcut)
        else:
            in_our_order += convolutions(layer)
    copy_weights(in_our_order, convolutions(melgan))
    mel = torch.randn(2, 80, 9) - 5
    signals = reference(standardised(mel).mT)
    assert_close(melgan(mel), merge_bands(signals) if sizes["multi_band"] else signals)


def test_parallel_wavegan_hears_noise_as_far_as_its_dilations_reach():
    generator = untrained("vocoder_parallel_wavegan", "model.parallel_wavegan.channels=16").model
    noise = torch.randn(1, 1, 1024, requires_grad=True)
    generator(torch.randn(1, 80, 4) - 5, noise)[0, 0, 500].backward()
    assert noise.grad[0, 0].nonzero()[:, 0].tolist() == list(range(500 - 7, 500 + 7 + 1))


@given(st.lists(st.integers(1, 5), min_size=1, max_size=3))
def test_smooth_upsampling_is_a_repeat_and_a_filter(rates):
    upsampler, x = SmoothUpsampler(rates), torch.randn(1, 12, 1)
    expected = x[0, :, 0].numpy()
    for rate, taps in zip(rates, upsampler.filters, strict=True):
        nn.init.normal_(taps)
        expected = np.correlate(expected.repeat(rate), taps.tolist(), "same")
    np.testing.assert_allclose(upsampler(x)[0, :, 0].detach(), expected, atol=1e-4)


def test_pqmf_gives_back_noise_and_speech_within_55_decibels():
    noise = torch.randn(20_000, generator=torch.Generator().manual_seed(0))
    for signal in (noise, sentence()[:20_000]):
        signal = nn.functional.pad(signal, (64, 64))[None, None]
        assert decibels(signal, merge_bands(split_bands(signal))) > 55
    bands = nn.functional.pad(noise.view(1, 4, -1), (16, 16))
    assert decibels(bands, split_bands(merge_bands(bands))) > 55


@pytest.mark.parametrize("band", range(4))
def test_each_pqmf_band_holds_its_quarter_of_the_spectrum(band):
    frequency = np.pi * (band + 0.4) / 4
    bands = split_bands(torch.cos(frequency * torch.arange(8000))[None, None])[0, :, 100:-100]
    prototype = firwin(63, 0.142, window=("kaiser", 9), scale=False)
    gain = abs(freqz(prototype, worN=[0.1 * np.pi / 4])[1][0])
    amplitudes = (2 * bands.square().mean(1)).sqrt()
    assert amplitudes[band] == pytest.approx(gain, rel=0.01)
    assert amplitudes.sum() - amplitudes[band] < 0.01


@pytest.mark.parametrize(
    "audio",
    [
        AudioSettings(),
        AudioSettings(n_fft=2048, win_length=1200, hop_length=300),
        AudioSettings(mel_convention="speecht5"),
    ],
)
def test_the_inverse_stft_undoes_librosas(audio):
    signal = torch.randn(20 * audio.hop_length)
    padded = np.pad(signal, Spectrograms(audio).margins, "reflect")
    sizes = audio.model_dump(include={"n_fft", "hop_length", "win_length"})
    spectrum = torch.from_numpy(librosa.stft(padded, **sizes, center=False).T)[None]
    assert_close(InverseStft(audio)(spectrum.real, spectrum.imag)[0, 0], signal)


@pytest.mark.parametrize("convention", ["hifigan", "speecht5"])
def test_the_mel_prior_is_near_the_true_magnitudes(convention):
    audio = AudioSettings(f_max=8000, mel_convention=convention)
    spectrograms = Spectrograms(audio)
    linear = spectrograms.linear(sentence()[None, None])
    prior = MelPrior(audio)(spectrograms.to_mel(linear)).exp().mT
    assert decibels(linear, prior) > 10


def test_griffin_lim_is_as_good_as_librosas():
    torch.manual_seed(0)
    speech = sentence()[: 150 * 256].numpy()
    actual = Vocoder.griffin_lim(USUAL_MELS).copy(torch.from_numpy(speech)).numpy()
    sizes = {"sr": 22050, "n_fft": 1024, "fmax": 8000, "power": 1}
    mel = librosa.feature.melspectrogram(y=speech, hop_length=256, n_mels=80, **sizes)
    magnitudes = librosa.feature.inverse.mel_to_stft(mel, **sizes)
    reference = librosa.griffinlim(magnitudes, hop_length=256, length=len(speech), random_state=0)
    assert stoi(speech, actual, 22050) > stoi(speech, reference, 22050) - 0.01
    assert mel_distance(speech, actual, 22050) < mel_distance(speech, reference, 22050) + 0.02


def test_melgans_and_parallel_wavegans_discriminators_match_coqui():
    from TTS.vocoder.models.melgan_multiscale_discriminator import MelganMultiscaleDiscriminator
    from TTS.vocoder.models.parallel_wavegan_discriminator import ParallelWaveganDiscriminator

    discriminators = Discriminators([], scales=3, scale_design="melgan", dilated_layers=9)
    scales = MelganMultiscaleDiscriminator(max_channels=512, pooling_padding=1)
    for scale in scales.discriminators:
        scale.layers[0][0] = nn.ZeroPad1d(7)  # where it reflects, and our discriminators do not
    dilated = ParallelWaveganDiscriminator()
    copy_weights(convolutions(nn.ModuleList([scales, dilated])), convolutions(discriminators))
    real, fake = torch.randn(2, 1, 1, 1024)
    for audio, output in zip((real, fake), discriminators(real, fake), strict=True):
        expected = [score.mT for score in (*scales(audio)[0], dilated(audio))]
        assert_close(output.scores, expected)


def test_random_windows_match_coqui_in_size():
    from TTS.vocoder.models.random_window_discriminator import RandomWindowDiscriminator

    discriminators = Discriminators([], scales=0, windows=[512, 1024, 2048, 4096, 8192])
    assert size(discriminators) == size(RandomWindowDiscriminator(80, 256))


@pytest.mark.parametrize(("hop", "window"), [(256, 1024), (300, 1800)])
def test_a_random_window_moves_and_sees_the_mel_of_its_own_samples(hop, window):
    torch.manual_seed(0)
    discriminators = Discriminators([], 256, scales=0, windows=[window], hop_length=hop)
    starts = set()
    for _ in range(8):
        audio = torch.randn(1, 1, 12 * hop, requires_grad=True)
        mel = torch.randn(1, 80, 12, requires_grad=True)
        unconditional, conditional = discriminators(audio, audio, mel)[1].scores
        assert torch.autograd.grad(unconditional.sum(), mel, allow_unused=True) == (None,)
        conditional.sum().backward()
        heard = audio.grad.view(12, hop).any(1)
        assert heard.tolist() == mel.grad[0].any(0).tolist()
        assert heard.sum() == window // hop
        starts.add(int(heard.nonzero()[0]))
    assert len(starts) > 2
