"""Models with random weights, which stand in for trained or published ones."""

import string
from pathlib import Path

import torch

from utils.model_folder import ModelCard
from utils.run.packaging import Packaging


def write_model(folder: Path, card: ModelCard, network: torch.nn.Module) -> None:
    """Writes a model folder for a network that no run has trained."""
    Packaging(card, network).write(folder, network.state_dict())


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
