import numpy as np
import pytest
import torch
from speech_lms import GATED, plain_model, tiny
from support import spoken

from inference.analysis.frames import measure_frames
from models.quick.frames import FRAME_CHANNELS, LOG_PITCH
from models.speechlm.adapting import merge_lora, with_lora
from models.speechlm.embeddings import embed_vectors, vectors_for_steps
from models.speechlm.sampling import Continuation, has_loop, sample_interleaved
from models.speechlm.settings import CodecSettings, LoraSettings
from models.speechlm.source_filter_codec import FrameQuantiser
from utils.settings import USUAL_MELS, SamplingSettings

CODEBOOKS, DURATIONS = [range(10, 20), range(20, 30)], range(30, 34)
CUES = [[1, 2], [3], [4, 5, 6], [7]]
SIZES = {"llama": {}, "lfm2": GATED | {"layer_types": ["conv", "full_attention"]}}


@pytest.mark.parametrize("family", SIZES)
@torch.no_grad()
def test_interleaved_speech_is_what_reading_the_whole_row_again_gives(family):
    model, plain = tiny(family, **SIZES[family]).transformer, plain_model(family, **SIZES[family])
    greedy = SamplingSettings(temperature=0)
    drawn, stopped = sample_interleaved(model, [8, 9], CUES, CODEBOOKS, DURATIONS, 99, greedy)

    def chances(choices):
        return plain(torch.tensor([row])).logits[0, -1, choices].softmax(0)

    row = [8, 9]
    for cue in CUES:
        row += cue
        while True:
            median = int(np.searchsorted(chances(DURATIONS).cumsum(0).numpy(), 0.5))
            row.append(DURATIONS[median])
            for codebook in CODEBOOKS * median:
                row.append(codebook[chances(codebook).argmax()])
            if median < 3:
                break
    assert stopped
    assert drawn == [token for token in row if 10 <= token < 30]
    cut_short = sample_interleaved(model, [8, 9], CUES, CODEBOOKS, DURATIONS, 1, greedy)
    assert cut_short == (drawn[:2], False)


@torch.no_grad()
def test_durations_follow_the_model_at_a_temperature_of_one():
    model = tiny(initializer_range=0.15).transformer
    expected = model(torch.tensor([[1]])).logits[0, -1, DURATIONS].softmax(0)
    settings = SamplingSettings(temperature=1)
    choices = torch.tensor(DURATIONS)
    drawn = [Continuation(model, [1], settings).draw_duration(choices) for _ in range(400)]
    np.testing.assert_allclose(np.bincount(drawn, minlength=4) / 400, expected, atol=0.07)


def test_a_loop_is_an_exact_repetition_that_lasts():
    codes = np.random.default_rng(0).integers(50, size=(200, 2))
    assert not has_loop(codes, 20)
    assert not has_loop(codes[:5], 20)
    for period in (1, 7, 20):
        for length, expected in ((period + 19, False), (period + 20, True)):
            looping = codes.copy()
            looping[50 : 50 + length] = np.resize(codes[50 : 50 + period], (length, 2))
            assert has_loop(looping, 20) == expected


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("tied", [False, True])
def test_new_embeddings_are_near_where_their_vectors_are_and_old_ones_stay(lora, tied):
    model = plain_model(vocab_size=100, hidden_size=64, tie_word_embeddings=tied)
    before = model.get_input_embeddings().weight[:36].clone()
    if lora:
        model = with_lora(model, LoraSettings(rank=2), range(30, 100))
    embed_vectors(model, range(30, 100), {range(36, 100): vectors_for_steps(64)})
    model = merge_lora(model) if lora else model
    assert model.get_input_embeddings().weight[:36].equal(before)
    for layer in (model.get_input_embeddings(), model.get_output_embeddings()):
        rows = layer.weight[36:]
        assert (rows[1:] - rows[:-1]).norm(dim=1).max() < (rows[16:] - rows[:-16]).norm(dim=1).min()


def test_pitch_and_timbre_have_codes_of_their_own():
    texts = "A codec is tested with this.", "Why would you ask me?", "Seven bright yellow kites."
    clips = [measure_frames(spoken(text).astype(np.float32), USUAL_MELS) for text in texts]
    quantiser = FrameQuantiser(CodecSettings(codebooks=3, codebook_size=32))
    quantiser.fit(clips[1:] * 4, seed=0)
    frames = clips[0].clone()
    frames[:, LOG_PITCH] = clips[1][:, LOG_PITCH].median()
    higher = frames.clone()
    higher[:, LOG_PITCH] += 0.05
    codes, higher_codes = quantiser.encode(frames), quantiser.encode(higher)
    assert codes[:, :2].equal(higher_codes[:, :2])
    for original, its_codes in ((frames, codes), (higher, higher_codes)):
        pitch = quantiser.pitch_of(quantiser.decode(its_codes))
        torch.testing.assert_close(pitch.median(), original[0, LOG_PITCH].exp(), rtol=0.02, atol=0)


def test_an_adapted_quantiser_keeps_its_sounds_and_decodes_to_the_new_voice():
    torch.manual_seed(0)
    sounds = 3 * torch.randn(8, FRAME_CHANNELS)
    frames = sounds[torch.randint(8, (400,))].repeat_interleave(2, 0)
    other_voice = 0.7 * frames + torch.randn(FRAME_CHANNELS)
    quantiser = FrameQuantiser(CodecSettings(codebooks=2, codebook_size=32))
    quantiser.fit([frames], seed=0)
    before = quantiser.decode(quantiser.encode(frames))
    quantiser.adapt([other_voice])
    after = quantiser.decode(quantiser.encode(other_voice))
    torch.testing.assert_close(after, before, atol=0.05, rtol=0)
    log_pitch = quantiser.pitch_of(after).log()
    torch.testing.assert_close(log_pitch, other_voice[:, LOG_PITCH], atol=0.1, rtol=0)
