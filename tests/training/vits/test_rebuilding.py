import pytest
import torch
from foreign_models import JOHN

from inference.formats.sources import read_model
from inference.voice import Voice
from models.vits.model import build_vits
from training.vits.rebuilding import RebuildSettings, trainable
from utils.spectrograms import Spectrograms


@pytest.mark.usefixtures("speech")
def test_the_rebuilt_posterior_aligns_and_resynthesises_a_new_sentence(tmp_path):
    settings = RebuildSettings(
        sentences=20, posterior_layers=2, posterior_steps=120, duration_steps=5
    )
    published = read_model(JOHN)
    whole = trainable(published, settings, tmp_path, torch.device("cpu"))
    for name, weight in published.weights.items():
        assert torch.equal(whole.weights[name], weight)

    torch.manual_seed(0)
    vits = build_vits(whole.card).eval()
    spectrograms = Spectrograms(whole.card.audio)
    vits.load_state_dict(published.weights, strict=False)
    tokens = torch.tensor(Voice(vits, whole.card).sentences("Seven wizards juggled frozen plums."))
    text = tokens, torch.tensor([tokens.shape[1]])
    speaker = torch.tensor([0])
    speech = vits.synthesize(*text, speaker)
    recording = spectrograms.linear(speech.audio), speech.frame_lengths

    @torch.no_grad()
    def errors():
        output = vits(*text, *recording, speaker, int(speech.frame_lengths))
        mel = (spectrograms.mel(output.audio) - spectrograms.mel(speech.audio)).abs().mean()
        return mel, (output.alignment.argmax(2) - speech.alignment.argmax(2)).abs().float().mean()

    mel_before, tokens_off_before = errors()
    vits.load_state_dict(whole.weights)
    mel, tokens_off = errors()
    assert mel < 0.6 < 1.2 < mel_before
    assert tokens_off < 1 < 2 < tokens_off_before
