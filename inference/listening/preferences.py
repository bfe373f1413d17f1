"""A listener's blind choices between two voices, and the preference that they show."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

import torch
from pydantic import BaseModel
from scipy.stats import binomtest

from inference.base_voice import BaseVoice
from utils.journals import JournalEntry, read_journal

Side = Literal["first", "second", "neither"]


class Contender(BaseModel, frozen=True):
    name: str  # for people
    identity: str  # see `identity_of`


class Choice(JournalEntry):
    text: str
    first: Contender  # as they were played
    second: Contender
    preferred: Side


class Preference(NamedTuple):
    """How the choices fell for one voice against another."""

    wins: int
    losses: int
    ties: int
    share: float | None  # of the wins, among the choices that were no ties
    interval: tuple[float, float] | None  # of the share, at 95%

    @property
    def is_clear(self) -> bool:
        return self.interval is not None and not self.interval[0] <= 0.5 <= self.interval[1]


def identity_of(voice: BaseVoice, speaker: str) -> str:
    """A digest of all that decides the sound, since a run's name outlasts its weights."""
    digest = hashlib.blake2b(f"{speaker}\n{voice.card.as_json()}".encode(), digest_size=8)
    networks = [voice.model, *([voice.vocoder.model] if voice.vocoder else [])]
    for network in networks:
        for parameter in network.parameters():
            digest.update(parameter.detach().cpu().flatten().view(torch.uint8).numpy().data)
    return digest.hexdigest()


def choices_between(file: Path, one: Contender, other: Contender) -> list[Choice]:
    pair = {one.identity, other.identity}
    choices = read_journal(file, Choice)
    return [choice for choice in choices if {choice.first.identity, choice.second.identity} == pair]


def preference_for(contender: Contender, choices: Sequence[Choice]) -> Preference:
    """The interval is Clopper and Pearson's, which covers at least 95% however few the choices."""
    outcomes: Counter[str] = Counter()
    for choice in choices:
        own_side = "first" if choice.first.identity == contender.identity else "second"
        if choice.preferred == "neither":
            outcomes["ties"] += 1
        else:
            outcomes["wins" if choice.preferred == own_side else "losses"] += 1
    wins, losses, ties = (outcomes[name] for name in ("wins", "losses", "ties"))
    if wins + losses == 0:
        return Preference(wins, losses, ties, None, None)
    low, high = binomtest(wins, wins + losses).proportion_ci(0.95)
    return Preference(wins, losses, ties, wins / (wins + losses), (float(low), float(high)))
