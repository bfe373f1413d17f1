"""The rows of several sources as batches of tokens, and the loaders that serve them."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from accelerate import Accelerator
from torch import Tensor
from torch.utils.data import Dataset

from data.batches.loaders import PlannedLoaders
from data.batches.shapes import fixed_size, padded, wants_fixed_shapes
from data.speechlm.packing import MixedPlan
from data.speechlm.token_files import TokenFile
from utils.run.settings import RunSettings

MULTIPLE = 32  # of a packed sequence's length: kernels like it, and batches take few shapes
NO_LOSS = -1


class Source(NamedTuple):
    name: str
    weight: float
    file: TokenFile
    rows: np.ndarray  # those of the file that are used here
    item_ids: Sequence[str]  # of the file's clips or documents


class Example(NamedTuple):
    id: str
    source: str
    tokens: Tensor  # (tokens,)
    is_target: Tensor  # (tokens,): whether each bears a loss
    seconds: float


class Tally(NamedTuple):
    rows: int = 0
    clips: int = 0  # the rows that hold speech
    tokens: int = 0
    targets: int = 0  # the tokens that bear a loss
    seconds: float = 0.0

    def plus(self, other: "Tally") -> "Tally":
        return Tally._make(map(sum, zip(self, other, strict=True)))


class TokenBatch(NamedTuple):
    ids: list[str]
    seconds: float
    tallies: dict[str, Tally]  # of each source that it has rows of
    tokens: Tensor  # (sequences, tokens)
    positions: Tensor  # (sequences, tokens)
    counts_for: Tensor  # (sequences, tokens): the index of its source in `tallies`, or NO_LOSS
    row_lengths: list[int] | None  # of a packed batch, with its padding as a last row

    @property
    def padded_seconds(self) -> float:
        return self.seconds * self.slots / sum(tally.tokens for tally in self.tallies.values())

    @property
    def slots(self) -> int:
        return self.tokens.numel()

    @property
    def targets(self) -> int:
        """The number of tokens that bear a loss."""
        return sum(tally.targets for tally in self.tallies.values())


class TokenDataset(Dataset[Example]):
    """In a row of speech, the tokens before `first_speech_token` are text, and bear no loss."""

    def __init__(
        self, sources: Sequence[Source], frame_rate: float, first_speech_token: int
    ) -> None:
        self.sources = sources
        self._first_speech_token = first_speech_token
        self._frame_rate = frame_rate
        self._firsts = np.cumsum([0, *(len(source.rows) for source in sources)])
        lengths = (source.file.lengths[source.rows] for source in sources)
        self.lengths = np.concatenate([np.zeros(0, int), *lengths])

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> Example:
        number = int(np.searchsorted(self._firsts, index, "right")) - 1
        name, _, file, rows, item_ids = self.sources[number]
        row = rows[index - self._firsts[number]]
        tokens = torch.from_numpy(np.array(file[row], np.int64))
        seconds = float(file.frames[row] / self._frame_rate)
        item_id = item_ids[file.origins[row]]
        is_target = torch.arange(len(tokens)) >= file.prompt_lengths[row]
        if seconds:
            is_target &= tokens >= self._first_speech_token
        return Example(item_id, name, tokens, is_target, seconds)


def collate_tokens(examples: Sequence[Example], packs: bool, fixed: bool = False) -> TokenBatch:
    """Makes one packed sequence, or a padded sequence for each row."""
    tallies: dict[str, Tally] = {}
    source_numbers = []  # from 1, so that padding with zeros bears no loss, like the prompt
    for _, source, row, is_target, seconds in examples:
        tally = Tally(1, int(seconds > 0), len(row), int(is_target.sum()), seconds)
        tallies[source] = tallies.get(source, Tally()).plus(tally)
        source_numbers.append(is_target * (1 + list(tallies).index(source)))
    rows = [example.tokens for example in examples]
    lengths = None
    if packs:
        lengths = list(map(len, rows))
        spare = fixed_size(sum(lengths)) - sum(lengths) if fixed else -sum(lengths) % MULTIPLE
        if spare:
            lengths.append(spare)
        tokens = F.pad(torch.cat(rows), (0, spare))[None]
        numbers = F.pad(torch.cat(source_numbers), (0, spare))[None]
        positions = torch.cat(list(map(torch.arange, lengths)))[None]
    else:
        tokens, _ = padded(rows, fixed)
        numbers, _ = padded(source_numbers, fixed)
        positions = torch.arange(tokens.shape[1]).repeat(len(rows), 1)
    ids = [example.id for example in examples]
    seconds = sum(example.seconds for example in examples)
    return TokenBatch(ids, seconds, tallies, tokens, positions, numbers + NO_LOSS, lengths)


class TokenLoaders(PlannedLoaders[TokenDataset, TokenBatch]):
    """`batch_seconds` counts tokens, at the codec's `token_rate` a second."""

    def __init__(
        self,
        config: RunSettings,
        accelerator: Accelerator,
        train: TokenDataset,
        val: TokenDataset,
        token_rate: float,
        packs: bool,
    ) -> None:
        self._token_rate = token_rate
        self._packs = packs
        fills_budget = packs and not config.batch_size  # such batches have few shapes anyway
        fixed_shapes = not fills_budget and wants_fixed_shapes(config, accelerator)
        collate = partial(collate_tokens, packs=packs)
        super().__init__(config, accelerator, train, val, collate, fixed_shapes)

    def _batches(self, batch_seconds: float) -> tuple[MixedPlan, list[list[int]]]:
        config = self._config
        lengths = self.train_set.lengths
        if self._fixed_shapes and not self._packs:
            lengths = np.array(list(map(fixed_size, lengths.tolist())))
        plan = MixedPlan(
            lengths,
            [(len(source.rows), source.weight) for source in self.train_set.sources],
            batch_size=config.batch_size,
            batch_tokens=MULTIPLE * max(1, round(batch_seconds * self._token_rate / MULTIPLE)),
            packs=self._packs,
            group_by_length=config.dataset_params.group_by_length,
            batches_per_step=self._per_step,
            seed=config.seed,
        )
        return plan, plan.in_batches(np.arange(len(self.val_set)), self.val_set.lengths)
