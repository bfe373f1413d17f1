"""Rebuilds the parts of a VITS voice that its exported file lacks, from the voice's own speech.

The voice speaks, and so shows which latent frames and which durations lie behind which sound. The
new parts are fitted to those pairs, while all that came from the file stays as it is.
"""

import random
import statistics
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import pad_sequence

from data.cache import digest
from data.checksums import is_whole, mark_whole
from data.code_digest import code_digest
from data.demo import SENTENCES
from data.text.front_ends import FrontEnd
from data.text.symbols import SymbolTable
from models.layers.sequences import length_mask
from models.vits.model import DURATION_POSTERIOR, POSTERIOR_ENCODER, TRAINING_ONLY, Vits, build_vits
from utils.console import logger, progress
from utils.errors import UserError
from utils.files import written_aside
from utils.model_folder import ModelCard, read_tensors, tensor_digest, write_tensors
from utils.pretrained import Pretrained
from utils.run.hardware.randomness import separate_random_stream
from utils.settings import Amount, Count, Settings
from utils.spectrograms import Spectrograms

_BATCH_SIZE = 12
_FRAMES, _TOKENS = 64, 32  # in the slice that a step takes from each utterance
_RATE = 2e-3


class RebuildSettings(Settings):
    sentences: Amount = 150
    posterior_layers: Count = 6
    posterior_steps: Amount = 400
    duration_steps: Amount = 100
    always: bool = False


class Utterance(NamedTuple):
    speaker_id: int
    states: Tensor  # (tokens, hidden_channels)
    durations: Tensor  # (tokens, 1)
    latent: Tensor  # (frames, latent_channels)
    spectrogram: Tensor  # (frames, bins)


def trainable(
    voice: Pretrained, settings: RebuildSettings, cache: Path, device: torch.device
) -> Pretrained:
    """`voice` with every part that training needs; rebuilt ones are kept under `cache`."""
    card = voice.card
    weights = dict(voice.weights)
    if settings.always:
        weights = {name: weights[name] for name in weights if not name.startswith(TRAINING_ONLY)}
    with separate_random_stream(device, 0):  # the run is the same with and without the cache
        absent = build_vits(card).state_dict().keys() - weights.keys()
        parts = [part for part in (POSTERIOR_ENCODER, DURATION_POSTERIOR) if _among(absent, part)]
        if not parts:
            return voice
        if POSTERIOR_ENCODER in parts:
            sizes = {"posterior_input": "mel", "posterior_layers": settings.posterior_layers}
            card = card.model_copy(update={"model": card.model | sizes})
        code = code_digest(_rebuild)
        key = [code, settings.model_dump(), card.model_dump(), tensor_digest(weights)]
        file = cache / "rebuilt" / f"{digest(key)}.safetensors"
        if is_whole(file):
            rebuilt = read_tensors(file)
            logger.info(f"The parts that {voice.source} lacks were rebuilt before, in {file}")
        else:
            logger.info(f"Rebuilding the parts that {voice.source} lacks, once, into {file}")
            rebuilt = _rebuild(card, weights, parts, settings, device)
            with written_aside(file) as aside:
                write_tensors(aside, rebuilt)
            mark_whole(file)
    return replace(voice, card=card, weights=weights | rebuilt, rebuilt=tuple(rebuilt))


def _among(names: set[str], part: tuple[str, ...]) -> bool:
    return any(name.startswith(part) for name in names)


def _rebuild(
    card: ModelCard,
    weights: dict[str, Tensor],
    parts: Sequence[tuple[str, ...]],
    settings: RebuildSettings,
    device: torch.device,
) -> dict[str, Tensor]:
    vits = build_vits(card).to(device).eval()
    vits.load_state_dict(weights, strict=False)
    draw = random.Random(0)
    with parametrize.cached():
        speech = _speak(vits, card, settings.sentences, draw)

    def sliced(size: int, *fields: str) -> tuple[list[Tensor], Tensor, Tensor | None]:
        """A batch of slices of these fields, with its mask and its speakers."""
        chosen = draw.choices(speech, k=_BATCH_SIZE)
        slices = []
        for utterance in chosen:
            tensors = [getattr(utterance, field) for field in fields]
            start = draw.randrange(max(1, len(tensors[0]) - size + 1))
            slices.append([tensor[start : start + size] for tensor in tensors])
        columns = list(zip(*slices, strict=True))
        padded = [pad_sequence(list(column), batch_first=True) for column in columns]
        lengths = torch.tensor([len(tensor) for tensor in columns[0]], device=device)
        ids = torch.tensor([utterance.speaker_id for utterance in chosen], device=device)
        return padded, length_mask(lengths, padded[0].shape[1]), vits.speaker_vectors(ids)

    def latent_loss() -> Tensor:
        (latent, spectrogram), mask, speaker = sliced(_FRAMES, "latent", "spectrogram")
        mean, log_std = vits.posterior_encoder(spectrogram.mT, mask, speaker)
        log_loss = log_std + 0.5 * ((latent - mean) * torch.exp(-log_std)).square()
        return (log_loss * mask).sum() / mask.sum() / latent.shape[2]

    def duration_loss() -> Tensor:
        (states, durations), mask, speaker = sliced(_TOKENS, "states", "durations")
        return vits.durations(states, mask, speaker, durations)

    rebuilt: dict[str, Tensor] = {}
    if POSTERIOR_ENCODER in parts:
        vits.posterior_encoder.train()  # it has no dropout; this chooses the faster convolutions
        steps = settings.posterior_steps
        rebuilt |= _fit(vits, POSTERIOR_ENCODER, latent_loss, steps, "the posterior encoder")
    if DURATION_POSTERIOR in parts:
        steps = settings.duration_steps
        rebuilt |= _fit(vits, DURATION_POSTERIOR, duration_loss, steps, "the duration posterior")
    return rebuilt


