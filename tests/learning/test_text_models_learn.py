"""Each model that reads text learns to follow it, and no longer does with another clip's text.

In the toy language, each of five phones is a steady sound of its own, and lasts a random time.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from acoustic_models import BLOCKS, SIZES
from support import ROOT
from toy_training import fit

import train_acoustic
import train_aligner
import train_speechlm
import train_vits
from data.batches.acoustic import AcousticBatch
from data.batches.phones import PhoneBatch
from data.batches.speech import SpeechBatch
from data.speechlm.cues import Word, cues_of
from data.speechlm.token_batches import Example, collate_tokens
from data.speechlm.vocabulary import Vocabulary, plain_tokenizer
from inference.speechlm.networks import new_config, new_transformer
from models.acoustic.model import AcousticModel
from models.aligners.attention import AttentionAligner
from models.aligners.search import PAUSE
from models.speechlm.model import SpeechLm
from models.speechlm.sampling import sample_interleaved
from models.vits.model import Vits
from utils.acoustic_inputs import FIRST_SYMBOLS, GAP, PitchTrack, Speech, Text
from utils.config import load_config
from utils.settings import SamplingSettings
from utils.spectrograms import Spectrograms

CLIPS, PHONES, FRAMES, MELS = 6, 5, 30, 16
FIRST_PHONE = len(FIRST_SYMBOLS)  # the id after the acoustic model's gaps and marks
SOUNDS = torch.randn(PHONES + 1, MELS, generator=torch.Generator().manual_seed(0))
SOUNDS[PHONES] -= 1  # the last is silence
SILENT_FRAMES = 3  # at either end


class Utterances(NamedTuple):
    phones: torch.Tensor  # (CLIPS, PHONES): each phone once, in a random order
    frame_phones: torch.Tensor  # (CLIPS, FRAMES)

    @property
    def mel(self):
        """`(CLIPS, MELS, FRAMES + 2 * SILENT_FRAMES)`."""
        sounds = SOUNDS[F.pad(self.frame_phones, (SILENT_FRAMES, SILENT_FRAMES), value=PHONES)].mT
        return sounds + 0.1 * torch.randn_like(sounds) - 5


def utterances():
    phones = torch.rand(CLIPS, PHONES).argsort(1)
    starts = 6 * torch.arange(1, PHONES) + torch.randint(-2, 2, (CLIPS, PHONES - 1))
    places = torch.searchsorted(starts, torch.arange(FRAMES).repeat(CLIPS, 1), right=True)
    return Utterances(phones, phones.gather(1, places))


def lengths(length):
    return torch.full((CLIPS,), length)


def recipe(script, name, *overrides):
    torch.manual_seed(0)
    return load_config(script.Recipe, ROOT / f"Configs/{name}.yml", overrides)


def test_the_attention_aligner_finds_the_phones_of_its_own_text():
    config = recipe(train_aligner, "aligner_attention", "guidance_steps=15")
    aligner = AttentionAligner(config.model, 16, MELS)

    def batch_of(phones, mel):
        tokens = F.pad(phones + 1, (1, 1), value=PAUSE)
        return PhoneBatch([], 1, 1, tokens, lengths(PHONES + 2), mel, lengths(mel.shape[2]))

    def compute_loss(step):
        speech = utterances()
        schedule = config.guidance_at(step), config.blank_at(step)
        losses = train_aligner.compute_losses(
            aligner, batch_of(speech.phones, speech.mel), *schedule
        )
        return losses["forward_sum"]

    fit(aligner, config.optimizer_params, compute_loss, steps=50)
    speech = utterances()

    def share_of_right_frames(phones):
        batch = batch_of(phones, speech.mel)
        durations = aligner.align(*batch.tensors).durations
        found = batch.tokens.flatten().repeat_interleave(durations.flatten()).view(CLIPS, -1)
        return (found[:, SILENT_FRAMES:-SILENT_FRAMES] - 1 == speech.frame_phones).float().mean()

    assert share_of_right_frames(speech.phones) > 0.9
    assert share_of_right_frames(speech.phones.roll(1, 0)) < 0.7


def share_in_order(mel, phones):
    """How many of `(tokens,)` phones have their own sound at their place in `(mels, frames)`."""
    mel = mel[:, SILENT_FRAMES:-SILENT_FRAMES]
    middles = ((torch.arange(PHONES) + 0.5) * mel.shape[1] / PHONES).long()
    heard = torch.cdist(mel.T[middles] + 5, SOUNDS[:PHONES]).argmin(1)
    return float((heard == phones).float().mean())


@pytest.mark.parametrize("block", BLOCKS)
def test_the_acoustic_model_learns_its_alignment_and_says_its_text(block):
    overrides = [f"model={SIZES}", f"audio.n_mels={MELS}", "loss_weights={pitch: 0, energy: 0}"]
    overrides += ["model.encoder.layers=1", "model.decoder.layers=1", "model.postnet.layers=0"]
    overrides += [f"model={{block_type: {block}, learn_alignment: true, harmonics: false}}"]
    config = recipe(train_acoustic, "acoustic_small", *overrides)
    model = AcousticModel(config.model, config.audio, 16, 1)

    def text_of(phones):
        tokens = F.pad(phones + FIRST_PHONE, (1, 1), value=FIRST_SYMBOLS.index(GAP))
        return Text(tokens, 0 * tokens, lengths(PHONES + 2), lengths(0))

    def compute_loss(step):
        speech = utterances()
        ones = torch.ones_like(speech.mel[:, 0])
        recordings = Speech(speech.mel, lengths(ones.shape[1]), 160 * ones, ones.bool(), ones, None)
        batch = AcousticBatch([], 1, 1, text_of(speech.phones), recordings)
        return train_acoustic.compute_losses(model, batch, config, step)["total"]

    muon = config.optimizer_params.model_copy(update={"method": "muon"})  # for fewer steps
    fit(model, muon, compute_loss, steps=50, rate=0.015)
    phones = utterances().phones
    mel, timing, *_ = model.synthesize(text_of(phones))
    spoken = [mel[clip, :, :frames] for clip, frames in enumerate(timing.durations.sum(1))]
    assert sum(map(share_in_order, spoken, phones)) / CLIPS > 0.65  # chance is 0.2
    assert sum(map(share_in_order, spoken, phones.roll(1, 0))) / CLIPS < 0.45


def test_the_speech_language_model_reads_words_that_it_has_never_seen():
    """A phone's frames are its own code, and last for as many frames as its place in `names`."""
    names = "abcde"
    sizes = "model.sizes={hidden_size: 32, intermediate_size: 64, num_hidden_layers: 2}"
    layers = "model.sizes.layer_types=[conv, full_attention]"
    config = recipe(train_speechlm, "speechlm_small", sizes, layers)
    vocabulary = Vocabulary(plain_tokenizer(), [PHONES], interleaved=True)
    model = SpeechLm(new_transformer(new_config(config.model, 64), vocabulary))
    prompt = vocabulary.voice_prompt(None)
    unseen = [(0, 1, 2), (4, 2, 3), (3, 0, 4)]
    seen = [word for word in itertools.permutations(range(PHONES), 3) if word not in unseen]

    def cues_for(word):
        return cues_of([Word([names[phone] for phone in word], ".")])

    def spans_for(word):
        no_pause = np.zeros((0, 1), int)
        return [no_pause, *(np.full((1 + phone, 1), phone) for phone in word), no_pause]

    def example(word):
        tokens = torch.tensor(
            vocabulary.interleaved(prompt, cues_for(word), spans_for(word)).tokens
        )
        return Example("", "toy", tokens, tokens >= vocabulary.end, 1.0)

    def compute_loss(_):
        rows = [example(seen[index]) for index in torch.randint(len(seen), (12,))]
        return train_speechlm.compute_losses(model, collate_tokens(rows, packs=False))["loss"]

    fit(model, config.optimizer_params, compute_loss, steps=150, rate=0.02)
    choices = vocabulary.codebooks, vocabulary.durations, 40, SamplingSettings(temperature=0)
    for word in unseen:
        cues = vocabulary.cue_tokens(cues_for(word))
        expected = vocabulary.speech(np.concatenate(spans_for(word)))
        assert sample_interleaved(model.transformer, prompt, cues, *choices) == (expected, True)


