import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from vocoders import GANS, TINY, card_of, sentence, untrained

import inference.vocoder
from inference.schedule_search import search_schedule
from inference.scoring.judges.copies import mel_distance, pesq, stoi
from inference.vocoder import Vocoder
from models.vocoders.building import build_vocoder
from utils.settings import USUAL_MELS
from utils.spectrograms import Spectrograms


@pytest.fixture
def short_windows(monkeypatch):
    monkeypatch.setattr(inference.vocoder, "WINDOW_FRAMES", 70)


@pytest.mark.parametrize("recipe", TINY)
@pytest.mark.parametrize("samples", [1, 255, 5000])
def test_a_copy_is_exactly_as_long_as_its_input(recipe, samples):
    copy = untrained(recipe).copy(sentence()[:samples])
    assert copy.shape == (samples,)
    assert copy.isfinite().all()


@pytest.mark.parametrize(
    "recipe", ["vocoder_vocos_small", "vocoder_hifigan_v1", "vocoder_multiband_melgan"]
)
def test_windows_give_what_one_pass_would(recipe, short_windows):
    vocoder = untrained(recipe)
    audio = torch.cat([sentence(0), sentence(1)])[: 340 * 256]
    mel = Spectrograms(vocoder.audio).mel(audio[None, None])
    whole = vocoder.model(mel)[0, 0].detach()
    torch.testing.assert_close(torch.cat(list(vocoder.stream_copy(audio.split(7001)))), whole)
    torch.testing.assert_close(torch.cat(list(vocoder.stream(mel[0].split(33, dim=1)))), whole)


@pytest.mark.parametrize("recipe", GANS)
def test_no_full_size_generator_sees_beyond_a_windows_context(recipe):
    generator = build_vocoder(card_of(recipe, tiny=False)).requires_grad_(False)
    mel = torch.full((1, 80, 44), -5.0, requires_grad=True)
    generator(mel)[0, 0, : 4 * 256].sum().backward()
    assert mel.grad[0, :, 4].any()
    assert not mel.grad[0, :, 40:].any()


class Levels(nn.Module):
    """Gives each frame's first band as a steady level, and notes how much it was given."""

    def __init__(self):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(()))
        self.longest = 0

    def forward(self, mel):
        self.longest = max(self.longest, mel.shape[2])
        return mel[:, :1].repeat_interleave(256, dim=2)


@given(st.integers(1, 4000), st.integers(100, 3000))
def test_any_length_streams_in_order_and_in_bounded_windows(frames, block):
    mel = torch.rand(80, frames)
    model = Levels()
    audio = torch.cat(list(Vocoder(model, USUAL_MELS).stream(mel.split(block, dim=1))))
    torch.testing.assert_close(audio, mel[0].repeat_interleave(256))
    assert model.longest < 1024 + 3 * 64


def test_a_stream_reads_only_a_little_ahead():
    blocks = iter([torch.zeros(80, 100)] * 1000)
    next(Vocoder(Levels(), USUAL_MELS).stream(blocks))
    assert len(list(blocks)) > 980


@pytest.mark.parametrize("convention", ["vits", "speecht5"])
def test_a_copy_lies_where_its_input_did(convention, short_windows):
    audio = torch.zeros(300 * 256)
    places = [5000, 70 * 256 + 100, 60_000]
    for place in places:
        audio[place - 400 : place + 400] = 0.2 * torch.randn(800) * torch.hann_window(800)
    settings = USUAL_MELS.model_copy(update={"mel_convention": convention})
    copy = Vocoder.griffin_lim(settings).copy(audio)
    for place in places:
        near = torch.arange(place - 2000, place + 2000)
        powers = [signal[near] ** 2 for signal in (audio, copy)]
        middles = [(power * near).sum() / power.sum() for power in powers]
        assert abs(middles[0] - middles[1]) < 64


@pytest.mark.parametrize(("envelope", "first"), [(False, 1e-5), (True, 0.03)])
def test_the_search_finds_the_schedule_that_a_model_needs(envelope, first):
    """The stand-in's output is right only if the two variances are `first` and 0.3."""
    vocoder = untrained("vocoder_wavegrad", f"model.wavegrad.envelope={envelope}")
    audio = 0.1 * torch.randn(32 * 256)

    def synthesize(_, schedule):
        misses = abs(math.log(schedule[0] / first)) + abs(math.log(schedule[1] / 0.3))
        return audio[None, None] * math.exp(-misses)

    class Clip:
        def audio(self):
            return audio.numpy()

    vocoder.model.synthesize = synthesize
    assert search_schedule(vocoder, [Clip()], 22050, steps=2) == pytest.approx([first, 0.3], 0.25)


def test_scores_of_copies_fall_with_noise_and_say_when_they_cannot_tell():
    audio = sentence().numpy()
    noise = np.random.default_rng(0).standard_normal(len(audio), np.float32)
    copies = [audio + level * noise for level in (0, 0.003, 0.1)]
    for score, best in [(stoi, 1), (pesq, 4.644)]:
        scores = [score(audio, copy, 22050) for copy in copies]
        assert scores[0] == pytest.approx(best, abs=1e-3)
        assert scores[0] > scores[1] > scores[2]
    assert mel_distance(noise, noise / 2, 22050) == pytest.approx(math.log(2), abs=1e-3)
    assert pesq(audio, 0 * audio, 22050) == 1
    for score in (stoi, pesq, mel_distance):
        assert math.isnan(score(audio[:900], audio[:900], 22050))
