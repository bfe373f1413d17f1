"""A voice whose audio shows exactly what it was asked for."""

import torch

from inference.voice import Voice

RATE = 22050
SAMPLES_PER_CHARACTER = 1000
HERTZ = {"ann": 400, "bob": 200}


def tone_voice(run, monkeypatch):
    """The run's voice, but each sentence is a tone: its speaker's, and as long as its text."""
    spoken = []

    def raw_audio(self, text, speaker=None, speed=None, **_):
        spoken.append(text)
        samples = round(SAMPLES_PER_CHARACTER * len(text) / (speed or 1))
        hertz = HERTZ[self.card.speakers[self.speaker_id(speaker)]]
        level = 0.01 * (1 + len(spoken) % 5)
        yield level * torch.cos(2 * torch.pi * hertz * torch.arange(samples) / RATE)

    monkeypatch.setattr(Voice, "raw_audio", raw_audio)
    voice = Voice.load(run)
    voice.spoken = spoken
    return voice


def pitch_of(audio, rate=RATE):
    spectrum = torch.fft.rfft(torch.as_tensor(audio).float()).abs()
    return float(spectrum.argmax()) * rate / len(audio)