def test_style_bert_vits2_follows_its_text_its_speaker_and_its_style():
    """One word, one speaker and one style each raise the pitch by half an octave."""
    hop = 32
    audio = (
        f"audio={{sample_rate: 8000, n_fft: 128, win_length: 128, hop_length: {hop}, n_mels: 16}}"
    )
    sizes = [
        "model={hidden_channels: 16, latent_channels: 8, speaker_channels: 8, posterior_layers: 1}",
        "model={flow_couplings: 1, duration_predictor: deterministic}",
        "model.inputs.bert=null",
        "segment_frames=16",
        "model.text_encoder={layers: 1, inner_channels: 16, speaker_layer: 0, dropout: 0}",
        "model.source_filter={channels: 24, layers: 1, pitch_channels: 8, pitch_layers: 1}",
    ]
    config = recipe(train_vits, "style_bert_vits2_small", audio, *sizes)
    vits = Vits(config.model, 8, 2, config.audio.bins, config.audio, 1, {"style": 1})
    spectrograms = Spectrograms(config.audio)
    cases = torch.tensor(list(itertools.product([0, 1], repeat=3)))  # a word, a speaker and a style
    words, speaker_ids, styles = cases.T
    text = words[:, None].expand(-1, PHONES), torch.full((8,), PHONES)
    hertz = 200 * 2 ** (cases.sum(1, keepdim=True) / 2)
    phase = torch.arange(FRAMES * hop) * hertz / 8000 % 1
    track = PitchTrack(hertz.expand(-1, FRAMES), torch.ones(8, FRAMES), phase)
    signal = 0.1 * (math.tau * phase).cos()[:, None]
    recordings = signal, spectrograms.linear(signal), torch.full((8,), FRAMES), speaker_ids
    batch = SpeechBatch([], 1, 1, *text, *recordings, {"style": 1.0 * styles[:, None]}, track=track)

    def compute_loss(_):
        losses = train_vits.compute_losses({"generator": vits}, spectrograms, config, batch, 0.01)
        return losses.generator_loss(False)

    fit(vits, config.optimizer_params, compute_loss, steps=50, rate=0.01)

    def error_in_octaves(words, speaker_ids, styles):
        """Of the audio's period, which is where it best matches a delayed copy of itself."""
        tokens, extras = words[:, None].expand(-1, PHONES), {"style": 1.0 * styles[:, None]}
        speech = vits.synthesize(tokens, text[1], speaker_ids, noise=0, extras=extras)
        spoken = speech.audio[:, 0, : hop * speech.frame_lengths.min()]
        power = torch.fft.rfft(spoken, 4096).abs().square()
        periods = 10 + torch.fft.irfft(power)[:, 10:50].argmax(1)
        return (8000 / periods / hertz[:, 0]).log2().abs().median()

    assert error_in_octaves(words, speaker_ids, styles) < 0.15
    assert error_in_octaves(1 - words, speaker_ids, styles) > 0.3
    assert error_in_octaves(words, 1 - speaker_ids, styles) > 0.3
    assert error_in_octaves(words, speaker_ids, 1 - styles) > 0.3
