"""FastSpeech 2 (Ren et al., 2020, arXiv 2006.04558): text to a mel spectrogram, all at once."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from models.acoustic.adapters import add_adapter
from models.acoustic.harmonics import Harmonics
from models.acoustic.postnet import Postnet
from models.acoustic.prosody import MixtureProsody, ReferenceProsody
from models.acoustic.settings import AcousticSettings, AdapterSettings
from models.acoustic.stacks import Coder, Stack
from models.acoustic.variances import (
    ENERGY_UNIT,
    PITCH_UNITS_PER_OCTAVE,
    Context,
    Contour,
    Durations,
    Timing,
    hertz,
    pitch_units,
    whole_frames,
)
from models.aligners.attention import Attention, DistanceAttention
from models.layers.convolution import Conv
from models.layers.sequences import length_mask
from utils.acoustic_inputs import Speech, Text
from utils.model_folder import ModelCard
from utils.settings import AudioSettings

_MIN_ROWS = 256  # the spare ones take phones that a mended corpus adds
_MEL_MIDDLE, _MEL_UNIT = -5.0, 2.0
_ATTENTION_CHANNELS, _TEMPERATURE = 128, 0.0005


class Prediction(NamedTuple):
    mel: Tensor  # (batch, mels, frames), after the postnet if there is one
    timing: Timing
    pitch: Tensor  # (batch, frames): as guessed, in Hz, and 0 where unvoiced
    energy: Tensor  # (batch, frames): as guessed, in the logarithms of `Speech`


class Output(NamedTuple):
    prediction: Prediction  # with the recording's durations, and a mel from its pitch and energy
    decoded: Tensor  # (batch, mels, frames), before the postnet
    log_durations: Tensor  # (batch, tokens)
    attention: Attention | None  # if the durations were found here
    pitch_losses: Tensor  # (batch,)
    energy_losses: Tensor  # (batch,)
    prosody_losses: Tensor | None  # (batch,)


class AcousticModel(nn.Module):
    """`speakers` is the size of a table, or an encoder's `(speakers, width)` embeddings."""

    speaker_embeddings: Tensor | None

    def __init__(
        self, sizes: AcousticSettings, audio: AudioSettings, symbols: int, speakers: int | Tensor
    ) -> None:
        super().__init__()
        channels, mels, rows = sizes.channels, audio.n_mels, max(symbols, _MIN_ROWS)
        self.phones, self.marks = (nn.Embedding(rows, channels, padding_idx=0) for _ in range(2))
        nn.init.zeros_(self.marks.weight)  # so that a mark that the corpus lacks does nothing
        embeddings = None if isinstance(speakers, int) else speakers
        self.register_buffer("speaker_embeddings", embeddings, persistent=False)
        self.speakers: nn.Embedding | nn.Linear
        if isinstance(speakers, int):
            self.speakers = nn.Embedding(speakers, channels)
            nn.init.normal_(self.speakers.weight, std=0.1)
        else:
            self.speakers = nn.Linear(speakers.shape[1], channels)
        self.adapter: nn.Embedding | None = None  # what each new speaker adds to that

        self.encoder = Coder(sizes, sizes.encoder)
        self.aligner = None
        if sizes.learn_alignment:
            self.aligner = DistanceAttention(channels, mels, _ATTENTION_CHANNELS, _TEMPERATURE)
        kind = {"mixture": MixtureProsody, "reference": ReferenceProsody, None: None}
        prosody = kind[sizes.prosody.method]
        self.prosody = prosody(channels, mels, sizes.prosody) if prosody else None
        self.durations = Durations(sizes)
        self.pitch = Contour(sizes, sizes.pitch, voicing=True)
        self.energy = Contour(sizes, sizes.energy)
        self.progress, self.contours = nn.Linear(2, channels, bias=False), Conv(3, channels, 3)

        self.decoder = Coder(sizes, sizes.decoder)
        self.harmonics = Harmonics(audio) if sizes.harmonics else None
        self.head = nn.Linear(channels, 2 * mels if sizes.harmonics else mels)
        self.postnet = Postnet(mels, sizes.postnet) if sizes.postnet.layers else None

    def adapt(self, sizes: AdapterSettings, speakers: int) -> None:
        """Add adapters, and a vector for each new speaker. No tensor changes its name or value."""
        channels = self.encoder.channels
        self.adapter = nn.Embedding.from_pretrained(torch.zeros(speakers, channels), freeze=False)
        parts: dict[str, list[Stack]] = {
            "encoder": [self.encoder],
            "predictors": [self.durations.predictor, self.pitch.predictor, self.energy.predictor],
            "decoder": [self.decoder],
        }
        for stack in (own for name in parts if name in sizes.parts for own in parts[name]):
            add_adapter(stack, sizes, channels)

    def forward(self, text: Text, speech: Speech, hard: bool = True) -> Output:
        """Until it is `hard`, a learnt alignment gives each frame a blend of tokens."""
        embedded, encoded, speaker, mask = self._encode(text, None)
        attention, durations = None, speech.durations
        if durations is None:
            assert self.aligner is not None
            attention = self.aligner(embedded + speaker, text.lengths, speech.mel, speech.lengths)
            durations = attention.path.sum(1).long()
        timing, prosody_losses = Timing.of(durations, mask, speech.mel.shape[2]), None
        if self.prosody is not None:
            mel = (speech.mel.mT - _MEL_MIDDLE) / _MEL_UNIT
            added, prosody_losses = self.prosody(encoded + speaker, mel, timing)
            encoded = encoded + added
        if attention is None or hard:
            frames = timing.spread(encoded)
        else:
            frames = attention.log_weights.softmax(2) @ encoded
        context = Context(encoded, frames + self.progress(timing.progress()), speaker, timing)

        voiced = speech.voiced[..., None]
        real_pitch = pitch_units(speech.pitch)[..., None], voiced, timing
        real_energy = speech.energy[..., None] / ENERGY_UNIT, voiced, timing
        pitch, energy = self.pitch(context), self.energy(context)
        truth = *self.pitch.truth(*real_pitch), self.energy.truth(*real_energy)[0]
        decoded, mel = self._decode(context, *truth)
        guesses = *self.pitch.guess(pitch, timing), self.energy.guess(energy, timing)[0]
        return Output(
            _prediction(mel, timing, *guesses),
            decoded,
            self.durations(encoded, mask, speaker),
            attention,
            self.pitch.loss(pitch, *real_pitch),
            self.energy.loss(energy, *real_energy),
            prosody_losses,
        )

    @torch.no_grad()
    def synthesize(
        self,
        text: Text,
        speed: float = 1.0,
        pitch: float = 1.0,
        energy: float = 1.0,
        noise: float = 0.0,
        embeddings: Tensor | None = None,
    ) -> Prediction:
        """The controls are factors; `noise` is for the mixture model of prosody.

        `(batch, width)` `embeddings` of the speaker encoder take the place of the stored ones.
        """
        _, encoded, speaker, mask = self._encode(text, embeddings)
        if self.prosody is not None:
            encoded = encoded + self.prosody.guess(encoded + speaker, mask, noise)
        log_durations = self.durations(encoded, mask, speaker)
        durations = whole_frames(log_durations, mask[..., 0] & ~text.gaps, speed)
        timing = Timing.of(durations, mask, int(durations.sum(1).max()))
        frames = timing.spread(encoded) + self.progress(timing.progress())
        context = Context(encoded, frames, speaker, timing)
        pitches, voiced = self.pitch.guess(self.pitch(context), timing)
        energies, _ = self.energy.guess(self.energy(context), timing)
        guesses = (
            pitches + PITCH_UNITS_PER_OCTAVE * math.log2(pitch),
            voiced,
            energies + math.log(energy) / ENERGY_UNIT,
        )
        return _prediction(self._decode(context, *guesses)[1], timing, *guesses)

    def _encode(self, text: Text, embeddings: Tensor | None) -> tuple[Tensor, ...]:
        """The tokens before and after the encoder, the `(batch, 1, channels)` speaker, the mask."""
        ids, mask = text.speaker_ids, length_mask(text.lengths, text.tokens.shape[1])
        if self.speaker_embeddings is not None:
            speaker = self.speakers(
                self.speaker_embeddings[ids] if embeddings is None else embeddings
            )
        else:  # a new speaker starts in the midst of the base's
            speaker = self.speakers(ids) if self.adapter is None else self.speakers.weight.mean(0)
        speaker = (speaker if self.adapter is None else speaker + self.adapter(ids))[:, None]
        embedded = self.phones(text.tokens) + self.marks(text.marks)
        return embedded, self.encoder(embedded, mask, speaker), speaker, mask

    def _decode(
        self, context: Context, pitch: Tensor, voiced: Tensor, energy: Tensor
    ) -> tuple[Tensor, Tensor]:
        """`(batch, mels, frames)` before and after the postnet, from `(batch, frames, 1)` each."""
        mask, speaker = context.timing.frame_mask, context.speaker
        contours = self.contours(torch.cat([pitch, voiced, energy], 2) * mask)
        mel = self.head(self.decoder(context.frames + speaker + contours, mask, speaker)).float()
        if self.harmonics is not None:
            envelope, depth = mel.chunk(2, 2)
            mel = envelope + depth.sigmoid() * voiced * self.harmonics(hertz(pitch[..., 0]))
        refined = mel if self.postnet is None else mel + self.postnet(mel, mask)
        return (mel * _MEL_UNIT + _MEL_MIDDLE).mT, (refined * _MEL_UNIT + _MEL_MIDDLE).mT


def _prediction(
    mel: Tensor, timing: Timing, pitch: Tensor, voiced: Tensor, energy: Tensor
) -> Prediction:
    return Prediction(mel, timing, (hertz(pitch) * voiced)[..., 0], energy[..., 0] * ENERGY_UNIT)


def build_acoustic(card: ModelCard) -> AcousticModel:
    """The untrained network that a card describes."""
    sizes, adapter = AcousticSettings.model_validate(card.model), card.adapter
    table = adapter.base_speakers if adapter else len(card.speakers)
    speakers = torch.tensor(card.speaker_embeddings) if sizes.speaker_encoder else table
    model = AcousticModel(sizes, card.audio, len(card.symbols), speakers)
    if adapter:
        model.adapt(AdapterSettings.model_validate(adapter.sizes), len(card.speakers))
    return model
