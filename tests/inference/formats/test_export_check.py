import math

import pytest
import torch
from torch import nn

from inference.formats.export_check import TOLERANCE, ExportCheck
from inference.formats.onnx_tracing import trace
from models.source_filter.excitation import Oscillator, offset_from_pulse, pulse_train

SAMPLE_RATE = 22050
FREQUENCY = torch.full((1, 3 * SAMPLE_RATE), 120 / SAMPLE_RATE)


class Pulses(nn.Module):
    """A pulse train that peaks at half of full scale. `spoil` changes it afterwards."""

    def __init__(self, tuning=1.0, spoil=lambda audio: audio):
        super().__init__()
        self.oscillator = Oscillator()
        self.tuning = tuning
        self.spoil = spoil

    def forward(self, frequency):
        offset = offset_from_pulse(self.oscillator(frequency * self.tuning))
        return self.spoil(0.5 * pulse_train(offset, frequency) * frequency.sqrt())


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "pulses.onnx"
    trace(Pulses(), {"frequency": FREQUENCY}, "audio", {}, {}, path)
    return path


def test_a_rounding_error_in_the_pitch_passes_although_it_moves_the_pulses(exported):
    rounded = Pulses(tuning=1 + 1e-5)
    assert (rounded(FREQUENCY) - Pulses()(FREQUENCY)).abs().max() > 100 * TOLERANCE
    assert ExportCheck(rounded, exported)([FREQUENCY]).error < TOLERANCE / 10


PLACES = torch.arange(FREQUENCY.shape[1])
FAULTS = {
    "out of tune": Pulses(tuning=1.0002),
    "louder": Pulses(spoil=lambda audio: 1.01 * audio),
    "upside down": Pulses(spoil=lambda audio: -audio),
    "a sample late": Pulses(spoil=lambda audio: audio.roll(1, 1)),
    "shorter": Pulses(spoil=lambda audio: audio[:, :-1]),
    "a silent frame": Pulses(spoil=lambda audio: audio * (PLACES // 256 != 100)),
    "not a number": Pulses(spoil=lambda audio: audio.masked_fill(PLACES == 100, math.nan)),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_never_passes(fault, exported):
    assert not ExportCheck(FAULTS[fault], exported)([FREQUENCY]).error <= TOLERANCE


def test_the_check_leaves_the_network_and_the_file_as_they_were(exported):
    network = Pulses(tuning=1 + 1e-5)
    stored = exported.read_bytes()
    before = network(FREQUENCY)
    ExportCheck(network, exported)([FREQUENCY])
    assert torch.equal(network(FREQUENCY), before)
    assert exported.read_bytes() == stored
