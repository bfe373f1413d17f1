import pytest
import torch

from models.layers.sequences import length_mask
from models.quick.flow import FrameFlow, Guidance
from models.quick.frames import ENVELOPE, FRAME_CHANNELS, LOG_PITCH, VOICED, FrameStatistics
from models.quick.model import QuickVoice, Utterances, build_quick_voice
from models.vits.settings import VitsSettings
from utils.errors import UserError
from utils.model_folder import ModelCard
from utils.settings import AudioSettings, TextSettings

SIZES = {"channels": 16, "flow_layers": 2, "decoder_channels": 8, "decoder_layers": 1}


@pytest.fixture
def frames():
    torch.manual_seed(0)
    frames = torch.randn(500, FRAME_CHANNELS)
    frames[:, LOG_PITCH] = 5 + 0.2 * frames[:, LOG_PITCH]
    frames[:, VOICED] = frames[:, VOICED] > 0
    return frames


@pytest.fixture(params=[False, True], ids=["phonemes", "letters"])
def voice(frames, request):
    statistics = torch.stack(FrameStatistics.from_frames(frames))[None]
    sizes = VitsSettings(quick=SIZES)
    return QuickVoice(sizes, 20, statistics, AudioSettings(), reads_letters=request.param).eval()


def speak(voice, tokens, lengths, **controls):
    lengths = torch.tensor(lengths)
    return voice.synthesize(tokens, lengths, torch.zeros_like(lengths), **controls)


def test_a_longer_neighbour_in_the_batch_changes_nothing_but_the_last_frames(voice):
    tokens = torch.randint(20, (2, 50))
    alone, together = speak(voice, tokens[:1, :30], [30]), speak(voice, tokens, [30, 50])
    assert alone.frame_lengths[0] == together.frame_lengths[0] < together.frame_lengths[1]
    samples = 256 * (int(alone.frame_lengths[0]) - 8)  # the decoder sees a few frames ahead
    expected, actual = alone.audio[0, 0, :samples], together.audio[0, 0, :samples]
    torch.testing.assert_close(actual, expected, atol=2e-3, rtol=0)


def test_padding_changes_no_alignment(voice):
    torch.nn.init.normal_(voice.aligner.output.weight, std=0.1)
    tokens, frames = torch.randint(20, (1, 12)), torch.randn(1, 40, FRAME_CHANNELS)

    def text_pass(token_count, frame_count):
        clip = Utterances(
            tokens[:, :token_count],
            torch.tensor([9]),
            torch.zeros(1, token_count, 0),
            frames[:, :frame_count],
            torch.tensor([31]),
            torch.tensor([0]),
        )
        return voice.text_pass(clip)

    tight, padded = text_pass(9, 31), text_pass(12, 40)
    assert torch.equal(tight.alignment, padded.alignment[:, :31, :9])
    torch.testing.assert_close(tight.alignment_loss, padded.alignment_loss)
    torch.testing.assert_close(tight.duration_loss, padded.duration_loss)


@pytest.mark.parametrize("speed", [0.5, 1.3, 3])
def test_speed_divides_the_length_even_where_tokens_last_one_frame(voice, speed):
    tokens = torch.randint(20, (1, 100))
    usual, changed = speak(voice, tokens, [100]), speak(voice, tokens, [100], speed=speed)
    assert int(changed.frame_lengths) == pytest.approx(int(usual.frame_lengths) / speed, abs=1.5)
    assert changed.audio.shape[2] == 256 * changed.alignment.sum()


def test_contrast_restores_the_range_of_pitch_and_timbre_but_not_of_loudness(frames):
    statistics = FrameStatistics.from_frames(frames)
    mask = torch.ones(1, len(frames), 1, dtype=torch.bool)
    flat = statistics.voiced_mean + 0.8 * (frames - statistics.voiced_mean)
    (restored,) = statistics.with_contrast(flat[None], mask, max_gain=1.4)
    for channel in (LOG_PITCH, ENVELOPE.start + 1, ENVELOPE.stop - 1):
        torch.testing.assert_close(restored[:, channel], frames[:, channel], atol=0.02, rtol=0)
    assert torch.equal(restored[:, ENVELOPE.start], flat[:, ENVELOPE.start])
    assert torch.equal(statistics.with_contrast(flat[None], mask, max_gain=1)[0], flat)


def test_guidance_moves_a_prediction_away_from_the_textless_one():
    torch.manual_seed(0)
    flow, mask = FrameFlow(16, 2, dropout=0), torch.ones(1, 9, 1, dtype=torch.bool)
    text, textless = torch.randn(2, 1, 9, 16)
    plain = flow.sample(text, mask, noise=0, steps=1)
    unconditional = flow.sample(textless, mask, noise=0, steps=1)
    guided = flow.sample(text, mask, noise=0, steps=1, guidance=Guidance(textless, 0.5))
    torch.testing.assert_close(guided - plain, 0.5 * (plain - unconditional))


def test_the_flow_draws_one_of_two_readings_and_not_their_mean():
    torch.manual_seed(0)
    flow, text = FrameFlow(32, 2, dropout=0), torch.zeros(64, 2, 32)
    mask = length_mask(torch.full((64,), 2), 2)
    optimizer = torch.optim.Adam(flow.parameters())
    for step in range(300):
        optimizer.param_groups[0]["lr"] = 1e-2 * (1 - step / 300)
        signs = torch.randint(2, (64, 1, 1)) * 2.0 - 1
        flow.loss(signs * flow.scales.expand(64, 2, -1), text, mask).backward()
        optimizer.step()
        optimizer.zero_grad()
    readings = (flow.sample(text, mask, noise=1, steps=16) / flow.scales).mean((1, 2))
    assert (readings.abs() > 0.7).float().mean() > 0.9
    assert 0.25 < (readings > 0).float().mean() < 0.75


@pytest.mark.parametrize("entries", [0, 1, 3])
def test_a_card_needs_frame_statistics_for_each_speaker(frames, entries):
    statistics = torch.stack(FrameStatistics.from_frames(frames)).tolist()
    card = ModelCard(
        kind="vits",
        audio=AudioSettings(),
        text=TextSettings(),
        phonemizer_version="",
        symbols=["a"],
        speakers=["ann", "bob"],
        frame_statistics=[statistics] * 2,
        model={"quick": SIZES},
    )
    assert len(build_quick_voice(card).statistics) == 2
    with pytest.raises(UserError, match=r"config\.json: frame_statistics"):
        build_quick_voice(card.model_copy(update={"frame_statistics": [statistics] * entries}))
