import numpy as np
import pytest
import scipy.signal
import torch
from hypothesis import given
from hypothesis import strategies as st
from vocoders import sentence, untrained

import inference.vocoder
from models.source_filter.decoder import SourceFilterDecoder
from models.source_filter.excitation import offset_from_pulse, pulse_train, running_phase
from models.source_filter.filters import VaryingFilter, minimum_phase
from models.source_filter.losses import energy_distance, energy_distances, pulse_shape_loss
from models.source_filter.vocoder import PitchReader
from utils.settings import AudioSettings
from utils.spectrograms import Spectrograms

RATE = 22050


def pulses(hertz, samples=RATE):
    frequency = torch.full((1, samples), hertz / RATE)
    return pulse_train(offset_from_pulse(running_phase(frequency)), frequency)[0].numpy()


@given(st.integers(60, 500))
def test_pulses_are_equal_harmonics_with_the_same_power_at_any_pitch(hertz):
    power = np.abs(np.fft.rfft(pulses(hertz))) ** 2  # a bin for each hertz
    harmonics = power[hertz:8000:hertz]
    assert harmonics.sum() > 0.98 * power[1:8000].sum()
    assert harmonics.max() < 1.3 * harmonics.min()
    assert pulses(hertz).std() == pytest.approx(1, rel=0.1)


def test_pulses_keep_their_places_after_ten_minutes():
    frequency = torch.full((1, 600 * RATE), 1 / 128 + 2**-20)
    expected = (600 * RATE * (1 / 128 + 2**-20) + 0.5) % 1 - 0.5
    assert offset_from_pulse(running_phase(frequency))[0, -1] == pytest.approx(expected, abs=1e-5)


def test_a_steady_filter_is_a_convolution():
    taps = scipy.signal.firwin(31, 0.3) * np.exp(-np.arange(31) / 20)
    varying = VaryingFilter(step=64, steps_per_fft=6)
    response = torch.from_numpy(np.fft.rfft(taps, varying.size)).cfloat().expand(1, 20, -1)
    source = torch.randn(1, 20 * 64, generator=torch.Generator().manual_seed(0))
    source[:, :32] = source[:, -32:] = 0  # the ends fade
    filtered = varying(source, response.abs(), response.angle())
    np.testing.assert_allclose(filtered[0], scipy.signal.lfilter(taps, [1], source[0]), atol=1e-5)


def test_the_minimum_phase_is_a_resonators_own():
    _, response = scipy.signal.freqz([1], [1, -1.2, 0.8], 513, include_nyquist=True)
    phase = minimum_phase(torch.from_numpy(np.log(np.abs(response))))
    np.testing.assert_allclose(phase, np.angle(response), atol=1e-6)


@pytest.mark.parametrize("hertz", [90, 230])
def test_an_untrained_decoder_already_has_the_pitch_that_it_is_given(hertz):
    import parselmouth

    torch.manual_seed(0)
    decoder = SourceFilterDecoder(3, 8, 1, RATE, 256)
    audio = decoder(torch.zeros(1, 60, 3), torch.full((1, 60), float(hertz))).detach()
    assert audio.shape == (1, 1, 60 * 256)
    track = parselmouth.Sound(audio[0, 0].numpy(), RATE).to_pitch().selected_array["frequency"]
    assert np.median(track) == pytest.approx(hertz, rel=0.005)


def test_the_energy_distance_is_least_for_as_much_noise_as_the_target_has():
    target, *takes = torch.randn(3, 100_000, generator=torch.Generator().manual_seed(0))
    levels = [0, 0.5, 0.8, 1, 1.2, 2]
    distances = [energy_distance(target, level * torch.stack(takes), 1) for level in levels]
    assert levels[np.argmin(distances)] == 1


def test_only_the_waveform_distance_hears_a_recording_that_is_upside_down():
    real = sentence()[None, None, :8192]
    takes = -real.expand(2, -1, -1, -1)
    spectrograms = Spectrograms(AudioSettings())
    assert energy_distances(real, takes, spectrograms) == pytest.approx((0, 0, 2), abs=0.05)
    assert energy_distances(real, -takes, spectrograms) == pytest.approx((0, 0, 0), abs=1e-6)


def test_the_pulse_shape_loss_hears_phase_and_not_level():
    real, other = torch.randn(2, 1, 1, 20_000, generator=torch.Generator().manual_seed(0))
    losses = [float(pulse_shape_loss(real, fake)) for fake in (real / 3, other, -real)]
    assert losses == pytest.approx([0, 1, 2], abs=0.03)


def test_the_pitch_reader_learns_pitches_that_lie_between_its_bins():
    torch.manual_seed(0)
    reader, frames = PitchReader(4, 16, 1), torch.eye(4)[:, None]
    pitch = torch.tensor([[83.0], [121.5], [166.0], [307.0]])
    optimizer = torch.optim.Adam(reader.parameters(), 0.03)
    for _ in range(150):
        reader.loss(frames, pitch, torch.ones_like(pitch)).backward()
        optimizer.step()
        optimizer.zero_grad()
    torch.testing.assert_close(reader(frames), pitch, rtol=0.003, atol=0)


def test_the_vocoders_pulses_run_on_from_one_window_into_the_next(monkeypatch):
    monkeypatch.setattr(inference.vocoder, "WINDOW_FRAMES", 70)
    vocoder = untrained("vocoder")
    vocoder.model.decoder.stored_noise.zero_()  # each window reads it from its beginning
    audio = torch.cat([sentence(0), sentence(1)])[: 340 * 256]
    mel = Spectrograms(vocoder.audio).mel(audio[None, None])
    whole = vocoder.model.synthesize(mel)[0, 0].detach().clamp(-1, 1)
    assert (vocoder.vocode(mel[0]) - whole).norm() < 0.01 * whole.norm()
