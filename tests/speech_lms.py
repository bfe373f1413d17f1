"""Tiny language models and codecs, and a way to train them."""

import numpy as np
import torch
import transformers
from support import IN_EVERY_RUN, call, recipe_arguments

from data.speechlm.token_batches import Example
from data.speechlm.vocabulary import plain_tokenizer
from inference.speechlm.networks import choose_attention
from models.speechlm.model import SpeechLm

SIZES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
GATED = SIZES | {"intermediate_size": 32, "num_key_value_heads": 1}
FAMILIES = {
    "llama": GATED,
    "gpt2": SIZES,
    "qwen3": GATED | {"head_dim": 8},
    "mistral": GATED | {"sliding_window": 5},
    "gemma2": GATED | {"head_dim": 8, "sliding_window": 5},
    "doge": GATED,
    "gpt_neox": SIZES | {"intermediate_size": 32},
}
QUICK = [
    f"model.sizes={SIZES | {'intermediate_size': 32}}",
    "model.codec={name: mel, codebooks: 2, codebook_size: 16, stacked_frames: 8}",
    "model.interleaved=false",
    "batch_seconds=12",
    *IN_EVERY_RUN,
    "phrases=[]",
    "optimizer_params.warmup_steps=0",
]


# For speechlm_small.yml.
QUICK_INTERLEAVED = [
    "model.sizes={hidden_size: 16, intermediate_size: 32, num_hidden_layers: 2}",
    "model.sizes.layer_types=[conv, full_attention]",
    "model.codec={codebook_size: 16, stacked_frames: 4, decoder_channels: 8, decoder_steps: 2}",
    "aligner_steps=10",
    "clip_variants=2",
    *IN_EVERY_RUN,
    "phrases=[]",
    "optimizer_params.warmup_steps=0",
]


def plain_model(family="llama", vocab_size=40, **config_keys):
    torch.manual_seed(0)
    sizes = FAMILIES.get(family, {}) | {"initializer_range": 0.3} | config_keys
    config = transformers.AutoConfig.for_model(family, vocab_size=vocab_size, **sizes)
    return transformers.AutoModelForCausalLM.from_config(config).eval()


def tiny(family="llama", attention=None, **config_keys):
    transformer = plain_model(family, **config_keys)
    choose_attention(transformer, attention)
    return SpeechLm(transformer).eval()


def write_text_model(folder, family="llama", **config_keys):
    tokenizer = plain_tokenizer()
    tokenizer.save_pretrained(folder)
    model = plain_model(family, len(tokenizer), initializer_range=0.02, **config_keys)
    model.save_pretrained(folder)
    return folder


def write_codec(folder, kind):
    """Save a real codec with small random weights, at 16 kHz and 25 frames a second."""
    torch.manual_seed(0)
    shared = {"sampling_rate": 16000, "codebook_size": 16, "codebook_dim": 8}
    sizes = {
        "encodec": {"hidden_size": 8, "num_filters": 2, "upsampling_ratios": [8, 8, 10]}
        | {"target_bandwidths": [0.1, 0.4], "num_lstm_layers": 1},
        "dac": {"encoder_hidden_size": 2, "decoder_hidden_size": 16, "n_codebooks": 4}
        | {"downsampling_ratios": [5, 8, 16]},
        "mimi": GATED
        | {"num_filters": 2, "upsampling_ratios": [5, 8, 8], "num_quantizers": 4, "head_dim": 8}
        | {"vector_quantization_hidden_dimension": 8, "upsample_groups": 16},
    }
    config = transformers.AutoConfig.for_model(kind, **shared | sizes[kind])
    model = transformers.AutoModel.from_config(config).eval()
    for name, tensor in model.state_dict().items():
        if tensor.ndim > 1:  # some codebooks start at zero, and the rest would hardly pass a signal
            fan_in = 10 if "embed" in name or "codebook" in name else tensor[0].numel()
            tensor.normal_(std=fan_in**-0.5)
    model.save_pretrained(folder)
    return model


def examples(lengths=(9, 3, 14, 7), sources="abab"):
    random = np.random.default_rng(0)
    rows = [torch.from_numpy(random.integers(0, 40, length)) for length in lengths]
    return [
        Example(str(index), source, tokens, torch.arange(len(tokens)) > index % 3, 1.0)
        for index, (tokens, source) in enumerate(zip(rows, sources, strict=True))
    ]


def arguments(corpus, folder, *overrides, recipe="speechlm"):
    quick = QUICK_INTERLEAVED if recipe == "speechlm_small" else QUICK
    return recipe_arguments(recipe, corpus, folder, *quick, *overrides)


def train(corpus, folder, *overrides, recipe="speechlm"):
    import train_speechlm

    return call(train_speechlm.main, *arguments(corpus, folder, *overrides, recipe=recipe))
