"""Builds or loads a transformers language model and its tokenizer, and readies it for speech."""

import json
from contextlib import suppress
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version

from data.speechlm.vocabulary import Vocabulary
from inference.frozen_models import from_pretrained, loading_transformers
from models.speechlm.row_attention import ROWS, attend_in_rows, takes_row_attention
from models.speechlm.settings import SpeechLmSettings
from utils.errors import UserError, some_of, suggestion
from utils.model_folder import ModelCard, has_our_card
from utils.sizes import check_weights_fit

_MIN_TRANSFORMERS = Version("5.27")  # earlier versions have other names for the cache


def disable_sharded_loading() -> None:
    """Stops transformers from sharding each model as it loads under ZeRO 3, and awaiting ranks."""
    from transformers.integrations.deepspeed import unset_hf_deepspeed_config

    unset_hf_deepspeed_config()


def new_config(settings: SpeechLmSettings, max_tokens: int) -> Any:
    """The transformers config of `architecture`, with `sizes` in place of its own values.

    The architecture is a model type such as llama, or a model in a folder or on the hub.
    """
    name = settings.architecture
    if name is None:
        raise UserError("Set model.architecture, such as to llama, or name a pretrained_model.")
    model_type = name
    stored_values = {}
    with loading_transformers(name, "model.architecture") as transformers:
        if name not in transformers.CONFIG_MAPPING:
            stored = from_pretrained("AutoConfig", name, "model.architecture")
            model_type = stored.model_type
            stored_values = _without_card_keys(stored)
        config_class = transformers.CONFIG_MAPPING[model_type]
        defaults = config_class()
    known_keys = [*defaults.to_dict(), *defaults.attribute_map]
    for key in settings.sizes:
        if key not in known_keys:
            hint = suggestion(key, known_keys)
            raise UserError(f"model.sizes: {model_type} has no '{key}'.{hint} Null removes a key.")
    sizes = {}
    if "max_position_embeddings" in known_keys and not stored_values:
        sizes["max_position_embeddings"] = max_tokens
    if "num_key_value_heads" in known_keys and "num_attention_heads" in settings.sizes:
        sizes["num_key_value_heads"] = settings.sizes["num_attention_heads"]
    sizes |= settings.sizes
    sizes = {defaults.attribute_map.get(key, key): value for key, value in sizes.items()}
    try:
        return config_class(**stored_values | sizes)
    except Exception as error:  # transformers' validators raise errors of their own
        raise UserError(f"model.sizes: {' '.join(str(error).split())[:300]}") from None


def new_transformer(config: Any, vocabulary: Vocabulary) -> Any:
    config.vocab_size = len(vocabulary.tokenizer)
    config.bos_token_id = config.pad_token_id = None
    config.eos_token_id = vocabulary.end
    with loading_transformers(config.model_type, "model.architecture") as transformers:
        try:
            _check_size(transformers, config, "model.sizes")
            transformer = transformers.AutoModelForCausalLM.from_config(
                config, dtype=torch.float32, trust_remote_code=False
            )
            transformer(torch.arange(4)[None])  # some sizes only clash when they are used
        except (RuntimeError, TypeError, ArithmeticError) as error:
            reason = str(error).splitlines()[0][:200]
            raise UserError(f"model.sizes: these make no {config.model_type}: {reason}") from None
    return transformer


def stored_transformer(source: str, key: str) -> Any:
    """Loads a speech or text model from a folder or the hub. Errors name the setting `key`."""
    config = from_pretrained("AutoConfig", source, key)
    with loading_transformers(source, key) as transformers:
        _check_size(transformers, config, f"the sizes in the config.json of {source}")
    transformer, report = from_pretrained(
        "AutoModelForCausalLM",
        source,
        key,
        dtype=torch.float32,
        ignore_mismatched_sizes=True,  # so that they are reported, and named below
        output_loading_info=True,
    )
    misfits = [*report["missing_keys"], *(name for name, *_ in report["mismatched_keys"])]
    if misfits:
        raise UserError(f"{key}: {source} lacks weights that fit {some_of(sorted(misfits), 3)}.")
    return transformer


def _check_size(transformers: Any, config: Any, keys: str) -> None:
    options = {"dtype": torch.float32, "trust_remote_code": False}
    with torch.random.fork_rng([]), torch.device("meta"):
        network = transformers.AutoModelForCausalLM.from_config(deepcopy(config), **options)
    check_weights_fit(network, keys)


def stored_tokenizer(source: str, key: str) -> Any:
    # For some model types, AutoTokenizer puts that type's own rules over the stored ones.
    class_name = "PreTrainedTokenizerFast" if has_our_card(Path(source)) else "AutoTokenizer"
    try:
        tokenizer = from_pretrained(class_name, source, key)
    except UserError as error:
        raise UserError(f"The tokenizer is missing or damaged. {error.message}") from None
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise UserError(f"{key}: {source} has no tokenizer that the tokenizers library can store.")
    if not tokenizer("a", add_special_tokens=False)["input_ids"]:
        raise UserError(f"{key}: {source} has no tokenizer.")
    tokenizer.chat_template = None
    return tokenizer


def choose_attention(transformer: Any, name: str | None = None) -> None:
    """Sets the attention by its name in transformers. `None` is row attention, where it works."""
    import transformers

    if Version(transformers.__version__) < _MIN_TRANSFORMERS:
        raise UserError(
            f"The speech language model needs transformers {_MIN_TRANSFORMERS} or later, and "
            f"this is {transformers.__version__}. Update it with:\n  pip install -U transformers"
        )
    transformers.AttentionInterface.register(ROWS, attend_in_rows)
    if name in (None, ROWS):
        _try_row_attention(transformer)
    else:
        try:
            transformer.set_attn_implementation(name)
        except (ValueError, ImportError) as error:
            raise UserError(f"attention: {str(error).splitlines()[0][:300]}") from None
    if name and transformer.config._attn_implementation != name:
        raise UserError(f"attention: {transformer.config.model_type} cannot take '{name}'.")


@torch.no_grad()
def _try_row_attention(transformer: Any) -> None:
    """Switches to row attention, and keeps it only if the model's logits stay the same."""
    if not takes_row_attention(transformer.eval()):
        return
    tokens = torch.arange(3, 11, device=transformer.device)[None]
    expected = transformer(tokens, use_cache=False).logits
    transformer.set_attn_implementation(ROWS)
    with suppress(NotImplementedError):
        if transformer(tokens, use_cache=False).logits.allclose(expected, atol=1e-3):
            return
    transformer.set_attn_implementation("sdpa")


def transformers_config(transformer: Any) -> dict[str, Any]:
    """The keys that plain transformers needs in `config.json` to load the model."""
    return _without_card_keys(transformer.config) | {"architectures": [type(transformer).__name__]}


def _without_card_keys(config: Any) -> dict[str, Any]:
    values = json.loads(config.to_json_string())
    return {key: value for key, value in values.items() if key not in ModelCard.model_fields}