def _fit(
    vits: Vits, part: tuple[str, ...], loss: Callable[[], Tensor], steps: int, title: str
) -> dict[str, Tensor]:
    """Train the parameters of `part` alone, and return them."""
    vits.requires_grad_(False)
    trained = {
        name: parameter.requires_grad_()
        for name, parameter in vits.named_parameters()
        if name.startswith(part)
    }
    optimizer = torch.optim.AdamW(trained.values(), betas=(0.9, 0.98))
    losses = []
    for step in progress(range(steps), steps, f"Fitting {title}"):
        rise = 10 * (step + 1) / steps
        fall = 2 * (1 - step / steps)
        optimizer.param_groups[0]["lr"] = _RATE * min(1.0, rise, fall)
        step_loss = loss()
        step_loss.backward()
        # As a number: a tensor would keep its graph's nodes, which break up the free heap.
        losses.append(step_loss.item())
        nn.utils.clip_grad_norm_(trained.values(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    last = statistics.fmean(losses[-10:])
    if not all(parameter.isfinite().all() for parameter in trained.values()):
        raise UserError(f"pretrained_model: cannot rebuild {title}: its loss became {last}.")
    logger.info(f"Rebuilt {title}: its loss fell from {losses[0]:.2f} to {last:.2f}")
    return {name: parameter.detach().cpu() for name, parameter in trained.items()}


@torch.no_grad()
def _speak(vits: Vits, card: ModelCard, count: int, draw: random.Random) -> list[Utterance]:
    device = next(vits.parameters()).device
    spectrograms = Spectrograms(card.audio).to(device)
    table = SymbolTable(card.symbols, card.token_layout)
    words = _words(card, draw)
    speech = []
    for _ in progress(range(count), count, "Having the voice speak"):
        sentence = [symbol for word in draw.choices(words, k=5) for symbol in (" ", *word)]
        known = [symbol for symbol in (*sentence[1:], draw.choice("..?")) if symbol in table]
        tokens = torch.tensor([table.encode(known)], device=device)
        lengths = torch.tensor([tokens.shape[1]], device=device)
        speaker_id = draw.randrange(len(card.speakers))
        speaker = vits.speaker_vectors(torch.tensor([speaker_id], device=device))
        # More noise than speaking uses: the posterior has to cover all that the prior does.
        draft = vits.draft(tokens, lengths, speaker, 1.0, draw.uniform(0.7, 1.05), 0.8)
        spectrogram = spectrograms.linear(vits.decode(draft, speaker))[0].T
        durations = draft.alignment.sum(1).T
        utterance = Utterance(speaker_id, draft.states[0], durations, draft.latent[0], spectrogram)
        speech.append(utterance)
    return speech


def _words(card: ModelCard, draw: random.Random) -> list[Sequence[str]]:
    """Words for the voice to string together. They need to cover its sounds, not to make sense."""
    if card.text.phonemizer != "espeak":
        letters = [symbol for symbol in card.symbols if symbol.isalpha()] or card.symbols
        return [draw.choices(letters, k=draw.randint(2, 7)) for _ in range(500)]
    # espeak-ng says numbers in the voice's own language.
    texts = [*SENTENCES, *(str(draw.randrange(2000)) for _ in range(8))]
    front_end = FrontEnd(card.text)
    sentences = [sentence for text in texts for sentence in front_end.phonemize(text).sentences]
    return [word.rstrip(".?!") for sentence in sentences for word in sentence.split()]
