"""Predicts how long each token lasts.

Like the aligner, it is small and embeds the tokens itself. The text encoder memorises the clips,
so durations predicted from its states are erratic in any other sentence.
"""

from torch import Tensor, nn

from models.layers.convnext import ConvNextStack
from models.layers.dropout import Dropout

_CHANNELS = 32


class MeanDurations(nn.Module):
    def __init__(self, symbols: int, base_channels: int, speakers: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(symbols, _CHANNELS)
        self.base_dropout = Dropout(0.3)
        self.from_base = nn.Linear(base_channels, _CHANNELS) if base_channels else None
        self.speakers = nn.Embedding(speakers, _CHANNELS)
        nn.init.zeros_(self.speakers.weight)
        self.input = nn.Linear(_CHANNELS, _CHANNELS)
        self.stack = ConvNextStack(_CHANNELS, 3 * _CHANNELS, layers=2, kernel=5, dropout=0.2)
        self.output = nn.Linear(_CHANNELS, 1)

    def forward(
        self, tokens: Tensor, mask: Tensor, base_states: Tensor | None, speaker_ids: Tensor | None
    ) -> Tensor:
        """`(batch, tokens)` ids to each token's mean number of frames, `(batch, tokens, 1)`.

        Without `(batch,)` speaker ids, the durations are the base voice's.
        """
        hidden = self.embedding(tokens)
        if self.from_base is not None:
            hidden = hidden + self.from_base(self.base_dropout(base_states))
        if speaker_ids is not None:
            hidden = hidden + self.speakers(speaker_ids)[:, None]
        return self.output(self.stack(self.input(hidden), mask)).float().exp()
