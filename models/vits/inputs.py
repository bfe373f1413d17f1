"""What Style-Bert-VITS2 adds to each symbol's embedding: tone, language, BERT and style."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn

from models.layers.convolution import Conv, zeroed

# By name: `tones` and `languages`, both `(batch, tokens)` ids; `bert_<language>`, `(batch, tokens,
# channels)`; and `style`, `(batch, channels)`. An absent one counts as zeros, or as the mean style.
Extras = Mapping[str, Tensor]


class StyleProjection(nn.Linear):
    """Subtracts the mean style first: style vectors share a large part, which slows learning."""

    centre: Tensor

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__(inputs, outputs)
        self.register_buffer("centre", torch.zeros(inputs))

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input - self.centre)


class ExtraInputs(nn.Module):
    """`tones` and `languages` count table rows, the others channels. 0 leaves an input out."""

    def __init__(
        self, channels: int, tones: int, languages: int, bert: Mapping[str, int], style: int
    ) -> None:
        super().__init__()
        self.tones = _embedding_table(tones, channels)
        self.languages = _embedding_table(languages, channels)
        # With random weights, a word's features would be several times as large as its symbols'
        # embeddings, and the text encoder would learn the sentences by heart.
        self.bert = nn.ModuleDict(
            {name: zeroed(Conv(width, channels)) for name, width in bert.items()}
        )
        self.style = StyleProjection(style, channels) if style else None

    def forward(self, embedded: Tensor, extras: Extras) -> Tensor:
        """`(batch, tokens, channels)` embeddings of the symbols, with the extras added."""
        for name, table in (("tones", self.tones), ("languages", self.languages)):
            if table is not None:
                embedded = embedded + (table(extras[name]) if name in extras else table.weight[0])
        for language, projection in self.bert.items():
            # Another language's stream gets zeros, so its bias counts, as in published weights.
            assert isinstance(projection, Conv)
            absent = embedded.new_zeros(projection.in_channels)
            embedded = embedded + projection(extras.get(f"bert_{language}", absent))
        if self.style is not None:
            embedded = embedded + self.style(extras.get("style", self.style.centre[None]))[:, None]
        return embedded


def _embedding_table(rows: int, channels: int) -> nn.Embedding | None:
    if not rows:
        return None
    table = nn.Embedding(rows, channels)
    nn.init.normal_(table.weight, std=channels**-0.5)
    return table
