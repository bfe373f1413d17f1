"""Models with random weights, which stand in for trained or published ones."""

import string
from collections.abc import Mapping
from pathlib import Path

import torch
from torch import Tensor, nn

from utils.files import written_aside
from utils.model_folder import ModelCard, write_model_files


def write_model(folder: Path, card: ModelCard, model: nn.Module | Mapping[str, Tensor]) -> None:
    """Writes a model folder for a network, or for weights, that no run has trained."""
    weights = model.state_dict() if isinstance(model, nn.Module) else model
    with written_aside(folder) as aside:
        write_model_files(aside, card, weights)


def write_bert(folder: Path, channels: int = 32, text: str = "") -> Path:
    """Writes a BERT whose tokens are single characters: ASCII's, and those of `text`."""
    from transformers import BertConfig, BertModel, BertTokenizer

    letters = sorted({*text, *string.ascii_letters, *string.punctuation})
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *letters, *(f"##{c}" for c in letters)]
    vocabulary = {word: index for index, word in enumerate(words)}
    torch.manual_seed(0)
    config = BertConfig(
        vocab_size=len(words),
        hidden_size=channels,
        num_hidden_layers=3,
        num_attention_heads=2,
        intermediate_size=8,
    )
    BertModel(config).save_pretrained(folder)
    BertTokenizer(vocabulary, do_lower_case=False).save_pretrained(folder)
    return folder


def write_wavlm(folder: Path) -> Path:
    from transformers import WavLMConfig, WavLMModel

    torch.manual_seed(0)
    config = WavLMConfig(
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=16,
        conv_dim=[8] * 7,
        num_conv_pos_embedding_groups=2,
    )
    WavLMModel(config).save_pretrained(folder)
    return folder
